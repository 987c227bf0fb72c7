"""Reads the file of `start --from`: CSV, a JSON array or JSON Lines, told apart by what they contain.

A fault of one row is given with that row. A fault of the whole file is raised before the first row is given, so the
file may be read twice. It is never held in memory.
"""

from collections.abc import Iterator
from typing import TextIO

from stagework.cli.rows.cells import Spelling
from stagework.cli.rows.header import Fields
from stagework.cli.rows.json_rows import json_items, json_lines
from stagework.cli.rows.row import Row
from stagework.cli.rows.table import table_rows

__all__ = ["Fields", "Row", "Spelling", "read_rows"]


def read_rows(file: TextIO, fields: Fields, spelling: Spelling) -> Iterator[Row]:
    while (first := file.read(1)).isspace():
        pass
    is_indented = first == "{" and file.readline(80).isspace()  # as `jq` prints an object, over several lines
    file.seek(0)
    if first == "[" or is_indented:
        return json_items(file, in_array=first == "[")
    if first in ("{", ""):
        return json_lines(file)
    return table_rows(file, fields, spelling)
