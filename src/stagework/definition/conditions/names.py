"""Checks that every variable, bare name and function in a text can be read where the text stands."""

from stagework.definition.conditions.source import Source
from stagework.definition.declare.variables import BUILT_IN, PUBLIC
from stagework.errors import suggest
from stagework.groq import nodes as n
from stagework.groq.functions import FUNCTIONS

_PYTHON = {"True": "true", "False": "false", "None": "null"}


def check_names(source: Source) -> None:
    pending = [(source.tree, 0)]
    while pending:
        node, depth = pending.pop()
        match node:
            case n.Variable():
                _check_variable(source, node)
            case n.Traversal(n.Variable("starter" | "assignee" as name), (n.Attribute(part), *_)):
                _check_person(source, node, name, part)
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
    env, name = source.env, node.name
    if name in env.variables or (name in env.predicates and not source.within):
        return
    internal = BUILT_IN.keys() - PUBLIC
    readable = [f"${known}" for known in sorted({*env.variables, *env.predicates} - internal)]
    if name in env.predicates:
        source.report(node, f"A predicate cannot read a predicate, such as ${name}.", "Write that condition out here.")
    elif name in PUBLIC:
        remedy = BUILT_IN[name].remedy or f"It can read {', '.join(readable) or 'no variables'}."
        source.report(node, f"{env.what[:1].upper()}{env.what[1:]} cannot read ${name}.", remedy)
    else:
        remedy = f"Did you mean '$fields.{name}'?" if name in env.fields else suggest(f"${name}", readable)
        source.report(node, f"There is no variable {source.quote(node)}.", remedy)


def _check_person(source: Source, node: n.Node, variable: str, part: str) -> None:
    """Reports a part that the starter or the assignee lacks.

    Only the id of such a person is stored, so a test of their roles would never hold.
    """
    if part in ("roles", "attributes", "name", "email", "tenant") and variable not in source.env.predicates:
        remedy = f"Store $actor.{part} in a field when they act, or with its `initial_value`, and read that."
        source.report(node, f"${variable} has only `id`, `kind` and `manager`.", remedy)


def _check_bare(source: Source, node: n.Name) -> None:
    env, name = source.env, node.name
    if name in env.bare:
        return
    if name in _PYTHON:
        remedy = f"Write {_PYTHON[name]}."
    elif env.bare:
        remedy = suggest(name, sorted(env.bare))
    elif name not in env.fields and (name in env.variables or name in env.predicates):
        remedy = f"Write ${name}."
    elif name in env.fields:
        remedy = f"Write $fields.{name}."
    else:
        remedy = "Write a field as $fields.name, and text in quotes."
    source.report(node, f"A bare {source.quote(node)} names nothing here.", remedy)


def _check_root(source: Source, node: n.Node) -> None:
    if not source.env.bare:
        source.report(node, f"{source.quote(node)} has no row to read here.", "Start from a variable, such as $fields.")


def _check_call(source: Source, node: n.Call, depth: int) -> None:
    reads = FUNCTIONS[node.name].reads
    if "now()" in reads:
        remedy = "Write $now, which holds still during a commit and wakes the instance when it matters."
        source.report(node, f"{node.name}() reads the wall clock.", remedy)
    elif reads == ("@",):
        if depth == 0:
            _check_root(source, node)
    elif reads and not source.env.bare:
        remedy = "For the caller, read $actor.id." if node.name == "identity" else "Read $fields instead."
        source.report(node, f"Only a guard's predicate can call {node.name}().", remedy)
