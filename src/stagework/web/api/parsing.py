"""A request's JSON and query string, read exactly or refused."""

import re
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from msgspec import ValidationError, convert

from stagework.errors import InvalidInput, suggest
from stagework.values.files import File
from stagework.values.json_text import read_json, repeated_key
from stagework.values.plain import BadValue, plain
from stagework.web.faults import Fault
from stagework.web.uploads import Parts, is_multipart

T = TypeVar("T")

ENVELOPE = 4  # levels of nesting that a body has around its values
WITH_VALUES = frozenset({"data", "params", "changes", "outputs"})  # the members of a body that hold fields or inputs
is_json = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE).match


def read_body(body: bytes, content_type: str, kind: type[T]) -> T:
    if (body or is_multipart(content_type)) and not is_json(content_type):
        raise Fault(415, "unsupported-media-type", "Send the body as JSON, with `Content-Type: application/json`.")
    return _as(kind, _json(body) if body else {})


def read_multipart(parts: Parts, kind: type[T]) -> T:
    """The part `body` has the usual JSON. Each file's part is named for its place in that, as in `data.invoice`."""
    texts = [(name, text) for name, text in parts if isinstance(text, str)]
    if [name for name, _ in texts] not in ([], ["body"]):
        raise Fault(400, "invalid-form", "Put all but the files in one part named `body`, as JSON with no file name.")
    value = _json(texts[0][1].encode()) if texts else {}
    _require_plain(value)
    for name, file in parts:
        if isinstance(file, File):
            _place(file, name, value)
    return _converted(kind, value)


def _place(file: File, path: str, body: Any) -> None:
    """A number in the path is a position in one of the body's lists, and `[]` at its end adds to a list."""
    *steps, last = path.removesuffix("[]").split(".")
    try:
        holder = body
        for step in steps:
            holder = holder[int(step)] if isinstance(holder, list) else holder.setdefault(step, {})
        if path.endswith("[]"):
            holder.setdefault(last, []).append(file)
            return
        if holder.setdefault(last, file) is file:
            return
    except (AttributeError, LookupError, ValueError):
        pass
    remedy = "Name its part as in `data.invoice`, or as in `data.receipts[]` for a list."
    raise Fault(400, "invalid-form", f"The body has no free place {path[:100]!r} for a file. {remedy}")


def _json(body: bytes) -> Any:
    try:
        return read_json(body.decode("utf-8-sig"), allow_nan=False)
    except UnicodeDecodeError:
        raise Fault(400, "invalid-json", "The body is not UTF-8 text. Encode it as UTF-8.") from None
    except BadValue as fault:
        raise Fault(400, "invalid-json", fault.message) from None


def read_query(query: bytes, kind: type[T]) -> T:
    if not query:
        return _converted(kind, {})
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
    _require_plain(value)
    return _converted(kind, value, strict)


def _require_plain(value: Any) -> None:
    try:
        plain(value, -ENVELOPE)
    except BadValue as error:
        raise _invalid(error) from None


def _converted(kind: type[T], value: Any, strict: bool = True) -> T:
    try:
        return convert(value, kind, strict=strict)
    except ValidationError as error:
        raise _unknown_names(kind, value) or _invalid(error) from None


def _unknown_names(kind: Any, value: Any) -> InvalidInput | None:
    """The usual slip is a value at the top of the body, so the fault says where values belong."""
    known = kind.__struct_fields__
    unknown = [name[:100] for name in value if name not in known][:10] if isinstance(value, dict) else []
    if not unknown:
        return None
    remedies = {name: suggest(name, known) if known else "Leave it out." for name in unknown}
    faults = {name: f"this call does not take it. {remedy}" for name, remedy in remedies.items()}
    message = f"This call does not take {', '.join(map(repr, unknown))}. {remedies[unknown[0]]}"
    return InvalidInput(f"{message} {place_of_values(kind)}".strip(), fields=faults)


def place_of_values(kind: Any) -> str:
    """A sentence that says which members of a body hold the values of fields and inputs. Empty if none does."""
    holders = [f"`{name}`" for name in kind.__struct_fields__ if name in WITH_VALUES]
    return f"Values go in the object {' or '.join(holders)}." if holders else ""


def _invalid(error: Exception) -> InvalidInput:
    return InvalidInput(f"{str(error)[:1000].rstrip('.')}.")
