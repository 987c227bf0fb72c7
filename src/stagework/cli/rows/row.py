"""A row of a file, whatever the file's format."""

import re
from typing import Any, Literal, NamedTuple

from stagework.errors import InvalidInput

_UNDECODED = re.compile("[\udc80-\udcff]")  # how `opened` keeps a byte that is not text


class Row(NamedTuple):
    unit: Literal["line", "item"]  # what `number` counts: an array can have all of its items on one line
    number: int
    size: int  # in characters
    values: dict[str, Any] | InvalidInput  # by field, or the reason why the row cannot be read


def require_decoded(text: str, place: str) -> None:
    if _UNDECODED.search(text):
        raise InvalidInput(
            f"{place} is not UTF-8 text. Save the file as UTF-8, or name its encoding, as in --encoding cp1252.",
            code="wrong-encoding",
        )
