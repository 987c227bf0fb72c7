"""Every engine call that a request makes, from the API or the console, as its actor.

Who sees what is the engine's rule, in `engine/visibility/`. This file says which calls a request may make.
Its methods block, so they belong on a request's thread.
"""

from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.checks import invalid, invalid_row
from stagework.core.instance.tenants import ALL_TENANTS, Reach
from stagework.core.reading import redaction
from stagework.core.tasks.handover import OPERATOR
from stagework.definition.graph import FieldNode, Graph
from stagework.diagrams import Drawing
from stagework.engine.application.names import MOST_FOUND, Names
from stagework.engine.calls import directory, feed, files, people, reading, reporting, screening, waiting
from stagework.engine.calls.matching import no_match, unseen_as_unmatched
from stagework.engine.calls.stand_ins import StandIn
from stagework.engine.calls.upkeep import versions
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, Outcome, state_of
from stagework.engine.visibility.viewer import Viewer
from stagework.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NoMatchingRoute,
    NotAvailable,
    NotFound,
    StageworkError,
    suggest,
)
from stagework.web.policy import Policy, as_blocking, resolved, run
from stagework.web.translation import translated

P = ParamSpec("P")
T = TypeVar("T")
Values = Mapping[str, Any]
Snapshot = Instance[Any]


class How(TypedDict, total=False):
    """The keywords that every write to one instance takes."""

    reason: str | None
    expect: str | None
    idempotency_key: str | None


class HowToStart(TypedDict, total=False):
    priority: int
    idempotency_key: str | None


def start_inputs(graph: Graph) -> dict[str, FieldNode]:
    """The fields that a request may give at the start."""
    return {name: node for name, node in graph.fields.items() if node.input == "anyone"}


