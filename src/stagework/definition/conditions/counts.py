"""Answering conditions on children from their parent's counts of them, so that no child has to be read."""

from typing import Any

from stagework import groq
from stagework.definition.conditions.reads import variables_read
from stagework.definition.declare.variables import CHILD_GROUP
from stagework.groq import nodes as n

_GROUPS = {"subworkflows": "childGroups", "branches": "branchGroups"}


def by_child_groups(tree: n.Call) -> n.Call | None:
    """A count of `$subworkflows` or `$branches` as a sum over groups, if its filters cannot tell their children apart.

    Each child that finishes has its parent evaluated, so reading every child each time would make a fan-out quadratic.
    """
    steps: tuple[n.Node, ...]
    match tree:
        case n.Call("count" | "length", (n.Variable(rows),)) if rows in _GROUPS:
            steps = ()
        case n.Call("count" | "length", (n.Traversal(n.Variable(rows), steps),)) if rows in _GROUPS:
            if not all(map(_applies_to_groups, steps)):
                return None
        case _:
            return None
    return n.Call("math::sum", (n.Traversal(n.Variable(_GROUPS[rows]), (*steps, n.Each(), n.Attribute("count"))),))


def among_branch_groups(tree: n.Node) -> n.Node | None:
    """One column of `$branches` as that of its groups. It has the same members, which is all that `in` asks."""
    match tree:
        case n.Traversal(n.Variable("branches"), (*steps, n.Attribute(name) as column)) if name in CHILD_GROUP:
            if all(map(_applies_to_groups, steps)):
                return n.Traversal(n.Variable("branchGroups"), (*steps, column))
    return None


def _applies_to_groups(step: n.Node) -> bool:
    """Whether a step is `[]`, or a filter that reads only what all the children of a group have in common."""
    if not isinstance(step, n.Each | n.Filter):
        return False
    pending = [(child, 0) for child in n.children(step)]
    while pending:
        node, depth = pending.pop()
        is_row = isinstance(node, n.This) if depth == 0 else isinstance(node, n.Parent) and node.levels == depth
        if is_row or (depth == 0 and isinstance(node, n.Call) and node.name == "references"):
            return False
        if depth == 0 and isinstance(node, n.Name) and node.name not in CHILD_GROUP:
            return False
        below = n.children(node)
        match node:
            case n.Traversal(n.This() | n.Parent(), (n.Attribute(name), *later)) if name in CHILD_GROUP:
                below = later
        pending += [(child, depth + isinstance(node, n.SCOPES)) for child in below]
    return True


def could_come_true(tree: n.Node, variables: Any) -> bool:
    """Whether a join may yet hold.

    False only if it cannot hold however the unfinished branches go on, as when too few are left to approve.
    """
    match tree:
        case n.And(terms):
            return all(could_come_true(term, variables) for term in terms)
        case n.Or(terms):
            return any(could_come_true(term, variables) for term in terms)
        case n.Compare(">=" | ">" | "==" | "<" | "<=" as operator, count, n.Literal(int(wanted))) if _is_count(count):
            groups = variables["branchGroups"]
            ended = [group for group in groups if group["status"] != "active"]
            least = groq.compile(count)({"branchGroups": ended})
            most = least + sum(group["count"] for group in groups if group["status"] == "active")
            reachable = {">=": most >= wanted, ">": most > wanted, "<": least < wanted, "<=": least <= wanted}
            return bool(reachable.get(operator, least <= wanted <= most))
    return True


def _is_count(node: n.Node) -> bool:
    """Whether a node is what `by_child_groups` makes of a count whose filter reads nothing but the branch."""
    match node:
        case n.Call("math::sum", (n.Traversal(n.Variable("branchGroups"), steps),)):
            parts = [part for step in steps for part in n.walk(step)]
            return not variables_read(parts) and not any(isinstance(part, n.Everything) for part in parts)
    return False
