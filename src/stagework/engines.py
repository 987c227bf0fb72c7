"""`Engine` and `AsyncEngine`: the same calls, run to their end or awaited.

Each call is written once, as a coroutine whose first parameter is the engine's runtime. The classes here name them.
That runtime reaches only the tenant of the call's actor, so no call needs a check of its own.
"""

import inspect
from collections.abc import Callable, Coroutine
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from typing_extensions import TypeAliasType

from stagework.bound import BoundActions, bound_to
from stagework.core.instance.actor import Actor
from stagework.definition import Workflow
from stagework.engine.base import BaseEngine
from stagework.engine.calls import (
    acting,
    commenting,
    feed,
    files,
    matching,
    people,
    reading,
    records,
    repairing,
    repairing_many,
    reporting,
    scanning,
    screening,
    stand_ins,
    starting,
    waiting,
)
from stagework.engine.calls.arguments import unknown_keyword
from stagework.engine.calls.upkeep import (
    checking,
    deleting,
    exporting,
    migrating,
    monitoring,
    scheduling,
    subscribing,
    upgrading,
)
from stagework.engine.runtime import Runtime, complete
from stagework.engine.views import Data, Instance
from stagework.worker import due, inline

P = ParamSpec("P")
T = TypeVar("T")

# mypy and Pyright carry a call's parameters over to its method through `P`. Jedi, which many editors use, does not know
# ParamSpec. It skips aliases of this kind and reads the functions below instead, so tests/editor checks both ways.
Call = TypeAliasType("Call", Callable[Concatenate[Runtime, P], Coroutine[Any, Any, T]], type_params=(P, T))
Method = TypeAliasType("Method", Callable[Concatenate[BaseEngine, P], T], type_params=(P, T))


def blocking(call: Call[P, T]) -> Method[P, T]:
    """Make a method that runs a call to its end."""
    name, actors = _span_name(call), _actors_of(call)

    def method(self: BaseEngine, /, *args, **kwargs) -> T:  # type: ignore[no-untyped-def]  # Jedi follows bare ones.
        callers = actors(args, kwargs)
        operation = _matching(call, callers, args, kwargs)(self._runtime_for(*callers), *args, **kwargs)
        return complete(self._runtime.telemetry.call(name, operation))

    _describe(method, call)
    return method


