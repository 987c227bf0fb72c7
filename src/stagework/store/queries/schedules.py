"""How far each schedule has got. A row is for one workflow and one tenant, which is empty for none."""

from typing import NamedTuple

from msgspec import json

from stagework.core.timing.schedules import ScheduleState
from stagework.store.dialects import Query
from stagework.store.rows import has_rollback
from stagework.store.transaction import Transaction


class StoredSchedule(NamedTuple):
    state: ScheduleState
    is_running: bool  # its last instance, which may also be aborted and still undoing its steps


_LAST = "from {t}instances as i where i.id = s.last_instance"
_COLUMNS = f"state, (select status {_LAST}), (select i.state {_LAST} and status = 'aborted') from {{t}}schedules as s"
_READ = Query(f"select {_COLUMNS} order by workflow, tenant")
_READ_ONE = Query(f"select {_COLUMNS} where workflow = :workflow and tenant = :tenant")
_LOCK = Query("select 1 from {t}schedules where workflow = :workflow and tenant = :tenant {lock}")
_TRY_LOCK = Query("select 1 from {t}schedules where workflow = :workflow and tenant = :tenant {skip_locked}")
_ADD = Query("""
    insert into {t}schedules (workflow, tenant, last_instance, state) values (:workflow, :tenant, :last, :state)
    on conflict (workflow, tenant) do nothing
    """)
_SAVE = Query(
    "update {t}schedules set last_instance = :last, state = :state where workflow = :workflow and tenant = :tenant"
)
_DELETE = Query("delete from {t}schedules where workflow = :workflow and tenant = :tenant")


def _stored(state: str, status: str | None, if_aborted: str | None) -> StoredSchedule:
    is_running = has_rollback(if_aborted) if if_aborted else status == "running"
    return StoredSchedule(json.decode(state, type=ScheduleState), is_running)


async def read(transaction: Transaction) -> list[StoredSchedule]:
    """The schedules of every tenant, whatever the transaction reaches."""
    return [_stored(*row) for row in await transaction.query(_READ)]


async def lock(
    transaction: Transaction, workflow: str, tenant: str | None, *, wait: bool = True
) -> StoredSchedule | None:
    """Lock a schedule's row. None if there is no such row, or without `wait`, if another transaction holds it."""
    if not await transaction.query(_LOCK if wait else _TRY_LOCK, workflow=workflow, tenant=tenant or ""):
        return None
    # A statement of its own, which sees the instance that the lock's last holder started.
    [row] = await transaction.query(_READ_ONE, workflow=workflow, tenant=tenant or "")
    return _stored(*row)


async def add(transaction: Transaction, state: ScheduleState) -> None:
    """Store a schedule, unless another process just has."""
    await _write(transaction, _ADD, state)


async def save(transaction: Transaction, state: ScheduleState) -> None:
    await _write(transaction, _SAVE, state)


async def delete(transaction: Transaction, workflow: str, tenant: str | None) -> None:
    await transaction.query(_DELETE, workflow=workflow, tenant=tenant or "")


async def _write(transaction: Transaction, query: Query, state: ScheduleState) -> None:
    text = json.encode(state).decode()
    await transaction.query(
        query, workflow=state.workflow, tenant=state.tenant or "", last=state.last_instance, state=text
    )
