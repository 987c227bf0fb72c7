"""An instance, and its parts.

`store/rows.py` gives the attributes of `State` and `Visit` their stored names. Those of the other classes here are
stored as they are, so renaming one needs a migration.
"""

import traceback
from itertools import repeat
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from stagework.core.wording import reason_of
from stagework.errors import Reason, StageworkError
from stagework.values.shapes.identity import digest

Status = Literal["running", "completed", "aborted"]
Values = dict[str, Any]


def storable(text: str, limit: int) -> str:
    """Text from user code, cut to size and cleared of what a database would refuse."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-limit // 2 :]}"
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _storable_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _storable_value(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_storable_value(member) for member in value]
    return storable(value, 2_000) if isinstance(value, str) else value


class Failure(Struct, frozen=True, omit_defaults=True):
    """An error kept as text: in an event, or as an instance's incident."""

    code: str
    type: str
    message: str
    traceback: str = ""
    why: Reason | None = None

    @classmethod
    def of(cls, error: BaseException, traced: bool = False) -> "Failure":
        """One of our own errors says all in its message, unless `traced`: it came out of user code."""
        summary = traceback.TracebackException.from_exception(error)  # survives an exception whose __str__ raises
        code, message, why = "handler-failed", str(summary), None
        if isinstance(error, StageworkError):
            code, message, why = str(error.code), str(error.message), reason_of(error)
        traced = traced or error.__cause__ is not None or not isinstance(error, StageworkError)
        return cls(
            storable(code, 100),
            type(error).__name__,
            storable(message, 2_000) or type(error).__name__,
            storable("".join(summary.format()), 16_000) if traced else "",
            why and Reason(why.code, _storable_value(why.params), _storable_value(why.public)),
        )

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


class ActivityState(Struct, frozen=True, omit_defaults=True):
    """One activity in the present visit."""

    status: str = "active"
    hidden: bool = False  # its filter left it out
    fields: Values = {}
    fired: tuple[str, ...] = ()
    completed_at: int | None = None
    completed_by: str | None = None


class Job(Struct, frozen=True, omit_defaults=True, gc=False):
    """A handler that has yet to succeed: that of a stage, a timer or an effect. For "wake", see `wake_jobs`.

    A "compensate" job undoes a step. A "late" one was withdrawn while it ran, and stays until its outcome is known.
    """

    number: int
    name: str
    place: str
    due_at: int | None  # None: it has failed for good, and waits for `retry`
    kind: Literal["stage", "timeout", "every", "effect", "wake", "compensate", "late"] = "stage"
    failures: int = 0
    losses: int = 0  # workers in turn that died holding it
    first_failed_at: int | None = None
    error: Failure | None = None
    input: Values = {}
    visit: int = 0  # in which an effect was queued
    actor: Values | None = None
    trace: str | None = None
    prime_suspect: bool = False  # a worker died when this was the last suspect that it had started
    wake_at: int | None = None  # of a wake job: the instant from which time has yet to pass
    failures_by_policy: dict[int, int] = {}  # by position, if its `retry` is a list
    undoes: int = 0  # of a compensate job: the number of its step's job

    @property
    def is_suspect(self) -> bool:
        """Whether the job may be what kills workers. One loss is taken for chance."""
        return self.losses > 1


class Firings(Struct, frozen=True):
    """What a timer with a handler has done in this visit."""

    count: int
    instants: tuple[int, ...]  # the last few, newest last


class TimerClock(Struct, frozen=True, omit_defaults=True):
    """What one of the workflow's own timers has done, in all visits."""

    paused: int = 0  # the microseconds of its kind of time for which it stood still, in the visits that have ended
    firings: Firings | None = None  # by its own clock, which lags by the pauses
    passed: tuple[int, int] | None = None  # a deadline by that clock, and when it passed; no later pause moves that


class Message(Struct, frozen=True, omit_defaults=True):
    """An action that was sent before a stage offered it."""

    action: str
    activity: str | None = None
    params: Values = {}
    actor: Values | None = None
    expires_at: int | None = None
    hints: Values | None = None  # of the params


