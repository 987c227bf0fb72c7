"""What an application decides once, for all requests."""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar, cast

from anyio import from_thread

from stagework.core.actor import Actor
from stagework.definition.compile.spawns import spawns_of
from stagework.definition.graph import Graph
from stagework.diagrams import Drawing
from stagework.engine.application.handlers import awaited
from stagework.engine.views import Instance
from stagework.engines import AsyncEngine, Call, Engine, awaiting, blocking

T = TypeVar("T")
Visible = Callable[[Actor, Instance[Any]], bool | Awaitable[bool | None] | None]
MayStart = Callable[[Actor, str], bool | Awaitable[bool | None] | None]


class Policy:
    def __init__(
        self, engine: Engine | AsyncEngine, operator_role: str, visible: Visible | None, may_start: MayStart | None
    ) -> None:
        self.engine = cast(Engine, _Bridge(engine)) if isinstance(engine, AsyncEngine) else engine
        self._target = engine
        self.operator_role, self.visible, self.may_start = operator_role, visible, may_start
        self.workflows = {name: workflow.graph for name, workflow in engine.workflows.items()}
        self.spawned = {spawn.workflow for graph in self.workflows.values() for _, spawn in spawns_of(graph)}
        self.graphs = {graph.version: graph for graph in self.workflows.values()}
        self._drawings: dict[str, Drawing] = {}

    def run(self, call: Call[[Actor], T], actor: Actor) -> T:
        """A read that the engine has no call of its own for."""
        if isinstance(self._target, AsyncEngine):
            return from_thread.run(awaiting(call), self._target, actor)
        return blocking(call)(self._target, actor)

    def graph_of(self, instance: Instance[Any]) -> Graph:
        if instance.version not in self.graphs:
            self.graphs[instance.version] = self.engine.graph(instance)
        return self.graphs[instance.version]

    def drawing_of(self, graph: Graph) -> Drawing:
        if graph.version not in self._drawings:
            self._drawings[graph.version] = Drawing(graph)
        return self._drawings[graph.version]


def resolved(answer: T | Awaitable[T]) -> T:
    """What the application's function returned, awaited on the server's loop if need be."""
    return cast(T, from_thread.run(awaited, answer) if isawaitable(answer) else answer)


class _Bridge:
    """An AsyncEngine, for a request's thread. Its calls still run on the server's loop."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._engine, name)
        if not iscoroutinefunction(member):
            return member
        return lambda *args, **kwargs: from_thread.run(partial(member, *args, **kwargs))
