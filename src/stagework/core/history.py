"""Events as they are stored, and the instance that they add up to."""

from msgspec import Struct
from msgspec.structs import replace

from stagework.core.state import Failure, State, Status, Values, Work


class Arrival(Struct, frozen=True, omit_defaults=True):
    """The stage fields and activities that a visit begins with."""

    fields: Values = {}
    activities: dict[str, Work] = {}


class Record(Struct, omit_defaults=True, gc=False):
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
    activity: str | None = None
    input: Values | None = None
    fields: Values = {}
    removed: tuple[str, ...] = ()
    stage_fields: Values = {}
    activity_fields: dict[str, Values] = {}
    statuses: dict[str, str] = {}
    arrival: Arrival | None = None
    status: Status | None = None
    error: Failure | None = None
    attempt: int | None = None
    reason: str | None = None  # the caller's words
    note: str | None = None  # ours

    def changes(self) -> Values:
        """The new value of each field that changed; that of an activity is named `activity.field`."""
        inner = {f"{work}.{name}": new for work, values in self.activity_fields.items() for name, new in values.items()}
        return {**dict.fromkeys(self.removed), **self.fields, **self.stage_fields, **inner}

    def revises(self) -> bool:
        """Whether a decision made before this event is stale after it."""
        return bool(self.to_stage or self.status or self.changes())


def fold(state: State, record: Record) -> None:
    """Apply the next event to an instance that is being rebuilt."""
    state.seq, state.updated_at = record.seq, record.at
    if record.revises():
        state.revision = record.seq
    state.fields = {name: value for name, value in state.fields.items() if name not in record.removed} | record.fields
    state.stage_fields = state.stage_fields | record.stage_fields
    activities = dict(state.activities)
    for name, values in record.activity_fields.items():
        activities[name] = replace(activities[name], fields=activities[name].fields | values)
    for name, status in record.statuses.items():
        activities[name] = replace(activities[name], status=status)
    state.activities = activities
    if record.visit != state.visit:
        state.visit, state.entered_at = record.visit, record.at
        state.stage_fields, state.activities = {}, {}
    if record.arrival:
        state.stage_fields, state.activities = record.arrival.fields, record.arrival.activities
    state.stage = record.to_stage or state.stage
    state.status = record.status or state.status
    state.version = record.version
