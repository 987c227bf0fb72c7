"""Lowers a workflow's schedule, and checks that an instance could start from its data."""

from collections.abc import Mapping

from stagework.definition.compile.namespace import Namespace
from stagework.definition.document.paths import child
from stagework.definition.document.specs import Json
from stagework.definition.graph import FieldNode, ScheduleNode, Timing
from stagework.values.plain import BadValue
from stagework.values.schedules import schedule_from


def lower_schedule(namespace: Namespace, workflow: Json, fields: Mapping[str, FieldNode]) -> ScheduleNode | None:
    if (node := workflow.get("schedule")) is None:
        return None
    zone = node.get("zone", workflow.get("zone", "UTC"))
    try:
        label = schedule_from(cron=node["cron"], zone=zone).label
    except ValueError as error:
        namespace.log.add("schedule.cron", "This is not a usable schedule.", str(error))
        return None
    if workflow.get("lifecycle") == "child":
        namespace.log.add("schedule", "A workflow that is only spawned is never started.", "Remove it, or `lifecycle`.")
    _check_data(namespace, data := node.get("data", {}), fields)
    timing = Timing(
        cron=node["cron"], zone=zone, catch_up=node.get("catchUp", "all"), overlap=node.get("overlap", True)
    )
    return ScheduleNode(timing=timing, label=label, data=data, tenants=tuple(node.get("tenants", [None])))


def _check_data(namespace: Namespace, data: Json, fields: Mapping[str, FieldNode]) -> None:
    log = namespace.log
    for name, value in data.items():
        path = child("schedule.data", name)
        if name not in fields:
            log.unknown(path, "field", name, fields)
        elif fields[name].input == "never":
            log.lint(path, f"{name!r} is not an input.", "Leave it out, or declare it with `input: true`.")
        else:
            try:
                fields[name].shape.check(value)
            except BadValue as error:
                log.lint(path, "This does not fit the field.", str(error))
    for name in (name for name, field in fields.items() if field.required and data.get(name) is None):
        log.lint("schedule.data", f"{name!r} is required, and nobody is there to give it.", "Give it a value here.")
