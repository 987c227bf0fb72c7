"""Finding the person whom a filter names, so that a task goes to their inbox instead of being tried on everyone."""

from functools import lru_cache

from stagework import groq
from stagework.definition.conditions.operations import EXTRA_FUNCTIONS
from stagework.groq import nodes as n


@lru_cache(maxsize=4096)
def addressee(text: str) -> tuple[str, ...] | None:
    """The path in `$fields` that `$actor.id` must equal, or be in, for this condition to hold."""
    necessary = [groq.parse(text, functions=EXTRA_FUNCTIONS)]
    for node in necessary:
        match node:
            case n.And(terms):
                necessary += terms
            case n.Call("select", (n.Pair(_, value),)):  # how `F` writes a comparison
                necessary.append(value)
            case n.Compare("==" | "in" as op, left, right):
                for one, other in [(left, right), (right, left)][: 2 if op == "==" else 1]:
                    if _path(one, "actor") == ("id",) and (path := _path(other, "fields")):
                        return path
    return None


def _path(node: n.Node, variable: str) -> tuple[str, ...] | None:
    match node:
        case n.Traversal(n.Variable(name), steps) if name == variable:
            names = tuple(step.name for step in steps if isinstance(step, n.Attribute))
            return names if len(names) == len(steps) else None
    return None
