"""The compiled form of a workflow: the only thing that the core, `explain` and the diagrams read.

A graph is built from the stored document alone and holds no user code, so any process can drive any version.
Every spelling (`data`, `accept`, `set`, `status`, op values, predicates, role aliases) is gone by now: a value is a
`Condition`, a write is a `Write`, and a way out of a stage is an `Edge`. Times are microseconds since the epoch.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from stagework.definition.conditions import Condition
from stagework.definition.declare.classes import StageKind
from stagework.definition.retry import Retries
from stagework.groq.nodes import Array, Spread
from stagework.values.rates import Rate
from stagework.values.schedules import Delay, Recurrence
from stagework.values.shapes import Shape
from stagework.values.shapes.identity import digest

Scope = Literal["workflow", "stage", "activity"]


def compensation_place(step: str) -> str:
    """Where the handler is found that undoes the step at a place."""
    return f"{step}.compensate"


class Named(Struct, frozen=True, kw_only=True):
    name: str
    title: str  # as declared, else made from the name
    description: str


class Roles(Struct, frozen=True, kw_only=True):
    """Who may. `holders` is `declared` plus every role that fulfils one of them by an alias."""

    declared: tuple[str, ...]
    holders: frozenset[str]


class EditRule(Struct, frozen=True, kw_only=True):
    """One test that an edit, or a field's reader, must pass. With neither part, anyone passes."""

    roles: Roles | None
    when: Condition | None


class FieldNode(Named, frozen=True, kw_only=True):
    scope: Scope
    shape: Shape
    seed: Condition | None  # the initial value, when no input is given
    lenient: bool  # the seed is a query: an ill-typed result leaves the field empty
    # Who may give it at the start: nobody, the application's own code, or a request over HTTP too.
    input: Literal["never", "application", "anyone"]
    required: bool
    editable: EditRule | None
    visible: EditRule | None = None  # None: to all who see the instance
    unique: bool = False


class Edge(Struct, frozen=True, kw_only=True):
    """A way out of a stage. `name` is that of the transition, action or timeout, or of the stage for its handler."""

    cause: Literal["transition", "action", "success", "error", "timeout"]
    name: str
    when: Condition | None  # None always matches
    to: str
    on: frozenset[str] = frozenset()  # of an error route: the names of the exception types that it is for, if not all


class Write(Struct, frozen=True, kw_only=True):
    """One change to a field."""

    kind: Literal["set", "setIfMissing", "unset", "inc", "dec", "append", "updateWhere", "removeWhere"]
    field: FieldNode
    value: Condition | None  # None only for unset and removeWhere
    where: Condition | None
    param: str | None  # the value is just this input: skip the write when the caller omits it

    @property
    def reads_input(self) -> bool:
        return self.param is not None or any("params" in one.variables for one in (self.value, self.where) if one)


class SetStatus(Struct, frozen=True, kw_only=True):
    activity: str
    status: Literal["active", "done", "skipped", "failed"]


class Input(Named, frozen=True, kw_only=True):
    """Something that the caller of an action may give: a param, or an accepted field."""

    shape: Shape
    required: bool
    field: FieldNode | None  # accepted: written to this field before the routes are read


class LimitNode(Struct, frozen=True, kw_only=True):
    name: str  # for a stage's own `concurrency`, its place
    rate: Rate | None = None
    concurrency: int | None = None
    per: Condition | None = None

    @property
    def terms(self) -> str:
        """A short text that changes with anything that the limit says."""
        return digest([self.name, self.rate, self.concurrency, self.per and self.per.text])[:8]

    def is_like(self, other: "LimitNode") -> bool:
        return self.terms == other.terms


class EffectNode(Named, frozen=True, kw_only=True):
    place: str
    bindings: dict[str, Condition]
    input: dict[str, Any]
    outputs: dict[str, Shape]
    retry: Retries


