"""The one list of the variables that conditions read.

To add one, give it an entry in `_Variables`, and a reader in `core/variables.py`. Its spelling in `Var`, its type, the
places that may read it and its meaning in `set` all follow from the entry.
"""

from dataclasses import dataclass
from typing import Final, Literal

from stagework.definition.declare.expressions import NAME, Expr
from stagework.values.plain import show
from stagework.values.shapes import Shape
from stagework.values.shapes.kinds.text import one_of

# When a condition is evaluated: before the instance exists, for a field's initial value, by the engine itself (as a
# transition is), or for a caller.
Occasion = Literal["start", "seed", "engine", "caller"]

_CALLED: tuple[Occasion, ...] = ("caller",)
_IN_A_STAGE: tuple[Occasion, ...] = (*_CALLED, "engine")
_IN_AN_INSTANCE: tuple[Occasion, ...] = (*_IN_A_STAGE, "seed")
_ALWAYS: tuple[Occasion, ...] = (*_IN_AN_INSTANCE, "start")

ANY = Shape("json")
BOOLEAN = Shape("boolean")
STRING = Shape("string")
DATETIME = Shape("datetime")


def list_of(member: Shape) -> Shape:
    return Shape("list", item=member)


_ACTIVITY = {
    "name": STRING,
    "status": one_of("active", "done", "skipped", "failed"),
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
    "status": one_of("active", "done", "aborted"),
}
_CHILD = {"_id": STRING, "rowKey": STRING, **CHILD_GROUP, "spawnedAt": DATETIME}
_ONLY_IN_FILTERS = "No caller is present then. Use it in the filter of a caller's action."


@dataclass(frozen=True)
class Variable:
    """One built-in variable. As an attribute of `Var`, it gives the expression that reads it."""

    name: str  # in GROQ, without the `$`
    shape: Shape
    occasions: tuple[Occasion, ...] = ()  # with none, the compiler adds it at the few places that have it
    nullable: bool = True
    internal: bool = False  # only the compiler writes it, so no message suggests it
    remedy: str = ""  # for a place that cannot read it

    def __get__(self, instance: object, owner: type) -> Expr:
        return Expr(f"${self.name}", nullable=self.nullable)


class _Variables:
    """What a condition can read besides the fields: `Var.now`, `Var.actor.id`, `Var.params.note`."""

    now = Variable("now", DATETIME, _ALWAYS, nullable=False)
    definition = Variable("definition", STRING, _ALWAYS, nullable=False)
    context = Variable("context", ANY, _ALWAYS)
    stage = Variable("stage", STRING, _IN_AN_INSTANCE, nullable=False)
    self = Variable("self", STRING, _IN_AN_INSTANCE, nullable=False)
    parent = Variable("parent", STRING, _IN_AN_INSTANCE)
    ancestors = Variable("ancestors", list_of(STRING), _IN_AN_INSTANCE, nullable=False)
    activity = Variable("activity", STRING, ("seed",))
    activities = Variable("activities", Shape("array", _ACTIVITY), _IN_A_STAGE, nullable=False)
    all_activities_done = Variable("allActivitiesDone", BOOLEAN, _IN_A_STAGE, nullable=False)
    any_activity_failed = Variable("anyActivityFailed", BOOLEAN, _IN_A_STAGE, nullable=False)
    effect_status = Variable("effectStatus", Shape("map", item=one_of("done", "failed", "cancelled")), _IN_A_STAGE)
    subworkflows = Variable("subworkflows", Shape("array", _CHILD), _IN_A_STAGE, nullable=False)
    branches = Variable("branches", Shape("array", _CHILD), _IN_A_STAGE, nullable=False)
    actor = Variable(
        "actor",
        Shape("actor"),
        (*_CALLED, "start", "seed"),
        remedy="No caller is present then. Store the actor in a field when they act, and read that.",
    )
    attributes = Variable("attributes", ANY, (*_CALLED, "start"), remedy=_ONLY_IN_FILTERS)
    assigned = Variable("assigned", BOOLEAN, _CALLED, remedy=_ONLY_IN_FILTERS)

    error = Variable("error", Shape("object", dict.fromkeys(("type", "message", "code"), STRING)), _IN_AN_INSTANCE)
    starter = Variable("starter", Shape("actor"), _IN_AN_INSTANCE)
    assignee = Variable("assignee", Shape("actor"), _IN_A_STAGE)

    # These take their shapes from the place that reads them.
    acted = Variable("acted", ANY, _IN_AN_INSTANCE, nullable=False)
    approvals = Variable("approvals", ANY, _IN_AN_INSTANCE, nullable=False)
    _fields = Variable("fields", ANY, _ALWAYS)  # which Python writes as `F`
    effects = Variable("effects", ANY, _IN_AN_INSTANCE)
    params = Variable(
        "params", ANY, remedy="Only the action that takes the params can. Store the param in a field, and read that."
    )
    row = Variable("row", ANY, remedy="Only an op's `where` and a spawn's `with` have a row.")

    _stored = Variable("stored", ANY, ("seed",), internal=True)  # the fields of each scope, references not loaded
    _child_groups = Variable("childGroups", ANY, internal=True)  # the children, counted by `CHILD_GROUP`
    _branch_groups = Variable("branchGroups", ANY, internal=True)  # and likewise this visit's branches
    _manager_of = Variable("managerOf", ANY, internal=True)  # a function of a person's id, for `.manager`
    _in_name_of = Variable("inNameOf", STRING, internal=True)  # the id of the person in whose name the actor acts

    def __getitem__(self, name: str) -> Expr:
        """Any variable by its name in GROQ, such as a predicate: `Var["is_large"]`."""
        if not NAME.fullmatch(name):
            raise ValueError(f"{show(name)} is not the name of a variable. Use letters, digits and underscores.")
        return Expr(f"${name}")

    def __repr__(self) -> str:
        return "Var"


Var: Final = _Variables()
"""What a condition can read besides the fields, such as `Var.now`, `Var.actor` and `Var.starter.manager`."""

BUILT_IN: Final = {entry.name: entry for entry in vars(_Variables).values() if isinstance(entry, Variable)}
PUBLIC: Final = frozenset(name for name, entry in BUILT_IN.items() if not entry.internal)


def readable(occasion: Occasion) -> frozenset[str]:
    """The names of the variables that have a value on that occasion."""
    return frozenset(name for name, entry in BUILT_IN.items() if occasion in entry.occasions)
