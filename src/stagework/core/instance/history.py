"""Events as they are stored, and the instance that they add up to."""

from enum import StrEnum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stagework.core import wording
from stagework.core.instance.state import ActivityState, Failure, State, Status, Values, Visit
from stagework.errors import Reason


class Cause(StrEnum):
    """What kind of thing an event records. Each member equals its name in lower case, which is what is stored.

    A new one is hidden from all but operators until it is added to `redaction.PUBLIC_CAUSES`.
    """

    START = auto()
    ACTION = auto()
    VOTE = auto()
    TRIGGER = auto()
    TRANSITION = auto()
    SUCCESS = auto()
    TIMEOUT = auto()
    EVERY = auto()
    EFFECT = auto()
    ERROR = auto()
    LOST = auto()
    DISCARD = auto()
    INCIDENT = auto()
    EDIT = auto()
    SEND = auto()
    DROP = auto()
    CLAIM = auto()
    RELEASE = auto()
    ASSIGN = auto()
    ESCALATE = auto()
    CHILD = auto()
    BRANCH = auto()
    OUTPUT = auto()
    ERASE = auto()
    UNDO = auto()
    MOVE = auto()
    RESET = auto()
    ABORT = auto()
    RETRY = auto()
    COMPENSATE = auto()
    ROLLBACK = auto()
    MIGRATE = auto()
    DEFAULTS = auto()
    COMMENT = auto()

    def __repr__(self) -> str:
        return repr(self.value)


class Arrival(Struct, frozen=True, omit_defaults=True):
    """The stage fields and activities that a visit begins with."""

    fields: Values = {}
    activities: dict[str, ActivityState] = {}


class StoredEvent(Struct, omit_defaults=True, gc=False):
    """One event. Its changes happen before its move."""

    # In columns of their own.
    seq: int = 0
    at: int = 0
    cause: str = ""
    name: str = ""
    visit: int = 0  # after the event
    version: str = ""
    from_stage: str | None = None
    to_stage: str | None = None

    actor: Values | None = None
    on_behalf_of: str | None = None  # for whom the actor stood in
    principal: str | None = None  # whose right was used, if their task had been handed over
    withdrawn: tuple[str, ...] = ()  # the keys of the open votes that end here, though their fields are unchanged
    activity: str | None = None
    input: Values | None = None
    fields: Values = {}
    removed: tuple[str, ...] = ()
    stage_fields: Values = {}
    activity_fields: dict[str, Values] = {}
    statuses: dict[str, str] = {}
    deadlines: dict[str, bool] = {}  # whether each was met, of the recorded timeouts that end here
    arrival: Arrival | None = None
    status: Status | None = None
    error: Failure | None = None
    attempt: int | None = None
    reason: str | None = None  # the caller's words
    note: str | None = None  # ours
    hints: Values = {}  # of `fields`
    why: Reason | None = None  # of the note
    branch_rows: tuple[tuple[str, Any], ...] = ()  # with `for_each`, each with its key. No reader is shown them

    def set_note(self, why: Reason) -> None:
        self.why, self.note = why, wording.message(why)

    def changes(self) -> Values:
        """The new value of each field that changed; that of an activity is named `activity.field`."""
        inner = {f"{work}.{name}": new for work, values in self.activity_fields.items() for name, new in values.items()}
        return {**dict.fromkeys(self.removed), **self.fields, **self.stage_fields, **inner}

    def changes_fields(self) -> bool:
        return bool(self.fields or self.removed or self.stage_fields or any(self.activity_fields.values()))

    def revises(self) -> bool:
        """Whether a decision made before this event is stale after it."""
        return bool(self.to_stage or self.status or self.changes_fields())


def fold_fields(state: State, event: StoredEvent) -> None:
    """Apply an event to the workflow's own fields."""
    if not (event.fields or event.removed or event.hints):
        return
    replaced = {*event.removed, *event.fields}
    state.fields = {name: value for name, value in state.fields.items() if name not in event.removed} | event.fields
    state.hints = {name: hints for name, hints in state.hints.items() if name not in replaced} | event.hints


def fold(state: State, event: StoredEvent) -> None:
    """Apply the next event to an instance that is being rebuilt."""
    state.seq = event.seq
    if event.cause != Cause.COMMENT or state.status == "running":
        state.updated_at = event.at
    if event.revises():
        state.revision = event.seq
    fold_fields(state, event)
    if event.stage_fields:
        state.visit.fields = state.visit.fields | event.stage_fields
    if event.activity_fields or event.statuses:
        state.visit.activities = activities = dict(state.visit.activities)
        for name, values in event.activity_fields.items():
            activities[name] = replace(activities[name], fields=activities[name].fields | values)
        for name, status in event.statuses.items():
            activities[name] = replace(activities[name], status=status)
    if event.visit != state.visit.number:
        state.visit = Visit(event.visit, event.at)
    if event.arrival:
        state.visit.fields, state.visit.activities = event.arrival.fields, event.arrival.activities
    state.stage = event.to_stage or state.stage
    state.status = event.status or state.status
    state.version = event.version
