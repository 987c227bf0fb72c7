"""Letting time pass for the instances whose timers are due."""

from stagework.engine.commit.unit import Unit, open_unit
from stagework.store import queries
from stagework.worker.consumer import Consumer
from stagework.worker.faults import FAULTS, POSTPONED, describe, is_outage, log

MOST_WAKES = 500  # in one commit


async def wake(consumer: Consumer) -> int:
    """Wake a group of each workflow's instances. Returns how many had an event."""
    due, woken = consumer.due, 0
    workflows = due.ready("wake")
    for workflow in workflows:
        ids: list[str] = []
        try:
            async with open_unit(consumer.runtime, consumer.connection, write=True) as unit:
                ids = await _due(consumer, unit, workflow)
                moved = await _catch_up(unit, ids)
        except FAULTS as error:
            if is_outage(error) or not ids:
                raise
            moved = sum([await _wake_singly(consumer, id) for id in ids])
        woken += moved
        if ids:
            due.end_back_off()  # a job waits while its instance has an overdue timer
        else:
            due.back_off(("wake", workflow))
    if workflows:
        await due.refresh()
    return woken


async def _due(consumer: Consumer, unit: Unit, workflow: str) -> list[str]:
    """An instance whose result is in hand is left to that commit, which knows whether it beat the deadline."""
    ids = await queries.instances.lock_due(unit.transaction, workflow, unit.now, MOST_WAKES)
    answered = {
        leased.instance for leased in consumer.capacity.held.values() if leased.result and not leased.failed_commits
    }
    return [id for id in ids if id not in answered]


async def _catch_up(unit: Unit, ids: list[str]) -> int:
    await unit.lock(ids)
    before = {id: unit.states[id].seq for id in ids if id in unit.states}
    for id in before:
        await unit.keep_up()
        await unit.catch_up(id, unit.now)
    return sum(unit.states[id].seq > seq for id, seq in before.items())


async def _wake_singly(consumer: Consumer, id: str) -> int:
    try:
        async with open_unit(consumer.runtime, consumer.connection, write=True) as unit:
            return await _catch_up(unit, [id])
    except FAULTS as error:
        if is_outage(error):
            raise
        log.error("Instance %s cannot be evaluated, and is put off. %s", id, describe(error))
    async with open_unit(consumer.runtime, consumer.connection, write=True) as unit:
        await queries.instances.postpone_wake(unit.transaction, id, unit.now + POSTPONED)
    return 0
