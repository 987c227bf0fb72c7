"""Lowers `visible=`, and finds the places where a definition copies a hidden field's value into view."""

from collections.abc import Iterable, Iterator, Mapping

from stagework.definition.compile.namespace import Namespace
from stagework.definition.compile.timers import timer_path
from stagework.definition.conditions import Condition
from stagework.definition.document.specs import Json
from stagework.definition.graph import ActionNode, BranchNode, EditRule, FieldNode, Graph, Write
from stagework.errors import Problem

# What an instance's row and the reader can answer, since the test is made for every row of a list.
READABLE = frozenset({"fields", "stage", "context", "starter", "actor", "attributes"})


def visibility(namespace: Namespace, rule: Json, path: str) -> EditRule:
    """Lowers a field's `visible`.

    The test holds in the history too, when a stage's fields are gone. So it reads only the workflow's own.
    """
    when = None
    if rule["when"] != "true":
        shapes = {name: node.shape for name, node in namespace.scopes["workflow"].items()}
        when = namespace.condition(rule["when"], path, "`visible`", READABLE, fields=shapes, load_documents=False)
        if "managerOf" in when.variables or when.dataset_types != frozenset():
            remedy = "Copy what it needs into a field, or give it in the actor's attributes."
            namespace.log.add(path, "`visible` cannot read the directory or the application's records.", remedy)
    return EditRule(roles=namespace.roles(rule.get("roles")), when=when)


def exposures(graph: Graph, children: Mapping[str, Graph]) -> Iterator[Problem]:
    """The findings on hidden values that come into view. `children` are the known spawned workflows, by name."""
    if not (graph.restricted or graph.spawns):
        return
    for path, owner, _ in graph.owners():
        for name, field in owner.fields.items():
            yield from _copied(graph, [field.seed], field, f"{path}fields[{name}]", f"the field {name!r}")
        for name, action in owner.actions.items():
            yield from _in_action(graph, children, action, f"{path}actions[{name}]")
    for stage in graph.stages.values():
        for position, branch in enumerate(stage.branches.values()):
            path = f"stages[{stage.name}].branches[{position}]"
            yield from _in_branch(graph, children.get(branch.workflow), branch, path)
        for timer in stage.timeouts:
            path = timer_path(stage, timer)
            yield from _copied(graph, [timer.count], None, path, "a deadline")
            if timer.field and timer.field.visible:
                yield _exposed(path, timer.field.name, "a deadline")
        for guard in stage.guards:
            shown = (*guard.refs, *guard.metadata.values())
            yield from _copied(graph, shown, None, f"stages[{stage.name}].guards[{guard.name}]", "a guard")


def _in_action(graph: Graph, children: Mapping[str, Graph], action: ActionNode, path: str) -> Iterator[Problem]:
    for op in action.ops:
        if isinstance(op, Write):
            yield from _copied(graph, [op.value], op.field, path, f"the field {op.field.name!r}")
    for effect in action.effects:
        yield from _copied(graph, effect.bindings.values(), None, path, f"the input of effect {effect.name!r}")
    yield from _copied(graph, [action.names], None, path, "the list of people whom the task is for")
    if action.quorum and isinstance(needed := action.quorum.needed, Condition):
        yield from _copied(graph, [needed], None, path, "the number of votes that are needed")
    if spawn := action.spawn:
        fields = children[spawn.workflow].fields if spawn.workflow in children else {}
        for name, value in spawn.fields.items():
            sources = [value, spawn.for_each if "row" in value.variables else None]
            yield from _copied(graph, sources, fields.get(name), path, f"the field {name!r} of {spawn.workflow!r}")
        yield from _copied(graph, spawn.context.values(), None, path, f"the context of {spawn.workflow!r}")


def _in_branch(graph: Graph, child: Graph | None, branch: BranchNode, path: str) -> Iterator[Problem]:
    """The exposures in a branch. A child's field without its own `visible` hides its value as the parent does."""
    yield from _copied(graph, branch.context.values(), None, path, f"the context of {branch.workflow!r}")
    for field in child.fields.values() if child else ():
        for name, test in graph.restricted if field.visible else ():
            if name in branch.sources_of(field) and not _is_as_strict(field.visible, test):
                yield _exposed(path, name, f"the field {field.name!r} of {branch.workflow!r}")
    for target, source in branch.outputs:
        given = child.fields.get(source) if child else None
        tests = [test for name, test in graph.restricted if given and name in branch.sources_of(given)]
        if given and given.visible:
            tests = [given.visible]
        if not all(_is_as_strict(target.visible, test) for test in tests):
            yield _exposed(f"{path}.outputs.{target.name}", source, f"the field {target.name!r}")


def _copied(
    graph: Graph, values: Iterable[Condition | None], target: FieldNode | None, path: str, where: str
) -> Iterator[Problem]:
    read = [one for one in values if one]
    for name, test in graph.restricted:
        if any(one.reads_field(name) for one in read) and not (target and _is_as_strict(target.visible, test)):
            yield _exposed(path, name, where)


def _is_as_strict(test: EditRule | None, other: EditRule) -> bool:
    """Whether whoever passes the first test evidently passes the other."""
    if test is None:
        return False
    has_roles = other.roles is None or (test.roles is not None and test.roles.holders <= other.roles.holders)
    return has_roles and (other.when is None or (test.when is not None and test.when.text == other.when.text))


def _exposed(path: str, field: str, where: str) -> Problem:
    message = f"The hidden field {field!r} goes into {where}, which its `visible` does not cover."
    remedy = "Leave it out, or give a field that takes it the same `visible`, unless that is meant."
    return Problem(path, message, remedy)
