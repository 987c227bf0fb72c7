"""What a decision may need to know of the world outside its instance."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, NamedTuple, Protocol
from zlib import crc32

from msgspec import Struct

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Link, State, UniqueValue, Values
from stagework.definition.graph import EditRule, FieldNode, Graph
from stagework.errors import StageworkError
from stagework.values.data import DataClass
from stagework.values.nested_files import Uploads
from stagework.values.shapes import Shape

Paths = frozenset[tuple[str, ...]]


@dataclass(slots=True)
class Program:
    """One version of a workflow, with whatever code this process has for it."""

    graph: Graph
    data: DataClass | None
    handlers: Mapping[str, Callable[..., Any]]
    inputs: frozenset[str] = field(init=False)  # the fields that a start may give,
    required: frozenset[str] = field(init=False)  # that it must give,
    unchecked: dict[str, Shape] = field(init=False)  # and whose shapes the data class does not check
    needs_class: frozenset[str] = frozenset()  # the fields that only a data class which this process lacks can check
    hidden_later: tuple[tuple[str, EditRule], ...] = ()  # fields that a later version hid, and the newest has dropped
    limiting_roles: list[FieldNode] = field(init=False)  # the fields that take only people with certain roles
    has_files: bool = field(init=False)  # if not, no step looks for any
    has_due_dates: bool = field(init=False)  # likewise
    _visible: dict[tuple[str, str | None], Shape | None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        nodes, data = self.graph.fields.values(), self.data
        self.inputs = frozenset(node.name for node in nodes if node.input != "never")
        self.required = frozenset(node.name for node in nodes if node.required)
        self.limiting_roles = [node for node in nodes if node.shape.limits_roles]
        self.has_due_dates = any(shape.rules.purpose == "due" for shape in _shapes(self.graph))
        self.has_files = bool(data and data.has_files) or any(shape.holds_files for shape in _shapes(self.graph))
        self.unchecked = {
            node.name: node.shape for node in nodes if not (data and data.stores_as(node.name, node.shape))
        }

    def given(self, state: State, activity: str | None = None) -> tuple[DataClass | Shape | None, Values]:
        """What a handler's data is made with, and from: the data class, or else the visible fields as a dict."""
        if self.data:
            return self.data, self.data.with_hints(state.fields, state.hints)
        return self._converting_shape(state.stage, activity), state.visible(activity)

    def _converting_shape(self, stage: str, activity: str | None = None) -> Shape | None:
        """The shape of the fields that are visible there, if code is given any of them as other than JSON."""
        if (stage, activity) not in self._visible:
            nodes = self.graph.visible_fields(stage, activity)
            shape = Shape("object", {name: node.shape for name, node in nodes.items()})
            self._visible[stage, activity] = shape if shape.converts_for_code else None
        return self._visible[stage, activity]


def _shapes(graph: Graph) -> Iterator[Shape]:
    """The shapes of all that a workflow can be given: its fields, its actions' inputs and its effects' outputs."""
    yield from (node.shape for node in graph.all_fields())
    for action in graph.callable_actions():
        yield from (one.shape for one in action.inputs.values())
    for effect in graph.effects.values():
        yield from effect.outputs.values()


class ChildStart(Struct, frozen=True):
    """A child for the step to start."""

    program: Program
    fields: Values
    context: Values
    link: Link
    starter: Values
    tenant: str | None
    priority: int

    def unstarted(self, id: str) -> State:
        graph = self.program.graph
        return State(
            id,
            graph.name,
            graph.version,
            context=self.context,
            link=self.link,
            starter=self.starter,
            tenant=self.tenant,
            priority=self.priority,
        )


class Question:
    __slots__ = ()


class Document(Question, Struct, frozen=True):
    """One of the application's records, or None."""

    type: str
    id: str
    after_runs: int  # user code in the transaction may have changed it since it was last read
    paths: Paths | None = None  # of attributes to read, even if the record computes them or loads them late
    zone: tzinfo | None = None  # of its naive datetimes; None is UTC


class Documents(Question, Struct, frozen=True):
    """All the application's records of these types, or of any."""

    types: frozenset[str] | None
    zone: tzinfo | None = None


class UserRoles(Question, Struct, frozen=True):
    """A user's roles, from an application that has a look-up for them and no directory."""

    user: str


class Person(Question, Struct, frozen=True):
    """The directory's `Actor` of this id, or None."""

    id: str


class RoleHolders(Question, Struct, frozen=True):
    """The directory's actors who have this role in a tenant."""

    role: str
    tenant: str | None


class Represented(Question, Struct, frozen=True):
    """The ids of the people for whom this one stands in at that time, in a tenant's instances."""

    stand_in: str
    at: int
    tenant: str | None


class History(Question, Struct, frozen=True):
    """An instance's events, up to this `seq`."""

    instance: str
    seq: int
    after: int = 0


class Definition(Question, Struct, frozen=True):
    """The `Program` of a child workflow."""

    workflow: str
    version: str | int | None


class Ancestors(Question, Struct, frozen=True):
    """The stored states of these instances."""

    ids: tuple[str, ...]


class Children(Question, Struct, frozen=True):
    """The stored states of an instance's children."""

    parent: str


