"""Instances and events, to and from their rows."""

from msgspec import DecodeError, Raw, Struct, defstruct, json, structs
from msgspec.structs import astuple

from stagework.core.instance.history import StoredEvent
from stagework.core.instance.incidents import IncidentKind, incidents_of
from stagework.core.instance.state import (
    ActiveGuard,
    ActivityState,
    Branch,
    ChildGroup,
    Compensation,
    Decisions,
    Failure,
    Firings,
    Handover,
    Job,
    Link,
    Message,
    Rollback,
    State,
    Storage,
    TimerClock,
    UndoPoint,
    Values,
    Visit,
    shared_empty,
)
from stagework.store.batches import Row

LARGE, BULKY = 8192, 1024  # once an instance's fields take the first in bytes, each that takes the second goes apart

_COLUMNS = (
    *("id", "workflow", "version", "key", "stage", "status", "visit", "seq", "write_count"),
    *("started_at", "entered_at", "updated_at", "wake_at", "tenant", "fields", "state"),
)
ID, TENANT, FIELDS, BULK = *map(_COLUMNS.index, ("id", "tenant", "fields")), len(_COLUMNS)
INSTANCE = ", ".join(f"i.{column}" for column in _COLUMNS)

# The leading attributes of an event have columns of their own; the rest are one JSON object.
_DETAIL = StoredEvent.__struct_fields__.index("to_stage") + 1
_EVENT_BLANKS, _NO_DETAIL = astuple(StoredEvent())[:_DETAIL], astuple(StoredEvent())[_DETAIL:]
EVENT = ", ".join((*StoredEvent.__struct_fields__[:_DETAIL], "detail"))


class _StateColumn(Struct, omit_defaults=True, gc=False):
    """The JSON in the column `state`: all that has no column of its own. These names are the storage format."""

    revision: int = 0
    context: Values = {}
    fitting_code: str = ""
    incident: Failure | None = None
    jobs: tuple[Job, ...] = ()
    jobs_queued: int = 0
    effects: dict[str, Values] = {}
    mail: tuple[Message, ...] = ()
    undo: UndoPoint | None = None
    link: Link | None = None
    broods: tuple[tuple[ChildGroup, int], ...] = ()
    lookups: tuple[tuple[str, int], ...] = ()
    laps: dict[str, int] = {}
    stumbles: dict[str, int] = {}
    starter: Values | None = None
    decisions: Decisions | None = None
    hints: Values = {}
    clocks: dict[str, TimerClock] = {}
    compensations: tuple[Compensation, ...] = ()
    compensation_count: int = 0
    rollback: Rollback | None = None
    unique: dict[str, str] = {}
    dropped_hidden: tuple[str, ...] = ()
    priority: int = 0

    stage_fields: Values = {}
    activities: dict[str, ActivityState] = {}
    firings: dict[str, Firings] = {}
    effect_status: dict[str, str] = {}
    holders: dict[str, str] = {}
    handovers: dict[str, tuple[Handover, ...]] = {}
    managers: dict[str, str] = {}
    holds: tuple[ActiveGuard, ...] = ()
    branches: dict[str, Branch] = {}
    error: Values | None = None
    votes: dict[str, tuple[str, ...]] = {}

    bulky: tuple[tuple[str, int], ...] = ()


# The column holds a run of the state's attributes and then a run of the visit's, each in the order of its class.
_OF_STATE = slice(State.__struct_fields__.index("revision"), State.__struct_fields__.index("storage"))
_OF_VISIT = slice(Visit.__struct_fields__.index("fields"), None)
_FIRST_OF_VISIT = _StateColumn.__struct_fields__.index("stage_fields")

_encode, _decode = json.Encoder().encode, json.Decoder().decode
_decode_event = json.Decoder(StoredEvent).decode
# The same members, for reading. The column's own class cannot share its defaults, since it would then write them.
_MEMBERS = [
    (one.name, one.type, shared_empty() if one.default_factory is dict else one.default)
    for one in structs.fields(_StateColumn)
]
_decode_state = json.Decoder(defstruct("_ReadColumn", _MEMBERS, gc=False)).decode


