"""People's work: what waits for whom, and who holds it."""

import re
from typing import Any

from stagework.core import commands, explanation, trials
from stagework.core.actor import Actor
from stagework.core.explanation import Explanation
from stagework.core.lookups import UNDATED
from stagework.core.state import State
from stagework.engine.calls.arguments import (
    Target,
    WorkflowRef,
    activity_of,
    actor_of,
    count,
    id_of,
    name_of,
    not_found,
)
from stagework.engine.calls.changing import Change, snapshot
from stagework.engine.calls.inboxes import Entry, Inboxes
from stagework.engine.calls.reading import require_known
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance, Page, Task
from stagework.errors import InvalidInput
from stagework.values.durations import from_micros


async def explain(
    runtime: Runtime, instance: Target, actor: Actor | None = None, *, connection: Any = None
) -> Explanation:
    """What an instance waits for, and each action for this actor: allowed, or why not. It changes nothing."""
    id, actor = id_of(instance), actor_of(actor)
    async with open_unit(runtime, connection, write=False) as unit:
        await unit.tell_time()
        if await unit.read([id]):
            await unit.present(id)
            return await unit.run(explanation.explain(unit.stepper, id, actor))
    raise not_found(id)


async def inbox(
    runtime: Runtime,
    actor: Actor,
    *,
    workflow: WorkflowRef | None = None,
    involved: bool = False,
    limit: int | None = 50,
    after: str | None = None,
    connection: Any = None,
) -> Page[Task]:
    """The tasks that this actor can act on, soonest deadline first. `limit` counts instances.

    With `involved`, actions that name nobody make a task only in instances that the actor started or has acted on.
    """
    if actor_of(actor) is None:
        raise InvalidInput("An inbox belongs to someone. Give an Actor.")
    room, name = count(limit, "limit"), None if workflow is None else name_of(workflow)
    place = _cursor(after)
    page: Page[Task] = Page()
    async with open_unit(runtime, connection, write=False) as unit:
        await unit.tell_time()
        inboxes = Inboxes(unit, actor, place, room + 1, involved=involved)
        while inboxes.has_more:
            entries, ids = await inboxes.read()
            states = {state.id: state for state in await unit.read(ids)}
            await unit.read([above for state in states.values() if state.link for above in state.link.ancestors])
            for rank, id in entries:
                state = states.get(id)
                if state and name in (None, state.workflow) and (mine := await _tasks(unit, state, actor, rank)):
                    if not room:
                        page.next = f"{place[0]}_{place[1]}"
                        return page
                    page += mine
                    room -= 1
                place = rank, id
            unit.forget()
        if name and not page:
            await require_known(unit, name)
    return page


def _cursor(after: str | None) -> Entry:
    if after is None:
        return -(1 << 63), ""
    found = re.fullmatch(r"(-?[0-9]{1,19})_([0-9a-f]{0,24})", str(after))
    if not found or not -(1 << 63) <= int(found[1]) < 1 << 63:
        raise InvalidInput("`after` takes the `next` of the page before.")
    return int(found[1]), found[2]


async def _tasks(unit: Unit, state: State, actor: Actor, rank: int) -> list[Task]:
    listed, state = state, await unit.present(state.id)
    if state.visit.number != listed.visit.number:
        return []  # it has expired, though no worker has said so yet
    mine = await unit.run(trials.tasks_for(unit.stepper, state.id, actor))
    instance, due_at = snapshot(unit.runtime, state), from_micros(rank) if rank < UNDATED else None
    stage = unit.programs[state.version].graph.stages[state.stage]
    titles = {name: (stage.activities[name] if name else stage).title for name in mine}
    return [
        Task(instance, name, titles[name], tuple(actions), due_at, state.visit.holders.get(name or ""))
        for name, actions in mine.items()
    ]


async def claim(
    runtime: Runtime,
    instance: Instance[Data] | str,
    activity: str | None = None,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Take a task, so that only this actor may act on it. `activity` is needed only if several are open."""
    change = Change(commands.Claim(activity_of(activity)), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def release(
    runtime: Runtime,
    instance: Instance[Data] | str,
    activity: str | None = None,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Give a task back to all who may act on it."""
    change = Change(commands.Release(activity_of(activity)), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def assign(
    runtime: Runtime,
    instance: Instance[Data] | str,
    to: Actor | str,
    activity: str | None = None,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Hand a task to someone, whoever holds it now."""
    command = commands.Assign(to if isinstance(to, Actor) else Actor(to), activity_of(activity))
    change = Change(command, actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)
