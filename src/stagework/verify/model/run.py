"""One way through one step: the core is given commands, and each of its questions is answered in every way."""

from typing import Any, NamedTuple

from stagework.core.commands import Command
from stagework.core.instance import facts
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Facts, PeopleSource, Question
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Decision, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.step import ChildRefused, Stepper, without_asking
from stagework.definition.graph import FieldNode, Graph
from stagework.verify.conditions.paths import Abandoned, NotModelled, Path
from stagework.verify.conditions.symbols import Outside, Symbol
from stagework.verify.logic.regions import EVERYTHING
from stagework.verify.model.class_checks import MAY_REFUSE, ClassChecks, checks_of
from stagework.verify.model.model import Model
from stagework.verify.model.renaming import ROOT
from stagework.verify.model.shapes import UNCHANGED, sameness
from stagework.verify.model.situations import Situation
from stagework.verify.model.symbolic_graphs import NOW

_SPARE_PEOPLE = [Actor(f"spare-{number}") for number in range(100)]


class Call(NamedTuple):
    """A method of `Replay` and its arguments, which is how a real engine is made to do the same."""

    method: str
    args: tuple[Any, ...] = ()
    keywords: Values = {}  # noqa: RUF012


class _Listed(Actor):
    """A person in the directory. Their manager is chosen only if the core asks for one."""

    run: "Run"

    @property
    def manager(self) -> str | None:
        return self.run.manager_of(self.id)


class _Answers(Facts):
    run: "Run"

    def ask(self, question: Question) -> Any:
        if question not in self:
            self[question] = self.run.answer(question)
        return self[question]

    def require(self, questions: Any) -> None:
        for question in questions:
            self.ask(question)


