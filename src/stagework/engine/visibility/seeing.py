"""Which instances a viewer sees.

Call these functions with no transaction of ours open, since the application's `visible` may call the engine.
"""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.core.lookups import key
from stagework.core.reading import visibility
from stagework.core.tasks.inboxes import user_inbox
from stagework.engine.commit.conflicts import not_found
from stagework.engine.commit.unit import Unit, open_unit, passing_over_damage
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance, state_of
from stagework.engine.visibility.viewer import Viewer
from stagework.store import queries

FIRST_BRANCHES = 16  # that are read at once, to learn whether any waits for an actor


async def require_visible(runtime: Runtime, viewer: Viewer, id: str, connection: Any = None) -> Instance[Any]:
    """The whole instance. One that the viewer does not see is not found, exactly as if it did not exist."""
    async with open_unit(runtime, connection, write=False) as unit:
        found = _instances(runtime, await unit.read([id]))
    for instance in await seen(runtime, viewer, found, connection):
        return instance
    raise not_found(id)


async def seen(
    runtime: Runtime,
    viewer: Viewer,
    instances: Sequence[Instance[Data]],
    connection: Any = None,
    *,
    by_default: Collection[str] = (),
) -> list[Instance[Data]]:
    """Those of the instances that the viewer sees, whole. The default rule is known to show the ids in `by_default`."""
    if viewer.is_operator:
        return list(instances)
    verdicts = {instance.id: await _ask_application(runtime, viewer.actor, instance) for instance in instances}
    undecided = [state_of(one) for one in instances if verdicts[one.id] is None and one.id not in by_default]
    hidden = await _hidden_by_default(runtime, viewer, undecided, connection) if undecided else set()
    return [one for one in instances if verdicts[one.id] is not False and one.id not in hidden]


async def seen_ids(runtime: Runtime, viewer: Viewer, ids: list[str]) -> list[str]:
    """Those of the ids whose instances exist, and are seen by the viewer."""
    return [instance.id for instance in await seen(runtime, viewer, await _read(runtime, ids, None))]


async def _read(runtime: Runtime, ids: list[str], connection: Any) -> list[Instance[Any]]:
    async with open_unit(runtime, connection, write=False) as unit:
        return _instances(runtime, await unit.read_undamaged(ids))


def _instances(runtime: Runtime, states: list[State]) -> list[Instance[Any]]:
    return [Instance(state, runtime.catalog.data_class(state.workflow)) for state in states]


async def _ask_application(runtime: Runtime, actor: Actor, instance: Instance[Any]) -> bool | None:
    if (visible := runtime.viewing.visible) is None:
        return None
    if runtime.awaits:  # the function may block, and this is the application's event loop
        verdict = await runtime.resolve(await asyncio.to_thread(visible, actor, instance))
    else:
        verdict = await runtime.resolve(visible(actor, instance))
    return None if verdict is None else bool(verdict)


async def _hidden_by_default(runtime: Runtime, viewer: Viewer, states: list[State], connection: Any) -> set[str]:
    actor = viewer.actor
    async with open_unit(runtime, connection, write=False) as unit:
        own = await queries.lookups.among(unit.transaction, key("actor", actor.id), [state.id for state in states])
        others = [state for state in states if state.id not in own]
        if others:
            unit.assume(others)
            await unit.tell_time()
        hidden = [state for state in others if not await _is_waiting_for(unit, actor, state)]
    parents = {state.id: state.link.ancestors[-1] for state in hidden if state.link and state.link.is_branch}
    if not parents:
        return {state.id for state in hidden}
    above = await _read(runtime, list(set(parents.values())), connection)
    shown = {parent.id for parent in await seen(runtime, viewer, above, connection)}
    return {state.id for state in hidden if parents.get(state.id) not in shown}


async def _is_waiting_for(unit: Unit, actor: Actor, state: State) -> bool:
    """Whether the instance addresses the actor, or one of its running branches does, however deep."""
    if state.version not in unit.programs:  # the database has lost its definition
        return False
    graph = unit.programs[state.version].graph
    verdict = visibility.addresses_plainly(graph, state, actor, unit.now)
    if verdict is None:
        with passing_over_damage():
            verdict = await unit.run(visibility.addresses(unit.stepper, await unit.present(state.id), actor))
    if verdict or not visibility.may_have_running_branches(graph, state):
        return bool(verdict)
    children, size = await _likeliest_first(unit, actor, state), FIRST_BRANCHES
    while children:
        for batch in await queries.instances.by_size(unit.transaction, children[:size]):
            for child in await unit.read_undamaged(batch):
                if child.link and child.link.is_branch and await _is_waiting_for(unit, actor, child):
                    return True
        children, size = children[size:], 4 * size
    return False


async def _likeliest_first(unit: Unit, actor: Actor, parent: State) -> list[str]:
    """The ids of its children: those in the actor's own inbox, and then the newest, which are seldom over."""
    children = (await queries.instances.children(unit.transaction, [parent.id]))[::-1]
    if len(children) <= FIRST_BRANCHES:
        return children
    inbox = key("inbox", user_inbox(actor.id))
    tasks = await queries.lookups.ranked(unit.transaction, inbox, queries.lookups.BEFORE_ALL, len(children))
    own = {task.instance for task in tasks}
    return sorted(children, key=lambda id: id not in own)
