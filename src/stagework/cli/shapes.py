"""Finds the shapes by which typed values are read."""

from stagework.definition.graph import Graph
from stagework.values.shapes import Shape


def of_fields(graph: Graph, stage: str | None = None, activity: str | None = None) -> dict[str, Shape]:
    """The fields in scope, an inner name hiding an outer one."""
    nodes = graph.fields if stage is None else graph.visible_fields(stage, activity)
    return {name: node.shape for name, node in nodes.items()}


def of_edits(graph: Graph, stage: str, activity: str | None) -> dict[str, Shape]:
    """The fields that an edit can name. Without `activity`, a name means that of the first activity that has it."""
    shapes = of_fields(graph, stage, activity)
    if activity is None:
        for work in reversed(graph.stages[stage].activities.values()):
            shapes |= {name: node.shape for name, node in work.fields.items()}
    return shapes


def of_inputs(graph: Graph, stage: str, action: str, activity: str | None) -> dict[str, Shape]:
    """An action's inputs. It may be sent early, for a later stage, so every stage is asked; the present one wins."""
    here = graph.stages[stage]
    nodes = (*reversed(graph.callable_actions()), *here.all_actions(), *graph.actions.values(), *here.actions.values())
    meant = [node for node in nodes if node.name == action and activity in (None, node.activity)]
    return {name: one.shape for node in meant for name, one in node.inputs.items()}
