"""Reading the errors of every PostgreSQL driver that a caller's connection may use."""

from dataclasses import dataclass

from stagework.store.database import driver_error


@dataclass(frozen=True)
class PostgresFailure:
    state: str  # the SQLSTATE, or "" if the error is not the server's
    summary: str  # without the details, which may quote the data
    disconnected: bool


def read_failure(error: BaseException) -> PostgresFailure:
    """What an error of psycopg, psycopg2, asyncpg or pg8000 says, bare or as SQLAlchemy or Django wraps it."""
    cause = driver_error(error)
    if cause.args and isinstance(fields := cause.args[0], dict):  # pg8000 passes on the protocol's own fields
        state, text = fields.get("C", ""), fields.get("M", "")
    else:
        state, text = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "", str(cause)
    # Each driver has classes of its own, under the names that the DB-API gives them.
    names = {kind.__name__ for kind in type(cause).__mro__}
    is_about_connection = not names.isdisjoint({"OperationalError", "InterfaceError", "OSError"})
    disconnected = getattr(error, "connection_invalidated", False) or (is_about_connection and not state)
    summary = text.strip().partition("\n")[0].rstrip(".") or type(cause).__name__
    return PostgresFailure(state, summary, disconnected)
