"""What conditions read, worked out only when they read it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from stagework.core.instance.children import branch_groups
from stagework.core.instance.facts import Documents
from stagework.core.instance.state import ChildGroup, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.people import decisions, directory, in_branches
from stagework.core.people.roster import Roster, assignees, main_action, task_actions
from stagework.core.wording import Private
from stagework.definition.conditions import Condition, truthy
from stagework.definition.graph import ActionNode, Edge, FieldNode
from stagework.values.durations import iso

INSTANCE = "stagework.instance"  # the record type of an instance itself
CHILD_STATUS = {"running": "active", "completed": "done", "aborted": "aborted"}

# The variables whose values anyone who sees the instance may know. Any other, such as the context, is for operators.
PUBLIC = frozenset(
    {"fields", "stored", "stage", "activity", "definition", "now", "self", "parent", "ancestors", "params"}
    | {"activities", "allActivitiesDone", "anyActivityFailed", "effectStatus", "childGroups", "subworkflows"}
    | {"branches", "branchGroups"}
    | {"actor", "attributes", "assigned", "identity()"}
    | {"starter", "assignee", "acted", "approvals", "managerOf", "inNameOf"}
)


class Variables(dict[str, Any]):
    __slots__ = ("activity", "condition", "turn")

    def __init__(self, turn: Turn, condition: Condition, activity: str | None = None) -> None:
        self.turn = turn
        self.condition = condition
        self.activity = activity

    def __missing__(self, name: str) -> Any:
        reader = READERS.get(name)
        value = self[name] = reader(self) if reader else None
        return value


def evaluate(turn: Turn, condition: Condition, activity: str | None = None, extra: Values | None = None) -> Any:
    variables = Variables(turn, condition, activity)
    if extra:
        variables.update(extra)
    return condition.evaluate(variables)


def holds(turn: Turn, condition: Condition | None, activity: str | None = None, extra: Values | None = None) -> bool:
    return condition is None or truthy(evaluate(turn, condition, activity, extra))


def readings(turn: Turn, condition: Condition, activity: str | None = None, extra: Values | None = None) -> Private:
    """Why a condition has its value: "score >= 5: score is 3".

    If it reads a hidden field or anything that is for operators, others get only its text.
    Even which part fails would tell a value.
    """
    variables = Variables(turn, condition, activity)
    variables.update(extra or {})
    found = "; ".join(condition.reasons(variables)) or condition.label
    reads_relatives = condition.dataset_types != frozenset()
    if (reads_relatives and _family_hides_fields(turn)) or _starts_with_hidden(turn, condition):
        found = condition.label
    return Private(found, found if is_public(turn, condition) else condition.label)


def _family_hides_fields(turn: Turn) -> bool:
    """Whether `*` holds a relative with a field that the reader, even an operator, does not see."""
    reader, root = turn.facts.reader or turn.actor, turn.state.root
    relatives = (state for state in turn.family.members.values() if state.root == root)
    return any(turn.field_rule.hidden(reader, state) for state in relatives)


def _starts_with_hidden(turn: Turn, condition: Condition) -> bool:
    """Whether a start's condition reads a hidden field.

    A start that is refused leaves no instance by whose rule to hide the value. A child's refusal may even be stored as
    its parent's incident.
    """
    return not turn.before.seq and any(map(condition.reads_field, turn.field_rule.restricted(turn.state)))


def is_public(turn: Turn, condition: Condition) -> bool:
    """Whether a condition reads neither what is for operators, nor a hidden field."""
    if any(map(condition.reads_field, turn.hidden_fields())):
        return False
    reads_records = bool(condition.documents) or condition.dataset_types != frozenset()
    return condition.variables <= PUBLIC and not reads_records


def choose(turn: Turn, edges: Iterable[Edge], extra: Values | None = None) -> Edge | None:
    """The first edge whose condition holds."""
    for edge in edges:
        if edge.when is None:
            return edge
        value = evaluate(turn, edge.when, None, extra)
        if truthy(value):
            return edge
        if value is None and edge.cause == "transition" and turn.graph.hold_on_null:
            break
    return None


def scoped_fields(turn: Turn) -> Iterator[tuple[FieldNode, Any]]:
    """Every field of every scope that exists now, with its value."""
    state, stage = turn.state, turn.graph.stages.get(turn.state.stage)
    scopes = [(turn.graph.fields, state.fields)]
    if stage:
        scopes.append((stage.fields, state.visit.fields))
        scopes += [(stage.activities[name].fields, work.fields) for name, work in state.visit.activities.items()]
    return ((node, values.get(name)) for nodes, values in scopes for name, node in nodes.items())


def references(turn: Turn) -> list[tuple[str, str]]:
    """The (type, id) of each record that the instance refers to."""
    found = []
    for node, value in scoped_fields(turn):
        if value and node.shape.lists_references:
            found += value
        elif value and node.shape.is_reference:
            found.append(value)
    return list(dict.fromkeys((ref["type"], ref["id"]) for ref in found))


def roster_of(turn: Turn, action: ActionNode) -> Roster:
    return Roster.of(turn, action, evaluate)


def _fields(variables: Variables) -> Values:
    turn, condition = variables.turn, variables.condition
    fields = turn.state.visible(variables.activity)
    for name in condition.documents:
        if ref := fields.get(name):
            [record] = turn.documents([(ref["type"], ref["id"])], condition.looks_into.get(name))
            fields = {**fields, name: record or {"_id": ref["id"], "_type": ref["type"]}}
    return fields


def _stored(variables: Variables) -> Values:
    state = variables.turn.state
    work = state.visit.activities.get(variables.activity or "")
    return {"workflow": state.fields, "stage": state.visit.fields, "activity": work.fields if work else {}}


def _activities(variables: Variables) -> list[Values]:
    state = variables.turn.state
    rows = []
    for name, work in state.visit.activities.items():
        optional = {
            "startedAt": None if work.hidden else iso(state.visit.entered_at),
            "completedAt": work.completed_at and iso(work.completed_at),
            "completedBy": work.completed_by,
            "firedActions": list(work.fired),
            "fields": work.fields,
        }
        rows.append({"name": name, "status": work.status} | {key: value for key, value in optional.items() if value})
    return rows


def _assigned(variables: Variables) -> bool:
    actor = variables.turn.actor
    users, roles = assignees(variables.turn, variables.activity)
    return actor is not None and (actor.id in users or not set(roles).isdisjoint(actor.roles))


def _assignee(variables: Variables) -> Values | None:
    """The one person whom the task is with. Outside any activity, that is the stage's own, or else its only one."""
    turn, activity = variables.turn, variables.activity
    if activity is None and not task_actions(turn, None):
        tasks = [name for name in turn.state.visit.active_activities() if task_actions(turn, name)]
        activity = tasks[0] if len(tasks) == 1 else None
    if not (actions := task_actions(turn, activity)) or (activity and activity not in turn.state.visit.activities):
        return None
    people = roster_of(turn, main_action(actions)).waiting_for
    people = assignees(turn, activity)[0] if people is None else people
    return directory.as_person(people[0]) if len(people) == 1 else None


