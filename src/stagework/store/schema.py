"""Our tables' format, and the numbered migrations that lead to it.

A migration is a file of statements, each ending its line with a semicolon. One that follows a line such as
`-- only: sqlite` is for that database alone.
"""

import re
from functools import cache
from importlib.resources import files

from stagework.errors import StoreError
from stagework.store.database import CREATE_FORMAT, Database
from stagework.store.dialects import Dialect, Query
from stagework.store.transaction import Transaction

_HAS_TABLES = Query(
    sqlite="select 1 from sqlite_master where name = 'stagework_format'",
    postgresql="select 1 from pg_catalog.pg_tables where schemaname = '{schema}' and tablename = 'format'",
)
_FORMAT = Query("select coalesce(max(version), 0) from {t}format")
_LOCK = Query(
    sqlite="select 1",
    postgresql="""
    -- `create schema if not exists` needs the right to create one even when it exists.
    do $$ begin
        perform pg_advisory_xact_lock(hashtext('stagework {schema}'));
        if not exists (select from pg_catalog.pg_namespace where nspname = '{schema}') then
            create schema "{schema}";
        end if;
    end $$
    """,
)

_STATEMENT = re.compile(r"((?:\$\$.*?\$\$|.)*?);\n", flags=re.S)  # a semicolon between $$ and $$ ends nothing


@cache
def migrations() -> dict[int, list[str]]:
    """The statements that lead to each format from the one before."""
    folder = files(__package__) / "sql" / "migrations"
    scripts = {int(file.name[:3]): file.read_text(encoding="utf-8") for file in folder.iterdir()}
    return {number: _STATEMENT.findall(f"{scripts[number]}\n") for number in sorted(scripts)}


@cache
def latest_format() -> int:
    return max(migrations())


async def stored_format(transaction: Transaction) -> int:
    """The format of the tables, or 0 if there are none. One from a later release is refused."""
    if not await transaction.query(_HAS_TABLES):
        return 0
    [(found,)] = await transaction.query(_FORMAT)
    if found > latest_format():
        raise StoreError(
            f"{transaction.database.label} has format {found}, and this release reads up to {latest_format()}. "
            "Upgrade Stagework.",
            code="newer-format",
        )
    return int(found)


def needs_upgrade(database: Database, present: int) -> StoreError:
    found = f"has format {present}, which is out of date" if present else "has no Stagework tables"
    return StoreError(f"{database.label} {found}. Run `stagework db upgrade`.", code="needs-upgrade")


def preamble(dialect: Dialect) -> list[str]:
    """The statements that keep other upgrades out, and make the table that records the format."""
    return [dialect.query(_LOCK), dialect.query(CREATE_FORMAT)]


def steps(dialect: Dialect, present: int) -> list[str]:
    """The statements that bring a database from one format to the latest."""
    statements = []
    for number in range(present + 1, latest_format() + 1):
        for statement in migrations()[number]:
            only = re.search(r"^-- only: (\w+)$", statement, flags=re.M)
            if only is None or only[1] == dialect.name:
                statements.append(statement)
        statements.append(f"insert into {{t}}format values ({number})")
    return [dialect.expand(statement) for statement in statements]


async def upgrade(transaction: Transaction) -> tuple[int, int]:
    """Apply what is missing, under a lock. Returns the formats before and after."""
    for statement in preamble(transaction.database.dialect):
        await transaction.execute(statement)
    present = await stored_format(transaction)
    for statement in steps(transaction.database.dialect, present):
        await transaction.execute(statement)
    return present, latest_format()
