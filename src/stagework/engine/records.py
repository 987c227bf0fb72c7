"""The application's own records, which reference fields point at."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from stagework.core.facts import NoLoader, RecordsUnavailable
from stagework.core.state import Values
from stagework.definition.values import BadValue, plain
from stagework.engine.handlers import Handler
from stagework.errors import InvalidInput, suggest


@dataclass(frozen=True)
class Records:
    """How to read one type of record: `get(id)`, and `all()` for queries over `*`, whose records need an `id`.

    `get` may take the open connection as a second argument. Either may be `async def`.
    """

    get: Callable[..., Any]
    all: Callable[[], Iterable[Any]] | None = None


Documents = Mapping[str, Records | Callable[..., Any] | Mapping[Any, Any]]


class Library:
    def __init__(self, documents: Documents | None) -> None:
        if not isinstance(documents, Mapping | None):
            raise InvalidInput("`documents` maps each type of record to its loader: {'article': load_article}.")
        self._documents = {} if documents is None else documents

    def types(self) -> list[str]:
        return list(self._documents)

    def _source(self, kind: str) -> Records | Callable[..., Any] | Mapping[Any, Any]:
        try:
            return self._documents[kind]
        except KeyError:
            hint = suggest(kind, self._documents) if self._documents else ""
            remedy = f"Pass Engine(documents={{{kind!r}: load}}). {hint}"
            raise NoLoader(f"This engine cannot read records of type {kind!r}. {remedy}".strip()) from None

    def get(self, kind: str, id: str, connection: Any) -> Any:
        source = self._source(kind)
        if isinstance(source, Mapping):
            return source.get(int(id) if id not in source and id.isdecimal() else id)
        return Handler(source.get if isinstance(source, Records) else source, second=("connection",))(id, connection)

    def all(self, kind: str) -> Any:
        source = self._source(kind)
        if isinstance(source, Mapping):
            return [as_document(kind, str(id), record) for id, record in source.items()]
        if isinstance(source, Records) and source.all:
            return source.all()
        raise RecordsUnavailable(f"A query lists the {kind!r} records. Pass `Records(get=…, all=…)` for that type.")


def as_document(kind: str, id: str | None, record: Any, paths: Iterable[tuple[str, ...]] = ()) -> Values | None:
    """A record as conditions read it: what it holds, and the properties and related objects along `paths`."""
    if record is None:
        return None
    document = _readable(record, [path for path in paths if path])
    return {**document, "_id": id or str(document.get("_id", document.get("id"))), "_type": kind}


def _readable(record: Any, paths: list[tuple[str, ...]]) -> Values:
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
                _readable(value, further) if further and value is not None else plain(_comparable(value))
            )
    return document


def _comparable(value: Any) -> Any:
    """A record has no declared types, so its values must compare rightly as they are."""
    if isinstance(value, datetime) and value.tzinfo is None:  # as SQLite's drivers return them
        return value.replace(tzinfo=UTC)
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    return value
