"""The running totals of instances, by tenant and stage."""

from typing import NamedTuple

from stagework.core.instance.tenants import ALL_TENANTS, EVERY, labels_read
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction


class Tally(NamedTuple):
    workflow: str
    stage: str
    status: str
    instances: int
    stays: int  # the visits to the stage that have ended
    stayed_ms: int


def instances_in(tallies: list[Tally]) -> int:
    return sum(tally.instances for tally in tallies)


_READ = Query("""
    select workflow, stage, status,
        cast(sum(instances) as bigint), cast(sum(stays) as bigint), cast(sum(stayed_ms) as bigint)
    from {t}tallies where label {in labels} and workflow = coalesce(:workflow, workflow)
    group by workflow, stage, status
    """)


async def read(transaction: Transaction, workflow: str | None = None) -> list[Tally]:
    """A tally for each stage and status that one workflow, or any, has ever had an instance in."""
    rows = await transaction.query(_READ, labels=labels_read(transaction.reach), workflow=workflow)
    return [Tally(*row) for row in rows]


_ANY = Query("select 1 from {t}tallies where label = :label limit 1")


async def reaches_all(transaction: Transaction) -> bool:
    """Whether nothing is out of a transaction's reach. Having no tenant is a limit only once there are tenants."""
    if transaction.reach is None:
        return not await transaction.query(_ANY, label=EVERY)
    return transaction.reach is ALL_TENANTS
