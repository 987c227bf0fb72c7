"""Who is reading, and whether they see an instance."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from stagework.core import redaction, visibility
from stagework.core.actor import Actor
from stagework.definition.graph import Graph
from stagework.engine.calls import people, reading
from stagework.engine.calls.arguments import not_found
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, state_of, with_state
from stagework.errors import NotFound

Visible = Callable[[Actor, Instance[Any]], bool | Awaitable[bool | None] | None]


@dataclass(frozen=True, slots=True)
class Viewer:
    """An actor who reads. `visible` is the application's say in what they see; None leaves it to the default rule."""

    actor: Actor
    is_operator: bool = False
    visible: Visible | None = None

    def shown(self, instance: Instance[Any]) -> Instance[Any]:
        """An instance without what this viewer may not read of it."""
        return instance if self.is_operator else with_state(instance, redaction.state(state_of(instance)))


def graph_of(runtime: Runtime, instance: Instance[Any]) -> Graph:
    """Reading an instance has loaded its version."""
    return runtime.catalog.programs[instance.version].graph


async def sees(runtime: Runtime, viewer: Viewer, instance: Instance[Any], by_default: bool = False) -> bool:
    """Whether the viewer sees an instance. `by_default` says that the default rule is already known to show it.

    Call it with no transaction open, since the application's `visible` may call the engine.
    """
    if viewer.is_operator:
        return True
    if viewer.visible and (verdict := await _ask(runtime, viewer.visible, viewer.actor, instance)) is not None:
        return bool(verdict)
    if by_default or await reading.took_part(runtime, instance, viewer.actor):
        return True
    return await _is_waiting_for(runtime, viewer.actor, instance)


async def require_visible(runtime: Runtime, viewer: Viewer, id: str) -> Instance[Any]:
    """The whole instance. One that the viewer does not see is not found, exactly as if it did not exist."""
    instance = await reading.get(runtime, id)
    if not await sees(runtime, viewer, instance):
        raise not_found(id)
    return instance


async def _ask(runtime: Runtime, visible: Visible, actor: Actor, instance: Instance[Any]) -> Any:
    if runtime.awaits:  # the function may block, and this is the application's event loop
        return await runtime.resolve(await asyncio.to_thread(visible, actor, instance))
    return await runtime.resolve(visible(actor, instance))


async def _is_waiting_for(runtime: Runtime, actor: Actor, instance: Instance[Any]) -> bool:
    if instance.version not in runtime.catalog.programs:  # the database has lost its definition
        return False
    graph = graph_of(runtime, instance)
    if (verdict := visibility.addresses_plainly(graph, state_of(instance), actor)) is not None:
        return verdict
    try:
        explanation = await people.explain(runtime, instance, actor)
    except NotFound:  # erased since it was read
        return False
    return visibility.addresses(graph, explanation, actor)
