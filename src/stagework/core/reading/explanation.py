"""What an instance waits for, and what an actor could do about it. Each answer comes from trying the real command."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from stagework.core import reasons, wording
from stagework.core.guards import require_unguarded
from stagework.core.instance.actor import Actor
from stagework.core.instance.children import BranchProgress
from stagework.core.instance.state import Failure, Job
from stagework.core.instance.turn import Turn
from stagework.core.operations.editing import require_editable
from stagework.core.people.roster import main_action
from stagework.core.reading.input_schemas import Json, input_schema
from stagework.core.reading.trials import Trial, try_actions, try_undo
from stagework.core.stages import joins
from stagework.core.step import Stepper, Steps
from stagework.core.tasks import progress
from stagework.core.tasks.inboxes import ANYONE, SOME, audience, deadline, open_tasks
from stagework.core.tasks.permissions import missing_record
from stagework.core.timing.timers import due_at, is_paused, next_change, next_escalation
from stagework.core.variables import holds, is_public, readings, roster_of
from stagework.core.wording import Private
from stagework.definition.conditions import Condition
from stagework.definition.graph import ActionNode, Edge, EveryNode, FieldNode, Input, TimeoutNode
from stagework.errors import Reason, StageworkError
from stagework.values.durations import from_micros

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Option:
    """An action, as it stands for one actor."""

    name: str
    title: str
    description: str
    activity: str | None
    allowed: bool
    reason: str | None  # if not allowed: the message, code and `why` of the error that `fire` would raise
    code: str | None
    why: Reason | None
    leads_to: (
        str | None
    )  # where the instance would settle; None if it would stay, or if input or a hidden field decides
    targets: tuple[str, ...]  # the stages that its routes name
    inputs: tuple[Input, ...]
    votes: tuple[str, ...]
    quorum: int | None

    @property
    def input_schema(self) -> Json:
        """The JSON Schema of the action's params."""
        return input_schema(self.inputs)


@dataclass(frozen=True, slots=True)
class ExplainedTransition:
    """A transition, and the part of its condition that decides it."""

    name: str
    to: str
    condition: str
    holds: bool
    reason: str
    why: Reason


@dataclass(frozen=True, slots=True)
class PendingTimer:
    """A timer that is still to fire. `to` is None if it runs a handler or escalates, instead of moving the instance.

    A target does nothing, and is still listed when its time has passed.
    """

    name: str
    due_at: datetime
    to: str | None
    is_target: bool = False


@dataclass(frozen=True, slots=True)
class OpenTask:
    """An open task, and whom it is for."""

    activity: str | None
    title: str
    anyone: bool
    users: tuple[str, ...]
    roles: tuple[str, ...]
    holder: str | None
    claimable: bool
    parts: tuple[progress.Part, ...] = ()  # of a vote among named people
    in_order: bool = False  # whether those are asked one after another
    assignable: bool = False  # whether it, or a part in it, is this actor's to hand over
    given_to: str | None = None  # who has what this actor handed over, and can take back
    received_from: str | None = None  # whose task or part this actor was handed


@dataclass(frozen=True, slots=True)
class Editable:
    """A field that the actor may edit."""

    activity: str | None
    field: FieldNode


@dataclass(frozen=True, slots=True)
class Explanation:
    """An instance as it stands for one actor."""

    instance: str
    etag: str
    stage: str
    kind: str
    status: str
    waits: tuple[Reason, ...]
    waiting_for: tuple[str, ...]  # a sentence for each of the `waits`
    deadline: datetime | None
    next_at: datetime | None  # when it next has something to do by itself, with the code that this process has
    tasks: tuple[OpenTask, ...]
    actions: tuple[Option, ...]
    transitions: tuple[ExplainedTransition, ...]
    timers: tuple[PendingTimer, ...]
    editable: tuple[Editable, ...]
    undo_to: str | None  # the stage to which this actor's `undo` would return
    incident: Failure | None
    paused_timers: tuple[str, ...] = ()  # the names of the workflow's own timers that stand still in this stage
    branches: tuple[BranchProgress, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.status.capitalize()} in stage {self.stage!r}."]
        lines += [f"Waiting for {what}" for what in self.waiting_for]
        for option in self.actions:
            way = f"allowed, leads to {option.leads_to!r}" if option.leads_to else "allowed"
            lines.append(f"Action {option.name!r}: {way if option.allowed else option.reason}")
        return "\n".join(lines)