class UnmatchedMessage(Struct, frozen=True, omit_defaults=True):
    """An action that was sent to a `Match` before any instance fitted it."""

    message: Message
    expires_at: int
    reason: str | None = None
    idempotency_key: str | None = None
    digest: str | None = None  # of the call, if it has that key

    def expired(self) -> "UnmatchedMessage":
        return replace(self, expires_at=0)


class UniqueValue(NamedTuple):
    """A value that one instance at most holds: a unique field's, or a key."""

    workflow: str
    tenant: str | None
    field: str  # "" for a key
    identity: str  # a key's is the key itself

    @property
    def digest(self) -> str:
        return digest(self)


class UndoPoint(Struct, frozen=True, omit_defaults=True):
    """What it takes to reverse the latest move."""

    seq: int
    action: str
    activity: str | None
    stage: str
    expires_at: int | None
    fields: Values  # only those that the move changed
    stage_fields: Values
    jobs_queued: int
    hints: Values = {}  # of `fields`


class Link(Struct, frozen=True, omit_defaults=True):
    """How a child came from its parent."""

    ancestors: tuple[str, ...]  # the root first
    activity: str | None
    action: str
    row: str
    visit: int  # of the parent
    on_exit: str
    is_branch: bool = False  # a part of its parent, and so seen together with it
    position: int = 0  # of a branch's row
    hidden: dict[str, tuple[str, ...]] = {}  # the fields that took a parent's hidden value, and the roles that see each
    reports: tuple[str, ...] = ()  # the actions that an ancestor asks about in `$acted` or `$approvals`
    has_report: bool = False  # someone has performed one of those, or may do so in a branch of this one


class Compensation(Struct, frozen=True, omit_defaults=True):
    """A step that a rollback would undo. `compensations.py` keeps these."""

    job: int  # its number
    name: str
    place: str
    seq: int  # of the event that queued it
    is_effect: bool = False
    outcome: Literal["pending", "unknown", "done", "undone"] = "pending"  # "unknown": it may have taken effect
    order: int = 0  # among the outcomes of the whole family
    values: Values = {}  # an effect's input and outputs; a stage's own fields, and any result that was not written
    former: dict[str, tuple[Any, Any]] = {}  # the value and hints of each field that changed before the next record
    may_run_on: bool = False  # an attempt was given up and may yet finish, so the record outlasts its undo
    late: Values | None = None  # the result of such an attempt, if it came while the step was being undone


class Rollback(Struct, frozen=True, omit_defaults=True):
    """A rollback that is under way."""

    since: int = 0  # it undoes the steps that were queued from the event with this seq on,
    before: int | None = None  # and before this one
    children: bool = True
    spared: tuple[str, int] | None = None  # the action and visit of the children that were started along with it
    queue: tuple[tuple[str, int], ...] = ()  # the next steps, the present one first: an instance's id and a job

    def includes(self, step: Compensation) -> bool:
        return step.outcome != "undone" and self.since <= step.seq and (self.before is None or step.seq < self.before)

    def reaches(self, child: Link | None) -> bool:
        return self.children and child is not None and (child.action, child.visit) != self.spared


class ChildGroup(Struct, frozen=True, omit_defaults=True):
    """What alike children have in common. A parent counts these, so its row does not grow with its children."""

    activity: str | None
    action: str
    definition: str
    visit: int  # 0 for any earlier one
    on_exit: str
    stage: str
    status: str
    is_branch: bool = False
    has_report: bool = False  # they are running, and `$acted` must be read from them


class Branch(Struct, frozen=True, omit_defaults=True):
    """One of the stage's branches in the present visit. Its children are counted in `State.child_groups`."""

    total: int = 0  # of its rows; 0 if its `when` left it out
    waiting: int = 0  # the rows that `at_once` has yet to let start
    opened_by: int = 0  # the seq of the event that holds those rows
    next_rows: tuple[tuple[str, Any], ...] = ()  # the first few of them, each with its key
    gave_outputs: bool = False
    is_dropped: bool = False  # a migration took it from the stage


