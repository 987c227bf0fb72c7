"""What an operator does about schedules: listing, pausing, resuming and running them."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from stagework.core.instance.actor import Actor, TenantName, checked_name
from stagework.core.instance.state import State
from stagework.core.instance.tenants import reaches
from stagework.core.reading import redaction
from stagework.core.timing import schedules
from stagework.core.timing.schedules import Pause, ScheduleState
from stagework.definition import Workflow
from stagework.engine.calls.arguments import WorkflowRef, actor_of, checked_idempotency_key, checked_reason, name_of
from stagework.engine.calls.changing import snapshot
from stagework.engine.commit.idempotency import Key
from stagework.engine.commit.routine import commit
from stagework.engine.commit.scheduled_starts import ScheduledStarts
from stagework.engine.commit.unit import Unit
from stagework.engine.hiding import instance_for
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import ScheduleStatus
from stagework.engine.views import Data, Instance
from stagework.engine.visibility.viewer import require_operator, viewer_of
from stagework.errors import Conflict, InvalidInput, NotFound, suggest
from stagework.store import queries
from stagework.store.queries.schedules import StoredSchedule
from stagework.store.transaction import Transaction
from stagework.values.durations import MINUTE, from_micros

LATE_AFTER = 5 * MINUTE


async def list_schedules(
    runtime: Runtime, workflow: WorkflowRef | None = None, *, actor: Actor | None = None, connection: Any = None
) -> list[ScheduleStatus]:
    """The schedules with their state, one for each workflow and tenant. It stores nothing."""
    require_operator(runtime, actor, "schedules")
    name = None if workflow is None else name_of(workflow)
    async with await runtime.transaction(connection, write=False) as transaction:
        found = await statuses(runtime, transaction, actor, await runtime.now(transaction))
    return [one for one in found if name in (None, one.workflow)]


async def statuses(runtime: Runtime, transaction: Transaction, actor: Actor | None, now: int) -> list[ScheduleStatus]:
    """The status of each schedule that is stored, or that is in this code and still to be stored."""
    rows = {(one.state.workflow, one.state.tenant): one for one in await queries.schedules.read(transaction)}
    for (workflow, tenant), timing in runtime.schedules.declared.items():
        unstored = ScheduleState(workflow, tenant, "", timing, now, now)
        rows.setdefault((workflow, tenant), StoredSchedule(unstored, is_running=False))
    viewer, found = viewer_of(runtime, actor), []
    for state, is_running in rows.values():
        if state.timing and reaches(runtime.reach, state.tenant):
            if state.failure:  # its text may quote a field
                await runtime.catalog.load_hiding(transaction, [state.workflow])
            hides = state.failure and viewer.hidden_anywhere(state.workflow)
            found.append(
                _status(replace(state, failure=redaction.failure(state.failure)) if hides else state, is_running, now)
            )
    return sorted(found, key=lambda one: (one.workflow, one.tenant or ""))


def _status(stored: ScheduleState, is_running: bool, now: int) -> ScheduleStatus:
    def time(at: int | None) -> Any:
        return None if at is None else from_micros(at)

    state, due = schedules.counted(stored, now), schedules.due_at(stored, is_running)
    assert state.timing
    return ScheduleStatus(
        workflow=state.workflow,
        tenant=state.tenant,
        cron=state.timing.cron,
        zone=state.timing.zone,
        catch_up=state.timing.catch_up,
        overlap=state.timing.overlap,
        since=time(state.since if state.version else None),
        paused=state.pause is not None,
        paused_at=time(state.pause.at if state.pause else None),
        paused_by=state.pause.by if state.pause else None,
        reason=state.pause.reason if state.pause else None,
        next_at=time(schedules.next_instant(state)),
        waiting=len(state.waiting),
        waiting_since=time(state.waiting[0] if state.waiting else None),
        held_back=bool(state.waiting) and schedules.is_held_back(state, is_running),
        late=due is not None and now - due >= LATE_AFTER,
        last_instance=state.last_instance,
        last_scheduled_at=time(state.last_scheduled_at),
        skipped_until=time(state.skipped_until),
        failure=state.failure,
        retry_at=time(state.retry_at),
    )


async def pause_schedule(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    tenant: TenantName | None = None,
    reason: str | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> None:
    """Start nothing until `resume_schedule`, even after a deploy: for one `tenant`, or all that the call reaches."""
    require_operator(runtime, actor, "pause_schedule")
    by, why = actor.id if actor else None, checked_reason(reason)
    await _change(runtime, workflow, tenant, connection, lambda one, now: schedules.paused(one, Pause(now, by, why)))


async def resume_schedule(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    tenant: TenantName | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> None:
    """Go on from now, passing over the instants of the pause. A start that has failed is tried again at once."""
    require_operator(runtime, actor, "resume_schedule")
    await _change(runtime, workflow, tenant, connection, schedules.resumed)


async def drop_schedule(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    tenant: TenantName | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> None:
    """Forget a schedule whose workflow has left the code. If a worker still has it, it begins again from now."""
    require_operator(runtime, actor, "drop_schedule")
    name = name_of(workflow)
    async with await runtime.transaction(connection, write=True) as transaction:
        for one in await _tenants(runtime, transaction, name, tenant):
            await queries.schedules.delete(transaction, name, one)


async def _change(
    runtime: Runtime,
    workflow: WorkflowRef,
    tenant: TenantName | None,
    connection: Any,
    rule: Callable[[ScheduleState, int], ScheduleState],
) -> None:
    name = name_of(workflow)
    async with await runtime.transaction(connection, write=True) as transaction:
        for one in await _tenants(runtime, transaction, name, tenant):
            if row := await queries.schedules.lock(transaction, name, one):
                await queries.schedules.save(transaction, rule(row.state, await runtime.now(transaction)))


async def _tenants(
    runtime: Runtime, transaction: Transaction, workflow: str, tenant: TenantName | None
) -> list[str | None]:
    """The tenants of a workflow's schedule that a call means, in the order in which they are locked."""
    wanted = None if tenant is None else checked_name(tenant, "A tenant")
    states = [one for one, _ in await queries.schedules.read(transaction) if one.timing]
    states = [one for one in states if reaches(runtime.reach, one.tenant) and wanted in (None, one.tenant)]
    if tenants := [one.tenant for one in states if one.workflow == workflow]:
        return tenants
    whose = "" if wanted is None else f" for the tenant {wanted!r}"
    hint = suggest(workflow, {one.workflow: None for one in states}) if states else "Declare one with `schedule=`."
    raise NotFound(f"Workflow {workflow!r} has no schedule{whose}. {hint}")


