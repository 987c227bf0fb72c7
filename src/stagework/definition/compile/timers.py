"""Lowers a stage's timeouts and repeating timers."""

from stagework.definition.compile.actions import lower_retry
from stagework.definition.compile.people import lower_people
from stagework.definition.compile.scope import Scope, named
from stagework.definition.document.problems import parts
from stagework.definition.document.specs import Json
from stagework.definition.graph import EveryNode, FieldNode, TimeoutNode
from stagework.values.durations import Elapsed
from stagework.values.schedules import delay_from, schedule_from


def lower_timers(scope: Scope, stage: Json, path: str) -> tuple[TimeoutNode | EveryNode, ...]:
    timers = (
        (_timeout if node["type"] == "timeout" else _every)(scope, node, where)
        for where, node in parts(stage, "timers", path)
    )
    return tuple(timer for timer in timers if timer)


def _timeout(scope: Scope, node: Json, path: str) -> TimeoutNode:
    log = scope.log
    after = delay_from(node["after"]) if "after" in node else None
    if "field" not in node and after is None:
        log.add(path, "The timeout has no deadline.", "Give `after`, `field`, or both.")
    elif "field" not in node and after and after.sign < 0:
        log.lint(f"{path}.after", "It would be due before the stage is entered.", "Count back from a `field`.")
    if sum(key in node for key in ("to", "run", "assign")) != 1:
        remedy = "To move and run code, run it in the next stage. To do two things in this one, declare two timeouts."
        log.add(path, "A timeout needs exactly one of `to`, `run` and `assign`.", remedy)
    elif "retry" in node and "run" not in node:
        log.lint(f"{path}.retry", "The timeout runs no code that could be retried.", "Remove `retry`.")
    return TimeoutNode(
        **named(node),
        field=_typed(scope, node["field"], f"{path}.field", "date", "datetime") if "field" in node else None,
        after=after,
        edge=scope.edge("timeout", node["name"], node["to"], f"{path}.to") if "to" in node else None,
        place=f"{scope.place}.{node['name']}" if "run" in node else None,
        assign=lower_people(scope, node, "assign", path),
        retry=lower_retry(scope, node, path),
    )


def _every(scope: Scope, node: Json, path: str) -> EveryNode | None:
    log, zone = scope.log, node.get("zone")
    field = _typed(scope, zone["field"], f"{path}.zone", "string") if isinstance(zone, dict) else None
    if "cron" in node and zone is None:
        log.lint(path, "`cron` means nothing without a time zone.", "Add `zone`, such as 'Europe/Berlin' or 'UTC'.")
    try:
        schedule = schedule_from(node.get("interval"), node.get("cron"), "UTC" if isinstance(zone, dict) else zone)
    except ValueError as error:
        log.add(path, "The timer has no usable schedule.", str(error))
        return None
    until = delay_from(node["until"]) if "until" in node else None
    first = delay_from(node.get("interval", "0s"))
    if until and (until.sign <= 0 or (type(first) is type(until) is Elapsed and until.amount <= first.amount)):
        log.lint(f"{path}.until", "The timer would stop before it first fires.", "Make `until` longer.")
    return EveryNode(
        **named(node),
        schedule=schedule_from(cron=node["cron"]) if field else schedule,
        zone=field,
        until=until,
        max_fires=node.get("maxFires"),
        place=f"{scope.place}.{node['name']}",
        retry=lower_retry(scope, node, path),
    )


def _typed(scope: Scope, name: str, path: str, *families: str) -> FieldNode | None:
    field = scope.find(name, path)
    if field and field.shape.family not in families:
        scope.log.add(path, f"{name!r} is {field.shape.describe()}.", f"Name a {' or '.join(families)} field.")
    return field
