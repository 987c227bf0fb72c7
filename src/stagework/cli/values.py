"""Values as people give them: `name=value`, `name:=JSON`, a JSON object, or a file of JSON Lines."""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from stagework.core.checks import invalid
from stagework.errors import InvalidInput
from stagework.values.json_text import read_json
from stagework.values.plain import BadValue, show
from stagework.values.shapes import Shape

MAX_TEXT = 4 * 2**20  # an instance's 1 MiB of fields, with every character escaped


def is_value(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return word.lstrip().startswith("{") or bool(name and equals and "/" not in name and "\\" not in name)


def parsed(words: Iterable[str], shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """A name without a shape takes JSON or else text. If it should have one, the engine says so."""
    values: dict[str, Any] = {}
    faults: dict[str, str] = {}
    for word in words:
        name, _, text = word.partition("=")
        if not is_value(word):
            raise InvalidInput(f"Write a value as NAME=VALUE, not {show(word)}.")
        if word.lstrip().startswith("{"):
            given = json_object(word)
        elif name.endswith(":"):
            given = {name[:-1]: _json(text)}
        else:
            try:
                given = {name: shapes.get(name, Shape("json")).parse(text)}
            except BadValue as fault:
                given, faults[name] = {}, str(fault)
        faults |= dict.fromkeys(given.keys() & values.keys(), "it is given twice. Remove one.")
        values |= given
    if faults:
        raise invalid(faults, "invalid-input")
    return values


def split_names(words: Iterable[str]) -> list[str]:
    return [name.strip() for word in words for name in word.split(",") if name.strip()]


def data_word(data: str) -> str:
    """The JSON object that `--data` gives or names."""
    if data == "-" or data.startswith("@"):
        with opened(data.removeprefix("@")) as file:
            data = file.read(MAX_TEXT + 1)
    json_object(data)
    return data


@contextmanager
def opened(path: str) -> Iterator[TextIO]:
    """Bytes that are not UTF-8 are kept as they are, so that they spoil only their own line."""
    try:
        binary = sys.stdin.buffer if path == "-" else Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    with io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape") as file:
        yield file


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. One that is too long is cut just past the limit, and never held whole."""
    number = 0
    while line := file.readline(MAX_TEXT + 1):
        number, rest = number + 1, line
        while rest and not rest.endswith("\n"):
            rest = file.readline(MAX_TEXT)
        if not line.isspace() or len(line) > MAX_TEXT:
            yield number, line


def json_object(text: str) -> dict[str, Any]:
    value = _json(text)
    if not isinstance(value, dict):
        raise InvalidInput(f'Expected a JSON object such as {{"name": "Ada"}}, not {show(value)}.')
    return value


def _json(text: str) -> Any:
    if len(text) > MAX_TEXT:
        raise InvalidInput("This is over 4 MiB of text, and an instance holds 1 MiB. Store a reference instead.")
    try:
        text.encode()
        return read_json(text)
    except UnicodeEncodeError:
        raise InvalidInput("This is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except BadValue as fault:
        raise InvalidInput(fault.message) from None