def explain(stepper: Stepper, id: str, actor: Actor | None) -> Steps[Explanation]:
    """An instance as it stands for this actor. What is overdue must have been done."""
    trials = yield from try_actions(stepper, id, actor)
    undo_to = yield from try_undo(stepper, id, actor)
    return (yield from stepper.consider(stepper.family[id], partial(_explain, trials, undo_to), actor))


def _explain(trials: list[Trial], undo_to: str | None, turn: Turn) -> Explanation:
    state, stage = turn.state, turn.stage
    running = state.status == "running" and not state.rollback
    tasks = tuple(_open_task(turn, activity, actions) for activity, actions in open_tasks(turn).items())
    transitions = tuple(_transition(turn, edge) for edge in stage.transitions if running)
    pending = (_pending_timer(turn, timer) for timer in stage.timers if running)
    timers = sorted(filter(None, pending), key=lambda timer: timer.due_at)
    due = _if_readable(deadline, turn) if running else None
    instants = [job.due_at for job in state.jobs if job.place in turn.program.handlers] + [state.wake_at]
    next_at = min((at for at in instants if at is not None), default=None)
    waits = tuple(_waits(turn, tasks, transitions, timers))
    return Explanation(
        instance=state.id,
        etag=state.etag(),
        stage=state.stage,
        kind=stage.kind,
        status=state.status,
        waits=waits,
        waiting_for=tuple(map(wording.message, waits)),
        deadline=None if due is None else from_micros(due),
        next_at=None if next_at is None else from_micros(next_at),
        tasks=tasks,
        actions=tuple(_option(turn, *trial) for trial in trials),
        transitions=transitions,
        timers=tuple(timers),
        editable=tuple(editable_fields(turn)),
        undo_to=undo_to,
        incident=state.open_incident(),
        paused_timers=tuple(timer.name for timer in turn.graph.timers if running and is_paused(turn, timer)),
        branches=tuple(joins.progress(turn)),
    )


def refusal_of(check: Callable[..., object], *args: object) -> StageworkError | None:
    try:
        check(*args)
    except StageworkError as error:
        return error
    return None


def _if_readable(read: Callable[[Turn], T], turn: Turn) -> T | None:
    """What `read` gives, or None if a record or a value is at fault.

    An explanation is most wanted then, and the incident says why.
    """
    try:
        return read(turn)
    except StageworkError:
        return None


def _option(turn: Turn, action: ActionNode, refusal: StageworkError | None, leads_to: str | None) -> Option:
    roster = roster_of(turn, action)
    return Option(
        name=action.name,
        title=action.title,
        description=action.description,
        activity=action.activity,
        allowed=refusal is None,
        reason=refusal.message if refusal else None,
        code=refusal.code if refusal else None,
        why=refusal.why if refusal else None,
        leads_to=leads_to,
        targets=tuple(dict.fromkeys(edge.to for edge in action.routes)),
        inputs=tuple(action.inputs.values()),
        votes=tuple(vote.person for vote in roster.votes),
        quorum=_if_readable(lambda _: roster.needed, turn),
    )


def _transition(turn: Turn, edge: Edge) -> ExplainedTransition:
    verdict, found = _verdict(turn, edge.when)
    why = reasons.CONDITION_READ.reason(readings=found)
    condition = edge.when.label if edge.when else "true"
    return ExplainedTransition(edge.name, edge.to, condition, verdict, wording.message(why), why)


def _verdict(turn: Turn, condition: Condition | None) -> tuple[bool, Private | str]:
    """Whether a condition holds, and what it read."""
    if condition is None:
        return True, "always"
    try:
        return holds(turn, condition), readings(turn, condition)
    except StageworkError:
        return False, "it cannot be read now"


def _pending_timer(turn: Turn, timer: TimeoutNode | EveryNode) -> PendingTimer | None:
    try:
        due = due_at(turn, timer)
    except StageworkError:  # the instance's incident says why
        return None
    edge, is_target = (timer.edge, timer.is_target) if isinstance(timer, TimeoutNode) else (None, False)
    return None if due is None else PendingTimer(timer.name, from_micros(due), edge.to if edge else None, is_target)