def _child_groups(variables: Variables) -> list[Values]:
    return _group_rows(variables.turn.state, variables.turn.state.child_groups)


def _group_rows(state: State, groups: Iterable[tuple[ChildGroup, int]]) -> list[Values]:
    return [
        {
            "activity": group.activity,
            "action": group.action,
            "definition": group.definition,
            "current": group.visit == state.visit.number,
            "stage": group.stage,
            "status": CHILD_STATUS[group.status],
            "count": count,
        }
        for group, count in groups
    ]


def _waiting_groups(turn: Turn) -> list[Values]:
    """A row that waits for `at_once` counts as active, so that no join takes a pause between two for the end."""
    return [
        {"activity": None, "action": name, "definition": node.workflow, "current": True}
        | {"stage": None, "status": "active", "count": branch.waiting}
        for name, branch in turn.state.visit.branches.items()
        if branch.waiting and (node := turn.stage.branches.get(name))
    ]


def _branch_groups(variables: Variables) -> list[Values]:
    state = variables.turn.state
    return _group_rows(state, branch_groups(state)) + _waiting_groups(variables.turn)


def _branches(variables: Variables) -> list[Values]:
    """This visit's branches, in the order of their declaration, and then of their rows."""
    turn, state = variables.turn, variables.turn.state
    names = {group.action for group, _ in branch_groups(state)}
    started = [
        (link.position, child)
        for child in (turn.children() if names else ())
        if (link := child.link) and link.is_branch and link.visit == state.visit.number and link.action in names
    ]
    rows = _child_rows(state, [child for _, child in sorted(started, key=itemgetter(0))])
    for group in _waiting_groups(turn):
        rows += [group] * group.pop("count")
    order = list(turn.stage.branches)
    return sorted(rows, key=lambda row: order.index(row["action"]))


