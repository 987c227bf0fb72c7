"""An agent's tools. Each is an endpoint of the API, with its path, query, body and headers as one flat object."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct
from msgspec.json import schema_components

from stagework.core.reading.input_schemas import Json, actions_by_name, input_schema, params_schema
from stagework.core.reading.visibility import holds
from stagework.definition.graph import ActionNode, Graph
from stagework.web.access import Access, start_inputs
from stagework.web.api import ENDPOINTS, bodies, everyday, replies
from stagework.web.api.endpoint import MAX_KEY, Endpoint
from stagework.web.api.operating import abort, incidents, move, reset_activity, retry, status
from stagework.web.api.parsing import read_body

MAX_NAME = 64  # the most that the common models take as a tool's name

InstanceId = Annotated[bodies.Name, Meta(description="The instance's id.")]
Etag = Annotated[bodies.Name, Meta(description="The instance's `etag`, from the read on which you decided.")]
IdempotencyKey = Annotated[
    bodies.Text, Meta(min_length=1, max_length=MAX_KEY, description="Makes a repeat of this call do nothing.")
]

_HOW_TO_SEARCH = (
    "`text` finds words. `where` is a GROQ condition, such as `$fields.amount > 1000`. "
    "For more, pass `next` as `after`, until `next` is null."
)
_FIRE = (
    "Perform any action that `get_instance` shows as allowed. `params` must fit that action's `input_schema`. "
    "Prefer the action's own tool, if it has one."
)


@dataclass(frozen=True)
class Tool:
    """`fixed` has the parts of the endpoint's path that the tool fills in.

    `typed` has the schemas that are more exact than the endpoint's, and `required` names those that must be given.
    """

    name: str
    endpoint: Endpoint
    description: str
    is_repair: bool = False
    is_usable: Callable[[Access], bool] = lambda access: True
    fixed: Mapping[str, str] = field(default_factory=dict)
    typed: Json = field(default_factory=dict)
    required: tuple[str, ...] = ()

    @property
    def is_read_only(self) -> bool:
        return self.endpoint.method == "GET"

    def is_listed_for(self, access: Access) -> bool:
        """A list only saves the agent from trying. Whether a call is allowed is decided when it is made."""
        return access.is_operator if self.is_repair else self.is_usable(access)

    def schema(self) -> Json:
        usual = _schema_of(self._arguments_type())
        return {
            "type": "object",
            "properties": usual["properties"] | self.typed,
            "required": [*usual["required"], *self.required],
            "additionalProperties": False,
        }

    def call(self, access: Access, given: Mapping[str, Any]) -> object:
        """The endpoint's reply. The arguments are read as a request's body is, so the same values are refused."""
        if self.is_repair:
            access.require_operator(f"`{self.name}`")
        arguments = read_body(json.dumps(given).encode(), "application/json", self._arguments_type())
        key, etag = getattr(arguments, "idempotency_key", None), getattr(arguments, "etag", None)
        keywords = self.endpoint.keywords(arguments, arguments, key, etag)
        path = {name: getattr(arguments, name) for name in self._path_parts()}
        return self.endpoint.function(access, **self.fixed, **path, **keywords)

    def _path_parts(self) -> tuple[str, ...]:
        return tuple(name for name in re.findall(r"{(\w+)}", self.endpoint.path) if name not in self.fixed)

    def _arguments_type(self) -> type[Struct]:
        hints = self.endpoint.hints
        base = hints.get("query") or hints.get("body") or bodies.Strict
        return _arguments_type(base, self._path_parts(), takes_etag="how" in hints, takes_key=not self.is_read_only)


@cache
def _arguments_type(base: type[Struct], path: tuple[str, ...], *, takes_etag: bool, takes_key: bool) -> type[Struct]:
    """An endpoint's query or body, with what HTTP carries in the path and the headers."""
    members: list[Any] = [(name, InstanceId if name == "id" else bodies.Name) for name in path]
    if takes_etag:  # it is required, since an agent may think for minutes between its read and its write
        members.append(("etag", Etag))
    if takes_key:
        members.append(("idempotency_key", IdempotencyKey | None, None))
    return defstruct("Arguments", members, bases=(base,), kw_only=True)


