"""The place where a condition stands, and the shapes of the variables that it may read."""

from collections.abc import Mapping

from msgspec import Struct

from stagework.errors import Problem
from stagework.values.shapes import Choice, Shape

ANY = Shape("json")
MAP = Shape("map")
BOOLEAN = Shape("boolean")
STRING = Shape("string")
NUMBER = Shape("number")
INTEGER = Shape("integer")
DECIMAL = Shape("decimal")
DATE = Shape("date")
DATETIME = Shape("datetime")
DURATION = Shape("duration")

# These two are told from their kinds by identity.
DAYS = Shape("duration")  # the difference of two dates, for which a bare number would be mistaken
ID = Shape("string")  # of an actor or a record: text, though the application may have it as a number


class Site(Struct, frozen=True):
    fields: Mapping[str, Shape]
    variables: frozenset[str]  # the `$names` that can be read here
    predicates: Mapping[str, str]
    params: Mapping[str, Shape] = {}
    row: Shape | None = None
    effects: Shape = ANY
    what: str = "a transition"
    load_documents: bool = True  # a reference field reads as the record that it refers to
    bare: frozenset[str] = frozenset()  # the attributes of the root; only a guard's predicate has one
    cascade: bool = False  # nobody calls to have it evaluated, so it must be known when `$now` will change it
    value: bool = False  # the result is stored, not tested
    lints: bool = True  # report what is mistaken in a text that parses; each such text still has a value
    doubts: list[Problem] | None = None  # where to note what only looks mistaken; by default among the faults


def list_of(member: Shape) -> Shape:
    return Shape("list", item=member)


def _one_of(*values: str) -> Shape:
    return Shape("string", choices=tuple(Choice(value, value) for value in values))


_ACTOR = {"kind": _one_of("person", "agent", "system"), "id": ID, "roles": list_of(STRING), "onBehalfOf": ANY}
_REFERENCE = {"id": ID, "type": STRING}
_ACTIVITY = {
    "name": STRING,
    "status": _one_of("active", "done", "skipped", "failed"),
    "startedAt": DATETIME,
    "completedAt": DATETIME,
    "completedBy": ANY,
    "firedActions": ANY,
    "fields": ANY,
}
CHILD_GROUP = {
    "activity": STRING,
    "action": STRING,
    "definition": STRING,
    "current": BOOLEAN,
    "stage": STRING,
    "status": _one_of("active", "done", "aborted"),
}

PARTS: Mapping[str, Mapping[str, Shape]] = {
    "actor": _ACTOR,
    "member": {"type": _one_of("user", "role"), "id": ID, "role": STRING},
    "doc.ref": _REFERENCE,
    "subject": _REFERENCE,
}
"""The sub-fields of the kinds that have them built in."""

BUILT_IN: Mapping[str, Shape] = {
    "fields": ANY,  # this and the next two take their shapes from the site
    "params": ANY,
    "row": ANY,
    "now": DATETIME,
    "stage": STRING,
    "activity": STRING,
    "self": STRING,
    "parent": STRING,
    "ancestors": list_of(STRING),
    "context": ANY,
    "activities": Shape("array", _ACTIVITY),
    "allActivitiesDone": BOOLEAN,
    "anyActivityFailed": BOOLEAN,
    "effectStatus": Shape("map", item=_one_of("done", "failed", "cancelled")),
    "effects": ANY,
    "subworkflows": Shape("array", {"_id": STRING, "rowKey": STRING, **CHILD_GROUP, "spawnedAt": DATETIME}),
    "actor": Shape("actor"),
    "attributes": ANY,
    "assigned": BOOLEAN,
    "definition": STRING,
    "stored": ANY,
    "childGroups": ANY,
}
"""Every variable that some site has. No predicate may take one of these names."""

INTERNAL = frozenset({"stored", "childGroups"})
