"""Guards for SQLAlchemy: a statement that writes a guarded record raises `GuardDenied`, blocking or async.

A mapper's events miss bulk statements, many-to-many tables and more. So the hooks are on every connection, through
which both a flush and those statements pass.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, event, inspect
from sqlalchemy.engine.cursor import CursorFetchStrategy, FullyBufferedCursorFetchStrategy

from stagework.engine.base import BaseEngine
from stagework.engine.runtime import complete
from stagework.errors import InvalidInput
from stagework.integrations.enforcement import Enforcement, GiveWay, Who
from stagework.integrations.sqlalchemy.schema import schema_of
from stagework.integrations.sqlalchemy.statement import Statement, written_tables
from stagework.store.callers.lent_session import session_on
from stagework.store.callers.sqlalchemy import SQLAlchemySession

__all__ = ["Enforcement", "enforce_guards", "session_on"]

SAVEPOINT = "stagework_guards"


@dataclass
class _Running:
    """A statement that is being checked."""

    context: Any
    statement: Statement
    is_own_transaction: bool  # else it runs in a savepoint of the application's transaction


_active: list[Enforcement] = []
_parameters: WeakKeyDictionary[Connection, list[dict[str, Any]]] = WeakKeyDictionary()  # of the statement to come
_running: WeakKeyDictionary[Connection, _Running] = WeakKeyDictionary()


def enforce_guards(
    engine: BaseEngine, *models: type, type: str | None = None, actor: Who | None = None, same_database: bool = True
) -> Enforcement:
    """Check every write to these models and their subclasses; a declarative base stands for all of its models.

    A record's type is its class's name in lower case, unless `type` says. `actor` is a function that gives the present
    actor. The check joins the session's transaction; pass `same_database=False` if the engine's database is another.
    """
    for model in models:
        if not hasattr(model, "__mro__") or not (hasattr(model, "registry") or inspect(model, raiseerr=False)):
            raise InvalidInput(
                f"{model!r} is not a mapped class. Give the models themselves: they cover every session."
            )
    _install()
    return Enforcement(engine, models, type, actor, same_database, _active)


@cache
def _install() -> None:
    event.listen(Engine, "before_execute", _note_parameters)
    event.listen(Engine, "before_cursor_execute", _begin)
    event.listen(Engine, "after_execute", _verify)
    event.listen(Engine, "handle_error", _abandon)


def _note_parameters(connection: Connection, _: Any, many: Any, one: Any, options: Any) -> None:
    """Keep the parameters as they were given, since compiling renames and expands them."""
    if _active:
        _parameters[connection] = many or [one]


def _begin(connection: Connection, cursor: Any, sql: str, _: Any, context: Any, many: bool) -> None:
    parameters = _parameters.pop(connection, None)
    if parameters is None or context is None or not (tables := written_tables(context)):
        return  # a long insert comes here once for each of its parts, and only the first has parameters
    schema = schema_of(tuple(_active))
    while any(map(schema.matters, tables)):
        running = _Running(context, Statement(connection, schema, context, parameters), _begin_transaction(connection))
        if not running.is_own_transaction:
            connection.dialect.do_savepoint(connection, SAVEPOINT)
        try:
            running.statement.prepare()
        except GiveWay as guard:
            _undo(connection, running)
            guard.wait()
        except BaseException:
            _undo(connection, running)
            raise
        else:
            _running[connection] = running
            return


def _begin_transaction(connection: Connection) -> bool:
    """Make sure that the database has a transaction open. Returns whether it is ours to end."""
    is_known = connection.dialect.name in ("sqlite", "postgresql")
    return is_known and complete(SQLAlchemySession(connection, awaits=False).begin())


def _verify(connection: Connection, _: Any, many: Any, one: Any, options: Any, result: Any) -> None:
    running = _running.get(connection)
    if running is None or running.context is not getattr(result, "context", None):
        return
    del _running[connection]
    try:
        if result.returns_rows and type(result.cursor_strategy) is CursorFetchStrategy:
            # SQLite ends no savepoint while a write has rows left to return.
            result.cursor_strategy = FullyBufferedCursorFetchStrategy(result.cursor)
        running.statement.verify(result)
    except BaseException:
        _undo(connection, running)
        raise
    if running.is_own_transaction:
        connection.exec_driver_sql("commit")
    else:
        connection.dialect.do_release_savepoint(connection, SAVEPOINT)


def _undo(connection: Connection, running: _Running) -> None:
    with suppress(Exception):  # the connection may be gone, and the first error is the one to show
        if running.is_own_transaction:
            connection.exec_driver_sql("rollback")
        else:
            connection.dialect.do_rollback_to_savepoint(connection, SAVEPOINT)
            connection.dialect.do_release_savepoint(connection, SAVEPOINT)


def _abandon(failure: Any) -> None:
    """The statement itself has failed. The application's own transaction is left as that leaves it."""
    running = failure.connection and _running.get(failure.connection)
    if running and running.context is failure.execution_context:
        del _running[failure.connection]
        if running.is_own_transaction and not failure.is_disconnect:
            _undo(failure.connection, running)
