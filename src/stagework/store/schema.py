"""Our tables' format, and the numbered migrations that lead to it."""

import re
from functools import cache

from stagework.errors import StoreError
from stagework.store.dialects import SQL, Dialect
from stagework.store.transaction import Transaction


@cache
def migrations() -> dict[int, str]:
    found = {int(file.name[:3]): file.read_text(encoding="utf-8") for file in (SQL / "migrations").iterdir()}
    return dict(sorted(found.items()))


def latest_format() -> int:
    return max(migrations())


async def stored_format(transaction: Transaction) -> int:
    """0 for a database without our tables. One from a later release is refused."""
    found = (await transaction.query("format"))[0][0] or 0 if await transaction.query("has_format") else 0
    if found > latest_format():
        raise StoreError(
            f"{transaction.database.label} has format {found}, and this release reads up to {latest_format()}. "
            "Upgrade Stagework.",
            code="newer-format",
        )
    return found


def preamble(dialect: Dialect) -> list[str]:
    return [dialect.query("lock_schema"), dialect.query("create_format")]


def steps(dialect: Dialect, present: int) -> list[str]:
    """The statements that bring a database from one format to the latest."""
    return [
        dialect.expand(statement)
        for number, script in migrations().items()
        if number > present
        for statement in (*re.split(r";\n", script.strip()), f"insert into {{t}}format values ({number})")
    ]


async def upgrade(transaction: Transaction) -> tuple[int, int]:
    """Apply what is missing, under a lock. Returns the formats before and after."""
    for statement in preamble(transaction.database.dialect):
        await transaction.execute(statement)
    present = await stored_format(transaction)
    for statement in steps(transaction.database.dialect, present):
        await transaction.execute(statement)
    return present, latest_format()