class SpawnNode(Struct, frozen=True, kw_only=True):
    when: Condition | None  # unless it holds, nothing is started
    for_each: Condition | None  # None: one child, of a branch
    workflow: str
    version: str | int | None  # a hash, or the nth stored version; None is the one in the process's own code
    fields: dict[str, Condition]
    context: dict[str, Condition]
    on_exit: Literal["detach", "abort"]


class BranchNode(SpawnNode, frozen=True, kw_only=True):
    """A spawn that a stage makes on entry. Its children are parts of their parent, and not cases of their own."""

    name: str  # unique in its stage
    at_once: int | None
    offered: dict[str, FieldNode]  # the parent's fields in scope
    outputs: tuple[tuple[FieldNode, str], ...]  # a field of the parent, and the child's that it takes

    @property
    def most_rows(self) -> int | None:
        """How many children it can have, if the definition says."""
        if self.for_each is None:
            return 1
        tree = self.for_each.tree
        is_fixed = isinstance(tree, Array) and not any(isinstance(item, Spread) for item in tree.items)
        return len(tree.items) if is_fixed else None  # type: ignore[attr-defined]

    def passes_on(self, field: FieldNode) -> bool:
        """Whether a child's field takes the parent's of the same name. One that only its seed can fill does not."""
        is_the_childs_own = field.input == "never" and field.seed is not None
        return field.name in self.offered and field.name not in self.fields and not is_the_childs_own

    def sources_of(self, field: FieldNode) -> set[str]:
        """The names of the parent's fields from which a child's field gets its value."""
        if (value := self.fields.get(field.name)) is None:
            return {field.name} if self.passes_on(field) else set()
        rows = self.for_each.fields if self.for_each and "row" in value.variables else ()
        return self.offered.keys() & {*value.fields, *rows}


class Quorum(Struct, frozen=True, kw_only=True):
    needed: int | Condition | Literal["all"]  # "all": everyone in `by` who is not excluded
    in_order: bool  # the people in `by` are asked one after another


class NamingFilter(Struct, frozen=True, kw_only=True):
    """An action's filter that holds only for certain people."""

    people: Condition
    test: Condition  # the filter for an actor who acts in the name of `$inNameOf`


class ActionNode(Named, frozen=True, kw_only=True):
    activity: str | None  # None for an action of the stage or of the workflow
    place: str | None  # where its `run` is found; None without one
    when: Condition | None  # makes it a trigger
    roles: Roles | None  # the stage's default is already applied
    filter: Condition | None
    naming: NamingFilter | None
    # These two give people: an id, an actor value, or a list of them. A default `by` is already applied.
    by: Condition | None
    exclude: Condition | None
    quorum: Quorum | None
    covers: tuple[FieldNode, ...] | None  # the fields that an approval is for; None for any other action
    closes_empty: bool  # `covers` was declared, so its fields are closed even if they hold no value
    undoable: bool
    undo_window: int | None
    inputs: dict[str, Input]
    ops: tuple[Write | SetStatus, ...]  # `set`, then `ops`, then `status`
    effects: tuple[EffectNode, ...]
    spawn: SpawnNode | None
    routes: tuple[Edge, ...]  # empty: the instance stays
    routes_see_writes: bool  # they were declared as `on_success`, and not as `to`

    @property
    def names(self) -> Condition | None:
        """Gives the people whom it is for, if it goes by name."""
        return self.by or (self.naming.people if self.naming else None)

    @property
    def is_approval(self) -> bool:
        return bool(self.by or self.quorum or self.exclude or self.covers)


class RequirementNode(Named, frozen=True, kw_only=True):
    when: Condition | None  # None: singleSubject


class RuleNode(Named, frozen=True, kw_only=True):
    holds: Condition


class ActivityNode(Named, frozen=True, kw_only=True):
    fields: dict[str, FieldNode]
    filter: Condition | None
    requirements: tuple[RequirementNode, ...]
    actions: dict[str, ActionNode]  # triggers too


class TimerNode(Named, frozen=True, kw_only=True):
    of_workflow: bool  # it counts from the instance's start, and outlives the visits
    paused_in: frozenset[str]  # the stages in which it stands still
    pause_unit: Delay  # the kind of time in which its pauses are measured


