"""The built-in functions: how many arguments each takes, and what it makes of their values."""

import math
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

from stagework.groq.closures import calculated
from stagework.groq.values import NUMBERS, Path, finite, identities, identity, to_datetime, to_text, whole

_MOST_DECIMALS = 1074  # the smallest double has this many


class Function(NamedTuple):
    """A built-in function. `apply` takes the variables in `reads`, then the arguments; or the compiler has a rule."""

    fewest: int
    most: float
    apply: Callable[..., Any] | None = None
    reads: tuple[str, ...] = ()


def _round(number: Any, digits: Any = 0) -> float | None:
    """Halves go away from zero, where Python's `round` takes the even neighbour."""
    digits = whole(digits)
    if type(number) not in NUMBERS or digits is None or digits < 0:
        return None
    if type(number) is int or digits >= _MOST_DECIMALS:
        return finite(number)
    exact = Context(prec=2 * _MOST_DECIMALS, rounding=ROUND_HALF_UP)
    rounded = exact.quantize(Decimal.from_float(number), Decimal(f"1e-{digits}"))
    return float(rounded) if digits else int(rounded)


def _references(row: Any, *arguments: Any) -> bool:
    ids = {
        member
        for argument in arguments
        for member in (argument if isinstance(argument, list) else [argument])
        if type(member) is str
    }
    pending = [row]
    while pending and ids:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            if "_ref" not in value:
                pending += value.values()
            elif identity(value["_ref"]) in ids:
                return True
    return False


def _join(array: Any, separator: Any) -> str | None:
    if not isinstance(array, list) or type(separator) is not str:
        return None
    texts = [text for member in array if (text := to_text(member)) is not None]
    return separator.join(texts) if len(texts) == len(array) else None


def _compact(array: Any) -> list[Any] | None:
    return [member for member in array if member is not None] if isinstance(array, list) else None


def _unique(array: Any) -> list[Any] | None:
    return list({identity(member): member for member in array}.values()) if isinstance(array, list) else None


def _intersects(first: Any, second: Any) -> bool | None:
    if not isinstance(first, list) or not isinstance(second, list):
        return None
    return not identities(first).isdisjoint(map(identity, second))


def _split(text: Any, separator: Any) -> list[str] | None:
    if type(text) is not str or type(separator) is not str:
        return None
    return text.split(separator) if text and separator else list(text)


def _starts_with(text: Any, prefix: Any) -> bool | None:
    return text.startswith(prefix) if type(text) is str and type(prefix) is str else None


def _sum(numbers: list[float]) -> float | None:
    """Not Python's `sum`, whose rounding differs between its versions."""
    total: float = 0
    try:
        for number in numbers:
            total += number
    except OverflowError:
        return None
    return finite(total)


def _of_numbers(summarise: Callable[[list[float]], Any]) -> Function:
    def apply(array: Any) -> Any:
        numbers = _compact(array)
        return summarise(numbers) if numbers is not None and NUMBERS.issuperset(map(type, numbers)) else None

    return Function(1, 1, apply)


def _of_text(change: Callable[[str], Any]) -> Function:
    return Function(1, 1, lambda value: change(value) if type(value) is str else None)


def _reader(name: str) -> Function:
    return Function(0, 0, lambda value: value, (name,))


def _operation(before: Any, after: Any) -> str:
    return "create" if before is None else "delete" if after is None else "update"


CHANGE = ("before()", "after()")

FUNCTIONS = {
    "after": _reader("after()"),
    "before": _reader("before()"),
    "coalesce": Function(0, math.inf),
    "count": Function(1, 1, lambda value: len(value) if isinstance(value, list) else None),
    "dateTime": Function(1, 1, to_datetime),
    "defined": Function(1, 1, lambda value: value is not None),
    "identity": _reader("identity()"),
    "length": Function(1, 1, lambda value: len(value) if type(value) is str or isinstance(value, list) else None),
    "lower": _of_text(str.lower),
    "now": Function(0, 0, to_text, ("now()",)),
    "path": _of_text(Path),
    "references": Function(1, math.inf, _references, ("@",)),
    "round": Function(1, 2, _round),
    "select": Function(0, math.inf),
    "string": Function(1, 1, to_text),
    "upper": _of_text(str.upper),
    "array::compact": Function(1, 1, _compact),
    "array::intersects": Function(2, 2, _intersects),
    "array::join": Function(2, 2, _join),
    "array::unique": Function(1, 1, _unique),
    "dateTime::now": _reader("now()"),
    "delta::changedAny": Function(1, 1, reads=CHANGE),
    "delta::changedOnly": Function(1, 1, reads=CHANGE),
    "delta::operation": Function(0, 0, _operation, CHANGE),
    "diff::changedAny": Function(3, 3),
    "diff::changedOnly": Function(3, 3),
    "math::avg": _of_numbers(lambda numbers: calculated("/", _sum(numbers), len(numbers))),
    "math::max": _of_numbers(lambda numbers: max(numbers, default=None)),
    "math::min": _of_numbers(lambda numbers: min(numbers, default=None)),
    "math::sum": _of_numbers(_sum),
    "string::lower": _of_text(str.lower),
    "string::split": Function(2, 2, _split),
    "string::startsWith": Function(2, 2, _starts_with),
    "string::upper": _of_text(str.upper),
}

WITH_SELECTOR = frozenset(name for name in FUNCTIONS if name.endswith(("::changedAny", "::changedOnly")))

UNSUPPORTED = {
    "boost": "scoring",
    "score": "scoring",
    "text": "scoring",
    "geo": "geography",
    "pt": "portable text",
    "releases": "releases",
    "sanity": "Sanity's datasets and releases",
    "documents": "references across datasets",
}
"""The functions and namespaces of GROQ's extensions, and what each is for."""
