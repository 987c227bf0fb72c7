"""Instances and events, to and from their rows."""

from msgspec import json
from msgspec.structs import astuple

from stagework.core.history import Record
from stagework.core.state import State, Values
from stagework.store.batches import Row

# The leading attributes of a State and a Record have columns of their own; the rest are one JSON object.
FIELDS = State.__struct_fields__.index("fields")
_REST = FIELDS + 1
_DETAIL = Record.__struct_fields__.index("to_stage") + 1
_STATE_BLANKS = astuple(State())[:_REST]
_EVENT_BLANKS, _NO_DETAIL = astuple(Record())[:_DETAIL], astuple(Record())[_DETAIL:]

INSTANCE = ", ".join(f"i.{column}" for column in (*State.__struct_fields__[:_REST], "state"))
EVENT = ", ".join((*Record.__struct_fields__[:_DETAIL], "detail"))

_encode, _decode = json.Encoder().encode, json.Decoder().decode
_decode_state, _decode_record = json.Decoder(State).decode, json.Decoder(Record).decode


def to_state(row: Row, fields: Values | None = None) -> State:
    """`fields` are the row's, if they are decoded already."""
    rest = astuple(_decode_state(row[_REST]))[_REST:]
    return State(*row[:FIELDS], _decode(row[FIELDS]) if fields is None else fields, *rest)  # type: ignore[call-arg]


def changed_row(s: State, stored: State | None) -> Row:
    """For UPDATE_INSTANCES. Fields that did not change are not sent again."""
    rest = _encode(State(*_STATE_BLANKS, *astuple(s)[_REST:])).decode()
    fields = None if stored and stored.fields is s.fields else _encode(s.fields).decode()
    trouble = s.trouble()
    incident = trouble.code if trouble else None
    place = s.version, s.stage, s.status, s.visit, s.seq, s.serial
    return *place, s.entered_at, s.updated_at, s.wake_at, incident, rest, fields, s.id


def new_row(s: State) -> Row:
    """For ADD_INSTANCES."""
    root, parent = (s.root, s.link.ancestors[-1]) if s.link else (None, None)
    return *changed_row(s, None), s.workflow, s.key, root, parent, s.started_at


def to_record(row: Row) -> Record:
    detail = astuple(_decode_record(row[_DETAIL]))[_DETAIL:] if row[_DETAIL] else ()
    return Record(*row[:_DETAIL], *detail)


def event_row(instance: str, record: Record) -> Row:
    """For ADD_EVENTS."""
    values = astuple(record)
    rest = values[_DETAIL:]
    return instance, *values[:_DETAIL], None if rest == _NO_DETAIL else _encode(Record(*_EVENT_BLANKS, *rest)).decode()
