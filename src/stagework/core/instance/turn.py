"""One instance's part in a step: the state that it is becoming, and its events so far."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import (
    ChildStart,
    CodeDeferred,
    CodeFailed,
    Document,
    Facts,
    NoLoader,
    Paths,
    Program,
    Run,
)
from stagework.core.instance.family import Family
from stagework.core.instance.hidden_fields import FieldRule, Hidden
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Failure, Link, State, UniqueValue, UnmatchedMessage, Values
from stagework.definition.graph import Graph, StageNode
from stagework.errors import StageworkError
from stagework.values.nested_files import Uploads

Received = tuple[tuple[UniqueValue, list[UnmatchedMessage]], ...]
Mark = tuple[State, int, int, int, int, int, bool]

_UNSET: Any = None


class Turn(Struct, eq=False):
    program: Program
    before: State
    family: Family
    facts: Facts
    now: int  # when the command counts as happening
    until: int  # the present, which may be later
    actor: Actor | None = None
    trace: str | None = None
    events: list[StoredEvent] = []
    stays: list[tuple[str, int]] = []  # each stage left, with the time spent in it
    child_starts: list[ChildStart] = []
    adoptions: list[tuple[str, Link]] = []
    asked_of_descendants: "tuple[tuple[str, Callable[[Turn], object]], ...]" = ()  # rules, each with an id
    uploads: Uploads = {}  # the new files that the caller or a handler has given
    received: Received = ()  # the unmatched messages that it has taken over. This is never rewound
    memo: dict[object, Any] | None = None  # while nothing changes, the decisions and the rosters may be kept here
    paused: bool = False  # the step must see to the children before the cascade goes on
    hops: int = 0
    runs: int = 0  # of user code, that still stand
    asked: int = 0  # the same, counting those that were rewound
    is_automatic: bool = False  # whether the caller's own command is over, and the cascade has begun
    is_indirect: bool = False  # whether it only follows from a change to a relative
    defers_code: bool = False  # whether the cascade must leave the application's code to a wake job
    deferred_code: bool = False  # and whether it has come to any
    # These follow from the rest.
    graph: Graph = _UNSET
    state: State = _UNSET

    def __post_init__(self) -> None:
        before = self.before
        self.graph, self.state = self.program.graph, before.copy()
        if self.now < before.updated_at:
            self.now = before.updated_at

    @property
    def stage(self) -> StageNode:
        return self.graph.stages[self.state.stage]

    def open_event(self, cause: Cause, name: str = "") -> StoredEvent:
        """Open the next event. Writes and moves belong to the event last opened."""
        state = self.state
        state.seq += 1
        state.updated_at = self.now
        # As exact text, since the database drivers treat a subclass of str more slowly, or as an enum.
        event = StoredEvent(state.seq, self.now, str(cause), name, state.visit.number, state.version)
        if self.actor:
            event.actor = self.actor.to_dict()
        self.events.append(event)
        return event

    @property
    def field_rule(self) -> FieldRule:
        return FieldRule(self.facts.programs, self.facts.newest)

    def hidden_fields(self) -> Hidden:
        """The fields that its words must not quote: those hidden from its reader.

        The application may pass its words on, so for it they are those hidden from anyone.
        """
        rule, reader = self.field_rule, self.facts.reader or self.actor
        is_application = reader is None or reader.kind == "system"
        return rule.restricted(self.before) if is_application else rule.hidden(reader, self.before)

    def require_running(self) -> None:
        if self.state.status != "running":
            raise reasons.FINISHED(status=self.state.status)

    def run(self, place: str | None, activity: str | None, params: Values) -> Any:
        """The answer of user code that runs inside the transaction."""
        self.asked += 1
        state = self.state.copy()
        run = Run(state.id, state.seq, self.asked, self.runs, place, state, activity, params, self.actor, self.uploads)
        answer = self.facts.ask(run)
        self.runs += 1
        return answer

    def ancestors(self) -> list[State]:
        return self.family.ancestors(self.state, self.facts)

    def children(self) -> list[State]:
        return self.family.children(self.state, self.facts)

    def ask_of_descendant(self, id: str, rule: Callable[["Turn"], object]) -> None:
        """Pause, and have the step play a rule on a descendant that is in the family. This is never rewound."""
        self.asked_of_descendants += ((id, rule),)
        self.paused = True

    def documents(self, refs: Iterable[tuple[str, str]], paths: Paths | None = None) -> list[Values | None]:
        """The application's records. Unless `paths` lead into it, one that has no loader is just its reference."""
        questions = [Document(kind, id, self.asked, paths, self.graph.zone) for kind, id in refs]
        self.facts.require(questions)
        return [
            {"_id": one.id, "_type": one.type, "id": one.id}
            if isinstance(self.facts[one], NoLoader) and paths is None
            else self.facts.ask(one)
            for one in questions
        ]

    def mark(self) -> Mark:
        state = self.state.copy()
        return (
            state,
            len(self.events),
            len(self.stays),
            len(self.child_starts),
            len(self.adoptions),
            self.runs,
            self.paused,
        )

    def rewind(self, mark: Mark) -> None:
        self.state, events, stays, child_starts, adoptions, self.runs, self.paused = mark
        del self.events[events:], self.stays[stays:], self.child_starts[child_starts:], self.adoptions[adoptions:]

    def stall(self, error: StageworkError) -> None:
        """Set an incident. One that is already in the history is not recorded again."""
        if isinstance(error, CodeDeferred):
            self.deferred_code = True
            return
        failure = failure_of(error)
        self.state.incident = failure
        known = next((event.error for event in self.events[-1:]), self.before.incident)
        if known is None or (known.code, known.message) != (failure.code, failure.message):
            self.open_event(Cause.INCIDENT, failure.code).error = failure


def failure_of(error: StageworkError) -> Failure:
    return Failure.of(error.__cause__ if isinstance(error, CodeFailed) and error.__cause__ else error)
