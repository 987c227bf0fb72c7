"""JSON that people and other programs write, read exactly or refused."""

import json
from collections import Counter
from typing import Any, NoReturn

from stagework.values.plain import MAX_DEPTH, MAX_DIGITS, BadValue, Written, show

_LONGEST_EXPONENT = 6  # characters


def read_json(text: str, *, allow_nan: bool = True) -> Any:
    """A fraction keeps its digits, for a decimal field. Raises `BadValue`.

    With `allow_nan`, NaN and Infinity are left for a field to refuse, which can say where they are.
    """
    try:
        return json.loads(
            text,
            object_pairs_hook=_object,
            parse_float=_fraction,
            parse_int=_integer,
            parse_constant=float if allow_nan else _refuse_constant,
        )
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadValue(f"This is not valid JSON: {fault}. Check its quotes, commas and brackets.") from None
    except RecursionError:
        raise BadValue(f"This is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None


def repeated_key(pairs: list[tuple[str, Any]]) -> str | None:
    return next((key for key, count in Counter(key for key, _ in pairs).items() if count > 1), None)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two values counts, so one that checks a request may see another than we do."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise BadValue(f"The key {show(repeated_key(pairs))} is given twice. Remove one.")
    return members


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise _too_long()
    return int(digits)


def _fraction(text: str) -> Written:
    if len(text) > MAX_DIGITS or len(text.lower().partition("e")[2]) > _LONGEST_EXPONENT:
        raise _too_long()
    return Written(text)


def _too_long() -> BadValue:
    return BadValue(f"A number has more than {MAX_DIGITS} digits. Write it as text.")


def _refuse_constant(word: str) -> NoReturn:
    raise BadValue(f"JSON has no {word}. Use null for a missing number.")
