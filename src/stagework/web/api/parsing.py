"""A request's JSON and query string, read exactly or refused."""

import re
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from msgspec import ValidationError, convert

from stagework.errors import InvalidInput
from stagework.values.json_text import read_json, repeated_key
from stagework.values.plain import BadValue, plain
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
        value = read_json(body.decode("utf-8-sig"), allow_nan=False)
    except UnicodeDecodeError:
        raise Fault(400, "invalid-json", "The body is not UTF-8 text. Encode it as UTF-8.") from None
    except BadValue as fault:
        raise Fault(400, "invalid-json", fault.message) from None
    return _as(kind, value)


def read_query(query: bytes, kind: type[T]) -> T:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=100)
    except ValueError as error:
        raise Fault(400, "invalid-query", f"The query string cannot be read: {error}.") from None
    if (name := repeated_key(pairs)) is not None:
        raise Fault(400, "invalid-query", f"The query string cannot be read: {name[:100]!r} is given twice.")
    found = _as(kind, dict(pairs), strict=False)
    if name := next((name for name, _ in pairs if getattr(found, name) is None), None):
        raise InvalidInput(f"`{name}` cannot be null. Leave it out.")
    return found


def _as(kind: type[T], value: Any, strict: bool = True) -> T:
    try:
        plain(value, -ENVELOPE)
        return convert(value, kind, strict=strict)
    except (BadValue, ValidationError) as error:
        raise InvalidInput(f"{str(error)[:1000].rstrip('.')}.") from None