async def run_schedule(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    *,
    tenant: TenantName | None = None,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Start an instance now, with the schedule's data, even if it is paused. Its own times stay as they are."""
    require_operator(runtime, actor, "run_schedule")
    key = checked_idempotency_key(idempotency_key)
    work = _RunNow(runtime, runtime.catalog.find(workflow).graph.name, tenant, actor_of(actor), key)
    await commit(runtime, work, connection)
    return instance_for(runtime.catalog, actor, snapshot(runtime, work.instance))


class _RunNow(ScheduledStarts):
    def __init__(
        self, runtime: Runtime, workflow: str, tenant: TenantName | None, actor: Actor | None, key: str | None
    ) -> None:
        super().__init__(runtime, workflow)
        self._tenant, self._actor, self._key = tenant, actor, key
        self._earlier: list[State] = []  # the instance of a call with the same key

    @property
    def instance(self) -> State:
        state = self._earlier[0] if self._earlier else self._requests.requests[0].state
        assert state
        return state

    async def lock(self, unit: Unit) -> bool:
        name, transaction, actor = self._program.graph.name, unit.transaction, self._actor
        tenant, *others = await _tenants(self._runtime, transaction, name, self._tenant)
        if others:
            raise InvalidInput(f"The schedule of {name!r} has several tenants. Name one with `tenant`.")
        row = await queries.schedules.lock(transaction, name, tenant)
        if row is None or (name, tenant) not in self._runtime.schedules.declared:
            raise NotFound(f"This engine's version of {name!r} lacks that schedule. Use the code that has it.")
        key = Key(f"schedule:{name}:{actor.id if actor else ''}", self._key, tenant=tenant) if self._key else None
        used = await queries.keys.read(transaction, [key.name]) if key else {}
        self.state, self._earlier = None, await unit.read([one.instance for one in used.values()])
        if self._earlier:
            return True
        if schedules.is_held_back(*row):
            message = f"The schedule allows no overlap, and {row.state.last_instance} is running. End that one first."
            raise Conflict(message, code="schedule-running")
        await unit.tell_time()
        id = await self._prepare(unit, tenant, (unit.now,), actor, key)
        self.state = replace(row.state, last_instance=id, last_scheduled_at=unit.now)
        return True
