"""Lowers the rules of a workflow or a stage, and the `writes` of its handlers."""

from stagework.definition.compile.namespace import BASE, Namespace, named
from stagework.definition.document.paths import parts
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import Json
from stagework.definition.document.walk import nodes_with_run
from stagework.definition.graph import Graph, RuleNode


def lower_rules(namespace: Namespace, owner: Json, path: str) -> tuple[RuleNode, ...]:
    return tuple(
        RuleNode(**named(node), holds=namespace.condition(node["holds"], f"{where}.holds", "a rule", BASE))
        for where, node in parts(owner, "rules", path)
    )


def check_unhidden(rules: tuple[RuleNode, ...], stage: Json, path: str, log: ProblemLog) -> None:
    """Reports a stage's field that hides one which a rule of the workflow reads. The rule would test the wrong one."""
    for where, field in parts(stage, "fields", path):
        for rule in rules:
            if field["name"] in rule.holds.fields:
                log.add(where, f"It hides the field that the workflow's rule {rule.name!r} reads.", "Rename it.")


def declared_writes(workflow: Json, graph: Graph, log: ProblemLog) -> dict[str, frozenset[str]]:
    """By place, the fields of each handler that declares `writes`."""
    writes = {}
    for found in nodes_with_run(workflow):
        names, path, node = found
        if "writes" not in node:
            continue
        activity = names[2] if len(names) == 4 else None
        known = graph.visible_fields(names[1], activity) if path.startswith("stages") else graph.fields
        writes[found.place] = frozenset(node["writes"] or ())
        for name in node["writes"] or ():
            if name not in known:
                log.unknown(f"{path}.writes", "field", name, known)
    return writes
