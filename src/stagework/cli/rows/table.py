"""Rows from CSV, separated by commas, semicolons, tabs or bars."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, TextIO

from stagework.cli.rows.cells import CellReader, Spelling
from stagework.cli.rows.header import Fields
from stagework.cli.rows.row import Row, require_decoded
from stagework.cli.values import MAX_TEXT, numbered_lines
from stagework.errors import InvalidInput, suggest
from stagework.values.durations import counted
from stagework.values.plain import BadValue, show

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=.\s*")  # a first line that tells Excel the delimiter
_JSON_START = re.compile(r'\s*[\[{]\s*([{"]|$)')
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_SEARCHED_LINES = 20  # for a header that is not at the top


class NotATable(InvalidInput):
    """The file is text, but does not begin as CSV does."""

    code = "wrong-format"


class _Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]
    known: int  # how many of them are fields


def table_rows(file: TextIO, fields: Fields, spelling: Spelling) -> Iterator[Row]:
    """The first reading checks the syntax, and learns how each column writes its numbers and dates."""
    csv.field_size_limit(MAX_TEXT)
    header = _find_header(file, fields)
    readers = {position: CellReader(column, spelling) for position, column in fields.columns(header.headings).items()}
    totals_line = None
    for line, cells in _records(file, header):
        totals_line = line if _TOTAL.fullmatch(next(filter(None, cells))) else None  # Only the last row counts.
        if not _misfit(cells, header):  # Otherwise its cells may be in the wrong columns.
            for position, reader in readers.items():
                reader.observe(cells[position], line)
    for reader in readers.values():
        reader.settle()
    for line, cells in _records(file, header):
        fault = _misfit(cells, header)
        if line == totals_line:
            fault = InvalidInput("This looks like a row of totals. Delete it, or move it up if it is an instance.")
        yield Row("line", line, sum(map(len, cells)), fault or _values(cells, readers))


def _find_header(file: TextIO, fields: Fields) -> _Header:
    """The header is the first line that has text. The next few are searched only to say what is wrong with it."""
    lines = (
        (number, text)
        for number, text in numbered_lines(file)
        if text.strip(f'{_DELIMITERS}" \n') and not _EXCEL_HINT.fullmatch(text)
    )
    candidates: list[_Header] = []
    for number, text in islice(lines, _SEARCHED_LINES):
        if _JSON_START.match(text) and not any(header.known for header in candidates):
            remedy = "Delete the lines above it, such as a comment."
            raise NotATable(f"The JSON starts on line {number}, not at the top. {remedy}")
        candidates.append(_as_header(number, text, fields))
    first = candidates[0] if candidates else _Header(1, ",", [""], 0)
    best = max(candidates, key=lambda header: header.known, default=first)
    if best is not first:
        remedy = "Delete the lines above it, such as a title."
        raise InvalidInput(f"The header is on line {best.line}, not at the top. {remedy}", code="wrong-header")
    if not first.known:
        start = first.headings[0]
        raise NotATable(
            f"This is neither JSON nor CSV with a header: line {first.line} starts with {show(start)}, and names no "
            f"field. The file must start with {{ or [, or with the names of fields. {suggest(start, fields.shapes)}"
        )
    return first


def _as_header(line: int, text: str, fields: Fields) -> _Header:
    """A line, split at the delimiter by which it names the most fields."""
    require_decoded(text, f"Line {line}")
    splits = []
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([text[:MAX_TEXT]], delimiter=delimiter, skipinitialspace=True))
        headings = [cell.strip() for cell in cells]
        columns = {column.path for heading in headings[:1000] if (column := fields.column(heading))}
        splits.append(_Header(line, delimiter, headings, len(columns)))
    return max(splits, key=lambda header: (header.known, len(header.headings)))


def _records(file: TextIO, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each record below the header, with the line that it starts on. Empty ones and repeated headers are skipped."""
    file.seek(0)
    reader = csv.reader(_lines(file), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if line > header.line and any(cells) and (cells != header.headings or len(cells) == 1):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = 'End a quoted cell with a quote, and write a quote inside it as "".'
        raise InvalidInput(f"The CSV cannot be read from line {line}: {error}. {remedy}", code="wrong-format") from None


def _lines(file: TextIO) -> Iterator[str]:
    for number, text in enumerate(iter(lambda: file.readline(MAX_TEXT + 1), ""), 1):
        if len(text) > MAX_TEXT:
            raise InvalidInput(f"Line {number} is over 4 MiB of text. Store a reference instead.", code="wrong-format")
        require_decoded(text, f"Line {number}")
        yield text


def _misfit(cells: list[str], header: _Header) -> InvalidInput | None:
    """The fault of a record whose cells do not line up with the headings. Empty cells at the end do not count."""
    headings = header.headings
    width = max(position for position, heading in enumerate(headings) if heading) + 1
    if len(cells) < width:
        return InvalidInput(f"It has {counted(len(cells), 'cell')}, and the header has {width}. Add those missing.")
    for position, cell in enumerate(cells):
        if cell and (position >= width or not headings[position]):
            remedy = f"Name its column, or put quotes around a value that has {header.delimiter!r} in it."
            return InvalidInput(f"The cell {show(cell)} has no heading. {remedy}")
    return None


def _values(cells: list[str], readers: Mapping[int, CellReader]) -> dict[str, Any] | InvalidInput:
    """An empty cell gives no value, so its field takes its default."""
    values: dict[str, Any] = {}
    faults = {}
    for position, reader in readers.items():
        if not cells[position]:
            continue
        *outer, name = reader.column.path
        holder = values
        for step in outer:
            holder = holder.setdefault(step, {})
        try:
            holder[name] = reader.read(cells[position])
        except BadValue as fault:
            faults[reader.column.name] = str(fault)
    if faults:
        message = " ".join(f"{name}: {fault}" for name, fault in faults.items())
        return InvalidInput(message, code="invalid-value", fields=faults)
    return values
