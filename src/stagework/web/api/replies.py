"""What replies hold. Only what is declared here leaves the server."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType, convert

from stagework.core.instance.children import BranchProgress
from stagework.core.instance.state import Failure, Status, Values
from stagework.core.reading import explanation
from stagework.core.reading.explanation import ExplainedTransition, OpenTask, PendingTimer
from stagework.engine.views import PendingEffect
from stagework.errors import Reason
from stagework.web.faults import Fault

T = TypeVar("T")
Names = Annotated[dict[str, str], Meta(description="The names of the people who are mentioned here, by id.")]


def reply(kind: type[T], source: object) -> T:
    """A reply that is filled from the like-named attributes of what the engine gave."""
    return convert(source, kind, from_attributes=True)


def _encodable(value: Any) -> Any:
    """An error may quote half of a surrogate pair, which UTF-8 cannot hold."""
    if isinstance(value, dict):
        return {_encodable(name): _encodable(member) for name, member in value.items()}
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class Problem(Struct):
    """An error, as in RFC 9457. `code` and the finer `why` are stable. `fields` has each faulty input's message."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    fields: dict[str, str]
    instance_id: str | None
    stage: str | None
    why: Reason | None
    names: Names = {}

    @classmethod
    def of(cls, fault: Fault) -> "Problem":
        return cls(
            type="about:blank",
            title=fault.title,
            status=fault.status,
            code=fault.code,
            detail=_encodable(fault.detail),
            fields=_encodable(fault.fields),
            instance_id=fault.instance,
            stage=fault.stage,
            why=fault.why and Reason(fault.why.code, _encodable(fault.why.params)),
        )


class Actor(Struct, kw_only=True, omit_defaults=True):
    """`name` is there only if it is known."""

    id: str
    kind: str
    roles: tuple[str, ...]
    name: str | None = None


class Me(Actor, kw_only=True):
    operator: bool


class Instance(Struct):
    """An instance at one moment. `effects` is empty, and `incident` is neutral, for all but operators."""

    id: str
    workflow: str
    version: str
    key: str | None
    tenant: str | None
    priority: int
    parent: str | None
    stage: str
    status: Status
    visit: int
    started_at: datetime
    entered_at: datetime
    updated_at: datetime
    fields: Values
    activities: dict[str, str]
    activity_fields: dict[str, Values]
    effects: list[PendingEffect]
    etag: str
    incident: Failure | None
    rolling_back: bool
    names: Names = {}


class Instances(Struct):
    """The list is complete when `next` is null, however short a page is."""

    items: list[Instance]
    next: str | None = None
    total: int | UnsetType = UNSET


class Event(Struct):
    seq: int
    at: datetime
    cause: str
    name: str
    from_stage: str | None
    to_stage: str | None
    actor: Actor | None
    changes: Values
    error: Failure | None
    visit: int
    activity: str | None
    input: Values
    statuses: dict[str, str]
    attempt: int | None
    reason: str | None
    note: str | None
    why: Reason | None
    version: str
    on_behalf_of: str | None
    handed_over_from: str | None
    deadlines: dict[str, bool]
    names: Names = {}


class Events(Struct):
    items: list[Event]
    next: int | None


class Task(Struct):
    instance: Instance
    activity: str | None
    title: str
    actions: tuple[str, ...]
    due_at: datetime | None
    holder: str | None
    names: Names = {}


class Tasks(Struct):
    items: list[Task]
    next: str | None
    total: int | UnsetType = UNSET


class Input(Struct):
    name: str
    title: str
    description: str
    required: bool
    schema: Values

    @classmethod
    def of(cls, node: Any) -> "Input":
        return cls(node.name, node.title, node.description, node.required, node.shape.json_schema())


class Option(Struct):
    """An action, as it stands for the caller."""

    name: str
    title: str
    description: str
    activity: str | None
    allowed: bool
    reason: str | None
    code: str | None
    why: Reason | None
    leads_to: str | None
    targets: tuple[str, ...]
    inputs: list[Input]
    input_schema: Values
    votes: tuple[str, ...]
    quorum: int | None


class Editable(Struct):
    activity: str | None
    field: Input


class Explanation(Struct):
    instance: str
    etag: str
    stage: str
    kind: str
    status: Status
    waiting_for: tuple[str, ...]
    waits: tuple[Reason, ...]
    deadline: datetime | None
    tasks: tuple[OpenTask, ...]
    actions: list[Option]
    transitions: tuple[ExplainedTransition, ...]
    timers: tuple[PendingTimer, ...]
    paused_timers: tuple[str, ...]
    branches: tuple[BranchProgress, ...]
    editable: list[Editable]
    undo_to: str | None
    incident: Failure | None
    names: Names

    @classmethod
    def of(cls, source: explanation.Explanation) -> "Explanation":
        actions = [_copied(Option, one, inputs=[*map(Input.of, one.inputs)]) for one in source.actions]
        editable = [Editable(one.activity, Input.of(one.field)) for one in source.editable]
        return _copied(cls, source, actions=actions, editable=editable, names={})


S = TypeVar("S", bound=Struct)


def _copied(kind: type[S], source: object, **others: Any) -> S:
    """A reply with the like-named attributes of `source`, but for `others`."""
    return kind(**{name: getattr(source, name) for name in kind.__struct_fields__ if name not in others} | others)


class Stage(Struct):
    name: str
    title: str
    description: str
    kind: str
    actions: list[str]


class Workflow(Struct):
    """`actions` are those offered in every stage that is not terminal."""

    name: str
    title: str
    description: str
    version: str
    may_start: bool
    inputs: list[Input]
    stages: list[Stage]
    actions: list[str]


class Workflows(Struct):
    items: list[Workflow]


class Outcome(Struct):
    """What a bulk call did with one instance: either `instance` or `error` is set."""

    id: str
    instance: Instance | None
    error: Problem | None


class Outcomes(Struct):
    items: list[Outcome]


class Count(Struct):
    count: int
