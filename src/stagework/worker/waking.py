"""Letting time pass for the instances whose timers are due."""

from stagework.engine.commit.routine import Work, commit, commit_in_parts, is_outage
from stagework.engine.commit.unit import Unit, open_unit
from stagework.store import queries
from stagework.worker.consumer import Consumer
from stagework.worker.faults import FAULTS, POSTPONED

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
    """Returns the instances that were due, and how many of them had an event."""
    runtime, connection = consumer.runtime, consumer.connection
    group, moved = _Wakes(consumer, workflow), 0

    async def commit_part(ids: list[str]) -> None:
        nonlocal moved
        await commit(runtime, part := _Wakes(consumer, workflow, ids), connection)
        moved += part.moved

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
        await commit(runtime, group, connection)
        moved = group.moved
    except FAULTS as error:
        if is_outage(error) or not group.ids:
            raise
        await commit_in_parts(group.ids, commit_part, put_off, FAULTS)
    return group.ids, moved


class _Wakes(Work):
    """One commit that does what is overdue: for these instances, or by default for the first that are due."""

    def __init__(self, consumer: Consumer, workflow: str, ids: list[str] | None = None) -> None:
        self._consumer, self._workflow = consumer, workflow
        self.ids = ids or []
        self.moved = 0

    async def lock(self, unit: Unit) -> bool:
        if not self.ids:
            await unit.tell_time()
            skipped = self._consumer.stuck.skipped()
            limit = MOST_WAKES + len(skipped)
            due = await queries.instances.lock_due(unit.transaction, self._workflow, unit.now, limit)
            # An instance whose result is in hand is left to that commit, which knows whether it beat the deadline.
            held = self._consumer.capacity.held.values()
            answered = {leased.instance for leased in held if leased.result and not leased.failed_commits}
            self.ids = [id for id in due if id not in answered and id not in skipped]
        await unit.lock(self.ids)
        return True

    async def decide(self, unit: Unit) -> None:
        before = {id: unit.states[id].seq for id in self.ids if id in unit.states}
        for id in before:
            await unit.flush_if_full()
            await unit.present(id)
        self.moved = sum(unit.states[id].seq > seq for id, seq in before.items())
