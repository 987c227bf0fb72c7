"""Works out which fields each approval is for, and which fields name people. Both take the whole workflow to know."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from stagework.definition.compile.people import holds_only_people
from stagework.definition.conditions import Condition
from stagework.definition.conditions.people import people_given
from stagework.definition.graph import ActionNode, FieldNode, Graph, SetStatus, Write

Fields = Mapping[str, FieldNode]


def complete(graph: Graph) -> Graph:
    """The graph with the default `covers` of its approvals filled in, and with `people_fields`."""
    suppliers = defaultdict(list)
    for action in graph.all_actions():
        for field in supplied_by(action):
            suppliers[field.name].append(action)
    naming = set()
    for _, owner, fields in graph.owners():
        for name, action in owner.actions.items():
            if action.is_approval and action.covers is None:
                owner.actions[name] = replace(action, covers=tuple(_default_covers(action, fields, suppliers)))
            naming |= _people_fields((action.names, action.exclude), fields)
    for stage in graph.stages.values():
        naming |= _people_fields((timer.assign for timer in stage.timeouts), graph.visible_fields(stage.name))
    return replace(graph, people_fields=frozenset(naming))


def supplied_by(action: ActionNode) -> list[FieldNode]:
    """The fields to which the action's caller gives a value."""
    accepted = [given.field for given in action.inputs.values() if given.field]
    return accepted + [op.field for op in action.ops if isinstance(op, Write) and op.kind == "set" and op.reads_input]


def _default_covers(
    action: ActionNode, fields: Fields, suppliers: Mapping[str, list[ActionNode]]
) -> Iterator[FieldNode]:
    """All that a person can supply, but for who is asked, and for the approver's own remarks."""
    asked = _people_fields([action.by], fields)
    own = {field.name for field in supplied_by(action)}
    for name, field in fields.items():
        is_supplied = field.required or field.input == "anyone" or field.editable or name in suppliers
        if is_supplied and name not in asked and not (name in own and _is_remark(field, suppliers[name])):
            yield field


def _is_remark(field: FieldNode, suppliers: list[ActionNode]) -> bool:
    """Free text that is only given along with a decision. Were it covered, each vote's would drop the one before."""
    is_free_text = field.shape.rules.is_free_text and not field.shape.choices
    return is_free_text and not (field.required or field.editable) and all(map(_ends_its_task, suppliers))


def _ends_its_task(action: ActionNode) -> bool:
    return bool(action.routes) or any(isinstance(op, SetStatus) for op in action.ops)


def _people_fields(expressions: Iterable[Condition | None], fields: Fields) -> set[str]:
    given = {name for one in expressions if one and one.fields for name in people_given(one.text).fields}
    return {name for name in given if name in fields and holds_only_people(fields[name].shape)}
