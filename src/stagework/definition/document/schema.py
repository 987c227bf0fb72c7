"""The shape of a workflow's document. Reading, hashing and the JSON Schema for editors all follow this one table."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from stagework.definition.declare import classes as declared
from stagework.definition.declare.classes import kind_of
from stagework.definition.declare.expressions import Expr
from stagework.definition.document import scalars
from stagework.definition.document.fields import EDIT_RULE, FIELD, LABELS, PARAM, SHAPE
from stagework.definition.document.limits import LIMITS
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.scalars import (
    COMPUTED,
    CONDITION,
    COUNT,
    DELAY,
    FIELD_NAME,
    FLAG,
    HANDLER,
    IDENTIFIER,
    JSON,
    NAME,
    NAMES,
    RETRY,
    ROLES,
    ROWS,
    TEXT,
    choice,
    keyed,
    one_or_more,
)
from stagework.definition.document.specs import (
    STRING_SCHEMA,
    BadPart,
    Json,
    ListOf,
    MapOf,
    ObjectOf,
    OneOf,
    Scalar,
    Spec,
    camel,
)
from stagework.definition.document.writes import ASSIGNED, OP, READ, tagged
from stagework.values.plain import entries, show

ALL_DONE = "$allActivitiesDone"
MAX_STAGES = 10_000
TOO_MANY_STAGES = f"There are too many stages: the limit is {MAX_STAGES:,}.", "Split off child workflows."
WRITE_KINDS = ("create", "update", "delete", "publish", "unpublish")

_NAMED: dict[str, Spec] = {"name": NAME, **LABELS}
_SLUG = Scalar(scalars.slug, STRING_SCHEMA, placeholder="unnamed")
_FIELDS = ListOf(FIELD)
_GROUPS = ListOf(ObjectOf("a group", {"name": IDENTIFIER, **LABELS, "kind": TEXT}, required=("name",)))
_BINDINGS = MapOf(COMPUTED, scalars.name)


def _entries(value: Any, *classes: type[declared.Declared]) -> Any:
    return value.entries() if isinstance(value, classes) else value


def _expand_requirement(value: Any) -> Any:
    node = _entries(value, declared.Requirement)
    return {"type": "groq", **node} if isinstance(node, Mapping) else node


def _expand_timer(value: Any) -> Any:
    node = _entries(value, declared.Timeout, declared.Every)
    if not isinstance(node, Mapping):
        return node
    repeats = any(camel(str(key)) in ("interval", "cron", "zone", "until", "maxFires") for key in node)
    return {"type": "every" if repeats else "timeout", **node}


def _zone(value: Any) -> str | Json:
    if isinstance(value, Mapping) and list(value) == ["field"]:
        return {"field": scalars.field_name(value["field"])}
    if isinstance(value, Expr) or str(value).startswith("$"):
        return {"field": scalars.field_name(value)}
    return scalars.name(getattr(value, "key", value))  # a ZoneInfo has its name there


def _expand_guard(value: Any) -> Any:
    """Gathers the keys of `match` that stand in the guard itself."""
    node = _entries(value, declared.Guard)
    if not isinstance(node, Mapping) or "match" in node:
        return node
    match = {camel(key): part for key, part in node.items() if camel(str(key)) in _MATCH.keys}
    if match.keys() == {"types"} | ({"actions"} & match.keys()):
        match["idPatterns"] = "*"
    if not match.keys() & {"idRefs", "idPatterns"}:
        raise BadPart("The guard names no records.", "Give `id_refs` (as in F.article), `id_patterns` or `types`.")
    rest = {key: part for key, part in node.items() if camel(str(key)) not in match}
    return rest | {"match": {"actions": WRITE_KINDS} | match}


@dataclass
class _Reference(Spec):
    """A guard's record: a field, by name or as `F.name`, or a tagged value."""

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if isinstance(value, str) and value.startswith("$") and not scalars.named_by("fields", value):
            value = {"type": "groq", "query": value}
        elif isinstance(value, str) or (isinstance(value, Expr) and scalars.named_by("fields", value.groq)):
            value = {"type": "fieldRead", "field": value}
        return READ.read(value, path, log)

    def stored(self, value: Any) -> Any:
        return READ.stored(value)

    def _schema(self, definitions: Json) -> Json:
        return READ.schema(definitions)


@dataclass
class _Child(ObjectOf):
    """The workflow that a spawn starts. One given as an object is noted, so that an engine learns of it."""

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if isinstance(value, declared.Defined):
            log.children[path] = value
            value = {"name": value.name}
        return super()._read(value, path, log)