def _child_rows(state: State, children: list[State]) -> list[Values]:
    return [
        {
            "_id": child.id,
            "rowKey": link.row,
            "activity": link.activity,
            "action": link.action,
            "definition": child.workflow,
            "current": link.visit == state.visit.number,
            "stage": child.stage,
            "status": CHILD_STATUS[child.status],
            "spawnedAt": iso(child.started_at),
        }
        for child in children
        if (link := child.link)
    ]


def _dataset(variables: Variables) -> list[Values]:
    """In a condition, `*` is the instance, its ancestors, its running children and the records that it refers to."""
    turn = variables.turn
    family = [turn.state, *turn.ancestors(), *(child for child in turn.children() if child.status == "running")]
    found = turn.documents(references(turn), paths=frozenset())
    return [*map(_as_document, family), *filter(None, found)]


def _as_document(state: State) -> Values:
    about = {"definition": state.workflow, "stage": state.stage, "fields": state.visible()}
    return {"_id": state.id, "_type": INSTANCE, **about}


def whole_store(turn: Turn, query: Condition) -> Values:
    """In a field's seed and a spawn's rows, `*` is all the application's records."""
    types = query.dataset_types
    return {} if types == frozenset() else {"*": turn.facts.ask(Documents(types, turn.graph.zone))}


READERS: dict[str, Callable[[Variables], Any]] = {
    "fields": _fields,
    "stored": _stored,
    "stage": lambda v: v.turn.state.stage or None,
    "activity": lambda v: v.activity,
    "definition": lambda v: v.turn.graph.name,
    "now": lambda v: iso(v.turn.now),
    "self": lambda v: v.turn.state.id,
    "parent": lambda v: v.turn.state.link and v.turn.state.link.ancestors[-1],
    "ancestors": lambda v: list(v.turn.state.link.ancestors) if v.turn.state.link else [],
    "context": lambda v: v.turn.state.context,
    "activities": _activities,
    "allActivitiesDone": lambda v: all(w.status in ("done", "skipped") for w in v.turn.state.visit.activities.values()),
    "anyActivityFailed": lambda v: any(w.status == "failed" for w in v.turn.state.visit.activities.values()),
    "effectStatus": lambda v: v.turn.state.visit.effect_status,
    "error": lambda v: v.turn.state.visit.error,
    "effects": lambda v: v.turn.state.effects,
    "childGroups": _child_groups,
    "subworkflows": lambda v: _child_rows(v.turn.state, v.turn.children()),
    "branchGroups": _branch_groups,
    "branches": _branches,
    "actor": lambda v: v.turn.actor and v.turn.actor.to_dict(),
    "attributes": lambda v: v.turn.actor and v.turn.actor.attributes,
    "assigned": _assigned,
    "starter": lambda v: decisions.starter(v.turn),
    "assignee": _assignee,
    "acted": lambda v: in_branches.acted_so_far(v.turn),
    "approvals": lambda v: decisions.acted(v.turn, standing=True),
    "managerOf": lambda v: partial(directory.manager_of, v.turn),
    "identity()": lambda v: v.turn.actor and v.turn.actor.id,
    "*": _dataset,
}
