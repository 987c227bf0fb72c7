"""Instances and events, to and from their rows."""

from msgspec import Raw, json
from msgspec.structs import astuple

from stagework.core.history import Record
from stagework.core.state import State, Values
from stagework.store.batches import Row

LARGE, BULKY = 8192, 1024  # once an instance's fields take the first in bytes, each that takes the second goes apart

# The leading attributes of a State and a Record have columns of their own; the rest are one JSON object.
FIELDS = State.__struct_fields__.index("fields")
_REST = FIELDS + 1
BULK = _REST + 1
_DETAIL = Record.__struct_fields__.index("to_stage") + 1
_STATE_BLANKS = astuple(State())[:_REST]
_EVENT_BLANKS, _NO_DETAIL = astuple(Record())[:_DETAIL], astuple(Record())[_DETAIL:]

INSTANCE = ", ".join(f"i.{column}" for column in (*State.__struct_fields__[:_REST], "state"))
EVENT = ", ".join((*Record.__struct_fields__[:_DETAIL], "detail"))

_encode, _decode = json.Encoder().encode, json.Decoder().decode
_decode_state, _decode_record = json.Decoder(State).decode, json.Decoder(Record).decode


def to_state(row: Row, fields: Values | None = None) -> State:
    """`fields` are the row's, if they are decoded already. A row may come without its bulk, and then lacks it."""
    rest = astuple(_decode_state(row[_REST]))[_REST:]
    state = State(*row[:FIELDS], _decode(row[FIELDS]) if fields is None else fields, *rest)  # type: ignore[call-arg]
    if fields is None and row[BULK]:
        merged, large = list(state.fields.items()), _decode(row[BULK])
        assert len(large) == len(state.bulky)
        for name, position in state.bulky:
            merged.insert(position, (name, large[name]))
        state.fields = dict(merged)
    return state


def stored_fields(s: State, stored: State | None) -> tuple[str | None, str | None]:
    """The JSON of its ordinary fields and of its bulk, each None if it stays as stored. It also sets `s.bulky`."""
    fields, s.bulky = s.fields, stored.bulky if stored else ()
    if stored and stored.fields is fields:
        return None, None
    unchanged = stored and s.bulky and all(fields.get(name) is stored.fields[name] for name, _ in s.bulky)
    apart = {name for name, _ in s.bulky} if unchanged else ()
    ordinary, bulk = _encode({name: fields[name] for name in fields if name not in apart} if apart else fields), None
    if len(ordinary) >= LARGE:
        parts = {name: Raw(_encode(value)) for name, value in fields.items()}
        if (large := {name: part for name, part in parts.items() if len(part) >= BULKY}).keys() != set(apart):
            apart, bulk = set(large), _encode(large).decode()
            ordinary = _encode({name: part for name, part in parts.items() if name not in apart})
    s.bulky = tuple((name, position) for position, name in enumerate(fields) if name in apart) if apart else ()
    return ordinary.decode(), bulk


def changed_row(s: State, fields: str | None) -> Row:
    """For UPDATE_INSTANCES."""
    rest = _encode(State(*_STATE_BLANKS, *astuple(s)[_REST:])).decode()
    trouble = s.trouble()
    incident = trouble.code if trouble else None
    place = s.version, s.stage, s.status, s.visit, s.seq, s.serial
    return *place, s.entered_at, s.updated_at, s.wake_at, incident, rest, fields, s.id


def new_row(s: State, fields: str | None) -> Row:
    """For ADD_INSTANCES."""
    root, parent = (s.root, s.link.ancestors[-1]) if s.link else (None, None)
    return *changed_row(s, fields), s.workflow, s.key, root, parent, s.started_at


def to_record(row: Row) -> Record:
    detail = astuple(_decode_record(row[_DETAIL]))[_DETAIL:] if row[_DETAIL] else ()
    return Record(*row[:_DETAIL], *detail)


def event_row(instance: str, record: Record) -> Row:
    """For ADD_EVENTS."""
    values = astuple(record)
    rest = values[_DETAIL:]
    return instance, *values[:_DETAIL], None if rest == _NO_DETAIL else _encode(Record(*_EVENT_BLANKS, *rest)).decode()