def _open_task(turn: Turn, activity: str | None, actions: list[ActionNode]) -> OpenTask:
    names = dict.fromkeys(audience(turn, activity, actions))
    anyone = ANYONE in names or SOME in names
    boxes = [] if anyone else [name.partition(":") for name in names]
    task = OpenTask(
        activity=activity,
        title=turn.stage.activities[activity].title if activity else turn.stage.title,
        anyone=anyone,
        users=tuple(name for kind, _, name in boxes if kind == "user"),
        roles=tuple(sorted(name for kind, _, name in boxes if kind == "role")),
        holder=turn.state.visit.holders.get(activity or ""),
        claimable=not any(action.quorum for action in actions),
    )
    return _if_readable(partial(_with_progress, task, main_action(actions)), turn) or task


def _with_progress(task: OpenTask, action: ActionNode, turn: Turn) -> OpenTask:
    roster, actor = roster_of(turn, action), turn.actor
    return replace(
        task,
        parts=progress.parts(roster),
        in_order=roster.is_in_order,
        assignable=actor is not None and progress.is_assignable(roster, actor),
        given_to=progress.given_to(roster, actor) if actor else None,
        received_from=progress.received_from(roster, actor) if actor else None,
    )


def editable_fields(turn: Turn) -> list[Editable]:
    """The fields that the turn's actor may edit now."""
    if turn.state.status != "running" or turn.state.rollback or refusal_of(require_unguarded, turn):
        return []
    stage = turn.stage
    fields = [Editable(None, node) for node in (turn.graph.fields | stage.fields).values()]
    fields += [Editable(name, node) for name, work in stage.activities.items() for node in work.fields.values()]
    return [one for one in fields if not refusal_of(require_editable, turn, one.field, one.activity)]


def _waits(
    turn: Turn, tasks: tuple[OpenTask, ...], transitions: tuple[ExplainedTransition, ...], timers: list[PendingTimer]
) -> Iterator[Reason]:
    state = turn.state
    yield from (_job_wait(turn, job) for job in state.jobs)
    if state.rollback:
        yield reasons.WAIT_ROLLBACK.reason(instance=state.undoing_in)
    if state.status != "running":
        return
    if state.incident:
        yield reasons.WAIT_INCIDENT.reason(error=state.incident.message)
    if state.rollback:
        return
    if name := _if_readable(missing_record, turn):
        yield reasons.WAIT_RECORD.reason(field=name)
    yield from map(_task_wait, tasks)
    if turn.stage.branches and (branches := _if_readable(joins.wait, turn)):
        yield branches
    spawned = [(group, count) for group, count in state.child_groups if group.visit and not group.is_branch]
    if children := sum(count for group, count in spawned if group.status == "running"):
        yield reasons.WAIT_CHILDREN.reason(count=children)
    for transition in transitions:
        if not transition.holds:
            yield reasons.WAIT_CONDITION.reason(to=transition.to, readings=wording.param(transition.why, "readings"))
    for timer in timers:
        if timer.to:
            yield reasons.WAIT_TIMER.reason(timer=timer.name, at=timer.due_at.isoformat(), to=timer.to)
    if escalation := _if_readable(next_escalation, turn):
        yield reasons.WAIT_ESCALATION.reason(timer=escalation[1].name, at=from_micros(escalation[0]).isoformat())
    if (change := _if_readable(next_change, turn)) is not None:
        at = from_micros(change).isoformat()
        is_known_to_all = all(is_public(turn, condition) for _, condition in turn.stage.clocked)
        yield reasons.WAIT_TIME.reason(at=Private(at, at if is_known_to_all else None))


def task_audience(users: Iterable[str], roles: Iterable[str]) -> str:
    return " or ".join([*users, *(f"role {role}" for role in roles)])


def _task_wait(task: OpenTask) -> Reason:
    named = task_audience(task.users, task.roles)
    return reasons.WAIT_TASK.reason(
        activity=task.activity,
        title=task.title,
        users=list(task.users),
        roles=list(task.roles),
        anyone=task.anyone,
        who=named or ("anyone" if task.anyone else "someone who is not named yet"),
    )


def _job_wait(turn: Turn, job: Job) -> Reason:
    if job.due_at is None:
        return reasons.WAIT_RETRY.reason(place=job.place, error=str(job.error))
    if job.kind == "late":
        return reasons.WAIT_LATE.reason(place=job.place)
    if job.place not in turn.program.handlers:
        return (reasons.WAIT_EFFECT if job.kind == "effect" else reasons.WAIT_CODE).reason(place=job.place)
    at = from_micros(job.due_at).isoformat() if job.due_at > turn.now else None
    return reasons.WAIT_WORKER.reason(place=job.place, at=at, attempt=job.failures + 1 if job.failures else None)
