"""What calls give back: snapshots, which never change and need no connection."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, Self, cast

from msgspec import to_builtins
from msgspec.structs import replace
from typing_extensions import TypeVar

from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import NOT_STORED, Failure, State, Values
from stagework.core.operations.outcomes import job_key
from stagework.engine.application.drafts import DataMismatch, load_data
from stagework.errors import InvalidInput, Reason
from stagework.values.data import DataClass
from stagework.values.durations import from_micros

Data = TypeVar("Data", default=Any)
Item = TypeVar("Item")

_CAUSES = {cause.value: cause for cause in Cause}
_EXPORTED = (
    *("id", "workflow", "version", "key", "tenant", "priority", "parent", "stage", "status", "visit"),
    *("started_at", "entered_at", "updated_at"),
    *("fields", "activities", "activity_fields", "effects", "etag", "incident", "rolling_back"),
)


@dataclass(frozen=True, slots=True)
class PendingEffect:
    name: str
    key: str  # for `complete_effect`; also its handler's idempotency key
    input: Values


class _Narrowed(NamedTuple):
    """What a snapshot has in place of its hidden fields."""

    hidden: frozenset[str]
    data: Any  # an object of the data class, which cannot be made without them; None if the fields do not fit it


class Instance(Generic[Data]):
    """An instance at one moment. Passing it to a call makes the call apply only if it still looks like this."""

    __slots__ = ("_data", "_narrowed", "_state")

    def __init__(self, state: State, data: DataClass | None) -> None:
        self._state, self._data = state, data
        self._narrowed: _Narrowed | None = None

    @property
    def id(self) -> str:
        return self._state.id

    @property
    def workflow(self) -> str:
        return self._state.workflow

    @property
    def version(self) -> str:
        return self._state.version

    @property
    def key(self) -> str | None:
        return self._state.key

    @property
    def tenant(self) -> str | None:
        return self._state.tenant

    @property
    def priority(self) -> int:
        return self._state.priority

    @property
    def parent(self) -> str | None:
        return self._state.link.ancestors[-1] if self._state.link else None

    @property
    def stage(self) -> str:
        return self._state.stage

    @property
    def status(self) -> Literal["running", "completed", "aborted"]:
        return self._state.status

    @property
    def visit(self) -> int:
        return self._state.visit.number

    @property
    def started_at(self) -> datetime:
        return from_micros(self._state.started_at)

    @property
    def entered_at(self) -> datetime:
        return from_micros(self._state.visit.entered_at)

    @property
    def updated_at(self) -> datetime:
        return from_micros(self._state.updated_at)

    @property
    def fields(self) -> Values:
        """The workflow's fields, overlaid by the stage's, as JSON values. Each read gives a new copy."""
        return dict(to_builtins(self._state.visible()))

    @property
    def data(self) -> Data:
        """An object of the workflow's data class; without one, the same as `fields`. A hidden field is None."""
        data, state = self._data, self._state
        if data and self._narrowed:
            if self._narrowed.data is None:
                raise DataMismatch(f"The stored fields do not fit {data.cls.__name__}.").about(self.id, self.stage)
            return cast(Data, deepcopy(self._narrowed.data))
        try:
            return cast(Data, load_data(data, data.with_hints(state.fields, state.hints)) if data else self.fields)
        except DataMismatch as error:
            error.instance, error.stage = self.id, self.stage
            raise

    @property
    def hidden_fields(self) -> frozenset[str]:
        """The names of the fields that were left out, since the actor who read it does not see them."""
        return self._narrowed.hidden if self._narrowed else frozenset()

    @property
    def context(self) -> Values:
        return dict(to_builtins(self._state.context))

    @property
    def activities(self) -> dict[str, str]:
        return {name: work.status for name, work in self._state.visit.activities.items()}

    @property
    def activity_fields(self) -> dict[str, Values]:
        return {name: to_builtins(work.fields) for name, work in self._state.visit.activities.items() if work.fields}

    @property
    def effects(self) -> list[PendingEffect]:
        """The effects that are not yet finished, oldest first.

        One that has failed for good is an `incident` instead.
        """
        jobs = [job for job in self._state.jobs if job.kind == "effect" and job.due_at is not None]
        return [PendingEffect(job.name, job_key(self.id, job.number), to_builtins(job.input)) for job in jobs]

    @property
    def rolling_back(self) -> bool:
        """Whether its steps, or its children's, are still being undone."""
        return self._state.rollback is not None

    @property
    def etag(self) -> str:
        return self._state.etag()

    @property
    def incident(self) -> Failure | None:
        return self._state.open_incident()

    def to_dict(self) -> Values:
        return dict(to_builtins({name: getattr(self, name) for name in _EXPORTED}))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instance) and _meaning(self._state) == _meaning(other._state)

    def __hash__(self) -> int:
        return hash((self.id, self._state.seq))

    def __repr__(self) -> str:
        return f"<Instance {self.id} of {self.workflow!r}, {self.status} in {self.stage!r}>"


def _meaning(state: State) -> State:
    """The state without what tells only how it is stored."""
    return replace(state, storage=NOT_STORED)


def state_of(instance: Instance[Any]) -> State:
    """All that is stored of a snapshot, for our own layers. Not to be changed."""
    return instance._state


