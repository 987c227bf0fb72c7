"""The rules on a workflow's structure. Names and types that do not fit are found while lowering."""

from collections.abc import Iterable, Iterator, Mapping

from stagework.definition.declare.classes import kind_of
from stagework.definition.document.paths import parts
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.schema import ALL_DONE
from stagework.definition.document.specs import Json, snake
from stagework.definition.document.walk import (
    Found,
    actions_of,
    compensations_of,
    effects_of,
    nodes_with_run,
    owners_of,
    stages_of,
    timers_of,
)
from stagework.definition.graph import Edge, Graph, StageNode

_NAMED_PARTS = ("stages", "fields", "actions", "activities", "transitions", "timers", "requirements", "groups", "rules")
_AUTOMATIC_ONLY = ("onSuccess", "onError", "retry", "concurrency", "limit")
_NEVER_AUTOMATIC = ("branches", "actions", "activities", "transitions", "editable", "roles", "by")
_CALLERS_ONLY = ("params", "accept", "require", "by", "exclude", "quorum", "inOrder", "covers", "undoable")


def check(workflow: Json, graph: Graph, log: ProblemLog) -> None:
    """Reports the faults in a workflow's structure.

    `workflow` is the document as it was read, which still has what its stored form leaves out.
    """
    _check_unique_names(workflow, log)
    _check_places(workflow, log)
    _check_former_names(workflow, log)
    _check_role_aliases(workflow, log)
    _check_start(workflow, graph, log)
    for path, stage in parts(workflow, "stages", ""):
        _check_stage(stage, path, log)
    for names, path, action in actions_of(workflow):
        _check_action(action, path, log, in_activity=len(names) == 4)
    _check_writes(workflow, log)
    _check_groups(workflow, "", frozenset(), log)
    if graph.initial in graph.stages:
        _check_paths(graph, log)


