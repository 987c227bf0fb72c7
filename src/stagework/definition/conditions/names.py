"""Checks that every variable, bare name and function in a text can be read where the text stands."""

from stagework.definition.conditions.site import BUILT_IN, INTERNAL
from stagework.definition.conditions.source import Source
from stagework.errors import suggest
from stagework.groq import nodes as n
from stagework.groq.functions import FUNCTIONS

_WHERE = {
    "actor": "No caller is present then. Store the actor in a field when they act, and read that.",
    "attributes": "No caller is present then. Use it in the filter of a caller's action.",
    "assigned": "No caller is present then. Use it in the filter of a caller's action.",
    "params": "Only the action that takes the params can. Store the param in a field, and read that.",
    "row": "Only an op's `where` and a spawn's `with` have a row.",
}
_PYTHON = {"True": "true", "False": "false", "None": "null"}


def check_names(source: Source) -> None:
    pending = [(source.tree, 0)]
    while pending:
        node, depth = pending.pop()
        match node:
            case n.Variable():
                _check_variable(source, node)
            case n.Name() if depth == 0:
                _check_bare(source, node)
            case n.This() if depth == 0:
                _check_root(source, node)
            case n.Parent(levels) if levels >= depth:
                _check_root(source, node)
            case n.Call(name) if name in FUNCTIONS:
                _check_call(source, node, depth)
        depth += isinstance(node, n.SCOPES)
        pending += [(child, depth) for child in reversed(n.children(node))]


def _check_variable(source: Source, node: n.Variable) -> None:
    site, name = source.site, node.name
    if name in site.variables or (name in site.predicates and not source.within):
        return
    readable = [f"${known}" for known in sorted({*site.variables, *site.predicates} - INTERNAL)]
    if name in site.predicates:
        source.report(node, f"A predicate cannot read a predicate, such as ${name}.", "Write that condition out here.")
    elif name in BUILT_IN and name not in INTERNAL:
        remedy = _WHERE.get(name, f"It can read {', '.join(readable) or 'no variables'}.")
        source.report(node, f"{site.what[:1].upper()}{site.what[1:]} cannot read ${name}.", remedy)
    else:
        remedy = f"Did you mean '$fields.{name}'?" if name in site.fields else suggest(f"${name}", readable)
        source.report(node, f"There is no variable {source.quote(node)}.", remedy)


def _check_bare(source: Source, node: n.Name) -> None:
    site, name = source.site, node.name
    if name in site.bare:
        return
    if name in _PYTHON:
        remedy = f"Write {_PYTHON[name]}."
    elif site.bare:
        remedy = suggest(name, sorted(site.bare))
    elif name not in site.fields and (name in site.variables or name in site.predicates):
        remedy = f"Write ${name}."
    elif name in site.fields:
        remedy = f"Write $fields.{name}."
    else:
        remedy = "Write a field as $fields.name, and text in quotes."
    source.report(node, f"A bare {source.quote(node)} names nothing here.", remedy)


def _check_root(source: Source, node: n.Node) -> None:
    if not source.site.bare:
        source.report(node, f"{source.quote(node)} has no row to read here.", "Start from a variable, such as $fields.")


def _check_call(source: Source, node: n.Call, depth: int) -> None:
    reads = FUNCTIONS[node.name].reads
    if "now()" in reads:
        remedy = "Write $now, which holds still during a commit and wakes the instance when it matters."
        source.report(node, f"{node.name}() reads the wall clock.", remedy)
    elif reads == ("@",):
        if depth == 0:
            _check_root(source, node)
    elif reads and not source.site.bare:
        remedy = "For the caller, read $actor.id." if node.name == "identity" else "Read $fields instead."
        source.report(node, f"Only a guard's predicate can call {node.name}().", remedy)
