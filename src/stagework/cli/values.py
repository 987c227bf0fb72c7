"""Values as people give them: `name=value`, `name:=JSON`, a JSON object, or a file."""

import codecs
import io
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TextIO

from stagework.core.instance.checks import invalid
from stagework.errors import InvalidInput
from stagework.values.files import File
from stagework.values.json_text import read_json
from stagework.values.plain import BadValue, show
from stagework.values.shapes import Shape

MAX_TEXT = 4 * 2**20  # an instance's 1 MiB of fields, with every character escaped

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # It starts like UTF-16's, so it comes first.
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": ("a spreadsheet (.xlsx, .ods) or a zip archive", "Save the sheet as CSV UTF-8."),
    b"\xd0\xcf\x11\xe0": ("a spreadsheet (.xls)", "Save the sheet as CSV UTF-8."),
    b"\x1f\x8b": ("a gzip archive", "Unpack it first."),
    b"%PDF": ("a PDF", "Export the data as CSV or JSON."),
}


def is_value(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return word.lstrip().startswith("{") or bool(name and equals and "/" not in name and "\\" not in name)


def parsed(words: Iterable[str], shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """The values that these arguments give, each read by its shape.

    A name without a shape takes JSON or else text. If it should have one, the engine says so.
    """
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
                given = {name: typed(shapes.get(name, Shape("json")), text)}
            except BadValue as fault:
                given, faults[name] = {}, str(fault)
        faults |= dict.fromkeys(given.keys() & values.keys(), "it is given twice. Remove one.")
        values |= given
    if faults:
        raise invalid(faults, "invalid-input")
    return values


def typed(shape: Shape, text: str) -> Any:
    """The value for what the user typed. A file is `@PATH`, and a list of them is `@PATH,@PATH`."""
    of_files = "file" in (shape.kind, shape.is_list and shape.member.kind)
    if not of_files or not text.strip() or text[0] in "[{":
        return shape.parse(text)
    if not text.startswith("@"):
        raise BadValue("Give a file as @PATH.")
    return [_file(path) for path in text[1:].split(",@")] if shape.is_list else _file(text[1:])


def _file(text: str) -> File:
    path = Path(text).expanduser()  # a shell leaves a ~ after the @ as it is
    try:
        return File(path.name, path)
    except OSError as error:
        raise BadValue(f"{text} cannot be read: {error.strerror}. Check the path.") from None
    except InvalidInput as error:
        raise BadValue(error.message) from None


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
def opened(path: str, encoding: str | None = None) -> Iterator[TextIO]:
    """A text file that can be read more than once; "-" is the standard input.

    It is UTF-8, or UTF-16 with a byte order mark, unless `encoding` says otherwise. Bytes that are not text are kept
    as surrogates, so that a reader can say which line has them.
    """
    with ExitStack() as stack:
        try:
            binary: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        if path == "-" or not binary.seekable():
            pipe, binary = binary, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, binary)
            binary.seek(0)
        head = binary.read(4)
        binary.seek(0)
        encoding = _encoding(head, encoding)
        try:
            file = io.TextIOWrapper(binary, encoding=encoding, errors="surrogateescape")
        except LookupError:
            raise InvalidInput(f"There is no encoding {encoding!r}. Name one such as cp1252 or utf-16-le.") from None
        try:
            yield stack.enter_context(file)
        except UnicodeError:
            raise InvalidInput(f"This is not {encoding} text. Save it as UTF-8.", code="wrong-encoding") from None


def _encoding(head: bytes, named: str | None) -> str:
    """The encoding of a file that starts with these bytes. Raises `InvalidInput` if it is not text."""
    for signature, (format, remedy) in _NOT_TEXT.items():
        if head.startswith(signature):
            raise InvalidInput(f"This is {format}, not text. {remedy}", code="wrong-format")
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if b"\0" in head and not named:  # UTF-16 without its mark, or not text at all
        remedy = "Save it as UTF-8, or name its encoding, as in --encoding utf-16-le."
        raise InvalidInput(f"This is not UTF-8 text. {remedy}", code="wrong-encoding")
    return named or "utf-8"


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
