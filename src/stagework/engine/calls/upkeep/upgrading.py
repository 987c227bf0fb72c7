"""Bringing our own tables to this release's format."""

from typing import Any

from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput
from stagework.store import schema
from stagework.store.dialects import Dialect
from stagework.store.transaction import Transaction


def _unprepared(runtime: Runtime, connection: Any, *, write: bool) -> Transaction:
    """A transaction that neither needs our tables nor makes them."""
    caller = runtime.caller(connection)
    return Transaction(runtime.database, caller, write=write, awaits=runtime.awaits)


async def has_tables(runtime: Runtime) -> bool:
    transaction = _unprepared(runtime, None, write=False)
    if not transaction.database.may_exist():
        return False  # connecting would create the file
    async with transaction:
        return await schema.stored_format(transaction) > 0


async def upgrade(runtime: Runtime, *, connection: Any = None) -> tuple[int, int]:
    """Create or upgrade the tables, whatever `create_tables` says. Returns the format before and after."""
    async with _unprepared(runtime, None, write=False) as transaction:
        present = await schema.stored_format(transaction)
    if present == schema.latest_format():  # so that it needs no right to change the schema
        return present, present
    async with _unprepared(runtime, connection, write=True) as transaction:
        return await schema.upgrade(transaction)


def upgrade_sql(dialect: Dialect, from_format: int) -> str:
    latest = schema.latest_format()
    if type(from_format) is not int or not 0 <= from_format <= latest:
        raise InvalidInput(f"`from_format` is 0 for a new database, or a format up to {latest}, not {from_format!r}.")
    statements = ["begin", *schema.preamble(dialect), *schema.steps(dialect, from_format), "commit"]
    return f"-- Stagework's tables, from format {from_format} to {latest}.\n" + "".join(f"{s};\n" for s in statements)
