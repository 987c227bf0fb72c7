"""People's work: what waits for whom, and who holds it."""

from dataclasses import replace
from typing import Any

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.core.reading import explanation
from stagework.core.reading.explanation import Explanation
from stagework.engine.calls import inboxes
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
from stagework.engine.calls.changing import Change
from stagework.engine.calls.limits import with_limits
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Search, Where
from stagework.engine.search.pages import UNLIMITED, Entries, add_total, count_items, fill_page
from stagework.engine.views import Data, Instance, Page, Task
from stagework.engine.visibility.seeing import require_visible
from stagework.engine.visibility.viewer import Viewer, require_operator, viewer_of
from stagework.errors import InvalidInput
from stagework.store import queries


async def explain(
    runtime: Runtime,
    instance: Target,
    person: Actor | None = None,
    *,
    actor: Actor | None = None,
    connection: Any = None,
) -> Explanation:
    """What an instance waits for, and each action for a person: allowed, or why not. It changes nothing.

    With `actor` alone it is about them, and an instance that they do not see is not found. The application may ask
    about any `person`, and gets the values that this person may read. An operator who asks gets them all.
    """
    id, (person, viewer) = id_of(instance), _person_and_viewer(runtime, person, actor, "explain")
    is_screened = actor is not None and not viewer.is_operator
    if is_screened:
        await require_visible(runtime, viewer, id, connection)
    async with open_unit(runtime, connection, write=False) as unit:
        await unit.tell_time()
        if not await unit.read([id]):
            raise not_found(id)
        state = await unit.present(id)
        unit.stepper.facts.reader = viewer.actor
        full = await unit.run(explanation.explain(unit.stepper, id, person))
        shown = viewer.shown_explanation(await with_limits(unit, state, full), state)
        if is_screened and shown.undo_to and not await made_undoable_move(unit, state, viewer.actor):
            return replace(shown, undo_to=None)
    return shown


def _person_and_viewer(
    runtime: Runtime, person: Actor | None, actor: Actor | None, call: str
) -> tuple[Actor | None, Viewer]:
    """Whom a call is about, and who reads its answer. Where only one is given, they are both."""
    person, actor = actor_of(person), actor_of(actor)
    if person and actor and person != actor:
        require_operator(runtime, actor, f"{call}(person=)")
    return person or actor, viewer_of(runtime, actor or person)


async def made_undoable_move(unit: Unit, state: State, actor: Actor) -> bool:
    """Whether `undo` would take back the actor's own move. Taking back another's is a repair."""
    moves = await queries.events.page(unit.transaction, state.id, state.undo.seq - 1, 1) if state.undo else []
    return any(move.actor and move.actor["id"] == actor.id for move in moves)


async def inbox(
    runtime: Runtime,
    person: Actor | None = None,
    *,
    workflow: WorkflowRef | None = None,
    involved: bool = False,
    where: Where | None = None,
    text: str | None = None,
    order_by: str | None = None,
    limit: int | None = 50,
    after: str | None = None,
    total: bool = False,
    actor: Actor | None = None,
    connection: Any = None,
) -> Page[Task]:
    """The tasks that a person can act on, soonest deadline first. `limit` counts instances.

    With `actor` alone it is their own inbox, in the instances that they see. The application or an operator may ask for
    any `person`'s. With `involved`, an action that names nobody makes a task only where the person took part.
    `where`, `text`, `order_by` and `total` are as for `list`.
    """
    person, viewer = _person_and_viewer(runtime, person, actor, "inbox")
    if person is None:
        raise InvalidInput("An inbox belongs to someone. Give an Actor.")
    room, is_screened = count(limit, "limit"), actor is not None and not viewer.is_operator
    # Under the default rule, a task that names nobody is only for those who took part, and the index knows who did.
    involved = involved or (is_screened and not runtime.viewing.visible)
    name = None if workflow is None else name_of(workflow)
    search = Search(runtime, viewer, name, where, text, order_by)

    def entries(runtime: Runtime, search: Search, after: str | None, expected: int) -> Entries[Task]:
        batches = inboxes.tasks_of(runtime, person, search, after, expected, involved=involved, connection=connection)
        return inboxes.shown(runtime, viewer, batches, connection, is_screened=is_screened)

    async def count_tasks(runtime: Runtime) -> int:
        counting = search.for_counting()
        return await count_items(entries(runtime, counting, None, UNLIMITED), counting)

    page = await fill_page(runtime, search, entries(runtime, search, after, room + 1), room, after or inboxes.START)
    is_whole = after is None and page.next is None
    await add_total(runtime, page, count_tasks, is_whole=is_whole, now=total, connection=connection)
    return page


async def claim(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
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
    instance: Instance[Data] | Match | str,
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
    instance: Instance[Data] | Match | str,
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
