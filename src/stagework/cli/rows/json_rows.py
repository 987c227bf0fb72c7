"""Rows from JSON Lines, from a JSON array, or from indented objects that follow each other."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from stagework.cli.rows.row import Row, require_decoded
from stagework.cli.values import MAX_TEXT, json_object, numbered_lines
from stagework.errors import InvalidInput

_SPACE = re.compile(r"\s*")
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str)  # It only finds where a value ends.


def json_lines(file: TextIO) -> Iterator[Row]:
    for number, text in numbered_lines(file):
        yield Row("line", number, len(text), _values(text))


def json_items(file: TextIO, in_array: bool) -> Iterator[Row]:
    """The rows of a JSON array, or of indented objects.

    Nothing can be read past a fault in the syntax, so the whole file is scanned first.
    """
    for number, text in enumerate(_Scan(file).items(in_array), 1):
        require_decoded(text, f"Item {number}")
    file.seek(0)
    for number, text in enumerate(_Scan(file).items(in_array), 1):
        yield Row("item", number, len(text), _values(text))


def _values(text: str) -> dict[str, Any] | InvalidInput:
    try:
        return json_object(text)
    except InvalidInput as error:
        return error.with_traceback(None)


class _Scan:
    """Cuts a file into the texts of its JSON values, through a window that has room for the longest one allowed."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._window = ""
        self._position = 0  # in the window
        self._lines_before = 0  # the window
        self._at_end = False

    def items(self, in_array: bool) -> Iterator[str]:
        if not in_array:
            while self._peek():
                yield self._value()
            return
        self._take("[")
        if not self._take("]"):
            yield self._value()
            while self._take(","):
                yield self._value()
            if not self._take("]"):
                raise self._invalid("a comma or the closing bracket is missing", self._position)
        if self._peek():
            raise self._invalid("there is more after the array", self._position)

    def _peek(self) -> str:
        """Skip white space and return the next character, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._window, self._position)
            self._position = space.end() if space else self._position
            if self._at_end or len(self._window) - self._position > MAX_TEXT:
                return self._window[self._position : self._position + 1]
            more = self._file.read(MAX_TEXT)
            self._lines_before += self._window.count("\n", 0, self._position)
            self._window = self._window[self._position :] + more
            self._position = 0
            self._at_end = not more

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        if found:
            self._position += 1
        return found

    def _value(self) -> str:
        self._peek()
        start = self._position
        try:
            _, self._position = _SCANNER.raw_decode(self._window, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            is_cut = error.pos - start > MAX_TEXT or (cause == "unterminated string" and not self._at_end)
            if is_cut:
                raise self._invalid("an item is over 4 MiB of text", start) from None
            raise self._invalid(cause, error.pos) from None
        except RecursionError:
            raise self._invalid("an item is nested too deeply", start) from None
        return self._window[start : self._position]

    def _invalid(self, cause: str, position: int) -> InvalidInput:
        line = self._lines_before + self._window.count("\n", 0, position) + 1
        remedy = "Mend it, so that the file is one array of objects, or has one object on each line."
        return InvalidInput(f"The JSON cannot be read at line {line}: {cause}. {remedy}", code="wrong-format")
