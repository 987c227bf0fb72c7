"""Small changes to a workflow's document, each of the kind that a hurried edit makes."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress

from stagework import DefinitionError, Workflow

_FLIPPED = {">": ["<=", ">="], ">=": ["<", ">"], "<": [">=", "<="], "<=": [">", "<"], "==": ["!="], "!=": ["=="]}


def _nodes(value, path=()):
    if isinstance(value, dict):
        yield path, value
    for key, member in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if key != "rules":
            yield from _nodes(member, (*path, key))


def _edits(node: dict, stages: list[str]) -> Iterator[tuple[str, object]]:
    """Each is a key and its new value; None drops it."""
    yield from ((key, None) for key in ("exclude", "by", "quorum", "writes", "filter", "inOrder") if key in node)
    if isinstance(exclude := node.get("exclude"), str) and exclude.startswith("["):
        yield from (("exclude", one) for one in exclude.strip("[]").split(", "))
    if isinstance(exclude, list) and len(exclude) > 1:
        yield from (("exclude", [one]) for one in exclude)
    if isinstance(node.get("to"), str):
        yield from (("to", stage) for stage in stages if stage != node["to"])
    for found in re.finditer(r" (>=|<=|==|!=|>|<) ", when) if isinstance(when := node.get("when"), str) else ():
        yield from (("when", when[: found.start(1)] + op + when[found.end(1) :]) for op in _FLIPPED[found[1]])
    for found in re.finditer(r"\b\d+\b", when) if isinstance(when, str) else ():
        yield "when", f"{when[: found.end()]}0{when[found.end() :]}"


def mutants(document: dict, handlers: dict, data) -> Iterator[tuple[str, Workflow]]:
    """Those that are still valid workflows."""
    for path, node in _nodes(document):
        for key, value in _edits(node, [stage["name"] for stage in document["stages"]]):
            changed = holder = copy.deepcopy(document)
            for step in path:
                holder = holder[step]
            holder.pop(key)
            holder |= {} if value is None else {key: value}
            with suppress(DefinitionError):
                yield f"{'.'.join(map(str, path))}.{key} = {value}", Workflow.from_dict(changed, handlers, data=data)
