"""What `enforce_guards` returns, for every ORM."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from stagework.core.instance.actor import Actor
from stagework.engine.application.directory import Directory
from stagework.engine.base import BaseEngine
from stagework.engine.calls import records
from stagework.engine.calls.arguments import actor_of
from stagework.engines import blocking
from stagework.errors import InvalidInput
from stagework.store.queries.guards import LocksTaken

Who = Callable[[], Actor | None]

# An ORM's hooks are never coroutines, even under an async session.
_find_holders = blocking(records.find_holders)
_wait_for_guards = blocking(records.wait_for_guards)
_check_writes = blocking(records.check_writes)
_is_any_guarded = blocking(records.is_any_guarded)


class GiveWay(Exception):
    """A guard is coming into force, and its transaction may need our rows. Roll back, `wait`, and begin again."""

    def __init__(self, wait: Callable[[], None]) -> None:
        self.wait = wait


class Enforcement:
    """Guards that are enforced on some models. That lasts until `remove`, or the end of a `with` block."""

    def __init__(
        self,
        engine: BaseEngine,
        models: Sequence[Any],
        type: str | None,
        actor: Who | None,
        same_database: bool,
        active: list["Enforcement"],
    ) -> None:
        """Adds itself to `active`, the list that its ORM's hooks consult."""
        if not isinstance(engine, BaseEngine) or not models:
            raise InvalidInput("Give an engine and one or more models: enforce_guards(engine, Article).")
        if actor is not None and not callable(actor):
            raise InvalidInput("`actor=` takes a function that gives the present Actor. For one, use `acting_as`.")
        self.models = tuple(models)
        self._engine, self._type, self._default_actor, self._same_database = engine, type, actor, same_database
        self._actor: ContextVar[Actor | None] = ContextVar("stagework_actor", default=None)
        self._active = active
        active.append(self)

    @contextmanager
    def acting_as(self, actor: Actor) -> Iterator[None]:
        """Name the actor of the writes that reach the database inside this block, in this thread or task."""
        token = self._actor.set(actor_of(actor))
        try:
            yield
        finally:
            self._actor.reset(token)

    def remove(self) -> None:
        if self in self._active:
            self._active.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    # The rest is for the hooks.

    @property
    def people(self) -> Directory | None:
        return self._engine.people

    def has_actor(self) -> bool:
        """Whether the application says who is writing."""
        return bool(self._actor.get() or self._default_actor)

    def kinds(self, lineage: Sequence[str]) -> list[str]:
        """The types of record that a row counts as, given the names of its class and of those above it."""
        return [self._type] if self._type else list(dict.fromkeys(name.lower() for name in lineage))

    def find_holders(
        self, kind: str, ids: list[str], connection: Any, *, may_give_way: bool = False
    ) -> dict[str, list[str]]:
        try:
            return _find_holders(self._engine, kind, ids, self._joined(connection), briefly=may_give_way)
        except LocksTaken as taken:
            raise GiveWay(partial(_wait_for_guards, self._engine, taken.locks, self._joined(connection))) from None

    def is_any_guarded(self, kind: str, connection: Any) -> bool:
        return _is_any_guarded(self._engine, kind, self._joined(connection))

    def check(self, kind: str, writes: list[records.Write], holders: dict[str, list[str]], connection: Any) -> None:
        actor = self._actor.get() or (self._default_actor() if self._default_actor else None)
        _check_writes(self._engine, kind, writes, holders, actor_of(actor), self._joined(connection))

    def _joined(self, connection: Any) -> Any:
        return connection if self._same_database else None
