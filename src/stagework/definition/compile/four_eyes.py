"""Finds the approvals that a starter can defeat by what they type in at the start."""

from collections.abc import Iterable, Iterator, Mapping

from stagework.definition.conditions.people import People, people_compared, people_given
from stagework.definition.graph import ActionNode, FieldNode, Graph
from stagework.errors import Problem

_NOBODY = People(frozenset(), has_starter=False)


def open_to_starter(graph: Graph) -> Iterator[Problem]:
    yield from _in_task("", graph.actions.values(), graph.fields)
    for stage in graph.stages.values():
        path = f"stages[{stage.name}]."
        yield from _in_task(path, stage.actions.values(), graph.visible_fields(stage.name))
        for work in stage.activities.values():
            fields = graph.visible_fields(stage.name, work.name)
            yield from _in_task(f"{path}activities[{work.name}].", work.actions.values(), fields)


def _in_task(path: str, actions: Iterable[ActionNode], fields: Mapping[str, FieldNode]) -> Iterator[Problem]:
    """Actions that name the same people are judged together, since a starter may well reject their own case."""
    typed = {name for name, field in fields.items() if field.input == "anyone"}
    rules = [(action, _people_by_key(action)) for action in actions if not action.when]
    settled = {action.names.text for action, people in rules if action.names and _has_starter(people)}
    for action, people in rules:
        for key, some in () if _has_starter(people) else people.items():
            naming = action.names.text if action.names and key != "exclude" else None
            if naming in settled or not (names := sorted(some.fields & typed)):
                continue
            if naming:
                settled.add(naming)
            message = f"Whoever starts the instance gives {names[0]!r}, and so can let themselves {action.name!r}."
            remedy = "Put Var.starter in `exclude`. If the starter may act, name them by Var.starter too."
            yield Problem(f"{path}actions[{action.name}].{key}", message, remedy)


def _people_by_key(action: ActionNode) -> dict[str, People]:
    return {
        "by": people_given(action.by.text) if action.by else _NOBODY,
        "exclude": people_given(action.exclude.text) if action.exclude else _NOBODY,
        "filter": people_compared(action.filter.text) if action.filter else _NOBODY,
    }


def _has_starter(people: Mapping[str, People]) -> bool:
    """Whether an action bars the starter, or allows them on purpose."""
    return any(some.has_starter for some in people.values())
