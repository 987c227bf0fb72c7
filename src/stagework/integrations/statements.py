"""Checking one statement of an ORM against guards, by comparing the guarded records before and after it.

The statement runs in a savepoint, which its hook rolls back if the check fails. So it does not matter how the values
are computed, or how many rows it reaches.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from typing import Any, TypeVar

from stagework.engine.calls.records import Write
from stagework.errors import GuardDenied
from stagework.integrations.enforcement import Enforcement
from stagework.values.plain import BadValue, plain

T = TypeVar("T")
Key = tuple[Any, ...]  # a primary key, as the database gives it
Record = dict[str, Any]

CHUNK = 250  # keys in one query, which keeps it within every database's limits


class Model(ABC):
    """A class whose writes are checked."""

    def __init__(self, enforcement: Enforcement, lineage: Sequence[str], aliases: Sequence[str] = ()) -> None:
        """`lineage` names the class and those that it inherits from, since a guard on a type covers its subclasses."""
        self.enforcement, self.depth = enforcement, len(lineage)
        self.kinds = enforcement.kinds([*lineage, *aliases])

    @abstractmethod
    def read(self, source: Any, keys: list[Key], /) -> dict[Key, Mapping[str, Any]]:
        """The stored columns of those of these rows that exist, and their many-to-many links."""


@dataclass
class _Watched:
    """The guarded records of one type that a statement may write."""

    model: Model
    kind: str
    keys: list[Key]
    holders: dict[str, list[str]]
    before: dict[str, Record]


class StatementCheck:
    def __init__(self, connection: Any, source: Any) -> None:
        """The engine's calls join `connection`, and the models read from `source`."""
        self._connection, self._source = connection, source
        self._watched: list[_Watched] = []
        self._updated: set[tuple[Model, str]] = set()  # rows that are not deleted, though their key may change
        self._saved: set[tuple[Model, str]] = set()  # rows that count as written, though nothing may change

    def before(self, model: Model, keys: list[Key], *, updates: bool = False, saves: bool = False) -> None:
        """Note rows that the statement is about to write, or may. It can raise `GiveWay`."""
        for watched in self._watch(model, keys, may_give_way=True):
            watched.before = self._read(model, watched.keys)
            rows = {(model, id) for id in watched.before}
            self._updated |= rows if updates else set()
            self._saved |= rows if saves else set()

    def inserted(self, model: Model, keys: list[Key]) -> None:
        """Note rows that the statement has added."""
        self._watch(model, keys, may_give_way=False)

    def inserted_without_keys(self, model: Model, rows: list[Record]) -> None:
        """Check new rows whose keys the database has not told us. Only a pattern can cover those."""
        for kind in model.kinds if rows else ():
            if holders := model.enforcement.find_holders(kind, [""], self._connection):
                writes = [Write("", "create", None, _record_of(row)) for row in rows]
                model.enforcement.check(kind, writes, holders, self._connection)

    def refuse_if_guarded(self, model: Model, cause: str) -> None:
        """Raise `GuardDenied` if any record is guarded. It is for a statement of which we cannot tell the rows."""
        for kind in model.kinds:
            if model.enforcement.is_any_guarded(kind, self._connection):
                raise GuardDenied(f"Some {kind} records are guarded, and this statement cannot be checked. {cause}")

    def verify(self) -> None:
        """Raise `GuardDenied` unless the guards allow all that the statement did."""
        checked = set()  # a subclass's row is checked as that, with all its columns, and not again as its parent's
        for watched in sorted(self._watched, key=lambda one: -one.model.depth):
            model, after, writes = watched.model, self._read(watched.model, watched.keys), []
            for id in map(id_of, watched.keys):
                old, new = watched.before.get(id), after.get(id)
                is_written = old != new or (model, id) in self._saved
                if is_written and (model.enforcement, watched.kind, id) not in checked:
                    checked.add((model.enforcement, watched.kind, id))
                    action = "create" if not old else "update" if new or (model, id) in self._updated else "delete"
                    writes.append(Write(id, action, old, new))
            if writes:
                model.enforcement.check(watched.kind, writes, watched.holders, self._connection)

    def _watch(self, model: Model, keys: list[Key], *, may_give_way: bool) -> list[_Watched]:
        by_id, found = {id_of(key): key for key in keys}, []
        for kind in model.kinds if keys else ():
            holders = model.enforcement.find_holders(kind, list(by_id), self._connection, may_give_way=may_give_way)
            if holders:
                found.append(_Watched(model, kind, [by_id[id] for id in holders], holders, {}))
        self._watched += found
        return found

    def _read(self, model: Model, keys: list[Key]) -> dict[str, Record]:
        parts = (model.read(self._source, part) for part in chunks(keys))
        return {id_of(key): _record_of(row) for part in parts for key, row in part.items()}


def chunks(values: Iterable[T]) -> Iterator[list[T]]:
    values = list(values)
    return (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))


def id_of(key: Key) -> str:
    return ",".join(str(_comparable(part)) for part in key)


def _record_of(columns: Mapping[str, Any]) -> Record:
    return {name: _comparable(value) for name, value in columns.items()}


def _comparable(value: Any) -> Any:
    """A column's value for a predicate. None may be left out for want of a JSON form, or its change would go unseen."""
    if isinstance(value, bytes | bytearray | memoryview):
        return sha256(value).hexdigest()
    is_naive = getattr(value, "tzinfo", ...) is None
    if is_naive or (isinstance(value, Decimal) and value.is_finite()):
        return value  # `as_document` reads these as it does in any record
    try:
        return plain(value)
    except BadValue:
        return str(value)