@dataclass
class _ErrorRoutes(ListOf):
    """A lone route for every error is just its stage's name."""

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        routes = super()._read(value, path, log)
        is_plain = len(routes) == 1 and self.item.stored(routes[0]).keys() == {"to"}
        return routes[0]["to"] if is_plain else routes

    def stored(self, value: Any) -> Any:
        return value if isinstance(value, str) else super().stored(value)

    def declared(self, value: Any) -> Any:
        return value if isinstance(value, str) else super().declared(value)


def _version(value: Any) -> Any:
    is_hash = isinstance(value, str) and re.fullmatch("latest|[0-9a-f]{12}", value)
    if not is_hash and not (type(value) is int and 1 <= value < 2**31):
        raise BadPart(f"{show(value)} is not a version.", "Give a version's hash, its number from 1, or 'latest'.")
    return value


def _data(value: Any) -> Any:
    if not isinstance(value, type | str):
        remedy = "Give a dataclass or a pydantic model: the class itself, or 'module:Class' in a document."
        raise BadPart(f"Expected a class, not {show(value)}.", remedy)
    return value


def _expand_stages(value: Any) -> Any:
    if isinstance(value, Iterator):
        value = list(islice(value, MAX_STAGES + 1))
    if isinstance(value, Collection) and not isinstance(value, str) and len(value) > MAX_STAGES:
        raise BadPart(*TOO_MANY_STAGES)
    return value


def _canonical_stage(stage: Json) -> Json:
    """Names the transitions. Several that lead to one stage are `to-x`, `to-x-2` and so on."""
    seen: Counter[str] = Counter()
    transitions = []
    for transition in stage.get("transitions", ()):
        seen[to := transition["to"]] += 1
        transitions.append({"name": f"to-{to}" + (f"-{seen[to]}" if seen[to] > 1 else "")} | transition)
    return stage | {"transitions": transitions}


def _canonical_workflow(workflow: Json) -> Json:
    stages = workflow["stages"]
    marked = [stage for stage in stages if stage.get("initial")]
    candidates = marked or [stage for stage in stages if kind_of(stage) != "terminal"] or stages
    return {"initialStage": candidates[0]["name"]} | workflow if candidates else workflow