class ActiveGuard(Struct, frozen=True, omit_defaults=True):
    """A guard in force."""

    name: str
    records: tuple[tuple[str, str], ...] = ()  # (type, id)
    metadata: Values = {}


class Handover(Struct, frozen=True, omit_defaults=True):
    """A task, or one principal's part in it, that has been passed to someone else."""

    to: str
    principal: str | None = None  # whose right goes with it; None if the task had nobody, or does not go by name
    givers: tuple[str, ...] = ()  # who passed it on, in order; each can take it back
    is_shared: bool = False  # the principal keeps it too, since it is not known that `to` can act


class Decision(Struct, frozen=True, omit_defaults=True):
    """The fact that someone performed an action, or voted for it."""

    action: str
    stage: str
    person: str  # "" for a call without an actor
    activity: str | None = None
    on_behalf_of: str | None = None
    handed_over_by: str | None = None  # the principal, if the task had been passed on
    fields: tuple[str, ...] = ()  # that it is for
    is_open_vote: bool = False
    took_effect: bool = False  # and so closed its fields
    stands: bool = True  # none of its fields has changed since, and it was not withdrawn
    input: Values = {}  # of an open vote
    in_branch: str | None = None  # the branch of `stage` in which it was made
    amends: bool = False  # an open vote whose action's ops or handler changed a covered field

    @property
    def principal(self) -> str:
        return self.handed_over_by or self.on_behalf_of or self.person

    @property
    def people(self) -> tuple[str, ...]:
        """All who are bound by it."""
        return tuple(filter(None, (self.person, self.on_behalf_of, self.handed_over_by)))

    @property
    def key(self) -> str:
        """Tells an open vote from the others."""
        return f"{self.activity or ''}/{self.action}/{self.principal}"


class Decisions(Struct, frozen=True, omit_defaults=True):
    path: tuple[str, ...] = ()  # the stages that lead to the present one, without those that were gone back on
    made: tuple[Decision, ...] = ()
    before_undoable: "Decisions | None" = None  # what an undo brings back


EMPTY: dict[Any, Any] = {}  # states share it, which is safe since their containers are replaced and never changed


def shared_empty() -> Any:
    """The default of a dict that is seldom used.

    Fifteen new ones for each state would have the garbage collector scan the application's whole heap twice as often.
    """
    return field(default_factory=repeat(EMPTY).__next__)


class Visit(Struct, gc=False):
    """What belongs to one stay in a stage. Entering a stage, even the same one, begins a new one."""

    number: int = 0
    entered_at: int = 0
    fields: Values = shared_empty()  # the stage's own
    activities: dict[str, ActivityState] = shared_empty()
    firings: dict[str, Firings] = shared_empty()
    effect_status: dict[str, str] = shared_empty()
    holders: dict[str, str] = shared_empty()  # by activity; "" is the stage's own task
    handovers: dict[str, tuple[Handover, ...]] = shared_empty()  # likewise
    managers: dict[str, str] = shared_empty()  # of the people whose manager has been looked up; "" for none
    guards: tuple[ActiveGuard, ...] = ()
    branches: dict[str, Branch] = shared_empty()
    error: Values | None = None  # what `$error` holds, if `on_error` led here
    voters: dict[str, tuple[str, ...]] = shared_empty()  # by "activity/action"; format 1's, until there are `decisions`

    def active_activities(self) -> list[str]:
        return [name for name, work in self.activities.items() if work.status == "active"]


class Storage(Struct, frozen=True, gc=False):
    """What the store knows of an instance's row. No rule reads it."""

    write_count: int = 0  # not every write makes an event
    bulky: tuple[tuple[str, int], ...] = ()  # the name and position of each field that is stored apart, for its size


NOT_STORED = Storage()


