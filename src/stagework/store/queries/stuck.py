"""Instances that workers cannot read or write. An entry holds until its instance is next written."""

from typing import NamedTuple

from stagework.store.dialects import Query
from stagework.store.queries.confinement import confined
from stagework.store.transaction import Transaction


class Cause(NamedTuple):
    instance: str
    code: str
    type: str
    message: str


class StuckInstance(NamedTuple):
    workflow: str
    stage: str
    cause: Cause


_FORGET_MENDED = Query("""
    delete from {t}stuck where instance in (
        select instance from {t}stuck as s
        where not exists (select 1 from {t}instances where id = s.instance and write_count = s.write_count)
        {skip_locked}
    )
    """)
_RECORD = Query("""
    insert into {t}stuck (instance, write_count, code, type, message)
    select id, write_count, :code, :type, :message from {t}instances where id = :instance
    on conflict (instance) do update
    set write_count = excluded.write_count, code = excluded.code, type = excluded.type, message = excluded.message
    """)
_PRESENT = confined(
    """
    select i.workflow, i.stage, s.instance, s.code, s.type, s.message
    from {t}stuck as s cross join {t}instances as i
    where i.id = s.instance and i.write_count = s.write_count and i.workflow = coalesce(:workflow, i.workflow)
        and {tenant}
    order by s.instance
    """,
    by_index=False,
)


async def record(transaction: Transaction, causes: list[Cause]) -> None:
    """Record these, and forget the entries that no longer hold."""
    for cause in sorted(causes):  # in one order, so that two workers cannot deadlock
        await transaction.query(_RECORD, **cause._asdict())
    await transaction.query(_FORGET_MENDED)


async def present(transaction: Transaction, workflow: str | None) -> list[StuckInstance]:
    """The stuck instances of one workflow or of all, oldest first."""
    rows = await _PRESENT.rows(transaction, workflow=workflow)
    return [StuckInstance(row[0], row[1], Cause(*row[2:])) for row in rows]