@cache
def _schema_of(kind: type[Struct]) -> Json:
    _, components = schema_components([kind])
    return dict(components[kind.__name__])


class ExplainedInstance(Struct):
    instance: replies.Instance
    explanation: replies.Explanation


def get_instance(access: Access, id: str) -> ExplainedInstance:
    """An instance's fields and etag, what it waits for, and each action: allowed for you, or why not."""
    # The fields are read last. If they change in between, neither etag is newer than the values that are shown.
    explanation = everyday.explain(access, id)
    return ExplainedInstance(everyday.get_instance(access, id), explanation)


_ENDPOINTS = {endpoint.function: endpoint for endpoint in ENDPOINTS}
_ENDPOINTS[get_instance] = Endpoint("GET", "/instances/{id}", get_instance, "Reading", 200)


def _tool(function: Callable[..., Any], name: str = "", description: str = "", **options: Any) -> Tool:
    return Tool(name or function.__name__, _ENDPOINTS[function], description or function.__doc__ or "", **options)


_EVERYDAY = (
    _tool(everyday.inbox, description=f"The tasks that you can act on now, soonest deadline first. {_HOW_TO_SEARCH}"),
    _tool(get_instance),
    _tool(everyday.list_instances, "search", f"The instances that you may see. {_HOW_TO_SEARCH}"),
    _tool(everyday.history),
    _tool(everyday.list_workflows),
    _tool(everyday.me),
    _tool(everyday.fire, description=_FIRE),
    _tool(everyday.edit),
    _tool(everyday.comment),
    _tool(everyday.claim),
    _tool(everyday.release),
    _tool(everyday.assign),
)
# What deletes for good, or changes many instances at once, is left to people.
_REPAIRS = (status, incidents, retry, abort, move, reset_activity, everyday.undo)


def tools_of(workflows: Mapping[str, Graph]) -> dict[str, Tool]:
    """Every tool, by name. A name is the same for every actor."""
    tools = {tool.name: tool for tool in (*_EVERYDAY, *(_tool(one, is_repair=True) for one in _REPAIRS))}
    for name in sorted(workflows):
        for tool in _workflow_tools(workflows[name]):
            free = _free_name(tool.name, tools)
            tools[free] = replace(tool, name=free)
    return tools


def _free_name(wanted: str, taken: Mapping[str, Tool]) -> str:
    """Models take few characters in a name, so the actions `send back` and `send_back` want the same one."""
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:MAX_NAME]
    number = 1
    while name in taken:
        number += 1
        suffix = f"_{number}"
        name = stem[: MAX_NAME - len(suffix)] + suffix
    return name


def _workflow_tools(graph: Graph) -> Iterator[Tool]:
    data = input_schema(start_inputs(graph).values())
    yield _tool(
        everyday.start,
        f"start_{graph.name}",
        f"Start an instance of the workflow {graph.name!r}. {graph.description}".strip(),
        is_usable=lambda access: access.may_start(graph.name),
        fixed={"workflow": graph.name},
        typed={"data": data},
        required=("data",) if data["required"] else (),
    )
    yield from (_action_tool(graph, actions) for actions in actions_by_name(graph).values())


def _action_tool(graph: Graph, actions: list[ActionNode]) -> Tool:
    """One tool for the actions of a workflow that share a name."""
    first = actions[0]
    params, is_required = params_schema(actions)
    return _tool(
        everyday.fire_in,
        f"{graph.name}_{first.name}",
        f"Perform {first.name!r} on an instance of the workflow {graph.name!r}. {first.description}".strip(),
        is_usable=lambda access: any(not one.roles or holds(access.actor, one.roles) for one in actions),
        fixed={"workflow": graph.name, "action": first.name},
        typed={"params": params},
        required=("params",) if is_required else (),
    )