_ROUTE = ObjectOf(
    "a route",
    {"to": NAME, "when": CONDITION},
    (declared.Route,),
    ("to",),
    {"when": "true"},
    misplaced={"on": "`on` names exception types, so it belongs to a route of `on_error`. A condition is `when`."},
    expand=keyed("to"),
    short_forms=(STRING_SCHEMA,),
)
_ROUTES = ListOf(_ROUTE, "Name a stage, or list at least one route.", expand=NAMES.expand, short_forms=(STRING_SCHEMA,))
_ERROR_ROUTES = _ErrorRoutes(
    replace(_ROUTE, what="an error route", keys=_ROUTE.keys | {"on": scalars.EXCEPTION_TYPES}),
    _ROUTES.if_empty,
    expand=NAMES.expand,
    short_forms=(STRING_SCHEMA,),
)
_RULES = ListOf(ObjectOf("a rule", {**_NAMED, "holds": CONDITION}, (declared.Rule,), ("name", "holds")))
_PURE = "A transition only moves. Do this in an action of this stage, or in a trigger of the next."
_TRANSITION = ObjectOf(
    "a transition",
    {"to": NAME, "when": CONDITION, **_NAMED},
    (declared.Transition,),
    ("to",),
    {"when": ALL_DONE},
    misplaced=dict.fromkeys(("ops", "set", "effects", "spawn", "run"), _PURE)
    | dict.fromkeys(("accept", "params", "roles"), "A transition has no caller. What a caller does is an action."),
)
_GROQ_REQUIREMENT = tagged(
    "a requirement", "groq", {**_NAMED, "query": CONDITION}, "name", "query", classes=(declared.Requirement,)
)
_SINGLE_SUBJECT = tagged("a singleSubject rule", "singleSubject", _NAMED, "name", classes=(declared.Requirement,))
_EFFECT = ObjectOf(
    "an effect",
    {
        **_NAMED,
        "run": HANDLER.unstored(),  # any effect may have a handler, found by its place
        "compensate": HANDLER,
        "bindings": _BINDINGS,
        "input": MapOf(JSON, scalars.text),
        "outputs": ListOf(SHAPE),
        "limit": LIMITS,
        "retry": RETRY,
        "runtime": JSON,
    },
    (declared.Effect,),
    ("name",),
)
_SPAWNING: dict[str, Spec] = {
    "definition": _Child(
        "a child workflow",
        {"name": NAME, "version": Scalar(_version, {"type": ["string", "integer"]})},
        required=("name",),
        defaults={"version": "latest"},
        expand=keyed("name"),
        short_forms=(STRING_SCHEMA,),
    ),
    "forEach": ROWS,
    "with": _BINDINGS,
    "context": _BINDINGS,
    "onExit": choice("detach", "abort"),
    "when": CONDITION,
}
_SPAWN = ObjectOf(
    "a spawn",
    _SPAWNING,
    (declared.Spawn,),
    ("definition", "forEach"),
    {"onExit": "detach"},
    misplaced=dict.fromkeys(("atOnce", "outputs"), "Only a branch has it. List the spawn in a stage's `branches`."),
)
_BRANCH = ObjectOf(
    "a branch",
    {**_SPAWNING, "atOnce": COUNT, "outputs": MapOf(FIELD_NAME, scalars.field_name)},
    (declared.Spawn,),
    ("definition",),
    misplaced=dict.fromkeys(("name", "workflow"), "Give the branch's workflow as `definition`."),
    expand=keyed("definition", declared.Defined),
    short_forms=(STRING_SCHEMA,),
)
_ACTION = ObjectOf(
    "an action",
    {
        **_NAMED,
        "to": _ROUTES,
        "onSuccess": _ROUTES,
        "status": choice("done", "skipped", "failed"),
        "when": CONDITION,
        "accept": one_or_more(FIELD_NAME),
        "require": one_or_more(FIELD_NAME),
        "params": ListOf(PARAM),
        "set": MapOf(ASSIGNED, scalars.field_name),
        "ops": ListOf(OP),
        "run": HANDLER,
        "writes": scalars.WRITES,
        "effects": ListOf(_EFFECT),
        "spawn": _SPAWN,
        "roles": ROLES,
        "filter": CONDITION,
        "by": scalars.PEOPLE,
        "exclude": scalars.PEOPLE,
        "quorum": scalars.QUORUM,
        "inOrder": FLAG,
        "covers": one_or_more(
            FIELD_NAME, "Name at least one field, or leave `covers` out to cover what people supply."
        ),
        "undoable": scalars.UNDOABLE,
        "semantics": JSON,
        "group": NAMES,
    },
    (declared.Action,),
    ("name",),
    {"undoable": False, "inOrder": False},
    misplaced={"routes": "List the routes under `to`."},
    restrictions=("require", "writes", "quorum", "inOrder", "covers"),
)
_ACTIVITY = ObjectOf(
    "an activity",
    {
        **_NAMED,
        "actions": ListOf(_ACTION),
        "fields": _FIELDS,
        "filter": CONDITION,
        "by": scalars.PEOPLE,
        "requirements": ListOf(OneOf("a requirement", {"groq": _GROQ_REQUIREMENT}, expand=_expand_requirement)),
        "target": ObjectOf("a link", {"type": choice("url", "field"), "url": TEXT, "field": JSON}, required=("type",)),
        "semantics": JSON,
        "groups": _GROUPS,
        "group": NAMES,
    },
    (declared.Activity,),
    ("name",),
    restrictions=("requirements",),
)
_TIMER: dict[str, Spec] = {
    **_NAMED,
    "pausedIn": NAMES,
    "run": HANDLER,
    "limit": LIMITS,
    "writes": scalars.WRITES,
    "retry": RETRY,
}
_TIMEOUT = ObjectOf(
    "a timeout",
    {
        "type": choice("timeout"),
        **_TIMER,
        "after": scalars.AFTER,
        "field": FIELD_NAME,
        "to": NAME,
        "assign": scalars.PEOPLE,
    },
    (declared.Timeout,),
    ("name",),
    restrictions=("writes",),
)
_EVERY = ObjectOf(
    "a repeating timer",
    {
        "type": choice("every"),
        **_TIMER,
        "interval": DELAY,
        "cron": TEXT,
        "zone": Scalar(_zone, {"type": ["string", "object"]}),
        "until": DELAY,
        "maxFires": COUNT,
    },
    (declared.Every,),
    ("name", "run"),
    misplaced={"to": "A repeating timer never moves the instance. Add a timeout with `to`."},
    restrictions=("writes",),
)
_TIMERS = ListOf(OneOf("a timer", {"timeout": _TIMEOUT, "every": _EVERY}, expand=_expand_timer))
_MATCH = ObjectOf(
    "a match",
    {
        "actions": one_or_more(choice(*WRITE_KINDS), "Name the writes to refuse, such as 'update'."),
        "idRefs": one_or_more(_Reference()),
        "idPatterns": NAMES,
        "types": NAMES,
    },
    required=("actions",),
    restrictions=("idRefs", "idPatterns", "types"),
)
_GUARD = ObjectOf(
    "a guard",
    {
        "name": _SLUG,
        **LABELS,
        "match": _MATCH,
        "predicate": CONDITION,
        "metadata": MapOf(READ, scalars.name),
    },
    (declared.Guard,),
    ("name", "match"),
    expand=_expand_guard,
    short_forms=({"type": "object", "required": ["name"], "not": {"required": ["match"]}},),
)
STAGE = ObjectOf(
    "a stage",
    {
        **_NAMED,
        "initial": FLAG.unstored(),
        "terminal": FLAG.unstored(),
        "was": NAMES,
        "fields": _FIELDS,
        "rules": _RULES,
        "run": HANDLER,
        "writes": scalars.WRITES,
        "onSuccess": _ROUTES,
        "onError": _ERROR_ROUTES,
        "compensate": HANDLER,
        "rollback": FLAG,
        "retry": RETRY,
        "concurrency": COUNT,
        "limit": LIMITS,
        "actions": ListOf(_ACTION),
        "activities": ListOf(_ACTIVITY),
        "transitions": ListOf(_TRANSITION),
        "timers": _TIMERS,
        "guards": ListOf(_GUARD),
        "branches": ListOf(_BRANCH, "List at least one workflow, or remove `branches`."),
        "join": scalars.JOIN,
        "onExit": choice("detach", "abort"),
        "editable": MapOf(EDIT_RULE, scalars.field_name),
        "roles": ROLES,
        "by": scalars.PEOPLE,
        "semantics": JSON,
        "groups": _GROUPS,
    },
    (declared.Stage,),
    ("name",),
    {"join": "all", "onExit": "abort", "rollback": False},
    canonical=_canonical_stage,
    misplaced={
        "kind": "A stage's kind follows from its shape. Remove the key.",
        **dict.fromkeys(("timeout", "timeouts", "every"), "List it under `timers`."),
    },
    restrictions=("rules", "writes", "guards", "editable"),
)
_START = ObjectOf(
    "the start",
    {
        "requirements": ListOf(
            OneOf(
                "a requirement",
                {"groq": _GROQ_REQUIREMENT, "singleSubject": _SINGLE_SUBJECT},
                expand=_expand_requirement,
            )
        ),
        "kind": choice("interactive", "autonomous"),
        "filter": CONDITION,
    },
    (declared.Start,),
    defaults={"kind": "interactive"},
    restrictions=("requirements",),
)
_SCHEDULE = ObjectOf(
    "a schedule",
    {
        "cron": TEXT,
        "zone": scalars.ZONE,
        "data": MapOf(JSON, scalars.field_name, expand=lambda value: entries(value) or value),
        "catchUp": choice("all", "latest"),
        "overlap": FLAG,
        "tenants": one_or_more(NAME, "Name at least one tenant, or leave `tenants` out."),
    },
    (declared.Schedule,),
    ("cron",),
    {"catchUp": "all", "overlap": True},
    expand=keyed("cron"),
    short_forms=(STRING_SCHEMA,),
    misplaced={"interval": "Give `cron`, as in '*/15 * * * *'."},
)
WORKFLOW = ObjectOf(
    "a workflow",
    {
        "$schema": TEXT.unstored(),
        "name": _SLUG,
        **LABELS,
        "data": Scalar(_data, STRING_SCHEMA).unstored(),
        "fields": _FIELDS,
        "initialStage": NAME,
        "stages": ListOf(STAGE, "Declare at least one stage.", expand=_expand_stages, placeholder=[]),
        "actions": ListOf(_ACTION),
        "rules": _RULES,
        "timers": _TIMERS,
        "zone": scalars.ZONE,
        "schedule": _SCHEDULE,
        "predicates": MapOf(CONDITION, scalars.identifier),
        "roleAliases": MapOf(ROLES, scalars.name),
        "start": _START,
        "onNull": choice("skip", "hold"),
        "lifecycle": choice("standalone", "child"),
        "semantics": JSON,
        "groups": _GROUPS,
        "runtime": JSON,
    },
    required=("name", "stages"),
    defaults={"onNull": "skip", "lifecycle": "standalone"},
    canonical=_canonical_workflow,
    misplaced={"steps": "Write `stages`.", "states": "Write `stages`."},
    restrictions=("rules",),
)


def json_schema() -> Json:
    """The JSON Schema of a workflow's document, for editors. It knows the keys; the rules between them it does not."""
    definitions: Json = {}
    root = WORKFLOW.schema(definitions)
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Stagework workflow"}
    return header | root | {"$defs": definitions}
