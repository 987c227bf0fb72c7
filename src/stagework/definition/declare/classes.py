"""The classes that a workflow is declared with.

Each is one node of the workflow's document, spelt in Python. They only hold what they are given: `Workflow` reads
them as it reads a file, so both spellings share every check, and all faults are listed together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta, tzinfo
from typing import Any, Literal, TypeAlias

from stagework.definition.declare.expressions import Expr
from stagework.definition.retry import ExceptionTypes, Retry
from stagework.values.schedules import Delay

StageKind: TypeAlias = Literal["automatic", "manual", "wait", "terminal"]
Node: TypeAlias = Mapping[str, Any]  # a document's own shape, which is accepted wherever a class is
Names: TypeAlias = str | Iterable[str]
When: TypeAlias = "str | bool | Expr"
Handler: TypeAlias = Callable[..., Any] | str
Duration: TypeAlias = timedelta | str
Routes: TypeAlias = "str | Route | Sequence[Route | Node]"
RetryPolicies: TypeAlias = Retry | Node | Sequence[Retry | Node]
Limits: TypeAlias = "Limit | str | Node | Sequence[Limit | str | Node]"
People: TypeAlias = "str | Expr | Sequence[str | Expr]"
Editable: TypeAlias = "When | Sequence[str] | Node"


class Defined:
    """A finished workflow, as far as a declaration needs to know one. `Workflow` is the only subclass."""

    name: str


class Declared:
    """One node of a workflow's document. An argument that is None was not given."""

    def entries(self) -> dict[str, Any]:
        """This node of the document."""
        return {key: value for key, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in Declared.entries(self).items())
        return f"{type(self).__name__}({given})"


@dataclass(frozen=True, eq=False, repr=False)
class Titled(Declared):
    name: str
    _: KW_ONLY
    title: str | None = None
    description: str | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Typed(Titled):
    type: Any = None  # a name such as "number", or a Python type
    required: bool | None = None
    options: Iterable[Any] | Node | None = None
    validation: Node | None = None
    types: Names | None = None
    roles: Names | None = None
    fields: Sequence[Field | Node] | None = None
    of: Sequence[Field | Node] | None = None
    item: Any = None
    nullable: bool | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Field(Typed):
    """A value that an instance holds: for its life, or for one visit if a stage or an activity declares it."""

    initial_value: Any = None
    input: bool | Literal["application"] | None = None
    editable: Editable | None = None
    visible: Editable | None = None
    unique: bool | None = None
    indexed: bool | None = None
    group: Names | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Param(Typed):
    """An argument of an action. In `set` or an op, `Var.params.note` stands for what the caller gave as "note"."""


