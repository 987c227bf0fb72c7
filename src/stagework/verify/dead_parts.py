"""The actions, transitions and timeouts of a workflow, and why one of them can never be taken."""

from collections.abc import Collection
from typing import NamedTuple

from stagework.definition.graph import ActionNode, Edge, Graph, TimeoutNode
from stagework.verify.model.model import question_name

_REFUSALS = {
    "forbidden": "nobody is allowed to perform it",
    "rule-broken": "it would break a rule",
    "invalid-value": "a field refuses what it writes",
}


class Part(NamedTuple):
    stage: str | None  # None for one of the workflow's own
    node: ActionNode | Edge | TimeoutNode
    conditions: list[str]  # the labels of those that must hold


def parts_to_take(graph: Graph) -> dict[str, Part]:
    """By their names in the results."""
    found = {f"{graph.name}.{name}": Part(None, action, _needs(action)) for name, action in graph.actions.items()}
    for stage in graph.stages.values():
        for action in stage.all_actions():
            requirements = stage.activities[action.activity].requirements if action.activity else ()
            labels = [one.when.label for one in requirements if one.when and not action.when] + _needs(action)
            found[question_name(graph, stage.name, action.name, action.activity)] = Part(stage.name, action, labels)
        for edge in stage.transitions:
            found[f"{stage.name}.{edge.name}"] = Part(stage.name, edge, [edge.when.label] if edge.when else [])
        for timer in stage.timeouts:
            if not timer.is_target:
                owner = None if timer.of_workflow else stage.name
                found[f"{owner or graph.name}.{timer.name}"] = Part(owner, timer, [])
    return found


def _needs(action: ActionNode) -> list[str]:
    labels = [one.label for one in (action.when, action.filter) if one]
    routes = [edge.when.label for edge in action.routes if edge.when]
    return [*labels, " or ".join(routes)] if routes and len(routes) == len(action.routes) else labels


def why_dead(part: Part, reached: Collection[str], refusals: Collection[str]) -> str:
    """`reached` are the stages in which an instance can rest, and `refusals` the codes that the action has met."""
    needs = " and ".join(f"`{label}`" for label in part.conditions)
    if part.stage is not None and part.stage not in reached:
        if isinstance(part.node, Edge) and needs:
            return f"No instance comes to {part.stage!r} with {needs}, or an earlier transition takes it."
        return f"No instance reaches {part.stage!r} and stays there."
    if isinstance(part.node, TimeoutNode):
        unset = f", or {part.node.field.name!r} is never set" if part.node.field else ""
        return f"The instance always moves on before it is due{unset}, or it would break a rule."
    causes = [f"no instance there can have {needs}"] if needs else []
    causes += [words for code, words in _REFUSALS.items() if code in refusals]
    if isinstance(part.node, Edge):
        causes.append("an earlier transition takes it, or it would break a rule")
    elif part.node.quorum:
        causes.append("it never gets its votes")
    text = ", or ".join(causes) or "its activity is never open when it could be taken"
    return f"{text[0].upper()}{text[1:]}."
