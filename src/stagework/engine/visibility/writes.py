"""What to check before a viewer writes, so that a refusal tells them nothing of an instance that they do not see."""

from collections.abc import Iterable
from typing import Any

from stagework.core import reasons, wording
from stagework.core.visibility import holds, role_is_enough
from stagework.engine.calls import reading
from stagework.engine.calls.arguments import not_found
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance
from stagework.engine.visibility.viewer import Viewer, graph_of, sees
from stagework.errors import Conflict, NotAvailable, StageworkError


def too_late(kind: type[StageworkError], code: str | None = None) -> StageworkError:
    """The refusal of someone who has an action's role, and does not see the instance. It has no details."""
    why = reasons.NOT_WAITING.reason()
    return kind(wording.message(why), code=code, why=why)


async def check_action(
    runtime: Runtime, viewer: Viewer, id: str, action: str | None, activity: str | None, expect: str | None = None
) -> None:
    """A colleague who comes second no longer sees the instance. They learn that they are late, and no more."""
    if not viewer.is_operator and await _is_hidden(runtime, viewer, await reading.get(runtime, id), action, activity):
        raise too_late(Conflict if expect else NotAvailable)


async def check_send(runtime: Runtime, viewer: Viewer, id: str, action: str, activity: str | None) -> bool:
    """A webhook may come before the instance waits for its sender, so the action's role is enough.

    Returns whether the instance is hidden from the sender.
    """
    instance = await reading.get(runtime, id)
    is_hidden = await _is_hidden(runtime, viewer, instance, action, activity)
    actions = graph_of(runtime, instance).callable_actions(action, activity)
    if actions and all(one.roles and not holds(viewer.actor, one.roles) for one in actions):
        roles = dict.fromkeys(role for one in actions if one.roles for role in one.roles.declared)
        raise reasons.ROLE_NEEDED(doing=None, name=action, roles=list(roles), actor=viewer.actor.id)
    return is_hidden


async def _is_hidden(
    runtime: Runtime, viewer: Viewer, instance: Instance[Any], action: str | None, activity: str | None
) -> bool:
    """Whether the viewer does not see the instance. Unless they have the action's role, it is then not found."""
    if await sees(runtime, viewer, instance):
        return False
    actions = graph_of(runtime, instance).callable_actions(action, activity)
    has_role = any(role_is_enough(one, viewer.actor) for one in actions)
    if not (has_role and await sees(runtime, viewer, instance, by_default=True)):
        raise not_found(instance.id)
    return True


async def check_keys(runtime: Runtime, viewer: Viewer, workflow: str, keys: Iterable[str | None]) -> None:
    """A key returns an existing instance, so another's key must say neither which, nor how its input differs."""
    for key in () if viewer.is_operator else keys:
        found = None if key is None else await reading.find(runtime, workflow, key)
        if (
            found
            and not await reading.took_part(runtime, found, viewer.actor)
            and not await sees(runtime, viewer, found)
        ):
            raise reasons.KEY_TAKEN()