def awaiting(call: Call[P, T], threaded: bool = False, on_loop: bool = False) -> Method[P, Coroutine[Any, Any, T]]:
    """Make a method that awaits a call. A `threaded` call runs blocking handlers, so it leaves the event loop.

    One `on_loop` never blocks, so it needs no thread even on SQLite.
    """
    if TYPE_CHECKING:
        return call  # type: ignore[return-value]  # For Jedi: the method has the call's own parameters and result.
    name, actors = _span_name(call), _actors_of(call)

    async def method(self: BaseEngine, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def begin(runtime: Runtime) -> Coroutine[Any, Any, T]:
            return runtime.telemetry.call(name, _matching(call, callers, args, kwargs)(runtime, *args, **kwargs))

        callers = actors(args, kwargs)
        confined = self._runtime_for(*callers)
        joins = on_loop or kwargs.get("connection") is not None
        return await confined.awaiting(begin, joins=joins, threaded=threaded or bool(kwargs.get("inline")))

    _describe(method, call)
    return method


# They look a `Match` up themselves, since one that fits nothing is no error to them.
_TAKING_MATCHES = (acting.send, screening.matched, screening.check_unmatched_send)


def _matching(call: Call[P, T], callers: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call[P, T]:
    """The call, or one that first finds the instance of its `Match`."""
    if not matching.has_match(args, kwargs) or call in _TAKING_MATCHES:
        return call
    return partial(matching.call_with_ids, call, next((one for one in callers if isinstance(one, Actor)), None))


def _actors_of(call: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...]]:
    """A function that picks from a call's arguments those who confine it: its `actor`, and the `person` asked about.

    It is the first to see them, so it also refuses a keyword that the call does not take.
    """
    _, *parameters = inspect.signature(call).parameters.values()
    keywords = frozenset(one.name for one in parameters)
    positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    position = next((at for at, name in enumerate(positional) if name in ("actor", "person")), None)

    def actors(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not keywords.issuperset(kwargs):
            raise unknown_keyword(_span_name(call), kwargs, [one.name for one in parameters])
        if position is None:
            return (kwargs.get("actor"),)
        return *args[position : position + 1], kwargs.get("person"), kwargs.get("actor")

    return actors


def _span_name(call: Callable[..., Any]) -> str:
    return call.__name__.removesuffix("_instances").lstrip("_")


def _describe(method: Any, call: Callable[..., Any]) -> None:
    """Give a method its call's docstring and signature, with `self` in place of `runtime`, for `help()`."""
    update_wrapper(method, call, updated=())
    signature = inspect.signature(call)
    _, *parameters = signature.parameters.values()
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    method.__signature__ = signature.replace(parameters=[own, *parameters])


class Engine(BaseEngine):
    """Runs workflows on a database. It is safe to share between threads, and across `fork`."""

    _run_inline = staticmethod(inline.run_inline)

    # Starting and acting
    start = blocking(starting.start)
    start_many = blocking(starting.start_many)
    fire = blocking(acting.fire)
    fire_many = blocking(acting.fire_many)
    send = blocking(acting.send)
    edit = blocking(acting.edit)
    complete_effect = blocking(acting.complete_effect)
    refresh = blocking(acting.refresh)

    # Reading
    get = blocking(reading.get)
    find = blocking(reading.find)
    list = blocking(reading.list_instances)
    counts = blocking(reading.counts)
    stats = blocking(reading.stats)
    history = blocking(reading.history)
    state_at = blocking(reading.state_at)
    open_file = blocking(files.open_file)
    graph = blocking(reading.graph)
    took_part = blocking(reading.took_part)
    report = blocking(reporting.report)
    report_instances = blocking(reporting.report_instances)

    # People's work
    explain = blocking(people.explain)
    inbox = blocking(people.inbox)
    claim = blocking(people.claim)
    release = blocking(people.release)
    delegate = blocking(stand_ins.delegate)
    stand_in = blocking(stand_ins.stand_in)
    assign = blocking(people.assign)
    comment = blocking(commenting.comment)

    # The application's records
    check_write = blocking(records.check_write)
    document_changed = blocking(records.document_changed)

    # Repairs
    undo = blocking(repairing.undo)
    abort = blocking(repairing.abort)
    move = blocking(repairing.move)
    retry = blocking(repairing.retry)
    reset_activity = blocking(repairing.reset_activity)
    undo_many = blocking(repairing_many.undo_many)
    abort_many = blocking(repairing_many.abort_many)
    move_many = blocking(repairing_many.move_many)
    retry_many = blocking(repairing_many.retry_many)
    reset_activity_many = blocking(repairing_many.reset_activity_many)
    retry_incidents = blocking(repairing_many.retry_incidents)

    # Operating
    incidents = blocking(monitoring.incidents)
    status = blocking(monitoring.status)
    stored_workflows = blocking(scanning.stored_workflows)
    check = blocking(checking.check)
    migrate = blocking(migrating.migrate)
    prune = blocking(deleting.prune)
    erase = blocking(deleting.erase)
    export = blocking(exporting.export)
    upgrade = blocking(upgrading.upgrade)

    # Events
    feed = blocking(feed.feed)
    wait = blocking(waiting.wait)
    retry_subscription = blocking(subscribing.retry_subscription)
    drop_subscription = blocking(subscribing.drop_subscription)

    # Schedules
    schedules = blocking(scheduling.list_schedules)
    pause_schedule = blocking(scheduling.pause_schedule)
    resume_schedule = blocking(scheduling.resume_schedule)
    drop_schedule = blocking(scheduling.drop_schedule)
    run_schedule = blocking(scheduling.run_schedule)

    # Work that is due, without a worker
    next_due = blocking(due.next_due)
    run_due = blocking(due.run_due)

    def bind(self, workflow: Workflow[Data] | str) -> "Bound[Data]":
        """One workflow's own interface, with a method for each action."""
        name = self._runtime.catalog.find(workflow).graph.name
        return Bound(self, self.workflows[name])

    def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._runtime.background.close()
        self._runtime.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncEngine(BaseEngine):
    """`Engine`, with every call awaited."""

    _awaits = True
    _run_inline = staticmethod(inline.run_inline)

    # Starting and acting
    start = awaiting(starting.start)
    start_many = awaiting(starting.start_many)
    fire = awaiting(acting.fire)
    fire_many = awaiting(acting.fire_many)
    send = awaiting(acting.send)
    edit = awaiting(acting.edit)
    complete_effect = awaiting(acting.complete_effect)
    refresh = awaiting(acting.refresh)

    # Reading
    get = awaiting(reading.get)
    find = awaiting(reading.find)
    list = awaiting(reading.list_instances)
    counts = awaiting(reading.counts)
    stats = awaiting(reading.stats)
    history = awaiting(reading.history)
    state_at = awaiting(reading.state_at)
    open_file = awaiting(files.open_file)
    graph = awaiting(reading.graph)
    took_part = awaiting(reading.took_part)
    report = awaiting(reporting.report)
    report_instances = awaiting(reporting.report_instances)

    # People's work
    explain = awaiting(people.explain)
    inbox = awaiting(people.inbox)
    claim = awaiting(people.claim)
    release = awaiting(people.release)
    delegate = awaiting(stand_ins.delegate)
    stand_in = awaiting(stand_ins.stand_in)
    assign = awaiting(people.assign)
    comment = awaiting(commenting.comment)

    # The application's records
    check_write = awaiting(records.check_write)
    document_changed = awaiting(records.document_changed)

    # Repairs
    undo = awaiting(repairing.undo)
    abort = awaiting(repairing.abort)
    move = awaiting(repairing.move)
    retry = awaiting(repairing.retry)
    reset_activity = awaiting(repairing.reset_activity)
    undo_many = awaiting(repairing_many.undo_many)
    abort_many = awaiting(repairing_many.abort_many)
    move_many = awaiting(repairing_many.move_many)
    retry_many = awaiting(repairing_many.retry_many)
    reset_activity_many = awaiting(repairing_many.reset_activity_many)
    retry_incidents = awaiting(repairing_many.retry_incidents)

    # Operating
    incidents = awaiting(monitoring.incidents)
    status = awaiting(monitoring.status)
    stored_workflows = awaiting(scanning.stored_workflows)
    check = awaiting(checking.check)
    migrate = awaiting(migrating.migrate)
    prune = awaiting(deleting.prune)
    erase = awaiting(deleting.erase)
    export = awaiting(exporting.export)
    upgrade = awaiting(upgrading.upgrade)

    # Events
    feed = awaiting(feed.feed)
    wait = awaiting(waiting.wait, on_loop=True)
    retry_subscription = awaiting(subscribing.retry_subscription)
    drop_subscription = awaiting(subscribing.drop_subscription)

    # Schedules
    schedules = awaiting(scheduling.list_schedules)
    pause_schedule = awaiting(scheduling.pause_schedule)
    resume_schedule = awaiting(scheduling.resume_schedule)
    drop_schedule = awaiting(scheduling.drop_schedule)
    run_schedule = awaiting(scheduling.run_schedule)

    # Work that is due, without a worker
    next_due = awaiting(due.next_due)
    run_due = awaiting(due.run_due, threaded=True)

    def bind(self, workflow: Workflow[Data] | str) -> "AsyncBound[Data]":
        """One workflow's own interface, with a method for each action."""
        name = self._runtime.catalog.find(workflow).graph.name
        return AsyncBound(self, self.workflows[name])

    async def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._runtime.background.close()
        await self._runtime.database.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Bound(BoundActions[Instance[Data], Data]):
    """One workflow's calls, with a method for each action.

    A `-` in an action's name is written as `_`. `bound["name"]` reaches any action, even one called `start`.
    """

    def __init__(self, engine: Engine, workflow: Workflow[Data]) -> None:
        super().__init__(engine, workflow)
        self.start = bound_to(engine.start, workflow)
        self.start_many = bound_to(engine.start_many, workflow)
        self.find = bound_to(engine.find, workflow)
        self.list = bound_to(engine.list, workflow)
        self.counts = bound_to(engine.counts, workflow)
        self.stats = bound_to(engine.stats, workflow)
        self.report = bound_to(engine.report, workflow)


class AsyncBound(BoundActions[Coroutine[Any, Any, Instance[Data]], Data]):
    """`Bound`, with every call awaited."""

    def __init__(self, engine: AsyncEngine, workflow: Workflow[Data]) -> None:
        super().__init__(engine, workflow)
        self.start = bound_to(engine.start, workflow)
        self.start_many = bound_to(engine.start_many, workflow)
        self.find = bound_to(engine.find, workflow)
        self.list = bound_to(engine.list, workflow)
        self.counts = bound_to(engine.counts, workflow)
        self.stats = bound_to(engine.stats, workflow)
        self.report = bound_to(engine.report, workflow)
