"""The rules between a workflow and those that it spawns."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from stagework.definition.conditions.decisions import actions_read
from stagework.definition.document.problems import ProblemLog
from stagework.definition.graph import BranchNode, Graph, SpawnNode
from stagework.errors import DefinitionError, suggest
from stagework.values.shapes import Shape


def check_spawns(graphs: Iterable[Graph]) -> None:
    """Raises `DefinitionError` unless each spawn fits a child among `graphs`. A pinned version is not checked."""
    known = {graph.name: graph for graph in graphs}
    log = ProblemLog()
    order: TopologicalSorter[str] = TopologicalSorter()
    for parent in known.values():
        for path, spawn in spawns_of(parent):
            where = f"{parent.name}: {path}"
            if spawn.version is None and spawn.workflow in known:
                check_spawn(spawn, known[spawn.workflow], where, log)
                order.add(parent.name, spawn.workflow)
            elif spawn.version is None:
                message = f"There is no workflow given to the engine named {spawn.workflow!r}."
                remedy = "Add it to the engine's workflows, or on the command line, give its file too."
                if others := [name for name in known if name != parent.name]:
                    remedy = f"{suggest(spawn.workflow, others)} {remedy}"
                log.add(f"{where}.definition", message, remedy)
    try:
        order.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        log.add(cycle[0], f"Workflows spawn each other without end: {' → '.join(cycle)}.", "Loop within one.")
    if not log.problems:
        for parent in known.values():
            _check_actions_read(parent, known, log)
    if log.problems:
        raise DefinitionError(log.problems, "The set of workflows")


def _check_actions_read(parent: Graph, known: dict[str, Graph], log: ProblemLog) -> None:
    """Reports each action in `$acted` that no branch has. A misspelt name in `exclude` would bar nobody."""
    family = [parent]
    for graph in family:
        for branch in graph.all_branches():
            if branch.version is not None:
                return
            if not any(known[branch.workflow] is one for one in family):
                family.append(known[branch.workflow])
    names = sorted({action.name for graph in family for action in graph.callable_actions()})
    for name in sorted(actions_read(parent.document).difference(names)) if len(family) > 1 else ():
        log.unknown(f"{parent.name}: $acted.{name}", "action here or in a branch named", name, names)


def spawns_of(graph: Graph) -> Iterator[tuple[str, SpawnNode]]:
    """Every spawn in a workflow, with its path."""
    for path, owner, _ in graph.owners():
        yield from ((f"{path}actions[{name}].spawn", one.spawn) for name, one in owner.actions.items() if one.spawn)
    for stage in graph.stages.values():
        yield from ((f"stages[{stage.name}].branches[{at}]", one) for at, one in enumerate(stage.branches.values()))


def check_spawn(spawn: SpawnNode, child: Graph, path: str, log: ProblemLog) -> None:
    branch = spawn if isinstance(spawn, BranchNode) else None
    inputs = [name for name, field in child.fields.items() if branch or field.input != "never"]
    for name in spawn.fields:
        if name not in inputs:
            log.unknown(f"{path}.with.{name}", f"input of {child.name!r} named", name, inputs)
    for name, field in child.fields.items():
        if field.required and name not in spawn.fields and not (branch and branch.passes_on(field)):
            log.add(f"{path}.with", f"{child.name!r} requires {name!r}.", "Give it a value here.")
    if branch:
        _check_passed_on(branch, child, path, log)
        _check_outputs(branch, child, path, log)


def _check_passed_on(branch: BranchNode, child: Graph, path: str, log: ProblemLog) -> None:
    for field in filter(branch.passes_on, child.fields.values()):
        if not _fits(given := branch.offered[field.name].shape, field.shape):
            message = f"{field.name!r} is {_noun(given)} here, but {_noun(field.shape)} in {child.name!r}."
            remedy = "Give both one type, rename one, or give the branch's its own value in `with_` ('null' for none)."
            log.add(path, message, remedy)


def _check_outputs(branch: BranchNode, child: Graph, path: str, log: ProblemLog) -> None:
    for field, source in branch.outputs:
        where = f"{path}.outputs.{field.name}"
        if source not in child.fields:
            log.unknown(where, f"field of {child.name!r} named", source, child.fields)
            continue
        given = child.fields[source].shape
        given = Shape("list", item=given) if branch.for_each else given
        if not _fits(given, field.shape):
            message = f"The output {source!r} is {_noun(given)}, but {field.name!r} holds {_noun(field.shape)}."
            log.add(where, message, "Change one of the types.")


def _fits(given: Shape, target: Shape) -> bool:
    """Whether the values of one shape are meant for the other. Bounds and choices are tested when they are written."""
    if given.is_list and target.is_list:
        return _fits(given.member, target.member)
    if "any" in (given.family, target.family) or target.rules.has_short_forms:
        return True
    is_number = (given.family, target.family) == ("number", "decimal")
    return is_number or (given.family == target.family and (given.kind == "file") == (target.kind == "file"))


def _noun(shape: Shape) -> str:
    return f"a list, each {_noun(shape.item)}" if shape.is_list and shape.item else shape.rules.noun
