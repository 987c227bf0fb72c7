"""Guards for SQLAlchemy: every session, blocking or async, raises `GuardDenied` when it flushes a guarded write."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, event, inspect, select
from sqlalchemy.orm import InstanceState, Mapper
from sqlalchemy.sql import ClauseElement

from stagework.engine.base import BaseEngine
from stagework.errors import InvalidInput
from stagework.integrations.enforcement import Enforcement, Who, record_of

__all__ = ["Enforcement", "enforce_guards"]

# Those of a mapper, since a session's own events miss cascades and orphans. A new row has its id only once inserted.
EVENTS = {"after_insert": "create", "before_update": "update", "before_delete": "delete"}


def enforce_guards(
    engine: BaseEngine, *models: type, type: str | None = None, actor: Who | None = None, same_database: bool = True
) -> Enforcement:
    """Check every write to these models and their subclasses; a declarative base stands for all of its models.

    A record's type is its class's name in lower case, unless `type` says. `actor` is a function that gives the present
    actor. The check joins the session's transaction; pass `same_database=False` if the engine's database is another.
    """
    hooks = _Hooks(engine, models, type, actor, same_database)
    for model in models:
        if not hasattr(model, "__mro__") or not (hasattr(model, "registry") or inspect(model, raiseerr=False)):
            raise InvalidInput(
                f"{model!r} is not a mapped class. Give the models themselves: they cover every session."
            )
    for model in models:
        hooks.install(model)
    return hooks


class _Hooks(Enforcement):
    def install(self, model: type) -> None:
        for name, action in EVENTS.items():
            listener = partial(self._on_write, action)
            event.listen(model, name, listener, propagate=True, raw=True)
            self._hooks.callback(event.remove, model, name, listener)

    def _on_write(self, action: str, mapper: Mapper[Any], connection: Connection, state: InstanceState[Any]) -> None:
        changes = _changes(state) if action == "update" else {}
        if action == "update" and not changes:
            return
        key = state.identity or mapper.primary_key_from_instance(state.obj())

        def describe() -> tuple[str, Any, Any]:
            """From the database, since the object's own attributes may be expired or stale."""
            attributes = {one.key: getattr(mapper.class_, one.key) for one in mapper.column_attrs}
            computed = {name: value for name, value in changes.items() if isinstance(value, ClauseElement)}
            own_row = [column == value for column, value in zip(mapper.primary_key, key, strict=True)]
            row = connection.execute(select(*attributes.values(), *computed.values()).where(*own_row)).first() or ()
            stored = record_of(dict(zip(attributes, row, strict=False)))
            after = stored | record_of(changes | dict(zip(computed, row[len(attributes) :], strict=False)))
            return action, None if action == "create" else stored, None if action == "delete" else after

        # A guard on a type covers the rows of its subclasses too.
        for owner in [mapper] if self._type else mapper.iterate_to_root():
            self._require_allowed(owner.class_.__name__, key, describe, connection)


def _changes(state: InstanceState[Any]) -> dict[str, Any]:
    histories = {one.key: state.attrs[one.key].history for one in state.mapper.column_attrs}
    return {name: next(iter(history.added), None) for name, history in histories.items() if history.has_changes()}
