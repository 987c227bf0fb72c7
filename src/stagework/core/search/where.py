"""Compiling the condition of a search, and refusing what a search may not read or a request may not cost."""

from collections.abc import Iterator
from dataclasses import replace

from stagework.core import reasons
from stagework.definition.conditions import Condition, Environment, compile_condition
from stagework.definition.conditions.source import Source
from stagework.definition.graph import Graph
from stagework.errors import Problem
from stagework.groq import nodes as n

PUBLIC_VARIABLES = frozenset({"fields", "stage", "definition", "self", "parent", "starter", "now"})
MAX_REQUEST = 2_000  # characters in a condition from a request

# Their results can be far larger than their arguments, or their work far greater.
_COSTLY_CALLS = ("array::join", "string::split", "path", "diff::changedAny", "diff::changedOnly", "references")


def compile_where(
    text: str, graph: Graph, *, from_request: bool, with_context: bool
) -> tuple[Condition, list[Problem]]:
    """The condition over a workflow's fields, and the faults that it has for that workflow."""
    if from_request and len(text) > MAX_REQUEST:
        raise reasons.WHERE_INVALID(fault=f"It is longer than {MAX_REQUEST:,} characters. Shorten it.")
    problems: list[Problem] = []
    environment = Environment(
        fields={name: node.shape for name, node in graph.fields.items()},
        variables=PUBLIC_VARIABLES | {"context"} if with_context else PUBLIC_VARIABLES,
        predicates={},
        zone=graph.zone,
        what="a search",
        load_documents=False,
    )
    condition = compile_condition(text, environment, "where", problems)
    source = replace(condition.source, problems=problems)  # its own list was read when compiling ended
    for node in n.walk(source.tree):
        if isinstance(node, n.Everything | n.Dereference):
            source.report(node, "A search cannot read the application's records.", "Compare a reference's id.")
    if "managerOf" in condition.variables:
        source.report(source.tree, "A search cannot read the directory.", "Compare the starter's id.")
    for node in _costly(source) if from_request and not problems else ():
        source.report(node, f"A request cannot ask for {source.quote(node)}.", "Compare fields with constants.")
    return condition, problems


def _costly(source: Source) -> Iterator[n.Node]:
    """The parts whose work could grow faster than the size of the instance."""
    for node in n.walk(source.tree):
        match node:
            case n.Spread() | n.Object() | n.Order() | n.Arithmetic("**"):
                yield node
            case n.Call(name) if name in _COSTLY_CALLS:
                yield node
            case n.Arithmetic("+") if not source.of(node).shape.has_order or source.of(node).shape.family == "string":
                yield node
            case n.Compare("match", _, pattern) if not _is_written_out(pattern):
                yield node
            case n.Array() if not _is_written_out(node):
                yield node
            case n.Filter(condition):  # evaluated for each member of a list, so it may read only that member
                yield from filter(_reads_beyond_row, n.walk(condition))


def _is_written_out(node: n.Node) -> bool:
    return not any(isinstance(part, n.Variable | n.Name | n.This) for part in n.walk(node))


def _reads_beyond_row(node: n.Node) -> bool:
    return isinstance(node, n.Parent) or (isinstance(node, n.Variable) and node.name != "now")
