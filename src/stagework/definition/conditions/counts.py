"""Whether a condition on the counts of a stage's branches can still come true."""

from typing import Any

from stagework import groq
from stagework.definition.conditions.reads import variables_read
from stagework.groq import nodes as n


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
    """Whether it is what `by_child_groups` makes of a count whose filter reads nothing but the branch."""
    match node:
        case n.Call("math::sum", (n.Traversal(n.Variable("branchGroups"), steps),)):
            parts = [part for step in steps for part in n.walk(step)]
            return not variables_read(parts) and not any(isinstance(part, n.Everything) for part in parts)
    return False
