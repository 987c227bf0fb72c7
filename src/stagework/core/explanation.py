"""What an instance waits for, and what an actor could do about it. Each answer comes from trying the real command."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from stagework.core.actions import vote_key
from stagework.core.actor import Actor
from stagework.core.editing import require_editable
from stagework.core.guards import require_unguarded
from stagework.core.permissions import missing_record
from stagework.core.state import Failure, Job
from stagework.core.step import Stepper, Steps
from stagework.core.tasks import ANYONE, SOME, audience, deadline, open_tasks
from stagework.core.timers import due_at, next_change
from stagework.core.trials import Trial, try_actions, try_undo
from stagework.core.turn import Turn
from stagework.core.variables import holds, reasons
from stagework.definition.graph import ActionNode, Edge, EveryNode, FieldNode, Input, TimeoutNode
from stagework.errors import StageworkError
from stagework.values.durations import from_micros

T = TypeVar("T")

NOT_HERE = " This process does not have it."  # ends the sentence about a job that it has no code for


@dataclass(frozen=True, slots=True)
class Option:
    """An action, as it stands for one actor."""

    name: str
    title: str
    description: str
    activity: str | None
    allowed: bool
    reason: str | None  # if not allowed: the message and code of the error that `fire` would raise
    code: str | None
    leads_to: str | None  # where the instance would settle; None if it would stay, or if that depends on the input
    targets: tuple[str, ...]  # the stages that its routes name
    inputs: tuple[Input, ...]
    votes: tuple[str, ...]
    quorum: int | None


@dataclass(frozen=True, slots=True)
class ExplainedTransition:
    """A transition, and the part of its condition that decides it."""

    name: str
    to: str
    condition: str
    holds: bool
    reason: str


@dataclass(frozen=True, slots=True)
class PendingTimer:
    """A timer that is still to fire. `to` is None if it runs a handler instead of moving the instance."""

    name: str
    due_at: datetime
    to: str | None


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


@dataclass(frozen=True, slots=True)
class Editable:
    activity: str | None
    field: FieldNode


@dataclass(frozen=True, slots=True)
class Explanation:
    instance: str
    etag: str
    stage: str
    kind: str
    status: str
    waiting_for: tuple[str, ...]  # sentences
    deadline: datetime | None
    next_at: datetime | None  # when it next has something to do by itself, with the code that this process has
    tasks: tuple[OpenTask, ...]
    actions: tuple[Option, ...]
    transitions: tuple[ExplainedTransition, ...]
    timers: tuple[PendingTimer, ...]
    editable: tuple[Editable, ...]
    undo_to: str | None  # the stage to which this actor's `undo` would return
    incident: Failure | None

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
    running = state.status == "running"
    tasks = tuple(_open_task(turn, activity, actions) for activity, actions in open_tasks(turn).items())
    transitions = tuple(_transition(turn, edge) for edge in stage.transitions if running)
    timers = sorted(
        filter(None, (_pending_timer(turn, timer) for timer in stage.timers if running)), key=lambda a: a.due_at
    )
    due = _if_readable(deadline, turn) if running else None
    instants = [job.due_at for job in state.jobs if job.place in turn.program.handlers] + [state.wake_at]
    next_at = min((at for at in instants if at is not None), default=None)
    return Explanation(
        instance=state.id,
        etag=state.etag(),
        stage=state.stage,
        kind=stage.kind,
        status=state.status,
        waiting_for=tuple(_waiting_for(turn, tasks, transitions, timers)),
        deadline=None if due is None else from_micros(due),
        next_at=None if next_at is None else from_micros(next_at),
        tasks=tasks,
        actions=tuple(_option(turn, *trial) for trial in trials),
        transitions=transitions,
        timers=tuple(timers),
        editable=tuple(_editable(turn)) if running else (),
        undo_to=undo_to,
        incident=state.open_incident(),
    )


def _refusal(check: Callable[..., object], *args: object) -> StageworkError | None:
    try:
        check(*args)
    except StageworkError as error:
        return error
    return None


def _if_readable(read: Callable[[Turn], T], turn: Turn) -> T | None:
    """None if a record or a value is at fault. An explanation is most wanted then, and the incident says why."""
    try:
        return read(turn)
    except StageworkError:
        return None


def _option(turn: Turn, action: ActionNode, refusal: StageworkError | None, leads_to: str | None) -> Option:
    return Option(
        name=action.name,
        title=action.title,
        description=action.description,
        activity=action.activity,
        allowed=refusal is None,
        reason=refusal.message if refusal else None,
        code=refusal.code if refusal else None,
        leads_to=leads_to,
        targets=tuple(dict.fromkeys(edge.to for edge in action.routes)),
        inputs=tuple(action.inputs.values()),
        votes=turn.state.visit.votes.get(vote_key(action), ()),
        quorum=action.quorum,
    )


def _transition(turn: Turn, edge: Edge) -> ExplainedTransition:
    if edge.when is None:
        return ExplainedTransition(edge.name, edge.to, "true", True, "always")
    try:
        verdict, why = holds(turn, edge.when), reasons(turn, edge.when)
    except StageworkError:
        verdict, why = False, "it cannot be read now"
    return ExplainedTransition(edge.name, edge.to, edge.when.label, verdict, why)


def _pending_timer(turn: Turn, timer: TimeoutNode | EveryNode) -> PendingTimer | None:
    try:
        due = due_at(turn, timer)
    except StageworkError:  # the instance's incident says why
        return None
    edge = timer.edge if isinstance(timer, TimeoutNode) else None
    return None if due is None else PendingTimer(timer.name, from_micros(due), edge.to if edge else None)


def _open_task(turn: Turn, activity: str | None, actions: list[ActionNode]) -> OpenTask:
    names = set(audience(turn, activity, actions))
    anyone = ANYONE in names or SOME in names
    boxes = [] if anyone else [name.partition(":") for name in sorted(names)]
    return OpenTask(
        activity=activity,
        title=turn.stage.activities[activity].title if activity else turn.stage.title,
        anyone=anyone,
        users=tuple(name for kind, _, name in boxes if kind == "user"),
        roles=tuple(name for kind, _, name in boxes if kind == "role"),
        holder=turn.state.visit.holders.get(activity or ""),
        claimable=not any(action.quorum for action in actions),
    )


def _editable(turn: Turn) -> list[Editable]:
    if _refusal(require_unguarded, turn):
        return []
    stage = turn.stage
    fields = [Editable(None, node) for node in (turn.graph.fields | stage.fields).values()]
    fields += [Editable(name, node) for name, work in stage.activities.items() for node in work.fields.values()]
    return [one for one in fields if not _refusal(require_editable, turn, one.field, one.activity)]


def _when(at: int | datetime) -> str:
    return f"{from_micros(at) if isinstance(at, int) else at:%Y-%m-%d %H:%M:%S} UTC"


def _waiting_for(
    turn: Turn, tasks: tuple[OpenTask, ...], transitions: tuple[ExplainedTransition, ...], timers: list[PendingTimer]
) -> list[str]:
    state = turn.state
    waits = [_job_wait(turn, job) for job in state.jobs]
    if state.status != "running":
        return waits
    if state.incident:
        waits.append(f"someone to mend an incident: {state.incident.message}")
    if name := _if_readable(missing_record, turn):
        waits.append(f"the record in field {name!r}, which cannot be found.")
    for task in tasks:
        who = " or ".join([*task.users, *(f"role {role}" for role in task.roles)]) or (
            "anyone" if task.anyone else "someone who is not named yet"
        )
        waits.append(f"{who} to act on {task.title!r}.")
    if children := sum(count for group, count in state.child_groups if group.status == "running" and group.visit):
        waits.append(f"{children} running {'child' if children == 1 else 'children'}.")
    waits += [f"a condition, to go to {one.to!r} ({one.reason})." for one in transitions if not one.holds]
    waits += [timer_wait(one) for one in timers if one.to]
    if (change := _if_readable(next_change, turn)) is not None:
        waits.append(f"{_when(change)}, when its conditions are read again.")
    return waits


def timer_wait(timer: PendingTimer) -> str:
    """The sentence in `waiting_for` about a timer that moves the instance."""
    return f"{_when(timer.due_at)}, when {timer.name!r} moves it to {timer.to!r}."


def _job_wait(turn: Turn, job: Job) -> str:
    if job.due_at is None:
        return f"`retry`, since {job.place!r} failed with {job.error}"
    if job.place not in turn.program.handlers:
        outside = ", or `complete_effect`" if job.kind == "effect" else ""
        return f"a worker that has the code for {job.place!r}{outside}.{NOT_HERE}"
    later = f" at {_when(job.due_at)}" if job.due_at > turn.now else ""
    return f"a worker to run {job.place!r}{later}" + (f" (attempt {job.failures + 1})." if job.failures else ".")
