"""Matches the names in a CSV header to a workflow's fields."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from stagework.errors import InvalidInput, suggest
from stagework.values.plain import show
from stagework.values.shapes import Shape


class Column(NamedTuple):
    path: tuple[str, ...]  # a field, and then the parts of it: ("address", "city")
    shape: Shape

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Fields:
    """What a file's columns can be."""

    shapes: Mapping[str, Shape]
    aliases: Mapping[str, set[str]]  # the fields that go by each alias
    required: Sequence[str]
    ignored: Sequence[str]  # headings

    def column(self, heading: str) -> Column | None:
        """The field that a heading names. `address.city` names a part of one."""
        if name := self.name(heading, self.shapes):
            return Column((name,), self.shapes[name])
        path: list[str] = []
        shape = Shape("object", dict(self.shapes))
        for word in heading.split("."):
            if shape.kind in ("map", "json") and word:
                name, shape = word, shape.member
            elif shape.kind == "object" and (name := self.name(word, shape.fields)):
                shape = shape.fields[name]
            else:
                return None
            path.append(name)
        return Column(tuple(path), shape)

    def columns(self, headings: Sequence[str]) -> dict[int, Column]:
        """The columns to read, by position. Raises `InvalidInput` unless they could make an instance."""
        ignored = set(map(_folded, self.ignored))
        columns: dict[int, Column] = {}
        faults = []
        for position, heading in enumerate(headings):
            if not heading or _folded(heading) in ignored:
                continue
            column = self.column(heading)
            if column is None:
                faults.append(f"The column {show(heading)} is not a field. {suggest(heading, self.shapes)}")
            else:
                columns[position] = column
        if faults:
            raise _wrong_header(f"{' '.join(faults[:5])} Rename a column, or leave it out with --ignore COLUMN.")
        _refuse_overlaps(columns, headings)
        given = {column.path[0] for column in columns.values()}
        if missing := [name for name in dict.fromkeys(self.required) if name not in given]:
            raise _wrong_header(f"The file needs a column for {', '.join(map(repr, missing))}. Add it to the header.")
        return columns

    def name(self, word: str, shapes: Mapping[str, Shape]) -> str | None:
        """The one field that has this name, else this alias or title, whatever its case and punctuation."""
        if word in shapes:
            return word
        folded = _folded(word)
        by_name = {name for name in shapes if _folded(name) == folded}
        by_alias = {name for alias, names in self.aliases.items() if _folded(alias) == folded for name in names}
        by_title = {name for name, shape in shapes.items() if shape.title and _folded(shape.title) == folded}
        names = by_name or (by_alias & shapes.keys()) or by_title
        return names.pop() if len(names) == 1 else None


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _refuse_overlaps(columns: Mapping[int, Column], headings: Sequence[str]) -> None:
    """Sorting by path puts a column next to any that names the same field, or a part of it."""
    order = sorted(columns, key=lambda position: columns[position].path)
    for first, second in pairwise(order):
        outer, inner = columns[first], columns[second]
        if inner.path[: len(outer.path)] == outer.path:
            both = f"{show(headings[first])} and {show(headings[second])}"
            raise _wrong_header(f"The columns {both} both give {outer.name!r}. Remove one.")


def _wrong_header(message: str) -> InvalidInput:
    return InvalidInput(message, code="wrong-header")