def to_state(row: Row, fields: Values | None = None) -> State:
    """`fields` are the row's, if they are decoded already. A row may come without its bulk, and then lacks it."""
    visit, seq, write_count, started_at, entered_at, updated_at, wake_at, tenant, text, column = row[6:BULK]
    rest = astuple(_decode_state(column))
    state = State(  # type: ignore[call-arg]
        *row[:6],
        *(seq, started_at, updated_at, wake_at, _decode(text) if fields is None else fields),
        Visit(visit, entered_at, *rest[_FIRST_OF_VISIT:-1]),
        *rest[:_FIRST_OF_VISIT],
        *(Storage(write_count, rest[-1]), tenant),
    )
    if wake_at is None and state.jobs:
        state.wake_at = state.jobs[0].wake_at
    if fields is None and row[BULK]:
        merged, large = list(state.fields.items()), _decode(row[BULK])
        assert len(large) == len(state.storage.bulky)
        for name, position in state.storage.bulky:
            merged.insert(position, (name, large[name]))
        state.fields = dict(merged)
    return state


def has_rollback(column: str) -> bool:
    """Whether the column `state` has a rollback under way. A damaged one has none."""
    try:
        return _decode_state(column).rollback is not None  # type: ignore[attr-defined]
    except DecodeError:
        return False


def stored_fields(s: State, stored: State | None) -> tuple[str, str | None, Storage]:
    """The JSON of its ordinary fields; that of its bulk, or None if it stays as stored; and its row after the write."""
    fields = s.fields
    write_count, bulky = (stored.storage.write_count + 1, stored.storage.bulky) if stored else (0, ())
    unchanged = stored and bulky and all(fields.get(name) is stored.fields[name] for name, _ in bulky)
    apart = {name for name, _ in bulky} if unchanged else ()
    ordinary, bulk = _encode({name: fields[name] for name in fields if name not in apart} if apart else fields), None
    if len(ordinary) >= LARGE:
        parts = {name: Raw(_encode(value)) for name, value in fields.items()}
        if (large := {name: part for name, part in parts.items() if len(part) >= BULKY}).keys() != set(apart):
            apart, bulk = set(large), _encode(large).decode()
            ordinary = _encode({name: part for name, part in parts.items() if name not in apart})
    bulky = tuple((name, position) for position, name in enumerate(fields) if name in apart) if apart else ()
    return ordinary.decode(), bulk, Storage(write_count, bulky)


def changed_row(s: State, fields: str | None) -> Row:
    """The row for UPDATE_INSTANCES."""
    visit, storage, incident = s.visit, s.storage, s.open_incident()
    return (
        s.version,
        s.stage,
        s.status,
        visit.number,
        s.seq,
        storage.write_count,
        visit.entered_at,
        s.updated_at,
        None if s.wake_at is None or s.wake_job else s.wake_at,  # workers then find it by its job
        incident and _incident_column(s),
        _encode(_StateColumn(*astuple(s)[_OF_STATE] + astuple(visit)[_OF_VISIT] + (storage.bulky,))).decode(),
        fields,
        s.id,
    )


def _incident_column(s: State) -> str:
    """Three lines for each kind of incident, so that they are counted without reading any state."""
    return "\n".join(part or "" for kind in incidents_of(s) for part in kind)


def to_incident_kinds(column: str) -> list[IncidentKind]:
    """A row of format 1 has only a code."""
    lines = column.split("\n")
    return [IncidentKind(*lines[first : first + 3]) for first in range(0, len(lines), 3)]


def new_row(s: State, fields: str | None) -> Row:
    """The row for ADD_INSTANCES."""
    root, parent = (s.root, s.link.ancestors[-1]) if s.link else (None, None)
    return *changed_row(s, fields), s.workflow, s.key, root, parent, s.started_at, s.tenant


def to_event(row: Row) -> StoredEvent:
    detail = astuple(_decode_event(row[_DETAIL]))[_DETAIL:] if row[_DETAIL] else ()
    return StoredEvent(*row[:_DETAIL], *detail)


def event_row(instance: str, event: StoredEvent) -> Row:
    """The row for ADD_EVENTS."""
    values = astuple(event)
    rest = values[_DETAIL:]
    return (
        instance,
        *values[:_DETAIL],
        None if rest == _NO_DETAIL else _encode(StoredEvent(*_EVENT_BLANKS, *rest)).decode(),
    )