def internal(
    call: Callable[Concatenate[Runtime, Actor, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Access", P], T]:
    """A method that makes a call that is not one of the engine's public ones, as the request's actor."""

    def method(self: "Access", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(self._target, call, self.actor, *args, **kwargs)

    return method


def public(call: Callable[Concatenate[Runtime, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate["Access", P], T]:
    """A method that makes one of the engine's reads, as the request's actor."""

    def method(self: "Access", /, *args: P.args, **kwargs: P.kwargs) -> T:
        kwargs["actor"] = self.actor
        return run(self._target, call, *args, **kwargs)

    return method


def for_operators(name: str, *, needs_reason: bool = False) -> Callable[..., Any]:
    """A method that makes the engine's call of this name, as the request's actor."""

    def method(self: "Access", /, *args: Any, **kwargs: Any) -> Any:
        self.require_operator(f"`{name}`")
        if needs_reason and not (kwargs.get("reason") or "").strip():
            error = reasons.REASON_NEEDED(call=name.removesuffix("_many"))
            error.fields = {"reason": "it is needed, and cannot be blank."}
            raise error
        return getattr(self._engine, name)(*args, actor=self.actor, **kwargs)

    return method


async def _loaded_graph(runtime: Runtime, version: str) -> Graph | None:
    return program.graph if (program := runtime.catalog.programs.get(version)) else None


class Access:
    def __init__(self, policy: Policy, actor: Actor, tenant: Reach = ALL_TENANTS) -> None:
        """Every call reaches only the actor's tenant, and only `tenant`."""
        self.actor, self.workflows = actor, policy.workflows
        self.is_operator = policy.operator_role in actor.roles
        self._target = policy.confined(actor.tenant, tenant)
        self._policy, self._engine = policy, as_blocking(self._target)
        self._viewer = Viewer(actor, self.is_operator, self._target._runtime.catalog)

    get = public(reading.get)
    find = public(reading.find)
    list_instances = public(reading.list_instances)
    inbox = public(people.inbox)
    explain = public(people.explain)
    history = public(reading.history)
    feed = public(feed.feed)
    report = public(reporting.report)
    report_instances = public(reporting.report_instances)
    state_at = public(reading.state_at)
    open_file = public(files.find_and_open)
    _made_undoable_move = internal(screening.made_undoable_move)
    _screen_action = internal(screening.check_action)
    _seen_among = internal(screening.seen_among)
    _check_send = internal(screening.check_send)
    _check_unmatched_send = internal(screening.check_unmatched_send)
    matched = internal(screening.matched)
    left_behind = internal(versions.left_behind)
    present_names = internal(versions.present_names)
    _check_keys = internal(screening.check_keys)
    _colleague = internal(directory.colleague)
    _colleagues = internal(directory.colleagues)

    counts = for_operators("counts")
    stats = for_operators("stats")
    status = for_operators("status")
    check = for_operators("check")
    incidents = for_operators("incidents")
    abort = for_operators("abort", needs_reason=True)
    move = for_operators("move", needs_reason=True)
    retry = for_operators("retry")
    reset_activity = for_operators("reset_activity")
    abort_many = for_operators("abort_many", needs_reason=True)
    move_many = for_operators("move_many", needs_reason=True)
    retry_many = for_operators("retry_many")
    retry_incidents = for_operators("retry_incidents")
    refresh = for_operators("refresh")
    complete_effect = for_operators("complete_effect")
    check_write = for_operators("check_write")
    document_changed = for_operators("document_changed")
    migrate = for_operators("migrate")
    retry_subscription = for_operators("retry_subscription")
    drop_subscription = for_operators("drop_subscription")
    export = for_operators("export")
    schedules = for_operators("schedules")
    pause_schedule = for_operators("pause_schedule")
    resume_schedule = for_operators("resume_schedule")
    drop_schedule = for_operators("drop_schedule")
    run_schedule = for_operators("run_schedule")
    prune = for_operators("prune")
    erase = for_operators("erase", needs_reason=True)

    async def wait_for_events(self, after: str, seconds: float) -> None:
        """Wait for the feed. This and the next are for the event loop. They tell nothing of what they find."""
        await waiting.wait_for_events(self._awaiting_runtime(), after, seconds)

    async def wait_for_instance(self, id: str, stage: str | None, seconds: float) -> None:
        await waiting.wait(self._awaiting_runtime().reaching(ALL_TENANTS), id, stage, timeout=seconds)

    def _awaiting_runtime(self) -> Runtime:
        return replace(self._target._runtime, awaits=True)

    def now(self) -> datetime:
        clock = self._engine.clock
        return clock.now() if clock else datetime.now(UTC)

    def require_operator(self, doing: str) -> None:
        if not self.is_operator:
            raise self._not_operator(doing)

    def _not_operator(self, doing: str) -> Forbidden:
        return reasons.OPERATOR_NEEDED(doing=doing, role=self._policy.operator_role, actor=self.actor.id)

    def graph(self, of: Snapshot | str) -> Graph:
        if isinstance(of, Instance):
            return self._policy.graph_of(of)
        if of not in self.workflows:
            raise NotFound(f"There is no workflow {of[:100]!r}. {suggest(of, self.workflows)}")
        return self.workflows[of]

    def version(self, version: str) -> Graph | None:
        """The definition of an instance or an event, if this process has read it."""
        return self._policy.graphs.get(version) or run(self._target, _loaded_graph, version)

    @property
    def spawned(self) -> set[str]:
        """The workflows that others start."""
        return self._policy.spawned

    def readable_fields(self, graph: Graph) -> dict[str, FieldNode]:
        """The fields of a workflow by which it makes sense for the actor to filter, sort or split."""
        hidden = self._viewer.catalog.field_rule.mostly_hidden(self.actor, graph)
        return {name: node for name, node in graph.fields.items() if name not in hidden}

    def has_code(self, place: str) -> bool:
        return place in self._target._runtime.catalog.handlers

    def has_subscription(self, name: str) -> bool:
        return name in self._target._runtime.subscriptions

    @property
    def has_directory(self) -> bool:
        return self._engine.people is not None

    @cached_property
    def names(self) -> Names:
        """The directory, as far as this actor may know it: the people of their own tenant."""
        person = self._colleague if self.has_directory else lambda id: None
        search = partial(self._colleagues, limit=MOST_FOUND)
        return Names(person, search, translated, self._target._runtime.record_title)

    def people_of_all_tenants(self, limit: int) -> list[Actor]:
        """The whole directory. It is only for `serve --dev`, where the token's holder can be any of them."""
        return run(self._target, directory.search, "", ALL_TENANTS, limit)

    def stand_in(self, person: str) -> StandIn | None:
        return self._engine.stand_in(person, actor=self._for_stand_ins())

    def delegate(self, person: str, to: str | None, **period: datetime | None) -> StandIn | None:
        return self._engine.delegate(person, to, actor=self._for_stand_ins(), **period)

    def _for_stand_ins(self) -> Actor:
        """The engine knows an operator by one role, which this application may call something else."""
        return Actor(self.actor.id, [OPERATOR] if self.is_operator else [], tenant=self.actor.tenant)

    def drawing(self, graph: Graph, wording: str, draw: Callable[[], Drawing]) -> Drawing:
        return self._policy.drawing_of(graph, wording, draw)

    def may_start(self, workflow: str) -> bool:
        """Whether the actor may start a workflow.

        By default only operators start a workflow that another spawns, since that skips the parent's approvals.
        """
        name, rule = self.graph(workflow).name, self._policy.may_start
        if rule and (verdict := resolved(rule(self.actor, name))) is not None:
            return bool(verdict)
        return self.is_operator or name not in self._policy.spawned

    def require_startable(self, workflow: str) -> None:
        if not self.may_start(workflow):
            raise reasons.START_NOT_ALLOWED(actor=self.actor.id, workflow=workflow, title=self.graph(workflow).title)

    def start_inputs(self, workflow: str) -> dict[str, FieldNode]:
        return start_inputs(self.graph(workflow))

    def start(self, workflow: str, data: Values, *, key: str | None = None, **how: Unpack[HowToStart]) -> Snapshot:
        self.require_startable(workflow)
        self._require_inputs(workflow, data)
        with self._checking_keys(workflow, [key]):
            return self._as_actor(self._engine.start, workflow, data, key=key, **how)

    def start_many(
        self, workflow: str, rows: Sequence[Values], keys: Sequence[str | None], **how: Unpack[HowToStart]
    ) -> list[Snapshot]:
        self.require_startable(workflow)
        for n, row in enumerate(rows):
            try:
                self._require_inputs(workflow, row)
            except InvalidInput as error:
                raise invalid_row(n, error) from None
        with self._checking_keys(workflow, keys):
            started = self._engine.start_many(workflow, rows, keys=keys, actor=self.actor, **how)
        return [self._viewer.shown(instance) for instance in started]

    def _require_inputs(self, workflow: str, data: Values) -> None:
        inputs = self.start_inputs(workflow)
        if extra := [name for name in data if name not in inputs]:
            faults = {name[:100]: f"it is not an input of {workflow!r}. {suggest(name, inputs)}" for name in extra[:20]}
            raise invalid(faults, "invalid-input")

    @contextmanager
    def _checking_keys(self, workflow: str, keys: Sequence[str | None]) -> Iterator[None]:
        """Refuse another's keys, around a start.

        They are checked again afterwards, since someone else may have used one in between.
        """

        def check() -> None:
            if any(key is not None for key in keys):  # under AsyncEngine, each call is a trip to the event loop
                self._check_keys(workflow, keys)

        check()
        try:
            yield
        except Conflict:
            check()
            raise
        check()

    # From here on, `keywords` are those of the engine's call of the same name.

    def fire(self, id: str, action: str, params: Values, *, activity: str | None, **keywords: Any) -> Snapshot:
        self._check_action(id, action, activity, keywords.get("expect"))
        return self._as_actor(self._engine.fire, id, action, params, activity=activity, **keywords)

    def fire_many(
        self, targets: Sequence[Match | str], action: str, params: Values, *, activity: str | None, **keywords: Any
    ) -> list[Outcome]:
        ids: dict[Match | str, str] = {id: id for id in self._seen_among(dict.fromkeys(targets))}
        refused = {}
        for target in dict.fromkeys(target for target in targets if target not in ids):
            try:
                ids[target] = self._checked_id(target, action, activity, keywords.get("idempotency_key"))
            except (NotFound, NotAvailable, Conflict) as error:
                refused[target] = Outcome(str(target), None, error)
        rest = [ids[target] for target in targets if target in ids]
        outcomes = self._engine.fire_many(rest, action, params, activity=activity, actor=self.actor, **keywords)
        done = (Outcome(one.id, one.instance and self._viewer.shown(one.instance), one.error) for one in outcomes)
        return [refused.get(target) or next(done) for target in targets]

    def _check_action(self, id: str, action: str | None, activity: str | None, expect: str | None = None) -> None:
        if not self.is_operator:  # who sees every instance, and is spared the call
            self._screen_action(id, action, activity, expect)

    def _checked_id(self, target: Match | str, action: str, activity: str | None, idempotency_key: str | None) -> str:
        """The id of an instance on which the actor may try this action."""
        if isinstance(target, str):
            self._check_action(target, action, activity)
            return target
        if (id := self.matched(target, idempotency_key)) is None:
            raise no_match(target)
        with unseen_as_unmatched(target, id):
            return self._checked_id(id, action, activity, idempotency_key)

    def send(self, id: str | Match, action: str, params: Values, *, activity: str | None, **keywords: Any) -> None:
        """A `Match` is one that fitted nothing a moment ago."""
        if isinstance(id, Match):
            self._check_unmatched_send(id, action, activity)
        is_hidden = not self.is_operator if isinstance(id, Match) else self._check_send(id, action, activity)
        try:
            self._engine.send(id, action, params, activity=activity, actor=self.actor, **keywords)
        except (Conflict, Forbidden, NotAvailable, NoMatchingRoute) as error:
            if is_hidden and (error.instance or isinstance(id, str)):  # they say who did what, and what the fields hold
                raise screening.too_late(type(error), error.code) from None
            raise

    def edit(self, id: str, changes: Values, **keywords: Any) -> Snapshot:
        self.get(id)  # which refuses one that the actor does not see
        return self._as_actor(self._engine.edit, id, changes, **keywords)

    def comment(self, id: str, text: str, *, idempotency_key: str | None = None) -> Snapshot:
        self.get(id)  # which refuses one that the actor does not see
        return self._as_actor(self._engine.comment, id, text, idempotency_key=idempotency_key)

    def claim(self, id: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        self._check_action(id, None, activity, how.get("expect"))
        return self._as_actor(self._engine.claim, id, activity, **how)

    def release(self, id: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        if not self.is_operator:
            self.get(id)  # which refuses one that the actor does not see
            return self._as_actor(self._engine.release, id, activity, **how)
        return self._as_application(self._engine.release, id, activity, **how)

    def _as_application(self, call: Callable[..., Snapshot], *args: Any, **kwargs: Any) -> Snapshot:
        """An operator, with the application's right to take or give anyone's task. The history still names them."""
        application = Actor(self.actor.id, self.actor.roles, kind="system", tenant=self.actor.tenant)
        try:
            return self._viewer.shown(call(*args, actor=application, **kwargs))
        except StageworkError as error:  # it is worded for the application, from which no field is hidden
            raise redaction.error(error) from error.__cause__

    def assign(self, id: str, to: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        if self.is_operator:
            return self._as_application(self._engine.assign, id, to, activity, **how)
        explanation = self.explain(id)
        tasks = {task.activity: task for task in explanation.tasks}
        # As the engine does, take the only open task if none is named.
        task = tasks.get(activity) if activity or len(tasks) != 1 else next(iter(tasks.values()))
        # The engine lets this role overrule, and here it may mean something else.
        actor = replace(self.actor, roles=tuple(role for role in self.actor.roles if role != OPERATOR))
        call = partial(self._engine.assign, id, to, activity, actor=actor)
        if not (task and task.assignable):
            return self._only_repeat(call, how, "Assigning a task that is not yours")
        how["expect"] = how.get("expect") or explanation.etag  # so that it is the task that was checked
        return self._viewer.shown(call(**how))

    def _only_repeat(self, call: Callable[..., Snapshot], how: How, doing: str) -> Snapshot:
        """Refuse a call, unless it repeats one from when it was allowed. Only a repeat gets past a wrong etag."""
        if how.get("idempotency_key"):
            with suppress(Conflict):
                return self._viewer.shown(call(**{**how, "expect": "repeat"}))
        raise self._not_operator(doing)

    def undo(self, id: str, **how: Unpack[How]) -> Snapshot:
        if not self.is_operator:
            instance = self.get(id)
            if state_of(instance).undo and not self._made_undoable_move(instance):
                call = partial(self._engine.undo, id, actor=self.actor)
                return self._only_repeat(call, how, "Undoing another's move")
            how["expect"] = how.get("expect") or instance.etag  # so that it is the move that was checked
        return self._as_actor(self._engine.undo, id, **how)

    def _as_actor(self, call: Callable[..., Snapshot], *args: Any, **kwargs: Any) -> Snapshot:
        return self._viewer.shown(call(*args, actor=self.actor, **kwargs))