class State(Struct, gc=False):
    """An instance at one moment."""

    id: str = ""
    workflow: str = ""
    version: str = ""
    key: str | None = None
    stage: str = ""
    status: Status = "running"
    seq: int = 0  # of the latest event
    started_at: int = 0
    updated_at: int = 0
    wake_at: int | None = None
    fields: Values = {}
    visit: Visit = field(default_factory=Visit)
    revision: int = 0  # seq of the latest event that changed the visit, the status or a field
    context: Values = shared_empty()
    fitting_code: str = ""  # the versions whose handlers understand its values; see fitting_code.py
    incident: Failure | None = None  # of the cascade; a job keeps its own
    jobs: tuple[Job, ...] = ()
    jobs_queued: int = 0
    effects: dict[str, Values] = shared_empty()
    messages: tuple[Message, ...] = ()
    undo: UndoPoint | None = None
    link: Link | None = None
    child_groups: tuple[tuple[ChildGroup, int], ...] = ()
    lookups: tuple[tuple[str, int], ...] = ()

    # Since a caller acted or time last had to pass, by stage or handler: returns to it, and exits by `on_error`.
    rounds: dict[str, int] = shared_empty()
    error_exits: dict[str, int] = shared_empty()

    # None if it has to be worked out from the history. A starter of {} is a call without an actor.
    starter: Values | None = None
    decisions: Decisions | None = None

    hints: Values = shared_empty()  # what the JSON of a field cannot say, such as a named zone; see values/hints.py

    clocks: dict[str, TimerClock] = shared_empty()  # by the name of a timer of the workflow's own

    compensations: tuple[Compensation, ...] = ()
    compensation_count: int = 0  # it only rises, and is at least any descendant's; at 0, none has anything to undo
    rollback: Rollback | None = None

    unique: dict[str, str] = shared_empty()  # the identity of each value that it holds, by unique field
    dropped_hidden: tuple[str, ...] = ()  # fields that an earlier version hid, and this one does not declare
    priority: int = 0  # of its jobs; the same throughout a family

    storage: Storage = NOT_STORED
    tenant: str | None = None  # it never changes, and is the same throughout a family

    def copy(self) -> "State":
        """A state that can be changed without changing this one, as long as containers are replaced."""
        state: State = self.__copy__()  # type: ignore[attr-defined]
        state.visit = self.visit.__copy__()  # type: ignore[attr-defined]
        return state

    def visible(self, activity: str | None = None) -> Values:
        """The fields in scope, an inner name hiding an outer one. Not to be changed."""
        visit = self.visit
        inner = visit.activities[activity].fields if activity in visit.activities else None
        if inner:
            return {**self.fields, **visit.fields, **inner}
        return {**self.fields, **visit.fields} if visit.fields else self.fields

    @property
    def root(self) -> str:
        """The id by which its family is locked."""
        return self.link.ancestors[0] if self.link else self.id

    @property
    def wake_job(self) -> Job | None:
        """The job to which whatever is overdue has been left."""
        return self.jobs[0] if self.jobs and self.jobs[0].kind == "wake" else None

    @property
    def undoing_in(self) -> str | None:
        """The id of the descendant that its rollback is waiting for."""
        current = self.rollback.queue[0][0] if self.rollback and self.rollback.queue else None
        return None if current == self.id else current

    def unique_value(self, field: str, identity: str) -> UniqueValue:
        return UniqueValue(self.workflow, self.tenant, field, identity)

    def unique_values(self) -> list[UniqueValue]:
        """The values that the instance's unique fields hold."""
        return [self.unique_value(*held) for held in self.unique.items()]

    def matches(self) -> list[UniqueValue]:
        """Every value by which a `Match` finds it."""
        return ([] if self.key is None else [self.unique_value("", self.key)]) + self.unique_values()

    def etag(self) -> str:
        return f"{self.id[-8:]}-{self.revision}"

    def open_incident(self) -> Failure | None:
        """The incident that an operator sees. A failed effect holds nothing up, so any other goes before it."""
        of_effect = None
        for job in self.jobs:
            if job.due_at is None:
                if job.kind != "effect":
                    return job.error
                of_effect = of_effect or job.error
        return self.incident or of_effect
