"""`Replay`: one instance on a real engine, with a manual clock, a made-up directory and stubs for the handlers."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self
from uuid import uuid4

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Failure, Job, Values
from stagework.core.jobs.wake_jobs import wake_place
from stagework.core.operations.outcomes import job_key
from stagework.definition import Workflow
from stagework.definition.graph import compensation_place
from stagework.diagrams import Trail
from stagework.engine.application.handlers import Context
from stagework.engine.catalog import places
from stagework.engine.match import Match
from stagework.engine.views import Event, Instance, state_of
from stagework.engines import Engine
from stagework.errors import InvalidInput, RetryLater, StageworkError
from stagework.testing import ManualClock
from stagework.values.durations import from_micros
from stagework.values.shapes import KINDS
from stagework.verify.conditions.scales import ORIGIN
from stagework.verify.examples.story import Narrator
from stagework.verify.model.arcs import taken_in
from stagework.verify.model.model import family_of

Child = tuple[int, ...]  # a descendant, by its position among its parent's children at each level
_KEY_PREFIX = "example-"
_PATIENCE = 2000  # instants at which something is due, while one thing is waited for

# The incidents of a replay are made on purpose, and must not reach the application's log.
_replaying = ContextVar("replaying", default=False)
logging.getLogger("stagework").addFilter(lambda record: not _replaying.get())


class Diverged(StageworkError):
    """The instance is not where the example needs it to be, as when the workflow has been mended since."""

    code = "diverged"


class _Directory:
    """A directory that knows everyone, and in which everyone has every role."""

    def __init__(self, roles: Iterable[str]) -> None:
        self.roles, self.managers = tuple(roles), dict[str, str | None]()

    def get(self, id: str) -> Actor:
        return Actor(id, self.roles, manager=self.managers.get(id, f"{id}-manager"))

    def with_role(self, role: str, tenant: str | None) -> list[Actor]:
        return [Actor(f"{role}-{number}", [role]) for number in range(100)]

    def search(self, text: str, tenant: str | None) -> list[Actor]:
        return []


class Replay:
    """No handler of the workflow's own runs, and no job runs until it is told to.

    A call that would break a rule is noted in `broken`, and does not raise. `story` tells all that has happened.
    """

    def __init__(
        self,
        workflow: Workflow[Any],
        url: Any = "sqlite://",
        *,
        children: Iterable[Workflow[Any]] = (),
        roles: Iterable[str] = (),
        begins: datetime = ORIGIN,
    ) -> None:
        self.workflow, self._workflows = workflow, family_of(workflow, children)
        self.broken: dict[str, str] = {}  # by rule, the engine's words
        self.story: list[str] = []
        self._clock, self._directory = ManualClock(begins), _Directory(roles)
        self._id, self._key = "", f"{_KEY_PREFIX}{uuid4().hex}"
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._narrator = Narrator({one.name: one.graph for one in self._workflows})
        self._results: dict[str, Callable[[], Values]] = {}  # by a job's key
        self._expected: dict[str, list[Values]] = defaultdict(list)  # by the place of an action's code
        self._records: dict[str, Values] = {}
        self._delegated: list[str] = []
        graphs = [one.graph for one in self._workflows]
        self._actions = {action.place for graph in graphs for action in graph.all_actions() if action.place}
        self._declared = {place for graph in graphs for place in graph.writes}
        self._compensations = {compensation_place(place) for graph in graphs for place in graph.compensated}
        handlers = {place: partial(self._stub, place) for graph in graphs for place in places(graph)}
        kinds = {kind for graph in graphs for node in graph.fields.values() for kind in node.shape.types} | {"record"}
        documents = {kind: partial(self._record, kind) for kind in kinds}
        self.engine = Engine(url, self._workflows, handlers, documents, self._clock, people=self._directory)
        self._handlers = dict(self.engine._runtime.catalog.handlers)

    def __enter__(self) -> Self:
        try:
            running = (one for workflow in self._workflows for one in self.engine.list(workflow, status="running"))
            if any(one.parent is None and not (one.key or "").startswith(_KEY_PREFIX) for one in running):
                raise InvalidInput(
                    "The database has real instances, whose timers a replay would fire. Use an empty one."
                )
        except BaseException:
            self.engine.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.engine.close()

    @property
    def instance(self) -> Instance[Any] | None:
        """None until it has started."""
        return self.engine.get(self._id) if self._id else None

    @property
    def stages(self) -> list[str]:
        """The stages that the instance has been through, in order."""
        return [event.to_stage for event in self._events[self._id] if event.to_stage]

    @property
    def trail(self) -> Trail:
        moves = [(one.from_stage, one.to_stage, str(one.cause)) for one in self._events[self._id] if one.to_stage]
        return Trail(moves[-1][1] if moves else "", moves)

    @property
    def taken(self) -> set[str]:
        return taken_in(self.workflow.graph, "", self._events[self._id])

    # Preparing for the next call.

    def set_manager(self, person: str, manager: str | None) -> None:
        self._directory.managers[person] = manager
        self._narrator.note_manager(person, manager)

    def delegate(self, person: str, to: str) -> None:
        """For the next call only."""
        self.engine.delegate(person, to=to)
        self._delegated.append(person)

    def set_record(self, kind: str, attributes: Values) -> None:
        """What every record of this type holds from now on."""
        self._records[kind] = self._records.get(kind, {}) | attributes
        self._narrator.note_record(kind, attributes)

    def expect(self, place: str, changes: Values) -> None:
        """What an action's code changes when it next runs."""
        self._expected[place].append(changes)

    # Calls.

    def start(self, data: Values, *, actor: Actor | None = None, context: Values | None = None) -> None:
        with self._step(self._narrator.start(data, actor, context)):
            self._id = self.engine.start(self.workflow, data, key=self._key, context=context, actor=actor).id

    def fire(self, action: str, params: Values | None = None, *, child: Child = (), **options: Any) -> None:
        with self._step(self._narrator.attempt(options.get("actor"), f"performs {action!r}", params)):
            self.engine.fire(self._member(child).id, action, params, **options)

    def send(self, action: str, params: Values | None = None, *, child: Child = (), **options: Any) -> None:
        target = self._member(child).id if self._id else Match(self.workflow, key=self._key)
        with self._step(None):
            self.engine.send(target, action, params, ttl="3650d", **options)

    def edit(self, changes: Values, *, child: Child = (), **options: Any) -> None:
        with self._step(self._narrator.attempt(options.get("actor"), "edits it", changes)):
            self.engine.edit(self._member(child).id, changes, **options)

    def complete_effect(self, effect: str, outputs: Values, *, changes: Values, child: Child = ()) -> None:
        with self._step(self._narrator.attempt(None, f"completes {effect!r}", changes)):
            self.engine.complete_effect(self._member(child).id, effect, outputs, changes=changes)

    def assign(self, to: str, *, child: Child = (), **options: Any) -> None:
        with self._step(self._narrator.attempt(options.get("actor"), f"hands the task to {to}")):
            self.engine.assign(self._member(child).id, to, **options)

    def _plain_call(self, name: str, words: str, *, child: Child = (), **options: Any) -> None:
        with self._step(self._narrator.attempt(options.get("actor"), words)):
            getattr(self.engine, name)(self._member(child).id, **options)

    def undo(self, **options: Any) -> None:
        self._plain_call("undo", "undoes the latest move", **options)

    def claim(self, **options: Any) -> None:
        self._plain_call("claim", "claims the task", **options)

    def release(self, **options: Any) -> None:
        self._plain_call("release", "gives the task back", **options)

    def refresh(self, **options: Any) -> None:
        self._plain_call("refresh", "has the conditions read again", **options)

    # Handlers.

    def finish(self, job: str, changes: Values | None = None, *, child: Child = ()) -> None:
        """The handler of a stage, a timer or an effect returns this, at every attempt."""
        words = partial(self._narrator.result, job, changes)
        self._run_job(job, child, lambda: changes or {}, lambda place: words(is_free=place not in self._declared))

    def fail(self, job: str, error: str, *, bases: Iterable[str] = (), code: str = "", child: Child = ()) -> None:
        """The handler raises an exception whose class has this name, at every attempt."""
        retried = {cls.__name__: cls for one in self._workflows for classes in one.retried.values() for cls in classes}
        parents = [retried.get(name) or type(name, (Exception,), {}) for name in bases or [error]]
        own = {"code": code, "message": error} if code not in ("", "handler-failed") else {}
        cls: Any = type(error or "Failure", (*parents, *([StageworkError] if own else [])), own)

        def raising() -> Values:
            raise cls.__new__(cls)

        self._run_job(job, child, raising, lambda place: f"The handler of {job!r} raises {error}")

    def compensate(self) -> None:
        """All the handlers of a rollback run."""
        with self._step(None):
            self._run_due(self._compensations)

    def _run_job(self, name: str, child: Child, result: Callable[[], Values], words: Callable[[str], str]) -> None:
        id = self._member(child).id
        if (job := next((one for one in self._jobs(id) if one.name == name and not one.undoes), None)) is None:
            raise Diverged(f"No handler of {name!r} is waiting to run.")
        self._results = {job_key(id, job.number): result}
        with self._step(words(job.place)):
            self._pass_time(lambda: all(one.number != job.number for one in self._jobs(id)), {job.place})

    def _stub(self, place: str, data: Any, ctx: Context) -> Values:
        if place in self._actions:
            return self._expected[place].pop(0) if self._expected[place] else {}
        if place in self._compensations:
            return {}
        if ctx.idempotency_key not in self._results:
            raise RetryLater(timedelta(milliseconds=1))  # it is another member's turn
        return self._results[ctx.idempotency_key]()

    def _record(self, kind: str, id: str) -> Values:
        return self._records.get(kind, {}) | {"id": id}

    # Time.

    def wait(self, length: timedelta | str) -> None:
        end = self._clock.now() + KINDS["duration"].read(length)
        self.story.append(self._narrator.wait(end - self._clock.now()))
        with self._step(None):
            self._pass_time(lambda: self._clock.now() >= end, set(), end)

    def wait_for(self, timer: str, *, child: Child = ()) -> None:
        """Let time pass until a timer fires."""
        before = self._member(child)

        def has_fired() -> bool:
            new = self.engine.history(before.id)[len(self._events[before.id]) :]
            if any(event.name == timer for event in new) or any(job.name == timer for job in self._jobs(before.id)):
                return True
            if any(event.to_stage for event in new):
                raise Diverged(f"The instance moves on before {timer!r} fires.")
            return any(event.error for event in new)

        with self._step(f"The timeout {timer!r} falls due"):
            self._pass_time(has_fired, set())

    def wait_for_undo_to_end(self, *, child: Child = ()) -> None:
        if (undo := state_of(self._member(child)).undo) is None or undo.expires_at is None:
            raise Diverged("No move can be undone.")
        self.wait(max(from_micros(undo.expires_at) - self._clock.now(), timedelta(0)))
        self.story.append(f"{undo.action!r} can no longer be undone.")

    def _pass_time(self, is_over: Callable[[], bool], running: set[str], limit: datetime | None = None) -> None:
        for _ in range(_PATIENCE):
            self._run_due(running)
            if is_over():
                return
            if not (instants := [at for at in (self.engine.next_due(), limit) if at]):
                break
            self._clock.jump(max(min(instants) - self._clock.now(), timedelta(microseconds=1)))
        raise Diverged("What the example waits for does not happen.")

    def _run_due(self, running: set[str]) -> None:
        """A worker takes only the jobs that it has code for, so that is how the others are kept waiting."""
        kept = running | self._actions | {wake_place(one.name) for one in self._workflows}
        handlers = self.engine._runtime.catalog.handlers
        handlers.clear()
        handlers.update({place: handler for place, handler in self._handlers.items() if place in kept})
        self.engine.run_due()

    # Following the family.

    def _member(self, child: Child) -> Instance[Any]:
        if (member := self.instance) is None:
            raise Diverged("The instance has not started.")
        for position in child:
            if len(children := self._children(member.id)) < -position:
                raise Diverged("A child that the example needs has not started.")
            member = children[position]
        return member

    def _children(self, id: str) -> list[Instance[Any]]:
        return sorted(self.engine.list(parent=id, limit=1000), key=lambda one: one.id)

    def _family(self, member: Instance[Any]) -> Iterator[Instance[Any]]:
        yield member
        for child in self._children(member.id) if state_of(member).child_groups else ():
            yield from self._family(child)

    def _jobs(self, id: str) -> list[Job]:
        return [job for job in state_of(self.engine.get(id)).jobs if job.due_at is not None]

    @contextmanager
    def _step(self, attempt: str | None) -> Iterator[None]:
        """`attempt` says what was tried, for when a rule refuses it and the history so has nothing to tell."""
        known, token = len(self.broken), _replaying.set(True)
        try:
            yield
        except StageworkError as error:
            if error.code != "rule-broken":
                raise
            self._note(Failure.of(error))
        finally:
            _replaying.reset(token)
        news = []
        for member in self._family(root) if (root := self.instance) else ():
            new = self.engine.history(member.id)[len(self._events[member.id]) :]
            self._events[member.id] += new
            news.append((member, list(new)))
            for failure in (member.incident, *(event.error for event in new)):
                self._note(failure)
        self.story += self._narrator.tell(news, attempt, list(self.broken.values())[known:])
        if attempt:
            for person in self._delegated:
                self.engine.delegate(person, to=None)
            self._delegated = []

    def _note(self, failure: Failure | None) -> None:
        if failure and failure.code == "rule-broken" and failure.why:
            self.broken.setdefault(failure.why.params["rule"], failure.message)