class TimeoutNode(TimerNode, frozen=True, kw_only=True):
    field: FieldNode | None  # a date or datetime; None counts from the entry
    after: Delay | None
    count: Condition | None  # if `after` is an expression: how many of `after`, which is then just the unit
    edge: Edge | None  # at most one of `edge`, `place` and `assign`
    place: str | None
    assign: Condition | None  # gives the person to whom the stage's tasks are escalated
    retry: Retries

    @property
    def is_target(self) -> bool:
        return not (self.edge or self.place or self.assign)

    @property
    def is_recorded(self) -> bool:
        """Whether the event that ends it says if it was met. The history of any other shows that by itself."""
        return self.of_workflow or self.count is not None or self.is_target


class EveryNode(TimerNode, frozen=True, kw_only=True):
    schedule: Recurrence
    zone: FieldNode | None  # the field that names the time zone, when it is not a literal
    until: Delay | None  # counted from the entry, exclusive
    max_fires: int | None
    place: str
    retry: Retries


Timer = TimeoutNode | EveryNode


class GuardNode(Named, frozen=True, kw_only=True):
    actions: frozenset[str]  # create, update, delete, publish, unpublish
    refs: tuple[Condition, ...]  # each gives a reference {type, id}, a list of them, `$self`, or null
    patterns: tuple[str, ...]  # of ids, with `*`
    types: frozenset[str]  # empty: those of the references
    predicate: Condition | None
    metadata: dict[str, Condition]


class StageNode(Named, frozen=True, kw_only=True):
    kind: StageKind
    was: tuple[str, ...]
    fields: dict[str, FieldNode]
    editable: dict[str, EditRule]  # further tests, by field name, on top of the field's own
    actions: dict[str, ActionNode]  # its own, outside any activity; the workflow's are in Graph.actions
    activities: dict[str, ActivityNode]
    triggers: tuple[ActionNode, ...]  # of all activities, in declaration order
    transitions: tuple[Edge, ...]
    timers: tuple[Timer, ...]  # its own, and then those of the workflow that apply here
    guards: tuple[GuardNode, ...]
    rules: tuple[RuleNode, ...] = ()  # the workflow's, and then its own
    clocked: tuple[tuple[str | None, Condition], ...]  # (activity, condition): cascade conditions that read $now
    place: str | None  # where an automatic stage's handler is found
    on_success: tuple[Edge, ...]
    on_error: tuple[Edge, ...]
    rollback: bool
    retry: Retries
    branches: dict[str, BranchNode] = {}
    join: int | Condition | None = None  # None: all. A condition may also give a number
    edges: tuple[Edge, ...]  # every way out of its own, for the checks and the diagrams

    @property
    def timeouts(self) -> list[TimeoutNode]:
        return [timer for timer in self.timers if isinstance(timer, TimeoutNode)]

    def all_actions(self) -> Iterator[ActionNode]:
        """The stage's own actions and those of its activities, triggers too."""
        yield from self.actions.values()
        for activity in self.activities.values():
            yield from activity.actions.values()


class Timing(Struct, frozen=True, kw_only=True):
    """When a schedule starts instances. It is stored with the schedule's state, under these names."""

    cron: str
    zone: str
    catch_up: Literal["all", "latest"]
    overlap: bool


class ScheduleNode(Struct, frozen=True, kw_only=True):
    timing: Timing
    label: str  # for people: `at 02:00 every day (Europe/Berlin)`
    data: dict[str, Any]
    tenants: tuple[str | None, ...]


class Owner(NamedTuple):
    """Whatever has fields and actions of its own: the workflow, a stage or an activity."""

    path: str  # in the document, as it begins that of a part: "", or "stages[review]."
    node: "Graph | StageNode | ActivityNode"
    visible: dict[str, FieldNode]  # the fields that its actions see


