"""Instances and events, to and from their rows."""

from msgspec import json
from msgspec.structs import astuple

from stagework.core.history import Record
from stagework.core.state import State, Values
from stagework.store.batches import Row

# The leading attributes of a State and a Record have columns of their own; the rest are one JSON object.
_STATE_COLUMNS = State.__struct_fields__[: State.__struct_fields__.index("fields") + 1]
_EVENT_COLUMNS = Record.__struct_fields__[: Record.__struct_fields__.index("to_stage") + 1]
_STATE_BLANKS, _EVENT_BLANKS = astuple(State())[: len(_STATE_COLUMNS)], astuple(Record())[: len(_EVENT_COLUMNS)]
_NO_DETAIL = astuple(Record())[len(_EVENT_COLUMNS) :]

INSTANCE = ", ".join(f"i.{column}" for column in (*_STATE_COLUMNS, "state"))
EVENT = ", ".join((*_EVENT_COLUMNS, "detail"))

_encode, _decode = json.Encoder().encode, json.Decoder().decode
_decode_state, _decode_record = json.Decoder(State).decode, json.Decoder(Record).decode


def to_state(row: Row, fields: Values | None = None) -> State:
    """`fields` are the row's, if they are decoded already."""
    s = _decode_state(row[13])
    s.id, s.workflow, s.version, s.key, s.stage, s.status, s.visit, s.seq = row[:8]
    s.started_at, s.entered_at, s.updated_at, s.wake_at = row[8:12]
    s.fields = _decode(row[12]) if fields is None else fields
    return s


def changed_row(s: State, stored: State | None) -> Row:
    """For UPDATE_INSTANCES. Fields that did not change are not sent again."""
    rest = _encode(State(*_STATE_BLANKS, *astuple(s)[13:])).decode()
    fields = None if stored and stored.fields is s.fields else _encode(s.fields).decode()
    trouble = s.trouble()
    incident = trouble.code if trouble else None
    return (
        s.version,
        s.stage,
        s.status,
        s.visit,
        s.seq,
        s.entered_at,
        s.updated_at,
        s.wake_at,
        incident,
        rest,
        fields,
        s.id,
    )


def new_row(s: State) -> Row:
    """For ADD_INSTANCES."""
    root, parent = (s.link.ancestors[0], s.link.ancestors[-1]) if s.link else (None, None)
    return *changed_row(s, None), s.workflow, s.key, root, parent, s.started_at


def to_record(row: Row) -> Record:
    r = _decode_record(row[8]) if row[8] else Record()
    r.seq, r.at, r.cause, r.name, r.visit, r.version, r.from_stage, r.to_stage = row[:8]
    return r


def event_row(instance: str, record: Record) -> Row:
    """For ADD_EVENTS."""
    values = astuple(record)
    rest = values[8:]
    return instance, *values[:8], None if rest == _NO_DETAIL else _encode(Record(*_EVENT_BLANKS, *rest)).decode()
