"""Lowers the timeouts and repeating timers of a stage, or of the workflow."""

from typing import Any

from msgspec.structs import replace

from stagework.definition.compile.actions import lower_retry
from stagework.definition.compile.namespace import Namespace, named
from stagework.definition.compile.people import lower_people
from stagework.definition.conditions import Condition
from stagework.definition.conditions.comparisons import noun
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json
from stagework.definition.graph import EveryNode, FieldNode, Graph, StageNode, TimeoutNode, Timer
from stagework.values.durations import Delay, Elapsed
from stagework.values.schedules import computed_delay, delay_from, schedule_from

# Only what cannot change unseen, since an instance must be woken when its deadline comes.
_READABLE = frozenset({"fields", "context"})


def lower_timers(namespace: Namespace, owner: Json, path: str) -> tuple[Timer, ...]:
    timers = (
        (_timeout if node["type"] == "timeout" else _every)(namespace, node, where)
        for where, node in parts(owner, "timers", path)
    )
    return tuple(timer for timer in timers if timer)


def with_workflow_timers(namespace: Namespace, workflow: Json, graph: Graph) -> Graph:
    """The graph with the workflow's own timers, which every open stage has too, so that no rule needs to tell."""
    timers = lower_timers(namespace, workflow, "")
    own = [(stage, timer) for stage in graph.stages.values() for timer in stage.timers]
    for timer in timers:
        path = f"timers[{timer.name}]"
        for stage in (stage for stage, other in own if other.name == timer.name):
            namespace.log.add(path, f"The stage {stage.name!r} has a timer of this name too.", "Rename one.")
        for name in sorted(timer.paused_in):
            if name not in graph.stages:
                namespace.log.unknown(f"{path}.pausedIn", "stage", name, graph.stages)
            elif graph.stages[name].kind == "terminal":
                namespace.log.lint(f"{path}.pausedIn", f"{name!r} is terminal, so all timers end there.", "Remove it.")
    records = bool(timers) or any(isinstance(timer, TimeoutNode) and timer.is_recorded for _, timer in own)
    stages = {name: _with_timers(stage, timers) for name, stage in graph.stages.items()} if timers else graph.stages
    return replace(graph, zone=namespace.zone, timers=timers, records_deadlines=records, stages=stages)


def timer_path(stage: StageNode, timer: Timer) -> str:
    """Where one of a stage's timers is declared."""
    return f"timers[{timer.name}]" if timer.of_workflow else f"stages[{stage.name}].timers[{timer.name}]"


def _with_timers(stage: StageNode, timers: tuple[Timer, ...]) -> StageNode:
    """The stage with the workflow's timers.

    An escalation is left out where there is no task, and so waits for the next stage that has one.
    """
    if stage.kind == "terminal":
        return stage
    here = [
        timer for timer in timers if stage.kind == "manual" or not (isinstance(timer, TimeoutNode) and timer.assign)
    ]
    running = (timer for timer in here if isinstance(timer, TimeoutNode) and stage.name not in timer.paused_in)
    edges = [timer.edge for timer in running if timer.edge and timer.edge.to != stage.name]
    return replace(stage, timers=(*stage.timers, *here), edges=(*stage.edges, *edges))


def _timer(namespace: Namespace, node: Json, path: str, unit: Delay | None) -> dict[str, Any]:
    """The arguments that both kinds of timer take."""
    of_workflow = namespace.scope == "workflow"
    if "pausedIn" in node and not of_workflow:
        remedy = "Move it to the workflow's own `timers`, which count across stages."
        namespace.log.add(f"{path}.pausedIn", "A stage's timer ends with the visit, so it cannot be paused.", remedy)
    paused_in = frozenset(node.get("pausedIn", ()))
    return named(node) | {"of_workflow": of_workflow, "paused_in": paused_in, "pause_unit": unit or Elapsed(0)}


def _after(namespace: Namespace, node: Json, path: str) -> tuple[Delay | None, Condition | None]:
    """The delay; or for an expression, its unit and its count."""
    if (computed := computed_delay(node.get("after"))) is None:
        return delay_from(node["after"]) if "after" in node else None, None
    unit, text = computed
    count = namespace.value(text, path, "`after`", _READABLE, load_documents=False)
    if count.dataset_types != frozenset():
        namespace.log.add(path, "`after` cannot search the records.", "Copy the duration into a field.")
    elif isinstance(unit, Elapsed) and count.shape.family not in ("duration", "string", "any"):
        remedy = "Give a number its unit, as in F.days * timedelta(days=1). A date or a datetime goes in `field`."
        namespace.log.lint(path, f"This is {noun(count.shape)}, and not a duration.", remedy)
    elif not (isinstance(unit, Elapsed) or count.shape.rules.is_number or count.shape.family == "any"):
        namespace.log.lint(path, f"This is {noun(count.shape)}, and not a count.", "Give a number, as in F.hours.")
    return unit, count


def _timeout(namespace: Namespace, node: Json, path: str) -> TimeoutNode:
    log = namespace.log
    after, count = _after(namespace, node, f"{path}.after")
    if "field" not in node and after is None:
        log.add(path, "The timeout has no deadline.", "Give `after`, `field`, or both.")
    elif "field" not in node and after and after.sign < 0:
        log.lint(f"{path}.after", "It would be due before the stage is entered.", "Count back from a `field`.")
    if sum(key in node for key in ("to", "run", "assign")) > 1:
        remedy = "To move and run code, run it in the next stage. To do two things in this one, declare two timeouts."
        log.add(path, "A timeout takes at most one of `to`, `run` and `assign`.", remedy)
    elif "retry" in node and "run" not in node:
        log.lint(f"{path}.retry", "The timeout runs no code that could be retried.", "Remove `retry`.")
    return TimeoutNode(
        **_timer(namespace, node, path, after),
        field=_typed(namespace, node["field"], f"{path}.field", "date", "datetime") if "field" in node else None,
        after=after,
        count=count,
        edge=namespace.edge("timeout", node["name"], node["to"], f"{path}.to") if "to" in node else None,
        place=f"{namespace.place}.{node['name']}" if "run" in node else None,
        assign=lower_people(namespace, node, "assign", path),
        retry=lower_retry(namespace, node, path),
    )


def _every(namespace: Namespace, node: Json, path: str) -> EveryNode | None:
    log, zone = namespace.log, node.get("zone")
    field = _typed(namespace, zone["field"], f"{path}.zone", "string") if isinstance(zone, dict) else None
    if "cron" in node and zone is None and namespace.zone:
        zone = namespace.zone.key
    elif "cron" in node and zone is None:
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
        **_timer(namespace, node, path, schedule.interval or until),
        schedule=schedule_from(cron=node["cron"]) if field else schedule,
        zone=field,
        until=until,
        max_fires=node.get("maxFires"),
        place=f"{namespace.place}.{node['name']}",
        retry=lower_retry(namespace, node, path),
    )


def _typed(namespace: Namespace, name: str, path: str, *families: str) -> FieldNode | None:
    field = namespace.find(name, path)
    if field and field.shape.family not in families:
        namespace.log.add(path, f"{name!r} is {field.shape.describe()}.", f"Name a {' or '.join(families)} field.")
    return field