class Graph(Named, frozen=True, kw_only=True):
    """One version of a workflow."""

    version: str  # the content hash: 12 hex digits
    document: str  # canonical JSON without handlers' names; what is stored, and compiled again by other processes
    initial: str
    stages: dict[str, StageNode]
    fields: dict[str, FieldNode]
    actions: dict[str, ActionNode]  # offered in every stage that is not terminal
    effects: dict[str, EffectNode]
    subject: str | None  # the name of the subject field
    references: bool  # some field, in any scope, refers to the application's records
    start_requirements: tuple[RequirementNode, ...]
    rules: tuple[RuleNode, ...] = ()  # those that hold in every stage
    writes: dict[str, frozenset[str]] = {}  # by a handler's place, all that it may change. Absent: anything
    role_aliases: dict[str, tuple[str, ...]]  # required role (or "*") to the roles that fulfil it
    hold_on_null: bool
    tracks_decisions: bool  # it has an approval, or reads `$acted` or `$approvals`
    spawns: bool  # some action, trigger or stage starts children
    unique: tuple[str, ...] = ()  # the names of the unique fields
    restricted: tuple[tuple[str, EditRule], ...] = ()  # each field with `visible`, in any scope, and its test
    compensated: dict[str, Retries] = {}  # the places of the steps with `compensate`, and the policy for undoing each
    watched_effects: frozenset[str] = frozenset()  # those whose status a condition reads
    zone: ZoneInfo | None = None  # where its dates are; None is UTC
    schedule: ScheduleNode | None = None
    timers: tuple[Timer, ...] = ()  # the workflow's own
    records_deadlines: bool = False  # it has such timers, or a stage has one that `is_recorded`
    limits: dict[str, tuple[LimitNode, ...]] = {}  # by place
    people_fields: frozenset[str] = frozenset()  # those whose values say who may act, or who may not

    def owners(self) -> Iterator[Owner]:
        yield Owner("", self, self.fields)
        for stage in self.stages.values():
            path = f"stages[{stage.name}]."
            yield Owner(path, stage, self.visible_fields(stage.name))
            for name, activity in stage.activities.items():
                yield Owner(f"{path}activities[{name}].", activity, self.visible_fields(stage.name, name))

    def all_fields(self) -> Iterator[FieldNode]:
        return (field for owner in self.owners() for field in owner.node.fields.values())

    def all_actions(self) -> Iterator[ActionNode]:
        """The actions of every stage, triggers too, and then the workflow's own."""
        for stage in self.stages.values():
            yield from stage.all_actions()
        yield from self.actions.values()

    def all_branches(self) -> Iterator[BranchNode]:
        return (branch for stage in self.stages.values() for branch in stage.branches.values())

    def all_spawns(self) -> list[SpawnNode]:
        """The spawns of the workflow's actions, and its stages' branches."""
        return [*(action.spawn for action in self.all_actions() if action.spawn), *self.all_branches()]

    def callable_actions(self, name: str | None = None, activity: str | None = None) -> list[ActionNode]:
        """The actions for callers in any stage: all, or those with this name, or in this activity."""
        offered = (action for action in self.all_actions() if not action.when)
        return [action for action in offered if name in (None, action.name) and activity in (None, action.activity)]

    def action(self, stage: str, activity: str | None, name: str) -> ActionNode:
        """The action of that name.

        A stage's own action hides the workflow's of the same name. Raises `KeyError` if there is none.
        """
        node = self.stages[stage]
        if activity is None:
            return node.actions.get(name) or self.actions[name]
        return node.activities[activity].actions[name]

    def successor(self, stage: str) -> str | None:
        """The stage that has this name, or had it in another version."""
        if stage in self.stages:
            return stage
        return next((name for name, node in self.stages.items() if stage in node.was), None)

    def visible_fields(self, stage: str, activity: str | None = None) -> dict[str, FieldNode]:
        """The fields in scope, an inner name hiding an outer one. A past event may name a stage that is gone."""
        node = self.stages.get(stage)
        work = node.activities.get(activity or "") if node else None
        return self.fields | (node.fields if node else {}) | (work.fields if work else {})
