"""The writes, each of many rows. A dialect turns them into its fastest statements."""

from dataclasses import dataclass, field
from typing import Any, Literal

Row = tuple[Any, ...]

NUMBERS = frozenset(
    {"at", "due_at", "entered_at", "instances", "rank", "seq", "slot", "started_at", "stayed_ms", "stays", "stored_at"}
    | {"write_count", "updated_at", "visit", "wake_at"}
    | {"began_at", "confirmed", "slot_number"}
    | {"index_id", "position"}
)


@dataclass(frozen=True, eq=False)
class Batch:
    """A row gives `columns`, then the values of `where`. A null for a column in `kept` leaves it as it is."""

    verb: Literal["insert", "update", "delete"]
    table: str
    columns: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    conflict: str = ""
    # By dialect, the SQL for further columns of an insert, whose values the database works out.
    computed: dict[str, dict[str, str]] = field(default_factory=dict)


_CHANGING = (
    "version",
    "stage",
    "status",
    "visit",
    "seq",
    "write_count",
    "entered_at",
    "updated_at",
    "wake_at",
    "incident",
    "state",
)
_IGNORE = "on conflict do nothing"

ADD_DEFINITIONS = Batch("insert", "definitions", ("version", "workflow", "stored_at", "document"), conflict=_IGNORE)
SET_VALIDATED_FIELDS = Batch("update", "definitions", ("validated_fields",), ("workflow",))
ADD_INSTANCES = Batch(
    "insert", "instances", (*_CHANGING, "fields", "id", "workflow", "key", "root", "parent", "started_at", "tenant")
)
UPDATE_INSTANCES = Batch("update", "instances", (*_CHANGING, "fields"), ("id",), kept=("fields",))
PUT_BULK = Batch(
    "insert", "bulk", ("instance", "fields"), conflict="on conflict (instance) do update set fields = excluded.fields"
)
DROP_BULK = Batch("delete", "bulk", where=("instance",))
ADD_EVENTS = Batch(
    "insert",
    "events",
    ("instance", "seq", "at", "cause", "name", "visit", "version", "from_stage", "to_stage", "detail"),
    computed={"sqlite": {"listed": "1"}, "postgresql": {"listed": "1"}},
)
_SQLITE_NOW = "cast((julianday('now') - 2440587.5) * 86400e6 as integer)"
_NEXT_POSITION = f"max({_SQLITE_NOW}, (select coalesce(max(position), 0) + 1 from {{t}}feed))"
ADD_TO_FEED = Batch("insert", "feed", ("at", "entries"), computed={"sqlite": {"position": _NEXT_POSITION}})
ADD_ERASURES = Batch("insert", "erasures", ("instance", "workflow", "tenant", "event"))
PUT_JOBS = Batch(
    "insert",
    "jobs",
    ("id", "instance", "lane", "due_at", "worker"),
    conflict="on conflict (id) do update set lane = excluded.lane, due_at = excluded.due_at, worker = excluded.worker",
)
LEASE_JOBS = Batch("update", "jobs", ("due_at", "worker"), ("id",))
REROUTE_JOBS = Batch("update", "jobs", ("lane",), ("id",))
DROP_JOBS = Batch("delete", "jobs", where=("id",))
TAKE_SLOTS = Batch(
    "insert",
    "limit_slots",
    ("id", "name", "key", "slot_number", "began_at", "attempt", "confirmed"),
    conflict="on conflict (id) do update"
    " set began_at = excluded.began_at, attempt = excluded.attempt, confirmed = excluded.confirmed",
)
CONFIRM_SLOTS = Batch("update", "limit_slots", ("began_at", "confirmed"), ("id", "attempt"))
PUT_HOLDERS = Batch(
    "insert",
    "limit_holders",
    ("name", "key", "job", "worker"),
    conflict="on conflict (name, key, job) do update set worker = excluded.worker",
)
DROP_HOLDERS = Batch("delete", "limit_holders", where=("name", "key", "job"))
ADD_LOOKUPS = Batch("insert", "lookups", ("key", "rank", "instance"), conflict=_IGNORE)
DROP_LOOKUPS = Batch("delete", "lookups", where=("key", "rank", "instance"))
PUT_SEARCH_VALUES = Batch(
    "insert",
    "search_values",
    ("index_id", "instance", "value"),
    conflict="on conflict (index_id, instance) do update set value = excluded.value",
)
DROP_SEARCH_VALUES = Batch("delete", "search_values", where=("index_id", "instance"))
ADD_SEARCH_TERMS = Batch("insert", "search_terms", ("index_id", "term", "instance"), conflict=_IGNORE)
DROP_SEARCH_TERMS = Batch("delete", "search_terms", where=("index_id", "term", "instance"))
ADD_COVERAGE = Batch("insert", "search_coverage", ("key", "indexes", "instance"), conflict=_IGNORE)
DROP_COVERAGE = Batch("delete", "search_coverage", where=("key", "indexes", "instance"))
ADD_KEYS = Batch("insert", "keys", ("scope", "key", "instance", "digest"), conflict=_IGNORE)
_KEY, _ON_KEY = ("scope", "key", "instance", "digest"), "on conflict (scope, key) do update"
_GIVE = f"{_ON_KEY} set instance = excluded.instance, digest = excluded.digest"
PUT_KEYS = Batch("insert", "keys", _KEY, conflict=_GIVE)
TAKE_FREE_KEYS = Batch("insert", "keys", _KEY, conflict=f"{_GIVE} where old.instance = ''")
LOCK_KEYS = Batch("insert", "keys", _KEY, conflict=f"{_GIVE} where false")  # which still locks the row that is there
DROP_KEYS = Batch("delete", "keys", where=("scope", "key"))
DROP_UNMATCHED = Batch("delete", "unmatched_messages", where=("target",))
ADD_TALLIES = Batch(
    "insert",
    "tallies",
    ("label", "workflow", "stage", "status", "instances", "stays", "stayed_ms", "slot"),
    conflict="on conflict (label, workflow, stage, status, slot) do update"
    " set instances = old.instances + excluded.instances,"
    " stays = old.stays + excluded.stays, stayed_ms = old.stayed_ms + excluded.stayed_ms",
)
