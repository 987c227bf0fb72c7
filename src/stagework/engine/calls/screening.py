"""What to check before an actor writes, so that a refusal tells them nothing of an instance that they do not see."""

from collections.abc import Iterable
from typing import Any

from stagework.core import reasons, wording
from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.reading.visibility import require_role_to_send, role_is_enough
from stagework.definition.graph import Graph
from stagework.engine.calls import matching, people, reading
from stagework.engine.calls.arguments import is_id, not_found
from stagework.engine.calls.scanning import by_size
from stagework.engine.commit.unit import open_unit
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, state_of
from stagework.engine.visibility.seeing import seen, seen_ids
from stagework.engine.visibility.viewer import Viewer, viewer_of
from stagework.errors import Conflict, NotAvailable, StageworkError


def too_late(kind: type[StageworkError], code: str | None = None) -> StageworkError:
    """The refusal of someone who has an action's role, and does not see the instance. It has no details."""
    why = reasons.NOT_WAITING.reason()
    return kind(wording.message(why), code=code, why=why)


async def check_action(
    runtime: Runtime, actor: Actor, id: str, action: str | None, activity: str | None, expect: str | None = None
) -> None:
    """Refuse an actor who does not see the instance.

    A colleague who comes second no longer sees the instance. They learn that they are late, and no more.
    """
    viewer = viewer_of(runtime, actor)
    if not viewer.is_operator and await _is_hidden(runtime, viewer, await reading.get(runtime, id), action, activity):
        raise too_late(Conflict if expect else NotAvailable)


async def seen_among(runtime: Runtime, actor: Actor, targets: Iterable[Match | str]) -> set[str]:
    """The ids among many targets that `check_action` would let pass, found with a few reads for all of them."""
    viewer, ids = viewer_of(runtime, actor), [one for one in targets if isinstance(one, str) and is_id(one)]
    if viewer.is_operator:
        return set(ids)
    return {id for batch in await by_size(runtime, None, ids) for id in await seen_ids(runtime, viewer, batch)}


async def check_send(runtime: Runtime, actor: Actor, id: str, action: str, activity: str | None) -> bool:
    """Refuse an actor who may not send this action.

    A webhook may come before the instance waits for its sender, so the action's role is enough. Returns whether the
    instance is hidden from the sender.
    """
    instance, viewer = await reading.get(runtime, id), viewer_of(runtime, actor)
    is_hidden = await _is_hidden(runtime, viewer, instance, action, activity)
    require_role_to_send(_graph_of(runtime, instance).callable_actions(action, activity), actor)
    return is_hidden


async def check_unmatched_send(runtime: Runtime, actor: Actor, match: Match, action: str, activity: str | None) -> None:
    """Refuse a message to a `Match` that fits nothing, unless it may be kept.

    A message that is kept may reach any instance, so the action's role must entitle its sender on all of them.
    """
    actions = (await reading.graph(runtime, match.workflow)).callable_actions(action, activity)
    if not (viewer_of(runtime, actor).is_operator or any(role_is_enough(one, actor) for one in actions)):
        raise matching.no_match(match)


async def matched(runtime: Runtime, actor: Actor, match: Match, idempotency_key: str | None) -> str | None:
    """The id of the instance that fits, which the actor may well not see."""
    return await matching.look_up(runtime, match, actor, idempotency_key, None)


async def _is_hidden(
    runtime: Runtime, viewer: Viewer, instance: Instance[Any], action: str | None, activity: str | None
) -> bool:
    """Whether the viewer does not see the instance. Unless they have the action's role, it is then not found."""
    if await seen(runtime, viewer, [instance]):
        return False
    actions = _graph_of(runtime, instance).callable_actions(action, activity)
    has_role = any(role_is_enough(one, viewer.actor) for one in actions)
    if not (has_role and await seen(runtime, viewer, [instance], by_default=[instance.id])):
        raise not_found(instance.id)
    return True


async def check_keys(runtime: Runtime, actor: Actor, workflow: str, keys: Iterable[str | None]) -> None:
    """Refuse the keys of instances that the actor does not see.

    A key returns an existing instance, so another's key must say neither which, nor how its input differs.
    """
    viewer = viewer_of(runtime, actor)
    if runtime.reach is ALL_TENANTS:
        runtime = runtime.reaching(None)  # a start that names no tenant has none
    for key in () if viewer.is_operator else keys:
        found = None if key is None else await reading.find(runtime, workflow, key)
        if (
            found
            and not await reading.took_part(runtime, found, viewer.actor)
            and not await seen(runtime, viewer, [found])
        ):
            raise reasons.KEY_TAKEN()


async def made_undoable_move(runtime: Runtime, actor: Actor, instance: Instance[Any]) -> bool:
    async with open_unit(runtime, None, write=False) as unit:
        return await people.made_undoable_move(unit, state_of(instance), actor)


def _graph_of(runtime: Runtime, instance: Instance[Any]) -> Graph:
    """Reading an instance has loaded its version."""
    return runtime.catalog.programs[instance.version].graph
