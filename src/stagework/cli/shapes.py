"""Finds the shapes by which typed values are read."""

from stagework.core.permissions import stage_actions
from stagework.definition.graph import Graph
from stagework.definition.shapes import Shape


def of_fields(graph: Graph, stage: str | None = None, activity: str | None = None) -> dict[str, Shape]:
    """The fields in scope, an inner name hiding an outer one."""
    nodes = dict(graph.fields)
    if stage is not None:
        work = graph.stages[stage].activities.get(activity or "")
        nodes |= graph.stages[stage].fields | (work.fields if work else {})
    return {name: node.shape for name, node in nodes.items()}


def of_inputs(graph: Graph, stage: str, action: str, activity: str | None) -> dict[str, Shape]:
    """An action that is sent early belongs to a later stage, so every stage is asked, and the present one wins."""
    everywhere = [node for one in graph.stages.values() for node in stage_actions(one)]
    here = graph.stages[stage]
    nodes = (*reversed(everywhere), *stage_actions(here), *graph.actions.values(), *here.actions.values())
    meant = [node for node in nodes if node.name == action and activity in (None, node.activity)]
    return {name: one.shape for node in meant for name, one in node.inputs.items()}
