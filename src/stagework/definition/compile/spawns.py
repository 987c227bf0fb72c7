"""The rules between a workflow and those that it spawns."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from stagework.definition.document.problems import ProblemLog
from stagework.definition.graph import Graph, SpawnNode
from stagework.errors import DefinitionError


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
                log.unknown(f"{where}.definition", "workflow given to the engine named", spawn.workflow, known)
    try:
        order.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        log.add(cycle[0], f"Workflows spawn each other without end: {' → '.join(cycle)}.", "Loop within one.")
    if log.problems:
        raise DefinitionError(log.problems, "The set of workflows")


def spawns_of(graph: Graph) -> Iterator[tuple[str, SpawnNode]]:
    """Every spawn in a workflow, with its path."""
    owners = {"": graph.actions}
    for stage in graph.stages.values():
        owners[f"stages[{stage.name}]."] = stage.actions
        owners |= {f"stages[{stage.name}].activities[{name}].": work.actions for name, work in stage.activities.items()}
    for path, actions in owners.items():
        yield from ((f"{path}actions[{name}].spawn", action.spawn) for name, action in actions.items() if action.spawn)


def check_spawn(spawn: SpawnNode, child: Graph, path: str, log: ProblemLog) -> None:
    inputs = [name for name, field in child.fields.items() if field.input != "never"]
    for name in spawn.fields:
        if name not in inputs:
            log.unknown(f"{path}.with.{name}", f"input of {child.name!r} named", name, inputs)
    for name, field in child.fields.items():
        if field.required and name not in spawn.fields:
            log.add(f"{path}.with", f"{child.name!r} requires {name!r}.", "Give it a value here.")
