"""Starting an instance, and the requirements that a start must meet."""

from stagework.core import reasons
from stagework.core.fields.unique import require_unique
from stagework.core.instance.facts import OtherInstances
from stagework.core.instance.history import Cause
from stagework.core.instance.state import State, Values
from stagework.core.instance.turn import Turn
from stagework.core.people.fields import require_eligible
from stagework.core.stages.visits import enter, seed_fields
from stagework.core.variables import holds, readings
from stagework.definition.graph import RequirementNode
from stagework.values.durations import iso


def start(turn: Turn, fields: Values) -> None:
    state, graph, data = turn.state, turn.graph, turn.program.data
    if data and data.hinted:
        fields, state.hints = data.split_hints(fields)
    if graph.start_requirements and not state.link:
        for requirement in graph.start_requirements:
            _require_met(turn, requirement, fields, "start")
    state.started_at = turn.now
    if not state.link:
        state.starter = _as_starter(turn)
    event = turn.open_event(Cause.START, graph.name)
    event.input = state.context or None
    if len(fields) == len(graph.fields):
        state.fields = fields
    else:
        seed_fields(turn, graph.fields.values(), fields)
    for node in graph.fields.values() if turn.facts.people.has_directory else turn.program.limiting_roles:
        if node.name in fields:
            require_eligible(turn, node, fields[node.name], None)
    event.fields, event.hints = state.fields, state.hints
    if graph.unique:
        require_unique(turn)
    enter(turn, graph.initial)


def _as_starter(turn: Turn) -> Values:
    """The actor as the starter is stored.

    Without a directory, the starter's own word is all that will ever be known of their manager.
    """
    if (actor := turn.actor) is None:
        return {}
    starter = {"kind": actor.kind, "id": actor.id}
    return starter | {"manager": actor.manager} if actor.manager and not turn.facts.people.has_directory else starter


def require_room_to_reopen(turn: Turn) -> None:
    """A finished instance that runs again counts as a start, for the requirements that are about other instances."""
    for requirement in () if turn.state.link else turn.graph.start_requirements:
        if requirement.when is None or requirement.when.dataset_types != frozenset():
            _require_met(turn, requirement, turn.state.fields, "run again")


def _require_met(turn: Turn, requirement: RequirementNode, fields: Values, verb: str) -> None:
    graph, state, why = turn.graph, turn.state, None
    if when := requirement.when:
        everything = OtherInstances(state.id, None, None, state.tenant)
        others = [] if when.dataset_types == frozenset() else turn.facts.ask(everything)
        extra = {"fields": fields, "*": [_as_row(turn, other) for other in others]}
        why = None if holds(turn, when, None, extra) else readings(turn, when, None, extra).value
    elif subject := fields.get(graph.subject or ""):
        others = turn.facts.ask(OtherInstances(state.id, graph.name, (subject["type"], subject["id"]), state.tenant))
        rivals = [other.id for other in others if other.status == "running"]
        if rivals:  # the id would tell which instance has a hidden subject
            rival = "another instance" if graph.subject in turn.field_rule.restricted(state) else rivals[0]
            why = f"{rival} is still running on this subject"
    if why:
        raise reasons.START_REQUIREMENT_UNMET(
            workflow=graph.name, doing=verb, requirement=requirement.name, readings=why
        )


def _as_row(turn: Turn, other: State) -> Values:
    """Another instance, as a start requirement reads it in `*`."""
    subject = other.fields.get(turn.facts.programs[other.version].graph.subject or "")
    completed_at = None if other.status == "running" else iso(other.updated_at)
    return {"definition": other.workflow, "subject": subject and subject["id"], "completedAt": completed_at}
