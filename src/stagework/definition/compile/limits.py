"""Lowers `limit`, and a stage's `concurrency`, which is a limit that only this stage has."""

from stagework.definition.compile.namespace import Namespace
from stagework.definition.conditions import Condition
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json
from stagework.definition.document.walk import effects_of, nodes_with_run, timers_of
from stagework.definition.graph import LimitNode, compensation_place
from stagework.values.rates import Rate

_READABLE = frozenset({"fields", "context"})


def lower_limits(namespace: Namespace, workflow: Json) -> dict[str, tuple[LimitNode, ...]]:
    """The limits of each place that has any."""
    handlers = (*nodes_with_run(workflow), *effects_of(workflow))
    owners = [found for found in handlers if found.node.keys() & {"limit", "concurrency"}]
    declared: dict[str, LimitNode] = {}
    for _, path, owner in owners:
        for where, node in parts(owner, "limit", path):
            if node.keys() & {"rate", "concurrency"}:
                limit = _limit(namespace, node, where)
                if not declared.setdefault(limit.name, limit).is_like(limit):
                    remedy = "Declare it once and use that one everywhere, or rename one of them."
                    namespace.log.add(where, f"The limit {limit.name!r} is also declared differently.", remedy)
    limits = {}
    for found in owners:
        place, path, owner = found.place, found.path, found.node
        own = [LimitNode(name=place, concurrency=owner["concurrency"])] if "concurrency" in owner else []
        for where, node in parts(owner, "limit", path):
            if node["name"] not in declared or node.keys() == {"name", "per"}:
                remedy = "Give it `rate`, `concurrency` or both, here or elsewhere in this workflow."
                namespace.log.add(where, f"The limit {node['name']!r} limits nothing.", remedy)
            elif declared[node["name"]] not in own:
                own.append(declared[node["name"]])
        if sum(limit.per is not None for limit in own) > 1:
            remedy = "Give one of them both `rate` and `concurrency`, or split the work into two stages."
            namespace.log.add(f"{path}.limit", "Only one of a handler's limits can have `per`.", remedy)
        limits[place] = tuple(own)
        if "compensate" in owner and (named := tuple(limit for limit in own if limit.name != place)):
            limits[compensation_place(place)] = named  # the undo calls the same system
    for _, path, timer in timers_of(workflow):
        if "limit" in timer and "run" not in timer:
            namespace.log.add(f"{path}.limit", "The timeout runs no code that could be limited.", "Remove `limit`.")
    return limits


def _limit(namespace: Namespace, node: Json, path: str) -> LimitNode:
    return LimitNode(
        name=node["name"],
        rate=Rate.parse(node["rate"]) if "rate" in node else None,
        concurrency=node.get("concurrency"),
        per=_per(namespace, node["per"], f"{path}.per") if "per" in node else None,
    )


def _per(namespace: Namespace, text: str, path: str) -> Condition:
    """Lowers a limit's `per`.

    Workers evaluate it while they lease jobs, when none of the application's code may run.
    """
    per = namespace.value(text, path, "`per`", _READABLE)
    if per.dataset_types != frozenset() or any(map(per.looks_into.get, per.documents)):
        namespace.log.add(path, "`per` cannot read the application's records.", "Copy the value into a field.")
    return per
