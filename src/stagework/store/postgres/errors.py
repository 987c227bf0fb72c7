"""Telling an error that means an outage, and may pass, from one that will come again."""

import re
import traceback

from psycopg_pool import PoolTimeout

from stagework.errors import StoreError
from stagework.store.database import ENDED_EARLY, UNAVAILABLE, driver_error

DRIVERS = ("asyncpg", "pg8000", "psycopg", "psycopg2")  # a caller's connection may be any of these

# How the SQLSTATE of an error that may pass begins. A statement that was too slow (57014) or too large would be again.
PASSING = (
    "08",  # the connection failed
    "25006",  # the server is read-only
    "25P03",  # the server ended a transaction that was idle, or (25P04) too long
    "25P04",
    "40001",  # a serialization failure
    "40P01",  # a deadlock
    "53000",  # the server is short of resources: of disk (53100), memory (53200) or connections (53300)
    "53100",
    "53200",
    "53300",
    "55P03",  # a lock was held too long
    "57P",  # the server is shutting down, or starting
    "58",  # its operating system failed it
)
TABLES_CHANGED = "If Stagework's tables were upgraded or restored under this process, restart it on their release."
REMEDIES = {
    "25006": "Connect to the primary. A URL may name several hosts, and the one that takes writes is then chosen.",
    "25P02": "An earlier statement failed. Let its error propagate, or run it in a savepoint.",
    "40001": "Run the whole transaction again.",
    "40P01": "Run the whole transaction again.",
    "42501": "Grant this user the right. Tables can also be created by another user, with `stagework db upgrade`.",
    "42703": TABLES_CHANGED,
    "42P01": TABLES_CHANGED,
    "55P03": "Another transaction holds it. If that is your own, pass it as `connection=`.",
}


def typed(error: Exception, label: str) -> StoreError:
    """A driver's error as ours. It may be bare, or wrapped by SQLAlchemy or Django."""
    if isinstance(error, PoolTimeout):
        return StoreError(f"No connection to {label} came free in time. Raise `pool_size`.", code=UNAVAILABLE)
    cause = driver_error(error)
    state, text = _read(cause)
    if state in ("25P01", "3B001"):  # no transaction, or no savepoint
        return StoreError(ENDED_EARLY)
    may_pass = state.startswith(PASSING) if state else _is_lost_connection(cause)
    may_pass |= getattr(error, "connection_invalidated", False)  # SQLAlchemy's own verdict
    first_line = text.strip().partition("\n")[0].rstrip(".")  # later lines may quote the data
    message = f"{label}: {first_line or type(cause).__name__}. {REMEDIES.get(state, '')}".rstrip()
    return StoreError(message, code=UNAVAILABLE if may_pass else None)


def _read(error: BaseException) -> tuple[str, str]:
    """An error's SQLSTATE, which is empty unless the server raised it, and its text."""
    if error.args and isinstance(fields := error.args[0], dict):  # pg8000 passes on the protocol's own fields
        return str(fields.get("C", "")), str(fields.get("M", ""))
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "", str(error)


def _is_lost_connection(error: BaseException) -> bool:
    """Whether a driver says so. User code's own errors come here too, and may be of the same classes."""
    if isinstance(error, OSError):
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
        return any(module.partition(".")[0] in DRIVERS for module in modules)
    # Each driver has classes of its own, under the names that the DB-API gives them.
    kinds = {kind.__name__ for kind in type(error).__mro__ if kind.__module__.partition(".")[0] in DRIVERS}
    if "InterfaceError" in kinds:  # mostly misuse, such as of a closed cursor
        return re.search(r"connection (is|already) closed|network error", str(error)) is not None
    return "OperationalError" in kinds