class OtherInstances(Question, Struct, frozen=True):
    """The states of a workflow's instances about a subject, or else of all instances, less the one that asks.

    Only those of its tenant count. Until the commit, no other instance gets past the same start requirement.
    """

    asking: str
    workflow: str | None
    subject: tuple[str, str] | None
    tenant: str | None


class Holder(Question, Struct, frozen=True):
    """The id of the instance that holds a unique value, or None. Until the commit, no other transaction can take it."""

    value: UniqueValue
    asking: str
    after_runs: int  # user code in the transaction may have started an instance since it was last asked
    kept: int  # how many of those runs still stand


class Begun(Question, Struct, frozen=True):
    """Whether a worker holds any of these jobs. None can be claimed until the commit."""

    instance: str
    numbers: tuple[int, ...]


class HeldFiles(Question, Struct, frozen=True):
    """The size of each file that an instance holds, by its digest."""

    instance: str


@dataclass(frozen=True, slots=True)
class Run(Question):
    """The changes that user code makes when it runs inside the transaction."""

    instance: str
    seq: int  # of the event that the run belongs to
    serial: int  # tells this run from the turn's others
    kept: int  # how many earlier runs of this turn still stand; the database writes of the others are rolled back
    place: str | None  # None: the writes that a job's handler registered
    state: State = field(compare=False)
    activity: str | None = field(compare=False)
    params: Values = field(compare=False)
    actor: Any = field(compare=False)
    uploads: Uploads = field(compare=False)


class Validation(Question, Struct, frozen=True):
    """Leave to run the data class's own validators. It is asked only where the answer may be no."""


class Need(Exception):
    """Stops a decision until these questions are answered."""

    def __init__(self, *questions: Question) -> None:
        self.questions = questions


class CodeFailed(StageworkError):
    """Carries an exception from user code, as its `__cause__`, through a decision."""

    code = "handler-failed"


class CodeWithheld(StageworkError):
    """Stands in for the answer of application code that may kill the process."""


class CodeDeferred(CodeWithheld):
    """The code is left to a wake job. This is no incident."""

    code = "code-deferred"


class WorkerLost(CodeWithheld):
    """The code has killed workers."""

    code = "worker-lost"


class RecordsUnavailable(StageworkError):
    """The application's records, or a user's roles, cannot be read."""

    code = "records-unavailable"


class NoLoader(RecordsUnavailable):
    """The engine was given no way to read records of this type."""


class Listed(Protocol):
    """A directory that is only data, so that reading it is no I/O."""

    def get(self, id: str, /) -> Actor | None: ...

    def with_role(self, role: str, tenant: str | None, /) -> list[Actor]: ...


class PeopleSource(NamedTuple):
    """What there is to ask about people."""

    has_roles: bool = False  # `UserRoles`
    has_directory: bool = False  # `Person` and `RoleHolders`
    listed: Listed | None = None  # the directory itself, if it can be read without asking


def numbered_ids(parent: State, count: int) -> list[str]:
    """Children's ids that follow from their parent alone, so that the same step always gives the same family."""
    first = sum(number for _, number in parent.child_groups)
    return [f"{parent.id}/{number:05}" for number in range(first, first + count)]


def hashed_jitter(state: State) -> int:
    """A seed that differs between instances and between attempts, so that their retries spread out."""
    return crc32(f"{state.id}{state.seq}".encode())


class Facts(dict[Question, Any]):
    """All that a step knows besides its family: the definitions, sources of ids and jitter, and the answers so far."""

    def __init__(
        self,
        programs: Mapping[str, Program],
        new_ids: Callable[[State, int], list[str]] = numbered_ids,
        jitter: Callable[[State], int] = hashed_jitter,
        people: PeopleSource = PeopleSource(),  # noqa: B008
    ) -> None:
        self.programs = programs  # by version
        self.new_ids = new_ids
        self.jitter = jitter
        self.people = people
        self.asks_to_validate = False
        self.newest: Mapping[str, Program] = {}  # by workflow
        self.current: Mapping[str, Program] = {}  # by workflow, the versions in this process's code
        self.reader: Actor | None = None  # of an explanation, if that is not the person whom it is about

    def ask(self, question: Question) -> Any:
        """The answer to a question. An answer that is an error is raised here, where the rules know what it means."""
        if question not in self:
            raise Need(question)
        answer = self[question]
        if not isinstance(answer, StageworkError):
            return answer
        if isinstance(question, Run):
            raise answer
        raise duplicate(answer) from answer.__cause__  # other instances may ask too, and an error names its own

    def child_program(self, workflow: str, version: str | int | None) -> Program:
        """The version that a new child gets. Most often that takes no question, so no transaction either."""
        program: Program = (version is None and self.current.get(workflow)) or self.ask(Definition(workflow, version))
        return program

    def require(self, questions: Iterable[Question]) -> None:
        """Have them all answered in one round, and not one in each."""
        if missing := [question for question in dict.fromkeys(questions) if question not in self]:
            raise Need(*missing)


def duplicate(error: StageworkError) -> StageworkError:
    """A copy of an error, whatever arguments its class takes."""
    twin = type(error).__new__(type(error), *error.args)
    vars(twin).update(vars(error))
    return twin
