"""Letting time pass for the instances whose timers are due. Where that leads to code, it is left to a wake job."""

from stagework.core.jobs.wake_jobs import queue_wake_job
from stagework.engine.commit.answers import NeedsApplication
from stagework.engine.commit.routine import Work, commit, commit_in_parts, is_outage
from stagework.engine.commit.unit import Unit, open_unit
from stagework.store import queries
from stagework.worker.consumer import Consumer
from stagework.worker.faults import FAULTS, POSTPONED, describe, log

MOST_WAKES = 500  # in one commit


async def wake(consumer: Consumer) -> int:
    """Wake a group of each workflow's instances. Returns how many had an event."""
    due, woken = consumer.due, 0
    workflows = due.ready("wake")
    for workflow in workflows:
        ids, moved = await _wake_workflow(consumer, workflow)
        woken += moved
        if ids:
            due.end_back_off()  # a job waits while its instance has an overdue timer
        else:
            due.back_off(("wake", workflow))
    if workflows:
        await due.refresh()
    return woken


async def _wake_workflow(consumer: Consumer, workflow: str) -> tuple[list[str], int]:
    """Fire a workflow's timers. Returns the instances that were due, and how many of them had an event."""
    runtime, connection = consumer.runtime, consumer.connection
    limit = consumer.wake_limits.get(workflow, MOST_WAKES)
    group, moved = _Wakes(consumer, workflow, limit=limit), 0

    async def commit_wakes(work: _Wakes) -> None:
        nonlocal moved
        while True:
            try:
                await commit(runtime, work, connection)
            except NeedsApplication as need:
                if need.kinds <= consumer.results.needing_code:  # trying again would get no further
                    raise
                consumer.results.needing_code |= need.kinds
            else:
                moved += work.moved
                return

    async def commit_part(ids: list[str]) -> None:
        await commit_wakes(_Wakes(consumer, workflow, ids=ids))

    async def put_off(id: str, error: BaseException) -> None:
        try:
            async with open_unit(runtime, connection, write=True) as unit:
                await unit.tell_time()
                await queries.instances.postpone_wake(unit.transaction, id, unit.now + POSTPONED)
        except Exception as refusal:
            if is_outage(refusal):
                raise
            consumer.stuck.skip(id)
        consumer.stuck.add(id, "cannot-evaluate", error)

    try:
        await commit_wakes(group)
        consumer.wake_limits[workflow] = min(2 * (len(group.ids) if group.is_cut else limit), MOST_WAKES)
    except FAULTS as error:
        if is_outage(error) or not (group.ids or (group.has_searched and limit > 1)):
            raise
        consumer.wake_limits[workflow] = max((len(group.ids) or limit) // 2, 1)  # it may have taken too long
        if not group.ids:
            log.warning("The due timers of %s cannot be found, so fewer are asked for. %s", workflow, describe(error))
        await commit_in_parts(group.ids, commit_part, put_off, FAULTS)
    return group.ids, moved


class _Wakes(Work):
    """One commit that does what is overdue: for these instances, or else for the first that are due."""

    def __init__(self, consumer: Consumer, workflow: str, *, ids: list[str] | None = None, limit: int = 0) -> None:
        self._consumer, self._workflow, self._limit = consumer, workflow, limit
        self.ids = ids or []
        self.has_searched = False  # whether it got as far as looking for them
        self.is_cut = False  # whether more were found than fit in memory
        self.moved = 0

    async def lock(self, unit: Unit) -> bool:
        if not self.ids:
            await unit.tell_time()
            self.has_searched = True
            batches = await queries.instances.by_size(unit.transaction, await self._find_due(unit))
            self.ids, self.is_cut = batches[0] if batches else [], len(batches) > 1
        await unit.lock(self.ids)
        return True

    async def _find_due(self, unit: Unit) -> list[str]:
        # An instance whose result is in hand is left to that commit, which knows whether it beat the deadline.
        held = self._consumer.capacity.held.values()
        left_alone = {leased.instance for leased in held if leased.result and not leased.failed_commits}
        skipped = self._consumer.stuck.skipped()
        due = await queries.instances.lock_due(unit.transaction, self._workflow, unit.now, self._limit + len(skipped))
        return [id for id in due if id not in left_alone and id not in skipped]

    async def decide(self, unit: Unit) -> None:
        unit.may_ask_application, unit.stepper.facts.asks_to_validate = False, True
        needing_code = self._consumer.results.needing_code
        states = [unit.states[id] for id in self.ids if id in unit.states]
        concerned = states
        try:
            for state in states:
                if unit.is_full():
                    await unit.flush()
                concerned = [state]
                if (state.version, state.stage) in needing_code:
                    await unit.run(unit.stepper.amend(state.id, queue_wake_job))
                else:
                    await unit.present(state.id)
            concerned = [state for state in states if state.link]
            await unit.evaluate_parents()
        except NeedsApplication as need:
            need.kinds = {(state.version, state.stage) for state in concerned or states}
            raise
        self.moved = sum(unit.states[state.id].seq > state.seq for state in states)
