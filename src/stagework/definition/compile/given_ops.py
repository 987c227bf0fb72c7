"""Ops that come with a call, as those of `complete_effect` do, and not from a definition."""

from typing import Any

from stagework.definition.compile.namespace import CALLER, Namespace
from stagework.definition.compile.values import ValueCompiler
from stagework.definition.compile.writes import lower_writes
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.size import Unreadable, check_size
from stagework.definition.document.specs import Json
from stagework.definition.document.writes import OP
from stagework.definition.graph import Graph, Scope, SetStatus, StageNode, Write
from stagework.errors import InvalidInput


def read_ops(ops: Any) -> list[Json]:
    """Field ops in their normal spelling, which is JSON."""
    if ops is None:
        return []
    if not isinstance(ops, list | tuple):
        raise InvalidInput(f"`ops` is a list, such as [Op.set('note', 'sent')], not {type(ops).__name__}.")
    try:
        check_size(ops)
    except Unreadable as error:
        raise InvalidInput(f"ops: {error.problem.message}") from None
    log = ProblemLog()
    read = [OP.read(op, f"ops[{index}]", log) for index, op in enumerate(ops)]
    if log.problems:
        raise InvalidInput(" ".join(map(str, log.problems)))
    if any(op["type"] == "status.set" for op in read):
        raise InvalidInput("These ops can only change fields. To finish an activity, give it a trigger.")
    return read


def lower_given_ops(graph: Graph, stage: str, ops: list[Json]) -> tuple[Write | SetStatus, ...]:
    """Lowers a call's ops as an action's are. They reach the workflow's fields and those of one stage."""
    log = ProblemLog()
    namespace = Namespace(log, "", graph.stages, graph.role_aliases, {})
    owners: dict[Scope, Graph | StageNode] = {"workflow": graph, "stage": graph.stages[stage]}
    for scope, owner in owners.items():
        namespace = namespace.inside(scope, owner.name)
        for field in owner.fields.values():
            namespace.declare(field)
    writes = lower_writes(ValueCompiler(namespace, "an op", CALLER), {"ops": ops}, "", None, ())
    if log.problems:
        raise InvalidInput(" ".join(map(str, log.problems)), code="invalid-value")
    return writes
