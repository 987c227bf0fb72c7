"""`Engine` and `AsyncEngine`: the same calls, run to their end or awaited."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from stagework.bound import AsyncBound, Bound
from stagework.definition import Workflow
from stagework.engine.base import BaseEngine
from stagework.engine.runtime import Runtime, complete
from stagework.engine.views import Data
from stagework.methods import CALLS, AsyncCalls, Calls

P = ParamSpec("P")
T = TypeVar("T")
Call = Callable[Concatenate[Runtime, P], Coroutine[Any, Any, T]]


def _as_method(method: Callable[..., Any], call: Callable[..., Any]) -> Any:
    signature = inspect.signature(call)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    method.__signature__ = signature.replace(parameters=[own, *list(signature.parameters.values())[1:]])  # type: ignore[attr-defined]
    return wraps(call, updated=())(method)


def _name(call: Callable[..., Any]) -> str:
    return call.__name__.removesuffix("_instances").lstrip("_")


def blocking(call: Call[P, T]) -> Callable[Concatenate[BaseEngine, P], T]:
    name = _name(call)

    def method(self: BaseEngine, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return complete(self._runtime.telemetry.call(name, call(self._runtime, *args, **kwargs)))

    return _as_method(method, call)  # type: ignore[no-any-return]


def awaiting(call: Call[P, T], threaded: bool = False) -> Callable[Concatenate[BaseEngine, P], Coroutine[Any, Any, T]]:
    """A `threaded` call runs blocking handlers, so it never stays on the event loop."""
    name = _name(call)

    async def method(self: BaseEngine, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def begin(runtime: Runtime) -> Coroutine[Any, Any, T]:
            return runtime.telemetry.call(name, call(runtime, *args, **kwargs))

        return await self._runtime.awaiting(begin, joins=kwargs.get("connection") is not None, threaded=threaded)

    return _as_method(method, call)  # type: ignore[no-any-return]


class Engine(BaseEngine, Calls):
    """Runs workflows on a database. It is safe to share between threads, and across `fork`."""

    def bind(self, workflow: Workflow[Data] | str) -> Bound[Data]:
        """One workflow's own interface, with a method for each action."""
        return Bound(self, self._runtime.catalog.find(workflow).graph)

    def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._runtime.background.close()
        self._runtime.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncEngine(BaseEngine, AsyncCalls):
    """`Engine`, with every call awaited."""

    _awaits = True

    def bind(self, workflow: Workflow[Data] | str) -> AsyncBound[Data]:
        """One workflow's own interface, with a method for each action."""
        return AsyncBound(self, self._runtime.catalog.find(workflow).graph)

    async def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._runtime.background.close()
        await self._runtime.database.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


for _method, _call in CALLS.items():
    setattr(Engine, _method, blocking(_call))
    setattr(AsyncEngine, _method, awaiting(_call, threaded=_method == "run_due"))
