"""What the upkeep calls give back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from msgspec import json

from stagework.core.instance.state import Failure, Values
from stagework.errors import Reason
from stagework.values.durations import counted

Progress = Callable[[int, int], object]  # of what is done, and an estimate of the whole


class UpkeepView:
    __slots__ = ()

    def to_dict(self) -> Values:
        """This view as JSON values."""
        return dict(json.decode(json.encode(self)))


@dataclass(frozen=True, slots=True)
class Moved(UpkeepView):
    """Instances that came from one stage of one version. `to` is where the new version's rules then left them."""

    version: str
    stage: str
    to: str
    count: int


@dataclass(frozen=True, slots=True)
class Unmoved(UpkeepView):
    id: str
    version: str
    stage: str
    code: str
    message: str
    why: Reason | None = None


@dataclass(frozen=True, slots=True)
class Migration(UpkeepView):
    workflow: str
    version: str
    dry_run: bool
    moved: tuple[Moved, ...]
    failures: tuple[Unmoved, ...]
    children: tuple["Migration", ...] = ()  # of the workflows that it spawns, if they were taken along
    left: dict[str, int] = field(default_factory=dict)  # else, by such a workflow, its instances on other versions

    @property
    def migrated(self) -> int:
        return sum(one.count for one in self.moved)

    @property
    def ok(self) -> bool:
        return not self.failures and all(child.ok for child in self.children)


FindingKind = Literal["stranded", "missing-code", "data-mismatch", "not-unique", "missing-version"]


@dataclass(frozen=True, slots=True)
class Finding(UpkeepView):
    """Instances in one stage of one version that this code would fail in the same way."""

    workflow: str
    version: str
    stage: str
    kind: FindingKind
    count: int
    message: str
    examples: tuple[str, ...]  # a few ids

    def __str__(self) -> str:
        instances = counted(self.count, "instance")
        return f"{instances} of {self.workflow!r} in {self.stage!r} (version {self.version}): {self.message}"


@dataclass(frozen=True, slots=True)
class Check(UpkeepView):
    checked: int
    findings: tuple[Finding, ...]
    unchecked: dict[str, int]  # running instances of the workflows that this engine was not given

    @property
    def ok(self) -> bool:
        return not self.findings


@dataclass(frozen=True, slots=True)
class LiveWorker(UpkeepView):
    id: str
    host: str
    pid: int
    workflows: tuple[str, ...]
    concurrency: int
    started_at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class SlowJob(UpkeepView):
    """A handler that is still running, after longer than a lease and ten times its place's usual time."""

    instance: str
    place: str
    worker: str
    since: datetime


@dataclass(frozen=True, slots=True)
class PausedPlace(UpkeepView):
    """A place whose jobs a live worker cannot run just now, and leaves to others."""

    place: str
    worker: str
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class WorkerDescription:
    """What a worker stores about itself."""

    host: str
    pid: int
    workflows: tuple[str, ...]
    places: tuple[str, ...]  # whose jobs it takes
    concurrency: int
    versions: dict[str, str]  # of its code, by workflow
    paused: tuple[PausedPlace, ...] = ()
    slow: tuple[SlowJob, ...] = ()
    subscriptions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Backlog(UpkeepView):
    """The jobs of one place. `later` ones are waiting out a delay; `served`: a live worker takes them."""

    place: str
    due: int
    running: int
    later: int
    oldest_due: datetime | None
    served: bool

    @property
    def needs_attention(self) -> bool:
        """Whether jobs are due that no live worker has the code for."""
        return self.due > 0 and not self.served


@dataclass(frozen=True, slots=True)
class LimitStatus(UpkeepView):
    """A limit as it is declared, and its use over all of its keys. A stage's `concurrency` is named for its place."""

    name: str
    rate: str | None
    concurrency: int | None
    per: str | None
    places: tuple[str, ...]
    attempts: int  # that began in the last period of the rate
    running: int
    waiting: int  # the jobs that are due, and have not begun
    opens_at: datetime | None  # if its rate is used up, when it next allows an attempt. None with `per`