def reachable(starts: Iterable[str], following: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(pending := list(starts))
    while pending:
        new = set(following.get(pending.pop(), ())) - seen
        seen |= new
        pending += new
    return seen


def idle_loops(graph: Graph) -> Iterator[list[tuple[StageNode, Edge]]]:
    """The loops that an instance would go round at once and for ever, whatever its fields hold."""
    exits = {
        name: stage.transitions[0]
        for name, stage in graph.stages.items()
        if stage.transitions and always_holds(stage, stage.transitions[0])
    }
    reached_from: dict[str, str] = {}
    for start in exits:
        trail, name = [], start
        while name in exits and name not in reached_from:
            reached_from[name] = start
            trail.append(name)
            name = exits[name].to
        if trail and reached_from.get(name) == start:
            yield [(graph.stages[member], exits[member]) for member in trail[trail.index(name) :]]


def describe_loop(loop: list[tuple[StageNode, Edge]]) -> str:
    names = [stage.name for stage, _ in loop]
    shown = names if len(names) <= 8 else [*names[:8], "…"]
    return " → ".join([*shown, names[0]])


def is_unconditional(edge: Edge) -> bool:
    return edge.when is None or edge.when.constant is True


def _waits_for_activities(edge: Edge) -> bool:
    return edge.when is not None and edge.when.text == ALL_DONE


def always_holds(stage: StageNode, edge: Edge) -> bool:
    return is_unconditional(edge) or (_waits_for_activities(edge) and not stage.activities)


def _check_unique(what: str, named: Iterable[tuple[str, Json]], log: ProblemLog) -> None:
    seen = set()
    for path, node in named:
        if (name := node.get("name")) is not None and name in seen:
            log.add(path, f"Two {what} are named {name!r}.", "Rename or remove one.")
        seen.add(name)


def _check_unique_names(workflow: Json, log: ProblemLog) -> None:
    stages = list(parts(workflow, "stages", ""))
    for _, path, owner in owners_of(workflow):
        for key in _NAMED_PARTS:
            _check_unique(key, parts(owner, key, path), log)
    for _, path, action in actions_of(workflow):
        _check_unique("params", parts(action, "params", path), log)
    for _, path, effect in (effects := list(effects_of(workflow))):
        _check_unique("outputs", parts(effect, "outputs", path), log)
    _check_unique("effects", ((path, effect) for _, path, effect in effects), log)
    _check_unique("guards", (guard for path, stage in stages for guard in parts(stage, "guards", path)), log)
    _check_unique("requirements", parts(workflow.get("start", {}), "requirements", "start"), log)


def _check_places(workflow: Json, log: ProblemLog) -> None:
    paths: dict[str, str] = {}
    former = [
        Found((workflow["name"], name), f"{path}.was", stage)
        for _, path, stage in stages_of(workflow)
        for name in stage.get("was", ())
        if "run" in stage
    ]
    for found in (*nodes_with_run(workflow), *former, *effects_of(workflow), *compensations_of(workflow)):
        place, path = found.place, found.path
        first = paths.setdefault(place, path)
        is_namesake = first.rpartition("[")[0] == path.rpartition("[")[0] or ".effects[" in first  # reported above
        if first != path and not is_namesake:
            log.add(path, f"Its handler and that of {first} would both be found at {place!r}.", "Rename one.")


def _check_former_names(workflow: Json, log: ProblemLog) -> None:
    taken = {stage["name"] for stage in workflow["stages"]}
    for _, path, stage in stages_of(workflow):
        for former in stage.get("was", ()):
            if former in taken:
                message = f"{former!r} is the present or former name of another stage, or of this one."
                log.add(f"{path}.was", message, "A name can stand for one stage only. Remove it here.")
            taken.add(former)


def _check_role_aliases(workflow: Json, log: ProblemLog) -> None:
    for role in workflow.get("roleAliases", ()):
        if role.startswith("$"):
            log.add(f"roleAliases.{role}", "A role cannot begin with $.", "Use '*' for every role.")


def _check_writes(workflow: Json, log: ProblemLog) -> None:
    for _, path, node in (*stages_of(workflow), *timers_of(workflow), *actions_of(workflow)):
        if "writes" in node and "run" not in node:
            log.add(f"{path}.writes", "`writes` limits a handler, and there is none here.", "Add `run`, or remove it.")


def _check_start(workflow: Json, graph: Graph, log: ProblemLog) -> None:
    stages = list(parts(workflow, "stages", ""))
    marked = [(path, stage["name"]) for path, stage in stages if stage.get("initial")]
    for path, name in marked:
        if name != graph.initial:
            message = f"Both {graph.initial!r} and {name!r} are named as the initial stage."
            log.add(f"{path}.initial", message, "A workflow starts in one stage. Remove one of the marks.")
    if stages and not marked and "initialStage" not in workflow and graph.stages[graph.initial].kind == "terminal":
        remedy = "Give a stage a way out: an action with `to`, a transition, `run` with `on_success`, or a timeout."
        log.add("stages", "Every stage is terminal, so there is none to start in.", remedy)
    start = workflow.get("start", {})
    if start and workflow.get("lifecycle") == "child":
        log.add("start", "A workflow that is only spawned is never started.", "Remove `start`, or `lifecycle`.")
    if start.get("kind") == "autonomous":
        for name in (name for name, field in graph.fields.items() if field.required and name != graph.subject):
            message = "An autonomous start has nobody to ask, so it can require only the subject."
            log.add(f"fields[{name}].required", message, "Make the field optional, or the start interactive.")


def _check_stage(stage: Json, path: str, log: ProblemLog) -> None:
    def having(*keys: str) -> list[str]:
        return [key for key in keys if stage.get(key)]

    kind = kind_of(stage)
    for where, timer in parts(stage, "timers", path):
        if "assign" in timer and kind != "manual":
            log.add(f"{where}.assign", "The stage has no task to hand over.", "Give it an action, or remove `assign`.")
    for key in () if "branches" in stage else having("join", "onExit"):
        log.add(f"{path}.{key}", f"`{snake(key)}` is about branches, and the stage has none.", "Add `branches`.")
    if stage.get("terminal"):
        for key in having("run", "branches", *_AUTOMATIC_ONLY, "actions", "activities", "transitions", "timers"):
            message = f"The stage is marked terminal, so it cannot have `{snake(key)}`."
            log.add(f"{path}.{key}", message, "Remove that, or `terminal`.")
        return
    if kind == "automatic":
        for key in having(*_NEVER_AUTOMATIC):
            remedy = "Split it into an automatic stage and a manual one. The workflow's own `actions` reach any stage."
            log.add(f"{path}.{key}", f"An automatic stage (one with `run`) cannot have `{key}`.", remedy)
        _check_outcomes(stage, path, log)
        return
    if having("branches"):
        _check_outcomes(stage, path, log)
    for key in having(*_AUTOMATIC_ONLY):
        if having("branches") and key in ("onSuccess", "onError"):
            continue
        message = f"`{snake(key)}` belongs to an automatic stage, and this one has no `run`."
        log.add(f"{path}.{key}", message, "Add `run`, or remove it.")
    if kind == "terminal" and not having("onSuccess"):
        _check_dead_end(stage, path, log)
    for where, transition in parts(stage, "transitions", path):
        if having("activities") or transition.get("when", ALL_DONE) != ALL_DONE:
            continue
        if having("actions"):
            message = "The stage has no activities to wait for, so this transition would skip its actions at once."
            log.add(where, message, "Give it `when`, or give an action `to`, or put the actions in an activity.")
        elif having("branches"):
            message = "This transition would leave the stage at once, without waiting for its branches."
            log.add(where, message, "Give it `when`, or remove it: the join leads to `on_success`.")
    finished = set(_finished_by(stage))
    for where, activity in parts(stage, "activities", path):
        if activity["name"] not in finished:
            log.add(where, "No action can finish this activity.", "Give one of its actions status='done'.")


def _check_dead_end(stage: Json, path: str, log: ProblemLog) -> None:
    if stage.get("activities"):
        message = "The stage has no way out, which makes it terminal, and a terminal stage has no activities."
        log.add(f"{path}.activities", message, "Add a transition: finishing the activities moves nothing.")
    elif stage.get("actions"):
        message = "No action leads anywhere, which makes the stage terminal, and a terminal stage has no actions."
        log.add(f"{path}.actions", message, "Give an action `to`, or add a transition with `when`.")
    elif stage.get("timers"):
        message = "A wait stage needs a way out, and none of its timers moves the instance."
        log.add(f"{path}.timers", message, "Add a timeout with `to`, or a transition.")
    elif stage.get("terminal") is False:
        log.add(f"{path}.terminal", "The stage has no way out, so it is terminal.", "Add one, or remove the key.")


def _finished_by(stage: Json) -> Iterator[str]:
    for owner in (stage, *stage.get("activities", ())):
        for action in owner.get("actions", ()):
            if "status" in action:
                yield owner["name"]
            for op in action.get("ops", ()):
                if op.get("status", "active") != "active":
                    yield op.get("activity", owner["name"])


def _check_outcomes(stage: Json, path: str, log: ProblemLog) -> None:
    if "onSuccess" not in stage:
        what = "An automatic stage" if "run" in stage else "A stage with branches"
        log.add(path, f"{what} needs `on_success`.", "Name the stage that comes next.")
        return
    if isinstance(stage.get("onError"), list):
        _check_routes(stage, "onError", path, log)
    has_escape = "onError" in stage or any("to" in timer for timer in stage.get("timers", ()))
    if not _check_routes(stage, "onSuccess", path, log) and not has_escape:
        message = "Every route has a condition, so an instance that matches none would be stuck."
        log.add(f"{path}.onSuccess", message, "Add a last route without `when`, `on_error`, or a timeout with `to`.")


def _check_routes(owner: Json, key: str, path: str, log: ProblemLog) -> bool:
    """Reports each route that shadows later ones, and returns whether some route is a fallback."""
    routes = list(parts(owner, key, path))
    fallbacks = [index for index, (_, route) in enumerate(routes) if _is_fallback(route)]
    for index in fallbacks:
        if index < len(routes) - 1:
            message = "This route is unconditional, so it always matches first and shadows those after it."
            log.add(routes[index][0], message, "Give it `when`. Only the last route, the fallback, may have none.")
    return bool(fallbacks)


def _is_fallback(route: Json) -> bool:
    return route.get("when", "true") == "true" and "on" not in route


def _check_action(action: Json, path: str, log: ProblemLog, *, in_activity: bool) -> None:
    for routes in sorted(action.keys() & {"to", "onSuccess"}):
        _check_routes(action, routes, path, log)
        if in_activity:
            remedy = "Give it `status`, and the stage a transition; or move it to the stage's own `actions`."
            log.add(f"{path}.{routes}", "An action in an activity does not move the instance.", remedy)
    if "to" in action and "onSuccess" in action:
        remedy = "Keep `on_success` if the routes should see what the action writes, and otherwise `to`."
        log.add(f"{path}.onSuccess", "An action has one list of routes, and this one has `to` as well.", remedy)
    if not in_activity and "status" in action:
        log.add(f"{path}.status", "The action is in no activity.", "Put it in one, or give it `to` instead.")
    if not in_activity and "when" in action:
        remedy = "To limit when a caller may act, write `filter`. To move without a caller, use a transition."
        log.add(f"{path}.when", "`when` makes a trigger, and a trigger belongs in an activity.", remedy)
    elif "when" in action:
        for key in (key for key in _CALLERS_ONLY if action.get(key)):
            message = f"A trigger (an action with `when`) has no caller, so it cannot have `{snake(key)}`."
            log.add(f"{path}.{key}", message, "Remove it, or write `filter` in place of `when`.")


def _check_groups(node: Json, path: str, outer: frozenset[str], log: ProblemLog) -> None:
    known = outer.union(group["name"] for group in node["groups"]) if "groups" in node else outer
    for name in node.get("group", ()):
        if name not in known:
            log.unknown(f"{path}.group", "group", name, sorted(known))
    for key in ("fields", "stages", "activities", "actions"):
        for where, part in parts(node, key, path):
            _check_groups(part, where, known, log)


def _check_paths(graph: Graph, log: ProblemLog) -> None:
    following = {name: [edge.to for edge in stage.edges] for name, stage in graph.stages.items()}
    if graph.stages[graph.initial].kind != "terminal":
        following[graph.initial] += [edge.to for action in graph.actions.values() for edge in action.routes]
    reached = reachable([graph.initial], following)
    for name in graph.stages:
        if name not in reached:
            message = f"The stage is unreachable: no path leads to it from {graph.initial!r}."
            log.add(f"stages[{name}]", message, "Lead an action, transition, route or timeout to it, or remove it.")
    for loop in idle_loops(graph):
        # A loop of `when: true` is left to the cascade's limit, as in Sanity. This one only looks as if it waits.
        if unaware := [stage for stage, edge in loop if _waits_for_activities(edge)]:
            message = f"The loop {describe_loop(loop)} never waits: with no activities, all are done at once."
            log.warn(f"stages[{unaware[0].name}].transitions[0]", message, "Add `when`, or an activity.")
