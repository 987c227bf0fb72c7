"""Finds the approvals that can be got around: by what a starter types in, or by changing what was approved."""

from collections.abc import Iterable, Iterator, Mapping

from stagework.definition.conditions.people import People, people_compared, people_given
from stagework.definition.graph import ActionNode, FieldNode, Graph
from stagework.errors import Problem

_NOBODY = People(frozenset(), has_starter=False)


def open_to_starter(graph: Graph) -> Iterator[Problem]:
    """Actions whose people the starter types in, and so can choose to be one of."""
    for path, owner, fields in graph.owners():
        yield from _in_task(path, owner.actions.values(), fields)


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


def votes_for_nothing(graph: Graph) -> Iterator[Problem]:
    """Votes that cover no field, and so outlast a change that a timer's handler makes while they are open."""
    given = [name for name, field in graph.fields.items() if field.input != "never"]
    for stage in graph.stages.values():
        places = [timer.place for timer in stage.timers if timer.place]
        changed = [name for name in given if any(name in graph.writes.get(place, given) for place in places)]
        for action in stage.all_actions() if changed else ():
            if action.quorum and not (action.covers or action.closes_empty):
                owner = f"activities[{action.activity}]." if action.activity else ""
                message = (
                    f"Its votes cover no field, so they still count after a timer's handler changes {changed[0]!r}."
                )
                remedy = "Name the fields that are voted on in `covers`."
                yield Problem(f"stages[{stage.name}].{owner}actions[{action.name}].covers", message, remedy)


def approved_as_copies(graph: Graph, children: Mapping[str, Graph]) -> Iterator[Problem]:
    """Fields that stay editable while a child approves its copy. `children` are the known workflows, by name."""
    for spawn in (action.spawn for action in graph.all_actions()):
        if spawn is None or spawn.workflow not in children:
            continue
        covered = {field.name for action in children[spawn.workflow].all_actions() for field in action.covers or ()}
        copies = [value for name, value in spawn.fields.items() if name in covered]
        for name, field in graph.fields.items():
            if _stays_editable(field) and any(name in value.fields for value in copies):
                message = f"{spawn.workflow!r} approves a copy of {name!r}, which can still be edited here afterwards."
                remedy = "Limit `editable` to the earlier stages, as in Var.stage == 'draft'."
                yield Problem(f"fields[{name}].editable", message, remedy)


def _stays_editable(field: FieldNode) -> bool:
    rule = field.editable
    return rule is not None and not (rule.when and "stage" in rule.when.variables)