@dataclass(frozen=True, slots=True)
class IncidentGroup(UpkeepView):
    """Incidents of one kind in one stage. `failure` is that of `example`, the id of the newest instance."""

    workflow: str
    stage: str
    code: str
    count: int
    example: str
    failure: Failure
    error_type: str | None = None  # the name of the exception's class, unless it is unknown or withheld
    place: str | None = None  # of the handler that failed, or else of the stage

    @property
    def is_beyond_retry(self) -> bool:
        """Whether workers cannot read or write these instances at all. They try again by themselves."""
        return self.code in ("cannot-read", "cannot-evaluate", "cannot-commit")


@dataclass(frozen=True, slots=True)
class SubscriptionStatus(UpkeepView):
    name: str
    served: bool  # whether a live worker has it in its code
    worker: str | None  # that holds it now
    behind_since: datetime | None  # the time of the oldest event that it has not got past
    failures: int  # in a row
    failure: Failure | None  # the latest of those
    instance: str | None  # on whose event it failed
    retry_at: datetime | None

    @property
    def needs_attention(self) -> bool:
        """Whether the subscription is failing, or has events waiting and no worker."""
        return bool(self.failure or (self.behind_since and not self.served))


@dataclass(frozen=True, slots=True)
class ScheduleStatus(UpkeepView):
    """One workflow's schedule for one tenant."""

    workflow: str
    tenant: str | None
    cron: str
    zone: str
    catch_up: Literal["all", "latest"]
    overlap: bool
    since: datetime | None  # from when it counts; None until it is stored
    paused: bool
    paused_at: datetime | None
    paused_by: str | None
    reason: str | None  # of the pause
    next_at: datetime | None  # its first instant that is still to come
    waiting: int  # instants that have come, and have no instance yet
    waiting_since: datetime | None
    held_back: bool  # whether those wait for the last instance to end, since it allows no overlap
    late: bool  # whether one could have started five minutes ago
    last_instance: str | None
    last_scheduled_at: datetime | None
    skipped_until: datetime | None  # the latest instant that `catch_up`, or its limit, has dropped
    failure: Failure | None  # why the latest try started nothing
    retry_at: datetime | None

    @property
    def needs_attention(self) -> bool:
        return not self.paused and (self.late or self.failure is not None)


@dataclass(frozen=True, slots=True)
class Unmatched(UpkeepView):
    """The messages for one tenant's instances of a workflow whose `Match` has fitted nothing."""

    workflow: str
    tenant: str | None
    waiting: int
    expired: int  # lately, without ever being delivered
    oldest: datetime | None  # when the first of those that still wait was sent


@dataclass(frozen=True, slots=True)
class Indexing(UpkeepView):
    """A workflow of whose `total` instances the search indexes hold only `done`. A search reads the others."""

    workflow: str
    done: int
    total: int


@dataclass(frozen=True, slots=True)
class Status(UpkeepView):
    now: datetime
    format: int
    workers: tuple[LiveWorker, ...]
    backlog: tuple[Backlog, ...]
    overdue: dict[str, int]  # by workflow, instances with a timer that is due and not yet seen to
    incidents: tuple[IncidentGroup, ...]
    slow: tuple[SlowJob, ...]  # the oldest first
    subscriptions: tuple[SubscriptionStatus, ...]
    paused: tuple[PausedPlace, ...]
    indexing: tuple[Indexing, ...]
    unmatched: tuple[Unmatched, ...]
    schedules: tuple[ScheduleStatus, ...]
    limits: tuple[LimitStatus, ...]

    @property
    def oldest_due(self) -> datetime | None:
        return min((one.oldest_due for one in self.backlog if one.oldest_due), default=None)

    @property
    def needs_attention(self) -> bool:
        """Whether there is an incident, or work that is failing or that no live worker can do."""
        parts: tuple[Backlog | SubscriptionStatus | ScheduleStatus, ...] = (
            *self.backlog,
            *self.subscriptions,
            *self.schedules,
        )
        return bool(self.incidents or (self.overdue and not self.workers)) or any(one.needs_attention for one in parts)

    @property
    def unserved(self) -> tuple[Backlog, ...]:
        """The places with waiting jobs that no live worker takes: each lacks code that fits, or has paused it."""
        return tuple(one for one in self.backlog if (one.due or one.later) and not one.served)