class Run:
    def __init__(self, model: Model, source: Situation, path: Path) -> None:
        self.model, self.source, self.path = model, source, path
        self.family = source.family.copy()
        self.clocks = dict(source.clocks)
        self.calls: list[Call] = []
        self.events: list[tuple[str, StoredEvent]] = []
        self.allows_stand_ins = False
        self.principals: list[str] | None = None  # those for whom it is worth standing in, if that is known
        self.attempted: str | None = None  # the name of the action, for the reasons why one is dead
        self.has_waited = False  # the step may then come at the very instant of a deadline, which no command does
        self.is_pointless = False  # it only shows what it breaks: the instance is taken to be as it was
        self.facts = _Answers(model.programs, people=PeopleSource(has_directory=True))
        self.facts.run = self
        path.closes_eagerly = model.closes_eagerly
        path.roundings = dict(source.roundings)
        path.now = source.clocks.get((ROOT, "now"), path.now)

    def graph(self, id: str) -> Graph:
        """A member's real graph."""
        return self.model.graphs[self.family[id].version]

    def turn(self, id: str, actor: Actor | None = None) -> Turn:
        """For asking the core about a member. Nothing of it is kept."""
        state = self.family[id]
        return Turn(self.model.programs[state.version], state, self.family, self.facts, NOW, NOW, actor)

    def apply(self, command: Command) -> None:
        """Take the core's step. It raises the command's refusal."""
        stepper = Stepper(self.family, self.facts, NOW)
        try:
            without_asking(stepper.apply(command))
            without_asking(stepper.evaluate_parents())
        except ChildRefused as refused:
            raise refused.error from None
        self.events += [(turn.state.id, event) for turn in stepper.turns for event in turn.events]
        for turn in stepper.turns:
            if checks := self._checks(turn.state.version):
                done = {event.name for event in turn.events if event.cause in (Cause.ACTION, Cause.TRIGGER)}
                actions = self.model.graphs[turn.state.version].all_actions()
                if any(action.name in done and checks.may_refuse(action) for action in actions):
                    self.path.doubts.append(MAY_REFUSE)

    def apply_for(self, command: Command, call: Call) -> None:
        """The call follows those that prepare the answers which the step asks for."""
        try:
            self.apply(command)
        finally:
            self.calls.append(call)

    def record(self, method: str, id: str, *args: Any, **keywords: Any) -> Call:
        """A call that concerns a member."""
        keywords = {name: value for name, value in keywords.items() if value is not None}
        return Call(method, args, keywords | ({"child": self._address(id)} if id != ROOT else {}))

    def _address(self, id: str) -> tuple[int, ...]:
        """A child's position among its parent's, counted from the newest, since the oldest may have been dropped."""
        members = self.source.family.members
        if id == ROOT or (link := members[id].link) is None:
            return ()
        siblings = sorted(key for key, one in members.items() if one.link and one.link.ancestors == link.ancestors)
        return *self._address(link.ancestors[-1]), siblings.index(id) - len(siblings)

    # The outside world.

    def answer(self, question: Question) -> Any:
        match question:
            case facts.Person(id):
                person = object.__new__(_Listed)
                vars(person).update(vars(Actor(id, self.model.callers.all_roles)), run=self)
                return person
            case facts.RoleHolders():
                return _SPARE_PEOPLE
            case facts.Represented(stand_in):
                return self._represented(stand_in)
            case facts.Definition(workflow, version):
                return self.model.program_of(workflow, version)
            case facts.Run(place=str(place), state=state, activity=activity):
                changes = self.changes(state, place, activity)
                self.calls.append(Call("expect", (place, changes)))
                return changes
            case facts.Document(kind, id, after_runs):
                return self._record_of(kind, id, after_runs)
            case facts.History(instance):
                return [event for id, event in self.events if id == instance]
            case facts.OtherInstances():
                self.path.explorer.assume_that("No other instance stands in the way of a start.")
                return []
            case facts.Documents():
                return []  # a condition takes `*` for unknown, whatever it holds
            case facts.Begun():
                return False
        raise NotModelled(f"The engine asks for {type(question).__name__}, which proofs do not cover.")

    def manager_of(self, id: str) -> str | None:
        path = self.path
        if (key := ("manager", id)) not in path.memory:
            path.memory[key] = manager = None if path.either() else path.anyone()
            starter = (
                path.memory["starter"] if "starter" in path.memory else (self.family[ROOT].starter or {}).get("id")
            )
            path.is_irregular |= manager in (None, id, starter)
            self.calls.append(Call("set_manager", (id, manager)))
        found: str | None = path.memory[key]
        return found

    def _represented(self, stand_in: str) -> list[str]:
        """A stand-in can do only what the principal could, so one is tried only where it can be told who acted."""
        people = self.path.everyone() if self.principals is None else self.principals
        others = [id for id in people if id != stand_in] if self.allows_stand_ins else []
        if (principal := self.path.choose([None, *others])) is None:
            return []
        self.calls.append(Call("delegate", (principal, stand_in)))
        return [principal]

    def _record_of(self, kind: str, id: str, after_runs: int) -> Outside:
        self.path.explorer.assume_that("A record exists, and can hold anything at each step.")
        if (key := ("record", kind, id, after_runs)) not in self.path.memory:
            self.path.memory[key] = Outside("record")
            self.calls.append(Call("set_record", (kind, self.path.memory[key])))
            members = self.source.family.members.values()
            if any(self.model.graphs[state.version].stages[state.stage].guards for state in members):
                self.path.doubts.append("a guard may keep a record from changing")
        record: Outside = self.path.memory[key]
        return record

    # What code, or a caller, writes.

    def changeable(self, state: State, place: str, activity: str | None = None) -> list[FieldNode]:
        """The fields that a handler may change, as far as that can matter."""
        graph, usage = self.model.graphs[state.version], self.model.usage
        wanted = usage.tracked if state.link else usage.watched | usage.reads_in(graph.name, state.stage).fields
        names = wanted & usage.tracked & graph.writes.get(place, wanted)
        return [node for name, node in graph.visible_fields(state.stage, activity).items() if name in names]

    def changes(self, state: State, place: str, activity: str | None = None) -> Values:
        """Any result of a handler, within its `writes`."""
        path, inputs, old, changes = self.path, self.model.inputs, state.visible(activity), {}
        nodes = self.changeable(state, place, activity)
        if nodes and state.version in self.model.validated and not path.either():
            return {}  # which no validator can refuse
        for node in nodes:
            name, shape = node.name, node.shape
            # A new symbol may equal the old one, and so also stands for no change.
            is_general = inputs.is_symbol(path, name, shape) and isinstance(old.get(name), Symbol)
            if (is_general and (shape.nullable or not path.decide(old[name].null))) or path.either():
                changes[name] = inputs.for_field(path, name, shape)
                if is_general:  # an example changes no more than it must, and it may take a change to test a rule
                    same, usage = sameness(path, shape, old.get(name), changes[name]), self.model.usage
                    path.wishes.insert(0, ~same if name in usage.rule_testing - usage.read else same)
        self.note_given(state.version, changes)
        if state.decisions and not path.closes_eagerly:
            watched = [node for node in nodes if node.name in changes and node.name in self.model.usage.watched]
            self._overturn([one for one in state.decisions.made if one.stands], watched, old, changes)
        return changes

    def _overturn(self, standing: list[Decision], nodes: list[FieldNode], old: Values, new: Values) -> None:
        """Choose which decisions the changes overturn, by one field for each, and not by every set of fields."""
        path = self.path
        nodes = [node for node in nodes if isinstance(new[node.name], Symbol)]
        same = {node.name: sameness(path, node.shape, old.get(node.name), new[node.name]) for node in nodes}
        names = {node.name: node.name if node.scope == "workflow" else f".{node.name}" for node in nodes}
        unchosen = later = [node.name for node in nodes if node.scope != "activity"]
        while standing and (name := path.choose([None, *later])):
            path.assume(~same[name])
            kept = [one for one in standing if names[name] not in one.fields]
            if len(kept) == len(standing):
                raise Abandoned
            standing, later, unchosen = kept, later[later.index(name) + 1 :], [one for one in unchosen if one != name]
        for name in unchosen:
            for closing in (field for one in standing for field in one.fields if str(field) == names[name]):
                path.assume(same[name] | ~getattr(closing, "region", EVERYTHING))
            path.memory[UNCHANGED, name] = new[name]

    def _checks(self, version: str) -> ClassChecks | None:
        if version not in self.model.validated:
            return None
        data = next(one.data_class for one in self.model.workflows if one.version == version)
        return checks_of(data.cls, data.names) if data else None

    def note_given(self, version: str, values: Values) -> None:
        if checks := self._checks(version):
            for name in (name for name in values if name in self.model.usage.read):
                checks.note_given(self.path, name, values[name])
