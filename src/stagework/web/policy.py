"""What an application decides once, for all requests."""

from collections.abc import Awaitable, Callable
from functools import cache, lru_cache, partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, ParamSpec, TypeVar, cast

from anyio import from_thread

from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import Reach
from stagework.definition.graph import Graph
from stagework.diagrams import Drawing
from stagework.engine.application.handlers import awaited
from stagework.engine.viewing import Viewing, Visible
from stagework.engine.views import Instance
from stagework.engines import AsyncEngine, Call, Engine, awaiting, blocking

P = ParamSpec("P")
T = TypeVar("T")
MayStart = Callable[[Actor, str], bool | Awaitable[bool | None] | None]

MOST_DRAWINGS = 500
MOST_TENANTS = 2_000  # whose confined engines are kept

_awaiting, _blocking = cache(awaiting), cache(blocking)


class Policy:
    """The engine, the application's rules and the workflows' definitions, as a request's thread uses them."""

    def __init__(
        self, engine: Engine | AsyncEngine, operator_role: str, visible: Visible | None, may_start: MayStart | None
    ) -> None:
        if visible and isinstance(engine, Engine):
            visible = _on_servers_loop(visible)
        self.target = engine._viewed(Viewing(operator_role, visible, bounds_pages=True))
        self.engine = as_blocking(self.target)
        self.confined = lru_cache(MOST_TENANTS)(self._confined)
        self.operator_role, self.may_start = operator_role, may_start
        self.workflows = {name: workflow.graph for name, workflow in engine.workflows.items()}
        self.spawned = {spawn.workflow for graph in self.workflows.values() for spawn in graph.all_spawns()}
        self.graphs = {graph.version: graph for graph in self.workflows.values()}
        self._drawings: dict[tuple[str, str], Drawing] = {}

    def _confined(self, own: Reach, named: Reach) -> Engine | AsyncEngine:
        """The engine for a request, which reaches only its actor's own tenant, and only the one that it names."""
        return self.target.tenant(own).tenant(named)

    def graph_of(self, instance: Instance[Any]) -> Graph:
        if instance.version not in self.graphs:
            self.graphs[instance.version] = self.engine.graph(instance)
        return self.graphs[instance.version]

    def drawing_of(self, graph: Graph, wording: str, draw: Callable[[], Drawing]) -> Drawing:
        if len(self._drawings) >= MOST_DRAWINGS:
            self._drawings = {}
        drawings, key = self._drawings, (graph.version, wording)
        if key not in drawings:
            drawings[key] = draw()
        return drawings[key]


def as_blocking(engine: Engine | AsyncEngine) -> Engine:
    return cast(Engine, _BlockingEngine(engine)) if isinstance(engine, AsyncEngine) else engine


def run(engine: Engine | AsyncEngine, call: Call[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a call that is not one of the engine's public methods."""
    if isinstance(engine, AsyncEngine):
        return cast(T, from_thread.run(partial(_awaiting(call), engine, *args, **kwargs)))
    return cast(T, _blocking(call)(engine, *args, **kwargs))


def _on_servers_loop(visible: Visible) -> Visible:
    """`Engine` would await an `async def` on a loop of its own. The application's clients belong to the server's."""
    return lambda actor, instance: resolved(visible(actor, instance))


def resolved(answer: T | Awaitable[T]) -> T:
    """What the application's function returned, awaited on the server's loop if need be."""
    return cast(T, from_thread.run(awaited, answer) if isawaitable(answer) else answer)


class _BlockingEngine:
    """An AsyncEngine, for a request's thread. Its calls still run on the server's loop."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._engine, name)
        if not iscoroutinefunction(member):
            return member
        return lambda *args, **kwargs: from_thread.run(partial(member, *args, **kwargs))
