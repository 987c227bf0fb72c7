"""Numbers. A decimal is stored as text, so that it keeps its digits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, ClassVar

from stagework.values.plain import MAX_DIGITS, BadValue, Written, plain
from stagework.values.shapes.shape import Kind, Mismatch, Shape

DECIMAL_TEXT = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,6})?"
_DECIMAL = re.compile(DECIMAL_TEXT, re.ASCII)
_AS_PRINTED = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d{1,6})?", re.ASCII)  # text that its Decimal would print as


def _number(value: Any) -> Any:
    if isinstance(value, Decimal):
        exact = Decimal(_decimal_text(value))
        value = int(exact) if exact == exact.to_integral_value() else float(exact)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Mismatch
    return plain(value)


def _decimal_text(value: Any) -> Any:
    if isinstance(value, Written):
        value = value.text
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = Decimal(value)
    elif not isinstance(value, Decimal):
        value = Decimal(repr(_number(value)))
    text = str(value) if value.is_finite() else plain(value)  # which refuses it
    if abs(value.adjusted()) >= MAX_DIGITS or len(text) > MAX_DIGITS:
        raise BadValue(f"The number has more than {MAX_DIGITS} digits. Round it.")
    return text


class Number(Kind, name="number"):
    family = "number"
    noun = "a number"
    schema = {"type": "number"}
    as_is: ClassVar[type | None] = float
    json_types = frozenset({"number"})
    keys = frozenset({"options", "validation"})
    bound_keywords = ("minimum", "maximum")
    is_number = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return _number(value)

    def parse(self, shape: Shape, text: str) -> Any:
        for read in (int, float):
            with suppress(ValueError):
                return read(text)
        return text.strip()


class Progress(Number, name="progress"):
    as_is = None
    limits = (0, 100)

    def words(self, shape: Shape, stored: Any) -> str:
        return f"{stored}%"


class Integer(Number, name="integer"):
    noun = "a whole number"
    schema = {"type": "integer"}
    as_is = int

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if isinstance(value, Written):
            value = Decimal(_decimal_text(value))
        number = _number(value)
        if value != int(number):
            raise Mismatch
        return int(number)


class DecimalNumber(Kind, name="decimal"):
    family = "decimal"
    noun = "a decimal number"
    schema = {"anyOf": [{"type": "string", "pattern": f"^{DECIMAL_TEXT}$"}, {"type": "number"}]}
    formats = ("decimal",)
    json_types = frozenset({"number", "string"})
    keys = Number.keys
    bound_keywords = Number.bound_keywords
    is_number = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return _decimal_text(value)

    def check_column(self, shape: Shape, values: Sequence[Any], depth: int) -> list[Any] | None:
        if type(values[0]) not in (str, Decimal):
            return None
        texts = [*map(str, values)]
        return texts if all(map(_AS_PRINTED.fullmatch, texts)) else None

    def read(self, stored: Any) -> Any:
        return Decimal(stored)

    def for_code(self, stored: Any) -> Any:
        """A Decimal, and never text, since "15" * 2 is "1515"."""
        return Decimal(stored) if isinstance(stored, str) else stored

    def is_within(self, shape: Shape, stored: Any) -> bool:
        """A bound of 0.1 means that, and not the nearest float."""
        number = Decimal(stored)
        is_above = shape.min is None or number >= Decimal(repr(shape.min))
        return is_above and (shape.max is None or number <= Decimal(repr(shape.max)))

    def words(self, shape: Shape, stored: Any) -> str:
        return f"{Decimal(stored):,f}"
