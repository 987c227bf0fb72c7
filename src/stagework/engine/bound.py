"""The interface that `engine.bind(workflow)` generates: `Hiring.start(…)`, `Hiring.reject(ada, {"reason": "…"})`."""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Generic

from stagework.core.permissions import stage_actions
from stagework.definition.graph import Graph
from stagework.engine.views import Data, Instance
from stagework.errors import suggest

READS = ("start_many", "find", "list", "counts", "stats")


class _Interface:
    def __init__(self, engine: Any, graph: Graph) -> None:
        self._engine, self._name = engine, graph.name
        actions = [*graph.actions.values(), *(one for stage in graph.stages.values() for one in stage_actions(stage))]
        self._methods: dict[str, Callable[..., Any]] = {
            name: partial(getattr(engine, name), graph.name) for name in READS
        }
        for action in actions:
            if not action.when:
                self._methods[action.name] = partial(self._fire, action.name)
                self._methods.setdefault(action.name.replace("-", "_").replace(" ", "_"), self._methods[action.name])

    def _fire(self, action: str, instance: Any, params: Mapping[str, Any] | None = None, **options: Any) -> Any:
        return self._engine.fire(instance, action, params, workflow=self._name, **options)

    def _method(self, name: str) -> Callable[..., Any]:
        methods = vars(self).get("_methods", {})
        if name not in methods:
            raise AttributeError(f"This workflow has no action {name!r}. {suggest(name, methods)}")
        return methods[name]  # type: ignore[no-any-return]

    def __dir__(self) -> list[str]:
        return ["start", *(name for name in self._methods if name.isidentifier())]


class Bound(_Interface, Generic[Data]):
    """Each action is a method, with `-` written as `_`; `bound["name"]` reaches any."""

    def start(self, data: Data | Mapping[str, Any] | None = None, **options: Any) -> Instance[Data]:
        return self._engine.start(self._name, data, **options)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return self._method(name)

    __getitem__ = __getattr__


class AsyncBound(_Interface, Generic[Data]):
    """`Bound`, with every call awaited."""

    async def start(self, data: Data | Mapping[str, Any] | None = None, **options: Any) -> Instance[Data]:
        return await self._engine.start(self._name, data, **options)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        return self._method(name)

    __getitem__ = __getattr__