def with_state(instance: Instance[Data], state: State) -> Instance[Data]:
    """A snapshot of the same workflow that shows another state."""
    other: Instance[Data] = Instance(state, instance._data)
    other._narrowed = instance._narrowed
    return other


def narrowed(whole: Instance[Data], state: State, hidden: frozenset[str]) -> Instance[Data]:
    """A snapshot that shows `state`, which lacks the hidden fields."""
    instance, data = with_state(whole, state), None
    if whole._data:
        with suppress(DataMismatch):
            data = whole.data
            for name in hidden & whole._data.names:
                object.__setattr__(data, name, None)  # the class may be frozen
    instance._narrowed = _Narrowed(hidden | whole.hidden_fields, data)
    return instance


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of an instance's history. `from_stage` and `to_stage` are None when nothing moved."""

    seq: int
    at: datetime
    cause: Cause
    name: str
    from_stage: str | None
    to_stage: str | None
    actor: Actor | None
    changes: Values  # the new value of each field that changed
    error: Failure | None
    visit: int
    version: str
    activity: str | None
    input: Values
    statuses: dict[str, str]  # the new status of each activity that changed
    attempt: int | None
    reason: str | None  # what the caller gave as `reason=`
    note: str | None
    why: Reason | None = None  # of the note
    on_behalf_of: str | None = None  # the id of the person for whom the actor stood in
    handed_over_from: str | None = None  # the id of the person whose task it was, if it had been handed over
    deadlines: dict[str, bool] = field(default_factory=dict)  # whether each target that ended here was met

    @classmethod
    def of(cls, stored: StoredEvent, **more: Any) -> Self:
        return cls(
            seq=stored.seq,
            at=from_micros(stored.at),
            cause=_CAUSES.get(stored.cause) or cast(Cause, stored.cause),  # a later release's stays as text
            name=stored.name,
            from_stage=stored.from_stage,
            to_stage=stored.to_stage,
            deadlines=dict(stored.deadlines),
            actor=Actor.from_dict(stored.actor) if stored.actor else None,
            changes=stored.changes(),
            error=stored.error,
            visit=stored.visit,
            version=stored.version,
            activity=stored.activity,
            input=stored.input or {},
            statuses=stored.statuses,
            attempt=stored.attempt,
            reason=stored.reason,
            note=stored.note,
            why=stored.why,
            on_behalf_of=stored.on_behalf_of,
            handed_over_from=stored.principal,
            **more,
        )

    def to_dict(self) -> Values:
        return {**to_builtins(self), "actor": self.actor and self.actor.to_dict()}

    def __str__(self) -> str:
        parts = [f"{self.cause} {self.name!r}" if self.name else self.cause]
        if self.actor:
            parts.append(f"by {self.actor.id!r}")
        if self.on_behalf_of:
            parts.append(f"for {self.on_behalf_of!r}")
        if self.to_stage:
            parts.append(
                f"from {self.from_stage!r} to {self.to_stage!r}" if self.from_stage else f"in {self.to_stage!r}"
            )
        if self.changes and self.cause != Cause.START:
            parts.append(f"changing {', '.join(self.changes)}")
        if missed := [repr(name) for name, is_met in self.deadlines.items() if not is_met and name != self.name]:
            parts.append(f"too late for {', '.join(missed)}")
        return " ".join(parts)


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedEvent(Event):
    """An event with the id of its `instance`. Passing its `cursor` as `after=` goes on with the event that follows."""

    instance: str
    workflow: str
    tenant: str | None
    cursor: str

    @property
    def id(self) -> str:
        """The same each time that the event is read or delivered, and no other event's."""
        return f"{self.instance}-{self.seq}"


class FeedPage(list[FeedEvent]):
    """Events of the feed. Pass `next` as `after=` for those that follow, whether they exist yet or not."""

    next: str
    more = True  # False if the page reached the end of the feed


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a bulk call did with one instance: either `instance` or `error` is set."""

    id: str
    instance: Instance | None
    error: Exception | None

    @property
    def ok(self) -> bool:
        return self.error is None


@dataclass(frozen=True, slots=True)
class Task:
    """An entry in an inbox. `activity` is None for a stage's own actions."""

    instance: Instance
    activity: str | None
    title: str
    actions: tuple[str, ...]  # those that this actor can perform
    due_at: datetime | None
    holder: str | None

    @property
    def id(self) -> str:
        """The instance's id."""
        return self.instance.id

    @property
    def workflow(self) -> str:
        return self.instance.workflow

    @property
    def stage(self) -> str:
        return self.instance.stage


class Page(list[Item]):
    """A list that may go on: pass `next` as `after=` for the rest. It is None on the last page."""

    next: str | None = None
    _total: int | Callable[[], int] | None = None

    @property
    def total(self) -> int:
        """How many items there are on all the pages. Unless the call had `total=True`, they are counted now."""
        if self._total is None:
            raise InvalidInput("This page cannot count its items by itself. Make the call with `total=True`.")
        if callable(self._total):
            self._total = self._total()
        return self._total

    def set_total(self, total: int | Callable[[], int]) -> None:
        self._total = total

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the means of counting behind, since that holds the engine."""
        return {name: value for name, value in vars(self).items() if not callable(value)}


@dataclass(frozen=True, slots=True)
class StageStats:
    running: int
    completed: int
    aborted: int
    stays: int  # visits that have ended
    mean_seconds: float | None  # of those
