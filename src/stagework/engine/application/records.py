"""The application's own records, which reference fields point at."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

from stagework.core import reasons, wording
from stagework.core.instance.facts import NoLoader, RecordsUnavailable
from stagework.core.instance.state import Values
from stagework.definition.signatures import takes_connection
from stagework.errors import InvalidInput, suggest
from stagework.values.plain import MAX_DEPTH, BadValue, entries, plain


@dataclass(frozen=True)
class Records:
    """How to read one type of record: `get(id)`, and `all()` for queries over `*`, whose records need an `id`.

    `get` may take the open connection as a second argument. Either may be `async def`.
    """

    get: Callable[..., Any]
    all: Callable[[], Iterable[Any]] | None = None


Loader = Records | Callable[..., Any] | Mapping[Any, Any]
Documents = Mapping[str, Loader] | Callable[[str, str], Any] | Sequence[Mapping[str, Any]]


class RecordLoaders:
    def __init__(self, documents: Documents | None) -> None:
        if not _is_usable(documents):
            raise InvalidInput(
                "`documents` maps each type of record to its loader, as in {'article': load_article}. "
                "It may also be one function of (type, id), or a list of records that have `_type` and `_id`."
            )
        self._documents = {} if documents is None else documents

    def types(self) -> list[str]:
        if isinstance(self._documents, Sequence):
            return list(dict.fromkeys(record["_type"] for record in self._documents))
        if isinstance(self._documents, Mapping):
            return list(self._documents)
        raise RecordsUnavailable("A query lists all records. Pass `Records(get=…, all=…)` for each type.")

    def calls_code(self, kind: str) -> bool:
        """Whether loading a record of this type runs any of the application's code."""
        return not (isinstance(self._documents, Mapping) and kind not in self._documents)

    def _source(self, kind: str) -> Loader:
        if isinstance(self._documents, Sequence):
            return {str(record["_id"]): record for record in self._documents if record["_type"] == kind}
        if not isinstance(self._documents, Mapping):
            return partial(self._documents, kind)
        try:
            return self._documents[kind]
        except KeyError:
            why = reasons.NO_LOADER.reason(type=kind, hint=suggest(kind, self._documents) if self._documents else None)
            raise NoLoader(wording.message(why), why=why) from None

    def get(self, kind: str, id: str, connection: Any) -> Any:
        source = self._source(kind)
        if isinstance(source, Mapping):
            return source.get(int(id) if id not in source and id.isdecimal() else id)
        load: Callable[..., Any] = source.get if isinstance(source, Records) else source
        return load(id, connection) if takes_connection(load) else load(id)

    def all(self, kind: str, zone: tzinfo | None) -> Any:
        source = self._source(kind)
        if isinstance(source, Mapping):
            return [as_document(kind, str(id), record, zone=zone) for id, record in source.items()]
        if isinstance(source, Records) and source.all:
            return source.all()
        raise RecordsUnavailable(f"A query lists the {kind!r} records. Pass `Records(get=…, all=…)` for that type.")


def _is_usable(documents: Any) -> bool:
    if isinstance(documents, Mapping):  # and not of ids to records, which would otherwise pass for types
        return all(
            isinstance(kind, str) and ("_type" not in one if isinstance(one, Mapping) else _is_loader(one))
            for kind, one in documents.items()
        )
    if isinstance(documents, Sequence):
        return all(isinstance(record, Mapping) and {"_type", "_id"} <= record.keys() for record in documents)
    with suppress(TypeError, ValueError):
        return bool(inspect.signature(documents).bind("type", "id"))
    return documents is None


def _is_loader(source: Any) -> bool:
    return isinstance(source, Records) or callable(source)


def as_document(
    kind: str, id: str | None, record: Any, paths: Iterable[tuple[str, ...]] = (), zone: tzinfo | None = None
) -> Values | None:
    """A record as conditions read it: what it holds, and the properties and related objects along `paths`.

    Its naive datetimes are taken to be in `zone`, by default UTC.
    """
    if record is None:
        return None
    document = _readable(record, [path for path in paths if path], zone or UTC)
    return {**document, "_id": id or str(document.get("_id", document.get("id"))), "_type": kind}


def _readable(record: Any, paths: list[tuple[str, ...]], zone: tzinfo) -> Values:
    """Attributes that JSON cannot hold, such as an ORM's own, are left out."""
    if not isinstance(record, Mapping):
        held = getattr(record, "__dict__", None) or getattr(record, "_fields", None) or getattr(record, "__slots__", ())
        names = dict.fromkeys([*held, *(path[0] for path in paths)])
        record = {name: getattr(record, name, None) for name in names if not name.startswith("_")}
    document = {}
    for name, value in record.items():
        further = [path[1:] for path in paths if path[0] == name and path[1:]]
        with suppress(BadValue):
            document[str(name)] = (
                _readable(value, further, zone) if further and value is not None else plain(_comparable(value, zone))
            )
    return document


def _comparable(value: Any, zone: tzinfo, depth: int = 0) -> Any:
    """A record has no declared types, so its values must compare rightly as they are."""
    if isinstance(value, datetime) and value.tzinfo is None:  # as SQLite's drivers return them
        return value.replace(tzinfo=zone)
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if depth >= MAX_DEPTH or isinstance(value, str | int | float | None):
        return value
    if (parts := entries(value)) is not None:
        return {name: _comparable(part, zone, depth + 1) for name, part in parts.items()}
    return [_comparable(member, zone, depth + 1) for member in value] if isinstance(value, list | tuple) else value
