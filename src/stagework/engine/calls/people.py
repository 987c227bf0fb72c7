"""People's work: what waits for whom, and who holds it."""

from typing import Any

from stagework.core import commands, explanation
from stagework.core.actor import Actor
from stagework.core.explanation import Explanation
from stagework.engine.calls import inboxes
from stagework.engine.calls.arguments import (
    Target,
    WorkflowRef,
    activity_of,
    actor_of,
    count,
    id_of,
    not_found,
)
from stagework.engine.calls.changing import Change
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance, Page, Task
from stagework.errors import InvalidInput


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
    room = count(limit, "limit")
    page: Page[Task] = Page()
    cursor = after or inboxes.START
    found = inboxes.tasks_of(runtime, actor, workflow, after, room + 1, involved=involved, connection=connection)
    async for following, tasks in found:
        if not room:
            page.next = cursor
            break
        page += tasks
        room, cursor = room - 1, following
    return page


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
    """Hand a task to someone, with the right to act on it. One that goes by name is its own people's to hand over."""
    command = commands.Assign(to if isinstance(to, Actor) else Actor(to), activity_of(activity))
    change = Change(command, actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)