@dataclass(frozen=True, eq=False, repr=False)
class Route(Declared):
    """One branch of an outcome. Without `when` it always matches. In `on_error`, `on` limits it to some exceptions."""

    to: str
    _: KW_ONLY
    when: When | None = None
    on: ExceptionTypes | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Limit(Declared):
    """A bound, across all workers, on the handlers that name it with `limit=`.

    `rate`, such as "5/s", bounds the attempts that begin in any such period, and `concurrency` those that run at once.
    With `per`, each value of that expression has these bounds to itself.
    """

    name: str
    _: KW_ONLY
    rate: str | None = None
    concurrency: int | None = None
    per: str | Expr | Sequence[str | Expr] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Transition(Declared):
    """An edge that an instance takes by itself once `when` holds: by default, when all activities are done."""

    to: str
    _: KW_ONLY
    when: When | None = None
    name: str | None = None
    title: str | None = None
    description: str | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Timeout(Titled):
    """A deadline at `field`, else at the entry, plus `after`.

    It moves the instance `to` a stage, calls `run`, or hands the stage's tasks to the person in `assign`. With none of
    those it is a target, which is only shown and reported. One of the workflow's own counts from the instance's start,
    and stands still in the stages in `paused_in`.
    """

    after: Duration | Delay | Expr | Node | None = None
    paused_in: Names | None = None
    field: str | Expr | None = None
    to: str | None = None
    run: Handler | None = None
    writes: Names | None = None
    assign: str | Expr | None = None
    limit: Limits | None = None
    retry: RetryPolicies | None = None

    def entries(self) -> dict[str, Any]:
        return {"type": "timeout", **super().entries()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Every(Titled):
    """Calls `run` again and again while the instance stays in the stage, or for the workflow's own, while it runs."""

    interval: Duration | None = None
    cron: str | None = None
    zone: str | Expr | Node | None = None
    run: Handler | None = None
    writes: Names | None = None
    until: Duration | Delay | Node | None = None
    max_fires: int | None = None
    paused_in: Names | None = None
    limit: Limits | None = None
    retry: RetryPolicies | None = None

    def entries(self) -> dict[str, Any]:
        return {"type": "every", **super().entries()}


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Declared):
    """Starts one instance from `data` at each local time that `cron` names, or one for each of the `tenants`.

    After an outage, `catch_up` starts all that were missed, or the latest. Without `overlap`, each waits for the last.
    """

    cron: str
    _: KW_ONLY
    zone: str | tzinfo | None = None
    data: Any = None
    catch_up: Literal["all", "latest"] | None = None
    overlap: bool | None = None
    tenants: Names | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect(Titled):
    """Work that an action queues. A worker calls `run` with the bindings, or `complete_effect` reports the result."""

    run: Handler | None = None
    compensate: Handler | None = None
    bindings: Mapping[str, When] | None = None
    input: Mapping[str, Any] | None = None
    outputs: Sequence[Field | Node] | None = None
    limit: Limits | None = None
    retry: RetryPolicies | None = None
    runtime: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Spawn(Declared):
    """Starts one instance of another workflow for each row of `for_each`. A stage's branch may have no rows."""

    definition: Defined | str | Node
    _: KW_ONLY
    for_each: str | Expr | Sequence[Any] | None = None
    with_: Mapping[str, Any] | None = None
    context: Mapping[str, When] | None = None
    on_exit: Literal["detach", "abort"] | None = None
    when: When | None = None
    at_once: int | None = None
    outputs: Mapping[str, str | Expr] | None = None  # the child's field, by the parent's


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Guard(Titled):
    """Refuses writes to some of the application's records while an instance is in the stage."""

    id_refs: str | Expr | Sequence[str | Expr | Node] | None = None
    id_patterns: Names | None = None
    types: Names | None = None
    actions: Names | None = None
    match: Node | None = None  # the four above, as a document has them
    predicate: When | None = None
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule(Titled):
    """A condition that must be true on entering a stage and after every change there, whoever acts."""

    holds: When


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Requirement(Titled):
    """A condition that must hold before a caller acts on an activity, or before an instance starts."""

    query: When | None = None
    type: Literal["groq", "singleSubject"] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Start(Declared):
    """What must hold for an instance to start. `kind` and `filter` only inform the application."""

    requirements: Sequence[Requirement | Node] | None = None
    kind: Literal["interactive", "autonomous"] | None = None
    filter: When | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Action(Titled):
    """Something that a caller does or, with `when`, a trigger that fires by itself."""

    to: Routes | None = None
    on_success: Routes | None = None
    status: Literal["done", "skipped", "failed"] | None = None
    when: When | None = None
    accept: Names | None = None
    require: Names | None = None
    params: Sequence[Param | Node] | None = None
    set: Mapping[str, Any] | None = None
    ops: Sequence[Node] | None = None
    run: Handler | None = None
    writes: Names | None = None
    effects: Sequence[Effect | Node] | None = None
    spawn: Spawn | Node | None = None
    roles: Names | None = None
    filter: When | None = None
    by: People | None = None
    exclude: People | None = None
    quorum: int | str | Expr | None = None
    in_order: bool | None = None
    covers: Names | None = None
    undoable: bool | Duration | None = None
    semantics: Any = None
    group: Names | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Activity(Titled):
    """A piece of a stage's work. It is active from the entry until an action gives it a status."""

    actions: Sequence[Action | Node] | None = None
    fields: Sequence[Field | Node] | None = None
    filter: When | None = None
    by: People | None = None
    requirements: Sequence[Requirement | Node] | None = None
    target: Node | None = None
    semantics: Any = None
    groups: Sequence[Node] | None = None
    group: Names | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stage(Titled):
    """A place where an instance can be. With `run` a worker runs it, and with `actions` it waits for a caller."""

    initial: bool | None = None
    terminal: bool | None = None
    was: Names | None = None
    fields: Sequence[Field | Node] | None = None
    timers: Sequence[Timeout | Every | Node] | None = None
    guards: Sequence[Guard | Node] | None = None
    branches: Sequence[Defined | str | Spawn | Node] | None = None
    join: int | str | Expr | None = None
    on_exit: Literal["detach", "abort"] | None = None
    rules: Sequence[Rule | Node] | None = None
    run: Handler | None = None
    writes: Names | None = None
    on_success: Routes | None = None
    on_error: Routes | None = None
    compensate: Handler | None = None
    rollback: bool | None = None
    retry: RetryPolicies | None = None
    concurrency: int | None = None
    limit: Limits | None = None
    actions: Sequence[Action | Node] | None = None
    activities: Sequence[Activity | Node] | None = None
    transitions: Sequence[Transition | Node] | None = None
    editable: Mapping[str, Editable] | None = None
    roles: Names | None = None
    by: People | None = None
    semantics: Any = None
    groups: Sequence[Node] | None = None

    @property
    def kind(self) -> StageKind:
        """Automatic, manual, wait or terminal. It is never declared: it follows from the stage's shape."""
        return kind_of(self.entries())


def kind_of(stage: Node) -> StageKind:
    """The kind of a stage, whether its parts are classes or a document's nodes."""
    if "run" in stage:
        return "automatic"
    actions = _parts(stage, "actions")
    ways_out = (
        part.get(key) for part in actions + _parts(stage, "timers") for key in ("to", "onSuccess", "on_success")
    )
    if not (stage.get("transitions") or stage.get("branches") or any(ways_out)):
        return "terminal"
    work = (action for activity in _parts(stage, "activities") for action in _parts(activity, "actions"))
    return "manual" if actions or any(action.get("when") is None for action in work) else "wait"


def _parts(node: Node, key: str) -> list[Node]:
    parts = node.get(key) or ()
    listed = [parts] if isinstance(parts, Declared) else parts
    return [part.entries() if isinstance(part, Declared) else part for part in listed]
