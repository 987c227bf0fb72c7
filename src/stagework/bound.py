"""The interface that `engine.bind(workflow)` generates: `Hiring.start(…)`, `Hiring.reject(ada, {"reason": "…"})`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stagework.definition.graph import Graph
from stagework.engine.views import Data
from stagework.errors import suggest
from stagework.methods import AsyncBoundCalls, BoundCalls

OWN = ("start", "start_many", "get", "find", "list", "counts", "stats")


class _Interface:
    def __init__(self, engine: Any, graph: Graph) -> None:
        self._engine, self._name = engine, graph.name
        names = [action.name for action in graph.callable_actions()]
        spellings = {name.replace("-", "_").replace(" ", "_"): name for name in names} | {name: name for name in names}
        self._actions = {spelling: partial(self._fire, name) for spelling, name in spellings.items()}
        self._methods = self._actions | {name: partial(getattr(engine, name), graph.name) for name in OWN}
        self._methods["get"] = partial(engine.get, workflow=graph.name)

    def _fire(self, action: str, instance: Any, params: Mapping[str, Any] | None = None, **options: Any) -> Any:
        return self._engine.fire(instance, action, params, workflow=self._name, **options)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _chosen(name, vars(self).get("_methods", {}))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return _chosen(name, self._actions)

    def __dir__(self) -> list[str]:
        return [name for name in self._methods if name.isidentifier()]


def _chosen(name: str, methods: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    if name not in methods:
        raise AttributeError(f"This workflow has no action {name!r}. {suggest(name, methods)}")
    return methods[name]


class Bound(BoundCalls[Data], _Interface):
    """Each action is a method, with `-` written as `_`; `bound["name"]` reaches any, even one called `start`."""


class AsyncBound(AsyncBoundCalls[Data], _Interface):
    """`Bound`, with every call awaited."""
