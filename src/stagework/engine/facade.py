"""`Engine` and `AsyncEngine`: the same calls, run to their end or awaited."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from stagework.definition import Workflow
from stagework.engine.bound import AsyncBound, Bound
from stagework.engine.calls import upgrading
from stagework.engine.catalog import Catalog
from stagework.engine.location import Host, Location, url_of
from stagework.engine.methods import CALLS, AsyncCalls, Calls
from stagework.engine.records import Documents, Library
from stagework.engine.runtime import Clock, Runtime, complete
from stagework.engine.telemetry import Telemetry
from stagework.engine.views import Data
from stagework.errors import InvalidInput
from stagework.store import open_database

P = ParamSpec("P")
T = TypeVar("T")
Call = Callable[Concatenate[Runtime, P], Coroutine[Any, Any, T]]


class BaseEngine:
    def __init__(
        self,
        url: Location,
        workflows: Iterable[Workflow[Any]] = (),
        handlers: Mapping[str, Callable[..., Any]] | None = None,
        documents: Documents | None = None,
        clock: Clock | None = None,
        *,
        roles: Callable[[str], Any] | None = None,
        retired: Mapping[str, Callable[..., Any]] | None = None,
        create_tables: bool = True,
        tracer_provider: Any = None,
        meter_provider: Any = None,
    ) -> None:
        """Nothing connects until the first call.

        `handlers` replaces or supplies handlers by place, `documents` reads the application's records by type, and
        `roles` looks up a user's roles by id. `retired` is code, by place, that only older versions still use.
        The providers are OpenTelemetry's, for use in place of its global ones.
        """
        if clock is not None and (isinstance(clock, type) or not hasattr(clock, "now")):
            raise InvalidInput("`clock` takes an object whose now() gives an aware datetime, such as ManualClock().")
        catalog, telemetry = (
            Catalog(workflows, handlers or {}, retired or {}),
            Telemetry(tracer_provider, meter_provider),
        )
        database = open_database(address := url_of(url))
        self._runtime = Runtime(database, catalog, Library(documents), roles, clock, create_tables, telemetry)
        if isinstance(url, Host):
            if isinstance(self, AsyncEngine):
                raise InvalidInput("That database's connections block. Use it with Engine, inside `sync_to_async`.")
            self._runtime.host, self._runtime.host_url = url, str(address)
            for handler in catalog.handlers.values():
                if not handler.is_async:
                    handler.function = url.adopt(handler.function)
        self._arguments = {
            "url": url,
            "workflows": tuple(catalog.workflows.values()),
            "handlers": handlers,
            "documents": documents,
            "clock": clock,
            "roles": roles,
            "retired": retired,
            "create_tables": create_tables,
            "tracer_provider": tracer_provider,
            "meter_provider": meter_provider,
        }

    @property
    def arguments(self) -> dict[str, Any]:
        """What it was made with, for making another like it."""
        return dict(self._arguments)

    @property
    def workflows(self) -> Mapping[str, Workflow[Any]]:
        """By name, with those that they spawn."""
        return dict(self._runtime.catalog.workflows)

    @property
    def clock(self) -> Clock | None:
        return self._runtime.clock

    def upgrade_sql(self, from_format: int = 0) -> str:
        """What `upgrade` would run on a database of that format, as a script for psql or sqlite3."""
        return upgrading.upgrade_sql(self._runtime.database.dialect, from_format)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._runtime.database.label}>"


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
