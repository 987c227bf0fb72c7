"""What the hooks of every ORM have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from decimal import Decimal
from hashlib import sha256
from typing import Any, Self

from stagework.core.actor import Actor
from stagework.engine.base import BaseEngine
from stagework.engine.calls.arguments import actor_of
from stagework.engine.calls.documents import Describe, check_described_write
from stagework.engines import blocking
from stagework.errors import InvalidInput
from stagework.values.plain import BadValue, plain

Who = Callable[[], Actor | None]

_check = blocking(check_described_write)  # an ORM's hooks are never coroutines, even under an async session


class Enforcement:
    """The hooks that `enforce_guards` has installed. They last until `remove`, or the end of a `with` block."""

    def __init__(
        self, engine: BaseEngine, models: Sequence[object], type: str | None, actor: Who | None, same_database: bool
    ) -> None:
        if not isinstance(engine, BaseEngine) or not models:
            raise InvalidInput("Give an engine and one or more models: enforce_guards(engine, Article).")
        if actor is not None and not callable(actor):
            raise InvalidInput("`actor=` takes a function that gives the present Actor. For one, use `acting_as`.")
        self._engine, self._type, self._default, self._same_database = engine, type, actor, same_database
        self._actor: ContextVar[Actor | None] = ContextVar("stagework_actor", default=None)
        self._hooks = ExitStack()

    @contextmanager
    def acting_as(self, actor: Actor) -> Iterator[None]:
        """Name the actor of the writes that reach the database inside this block, in this thread or task."""
        token = self._actor.set(actor_of(actor))
        try:
            yield
        finally:
            self._actor.reset(token)

    def remove(self) -> None:
        self._hooks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def _require_allowed(self, model: str, key: Sequence[object], describe: Describe, connection: Any) -> None:
        """A record that has no id yet can only be covered by a pattern."""
        id = ",".join(str(comparable(part)) for part in key if part is not None)
        joined = connection if self._same_database else None
        _check(self._engine, self._type or model.lower(), id, describe, self._who, joined)

    def _who(self) -> Actor | None:
        return self._actor.get() or (self._default() if self._default else None)


def record_of(columns: Mapping[Any, Any]) -> dict[str, Any]:
    return {name: comparable(value) for name, value in columns.items()}


def comparable(value: Any) -> Any:
    """No column may be left out for want of a JSON form, or a predicate would not see that it changed."""
    if isinstance(value, bytes | bytearray | memoryview):
        return sha256(value).hexdigest()
    if getattr(value, "tzinfo", ...) is None or (isinstance(value, Decimal) and value.is_finite()):
        return value  # `as_document` reads these as it does in any record
    try:
        return plain(value)
    except BadValue:
        return str(value)
