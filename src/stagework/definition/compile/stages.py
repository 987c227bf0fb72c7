"""Lowers the workflow and its stages."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from stagework import groq
from stagework.definition.compile import covers
from stagework.definition.compile.actions import lower_actions, lower_error_routes, lower_retry, lower_routes
from stagework.definition.compile.branches import check_join, lower_branches, lower_join
from stagework.definition.compile.fields import declare_fields
from stagework.definition.compile.guards import lower_guard
from stagework.definition.compile.limits import lower_limits
from stagework.definition.compile.namespace import BASE, CALLER, RESERVED, START, Namespace, named, with_types
from stagework.definition.compile.people import TaskDefaults
from stagework.definition.compile.rules import check_unhidden, declared_writes, lower_rules
from stagework.definition.compile.schedule import lower_schedule
from stagework.definition.compile.timers import lower_timers, with_workflow_timers
from stagework.definition.conditions import Condition
from stagework.definition.conditions.decisions import actions_read, reads_decisions
from stagework.definition.declare.classes import kind_of
from stagework.definition.declare.variables import ANY, STRING, list_of
from stagework.definition.document.paths import parts
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.schema import ALL_DONE
from stagework.definition.document.specs import Json
from stagework.definition.document.walk import actions_of, compensations_of, effects_of, owners_of
from stagework.definition.graph import ActivityNode, Graph, RequirementNode, RuleNode, StageNode, TimeoutNode
from stagework.definition.retry import COMPENSATION_RETRIES
from stagework.values.shapes import Shape, read_shape
from stagework.values.zones import zone_from


def lower(workflow: Json, version: str, document: str, log: ProblemLog) -> Graph:
    """The graph of a stored form, `workflow`, whose text is `document`. It is sound only if nothing is logged."""
    aliases = {role: tuple(holders) for role, holders in workflow.get("roleAliases", {}).items()}
    stage_names = dict.fromkeys(stage["name"] for stage in workflow["stages"])
    zone = zone_from(workflow["zone"]) if "zone" in workflow else None
    outside = Namespace(log, "", stage_names, aliases, {}, _effects(workflow), _acted(workflow, document), zone=zone)
    namespace = replace(outside, predicates=_predicates(outside, workflow)).inside("workflow", workflow["name"])
    fields = declare_fields(namespace, workflow, "")
    actions = lower_actions(namespace, workflow, "", TaskDefaults())
    rules = lower_rules(namespace, workflow, "")
    stages = {node["name"]: _stage(namespace, node, path, rules) for path, node in parts(workflow, "stages", "")}
    if stages and workflow["initialStage"] not in stages:
        log.unknown("initialStage", "stage", workflow["initialStage"], stages)
    owners: list[StageNode | ActivityNode] = [*stages.values()]
    owners += (activity for stage in stages.values() for activity in stage.activities.values())
    every_action = [*actions.values(), *(action for owner in owners for action in owner.actions.values())]
    every_field = [*fields.values(), *(field for owner in owners for field in owner.fields.values())]
    has_branches = any(stage.branches for stage in stages.values())
    graph = Graph(
        **named(workflow),
        version=version,
        document=document,
        initial=workflow.get("initialStage", ""),
        stages=stages,
        fields=fields,
        actions=actions,
        effects={effect.name: effect for action in every_action for effect in action.effects},
        subject=next((name for name, field in fields.items() if field.shape.kind == "subject"), None),
        references=any(field.shape.is_reference or field.shape.lists_references for field in every_field),
        start_requirements=_start_requirements(namespace, workflow),
        rules=rules,
        role_aliases=aliases,
        schedule=lower_schedule(namespace, workflow, fields),
        limits=lower_limits(namespace, workflow),
        compensated={
            ".".join(names[:-1]): lower_retry(namespace, node, path) if "retry" in node else COMPENSATION_RETRIES
            for names, path, node in compensations_of(workflow)
        },
        watched_effects=frozenset(namespace.watched_effects),
        unique=tuple(name for name, node in fields.items() if node.unique),
        restricted=tuple((field.name, field.visible) for field in every_field if field.visible),
        hold_on_null=workflow.get("onNull") == "hold",
        spawns=has_branches or any(action.spawn for action in every_action),
        tracks_decisions=any(action.is_approval for action in every_action)
        or reads_decisions(document)
        or (has_branches and any(field.editable for field in fields.values())),  # a branch may approve one
    )
    graph = with_workflow_timers(namespace, workflow, replace(graph, writes=declared_writes(workflow, graph, log)))
    return graph if log.problems else covers.complete(graph)


def _acted(workflow: Json, document: str) -> Shape:
    """The shape of `$acted` and of `$approvals`."""
    names = [action["name"] for _, _, action in actions_of(workflow) if "when" not in action]
    if any(stage.get("branches") for stage in workflow["stages"]):
        names += sorted(actions_read(document))  # `check_spawns` looks for these in the branches
    return Shape("object", dict.fromkeys(names, list_of(STRING)))


def _effects(workflow: Json) -> Shape:
    """The shape of `$effects`. A faulty output is reported with its effect."""
    outputs = {
        effect["name"]: with_types({one["name"]: read_shape(one, "", []) for one in effect.get("outputs", ())})
        for _, _, effect in effects_of(workflow)
    }
    return Shape("map", outputs)


def _predicates(namespace: Namespace, workflow: Json) -> dict[str, str]:
    """Checks each predicate once by itself, against the fields of every scope. A faulty one stands for null."""
    predicates = workflow.get("predicates", {})
    if not predicates:
        return {}
    shapes: dict[str, Shape] = {}
    for _, _, owner in owners_of(workflow):
        for node in owner.get("fields", ()):
            shape = read_shape(node, "", [])
            shapes[node["name"]] = shape if shapes.get(node["name"], shape) == shape else ANY
    log, names, usable = namespace.log, frozenset(predicates) - RESERVED, {}
    variables = BASE | names
    for name, text in predicates.items():
        path, before = f"predicates.{name}", len(log.problems)
        if name in RESERVED and log.lints:  # in a stored definition it keeps a name that became built in later
            log.add(path, f"${name} is built in, so a predicate cannot take that name.", "Rename the predicate.")
            continue
        if others := namespace.condition(text, path, "a predicate", variables, fields=shapes).variables & names:
            log.lint(path, f"A predicate cannot read another, as ${min(others)} is.", "Write that condition out.")
        usable[name] = text if len(log.problems) == before else "null"
    return usable


def _start_requirements(namespace: Namespace, workflow: Json) -> tuple[RequirementNode, ...]:
    start = workflow.get("start", {})
    try:
        groq.parse(start.get("filter", "true"))  # the application runs it, on records that only it knows
    except groq.GroqSyntaxError as error:
        namespace.log.lint("start.filter", "This is not valid GROQ.", str(error))
    inputs = {name: field.shape for name, field in namespace.scopes["workflow"].items() if field.input != "never"}
    requirements = []
    for path, node in parts(start, "requirements", "start"):
        when = namespace.optional(node, "query", path, "a start requirement", START, fields=inputs)
        if when is None and not any(shape.kind == "subject" for shape in inputs.values()):
            namespace.log.lint(path, "singleSubject needs a subject.", "Add an input field of type 'subject'.")
        requirements.append(RequirementNode(**named(node), when=when))
    return tuple(requirements)


def _stage(outer: Namespace, node: Json, path: str, common_rules: tuple[RuleNode, ...]) -> StageNode:
    name = node["name"]
    namespace = outer.inside("stage", name)
    fields = declare_fields(namespace, node, path)
    check_unhidden(common_rules, node, path, namespace.log)
    names = dict.fromkeys(activity["name"] for activity in node.get("activities", ()))
    defaults = TaskDefaults().within(namespace, node, path)
    actions = lower_actions(namespace, node, path, defaults, names)
    activities = {
        activity["name"]: _activity(namespace, activity, where, defaults, names)
        for where, activity in parts(node, "activities", path)
    }
    triggers = tuple(action for work in activities.values() for action in work.actions.values() if action.when)
    transitions = tuple(
        namespace.edge(
            "transition",
            edge["name"],
            edge["to"],
            f"{where}.to",
            namespace.condition(edge.get("when", ALL_DONE), f"{where}.when", "a transition", BASE, cascade=True),
        )
        for where, edge in parts(node, "transitions", path)
    )
    timers = lower_timers(namespace, node, path)
    on_success = lower_routes(namespace, node, "onSuccess", path, "success", BASE)
    on_error = lower_error_routes(namespace, node, path)
    branches, join = lower_branches(namespace, node, path), lower_join(namespace, node, path)
    check_join(namespace, join, branches, path)
    watched: list[tuple[str | None, Condition | None]] = [
        *((trigger.activity, condition) for trigger in triggers for condition in (trigger.when, trigger.filter)),
        *((None, edge.when) for edge in transitions),
        (None, join if isinstance(join, Condition) else None),
    ]
    edges = [
        *on_success,
        *on_error,
        *(edge for action in actions.values() for edge in action.routes),
        *transitions,
        *(timer.edge for timer in timers if isinstance(timer, TimeoutNode)),
    ]
    return StageNode(
        **named(node),
        kind=kind_of(node),
        was=tuple(node.get("was", ())),
        fields=fields,
        editable={field: namespace.edit_rule(rule, where) for field, rule, where in _narrowed(namespace, node, path)},
        actions=actions,
        activities=activities,
        triggers=triggers,
        transitions=transitions,
        timers=timers,
        guards=tuple(lower_guard(namespace, guard, where) for where, guard in parts(node, "guards", path)),
        rules=(*common_rules, *lower_rules(namespace, node, path)),
        clocked=tuple((activity, when) for activity, when in watched if when and "now" in when.variables),
        place=namespace.place if "run" in node else None,
        on_success=on_success,
        on_error=on_error,
        rollback=node.get("rollback", False),
        retry=lower_retry(namespace, node, path),
        branches=branches,
        join=join,
        edges=tuple(edge for edge in edges if edge),
    )


def _narrowed(namespace: Namespace, stage: Json, path: str) -> Iterator[tuple[str, Json, str]]:
    inner = {field["name"]: field for work in stage.get("activities", ()) for field in work.get("fields", ())}
    for name, rule in stage.get("editable", {}).items():
        where = f"{path}.editable.{name}"
        field = None if "editable" in inner.get(name, ()) else namespace.find(name, where)
        yield name, rule, where
        if field and not field.editable:
            message = f"{name!r} is not editable, and a stage can only narrow who edits."
            namespace.log.lint(where, message, "Give the field itself `editable`.")


def _activity(
    outer: Namespace, node: Json, path: str, defaults: TaskDefaults, siblings: Collection[str]
) -> ActivityNode:
    namespace = outer.inside("activity", node["name"])
    fields = declare_fields(namespace, node, path)
    if isinstance(link := node.get("target", {}).get("field"), str):
        namespace.find(link, f"{path}.target.field")
    return ActivityNode(
        **named(node),
        fields=fields,
        filter=outer.optional(node, "filter", path, "an activity's `filter`", BASE),
        requirements=tuple(
            RequirementNode(
                **named(requirement), when=namespace.optional(requirement, "query", where, "a requirement", CALLER)
            )
            for where, requirement in parts(node, "requirements", path)
        ),
        actions=lower_actions(namespace, node, path, defaults.within(namespace, node, path), siblings),
    )
