"""What a tree reads, so that the engine loads nothing else."""

from collections.abc import Iterable
from itertools import takewhile

from stagework.groq import nodes as n


def variables_read(nodes: list[n.Node]) -> frozenset[str]:
    """The variables that a tree reads. Here and below, `nodes` are all those of the tree."""
    return frozenset(node.name for node in nodes if isinstance(node, n.Variable))


def members_read(nodes: list[n.Node], variable: str, every: Iterable[str]) -> frozenset[str]:
    """The members of a variable that a tree reads by name, or `every` one if it uses the variable in any other way."""
    named, uses = [], 0
    for node in nodes:
        match node:
            case n.Traversal(n.Variable(read), (n.Attribute(name), *_)) if read == variable:
                named.append(name)
            case n.Variable(read) if read == variable:
                uses += 1
    return frozenset(named if uses == len(named) else every)


def looked_into(nodes: list[n.Node]) -> dict[str, frozenset[tuple[str, ...]]]:
    """For each field of which more is read than a reference has, the paths of attributes that are followed."""
    paths: dict[str, frozenset[tuple[str, ...]]] = {}
    for node in nodes:
        match node:
            case n.Traversal(n.Variable("fields"), (n.Attribute(name), *steps)) if steps:
                named = takewhile(lambda step: isinstance(step, n.Attribute), steps)
                path = tuple(step.name for step in named if isinstance(step, n.Attribute))
                if path not in (("_id",), ("_type",), ("id",)):
                    paths[name] = paths.get(name, frozenset()) | {path}
    return paths


def dataset_types(nodes: list[n.Node]) -> frozenset[str] | None:
    """The `_type`s of the records that `*` needs to hold, or None if it needs them all."""
    narrowed: list[frozenset[str]] = []
    uses = 0
    for node in nodes:
        match node:
            case n.Dereference():
                return None
            case n.Everything():
                uses += 1
            case n.Traversal(n.Everything(), (n.Filter(condition), *_)) if (types := _types(condition)) is not None:
                narrowed.append(types)
    return frozenset[str]().union(*narrowed) if uses == len(narrowed) else None


def _types(condition: n.Node) -> frozenset[str] | None:
    match condition:
        case n.Compare("==", n.Name("_type"), n.Literal(str(name))):
            return frozenset({name})
        case n.Compare("==", n.Literal(str(name)), n.Name("_type")):
            return frozenset({name})
        case n.Compare("in", n.Name("_type"), n.Array(items)):
            names = [item.value for item in items if isinstance(item, n.Literal) and isinstance(item.value, str)]
            return frozenset(names) if len(names) == len(items) else None
        case n.And(terms):
            return next((types for types in map(_types, terms) if types is not None), None)
        case n.Or(terms):
            found = [types for types in map(_types, terms) if types is not None]
            return frozenset[str]().union(*found) if len(found) == len(terms) else None
    return None
