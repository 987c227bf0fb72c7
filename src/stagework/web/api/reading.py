"""A request's JSON and query string, read exactly or refused."""

import json
import re
from typing import Any, NoReturn, TypeVar
from urllib.parse import parse_qsl

from msgspec import ValidationError, convert

from stagework.definition.values import MAX_DIGITS, BadValue, Written, plain
from stagework.errors import InvalidInput
from stagework.web.faults import Fault

T = TypeVar("T")

ENVELOPE = 4  # levels of nesting that a body has around its values
is_json = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE).match


def read_body(body: bytes, content_type: str, kind: type[T]) -> T:
    if not body:
        return _as(kind, {})
    if not is_json(content_type):
        raise Fault(415, "unsupported-media-type", "Send the body as JSON, with `Content-Type: application/json`.")
    try:
        value = json.loads(
            body.decode("utf-8-sig"),
            object_pairs_hook=_object,
            parse_float=_fraction,
            parse_int=_integer,
            parse_constant=_constant,
        )
    except RecursionError:
        raise Fault(400, "invalid-json", "The body is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise Fault(400, "invalid-json", f"The body is not valid JSON in UTF-8: {error}.") from None
    return _as(kind, value)


def read_query(query: bytes, kind: type[T]) -> T:
    try:
        values = _object(parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=100))
    except ValueError as error:
        raise Fault(400, "invalid-query", f"The query string cannot be read: {error}.") from None
    found = _as(kind, values, strict=False)
    if name := next((name for name in values if getattr(found, name) is None), None):
        raise InvalidInput(f"`{name}` cannot be null. Leave it out.")
    return found


def _as(kind: type[T], value: Any, strict: bool = True) -> T:
    try:
        plain(value, -ENVELOPE)
        return convert(value, kind, strict=strict)
    except (BadValue, ValidationError) as error:
        raise InvalidInput(f"{str(error)[:1000].rstrip('.')}.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two values counts, so one that checks a request may see another than we do."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key[:100]!r} is given twice")
        found[key] = value
    return found


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"a number has more than {MAX_DIGITS} digits")
    return int(digits)


def _fraction(text: str) -> Written:
    if len(text) > MAX_DIGITS or len(text.lower().partition("e")[2]) > 6:
        raise ValueError(f"a number has more than {MAX_DIGITS} digits")
    return Written(text)


def _constant(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}")
