"""Time. The core's own clock stands still, and the model says which timer is the next to fire.

Where only one stage's timers run at a time, their order is all that matters. Otherwise the present and each timer's
beginning are variables like any other. A delay in business time has no fixed length, so it is compared only with
others in the same unit, and which of two such units ends first is not known.
"""

from dataclasses import dataclass
from dataclasses import replace as with_fields
from fractions import Fraction
from functools import cache
from typing import Any

from msgspec.structs import replace

from stagework.core import commands
from stagework.core.fields.writes import read
from stagework.core.instance.state import State
from stagework.core.timing.timers import firings_of
from stagework.core.variables import evaluate
from stagework.definition.conditions import Condition
from stagework.definition.graph import Edge, EveryNode, TimeoutNode, Timer
from stagework.groq import nodes as n
from stagework.values.durations import SECOND, Delay, Elapsed
from stagework.values.shapes.kinds.times import DueDate, duration_in
from stagework.verify.conditions.paths import Abandoned, BeyondBounds
from stagework.verify.conditions.scales import DAY, ORIGIN, stored_term
from stagework.verify.conditions.symbols import Scalar, Symbol
from stagework.verify.logic.regions import EVERYTHING
from stagework.verify.logic.terms import Term, exact
from stagework.verify.model import results
from stagework.verify.model.model import Model
from stagework.verify.model.renaming import ROOT, Place
from stagework.verify.model.run import Call, Run
from stagework.verify.model.symbolic_graphs import BACKDATED, FIRED, NOW, STOPS_TIMEOUT
from stagework.verify.model.usage import syntax_of

TIMING = "it is not known which deadline comes first, since they count time in different ways"
MOST_ESCALATIONS = 2
_STOPWATCH = Elapsed(1)
_SOME_DAY = int(ORIGIN.timestamp()) * SECOND


@dataclass(slots=True)
class Deadline:
    member: str
    timer: TimeoutNode | None  # None: the end of the window for an undo
    due: Term | None  # in `unit`; None if it is not known
    unit: Delay = _STOPWATCH
    earliest: Term | None = None  # for one that is not known: until then, it has surely not come
    may_be_overdue: bool = False  # as soon as it is set
    likely: Term | None = None  # for one that is not known: a guess, by which an example's values are chosen
    may_not_come: bool = False  # it is paused, or has been missed before

    @property
    def is_moving(self) -> bool:
        return self.timer is None or self.timer.edge is not None

    @property
    def is_binding(self) -> bool:
        """Whether nothing else can happen once it has come. One that a field can move may have fired already."""
        return not self.may_not_come and (self.is_moving or not (self.timer and _can_move(self.timer)))

    @property
    def expected(self) -> Term | None:
        return self.likely if self.due is None else self.due

    @property
    def rank(self) -> int:
        """Of two at one instant, the core takes a move first, and then an escalation."""
        return -1 if self.timer is None else 0 if self.timer.edge else 1 if self.timer.assign else 2


def _seconds(micros: int) -> Term:
    return Term(exact(Fraction(micros, SECOND)))


class Clock:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._count = cache(lambda count: model.symbolic.condition(count, results.value))

    def timeouts(self, state: State) -> list[TimeoutNode]:
        timers = self.model.graphs[state.version].stages[state.stage].timers if state.status == "running" else ()
        return [timer for timer in timers if isinstance(timer, TimeoutNode) and not timer.is_target]

    def window(self, state: State) -> int | None:
        """How long the latest move can be undone."""
        undo = state.undo
        return (
            self.model.graphs[state.version].action(undo.stage, undo.activity, undo.action).undo_window
            if undo
            else None
        )

    # What is pending.

    def pending(self, run: Run) -> list[Deadline]:
        found = []
        for id, state in run.family.members.items():
            entered = run.clocks.get((id, "entered"), Term())
            if (window := self.window(state)) is not None:
                found.append(Deadline(id, None, entered + _seconds(window)))
            # A move that has failed is not tried again until something else happens, and keeps nothing else waiting.
            is_stopped = state.incident is not None and state.incident.type == STOPS_TIMEOUT
            for timer in self.timeouts(state):
                has_fired = firings_of(run.turn(id), timer)
                if not ((has_fired and not _can_move(timer)) or (is_stopped and timer.edge)):
                    origin = run.clocks[id, "origin", timer.name] if timer.of_workflow else entered
                    one = self._deadline(run, id, timer, origin)
                    one = _if_later(run, one, timer) if one and has_fired and timer.edge else one
                    found += filter(None, [_if_passed(run, one) if one and state.stage in timer.paused_in else one])
        return found

    def _deadline(self, run: Run, id: str, timer: TimeoutNode, origin: Term) -> Deadline | None:
        path, after, slack = run.path, timer.after or Elapsed(0), 0
        if field := timer.field:
            if (value := path.resolved(read(run.turn(id), field.scope, field.name, None))) is None:
                return None
            origin = value.term if isinstance(value, Scalar) else stored_term(field.shape, value)
            if field.shape.family == "date":
                origin = (origin + Term(int(isinstance(field.shape.rules, DueDate)))) * DAY
                slack = DAY if run.graph(id).zone else 0
        length: Term | None = _seconds(after.amount) if isinstance(after, Elapsed) else Term(after.amount)
        if timer.count:
            if (count := path.resolved(evaluate(run.turn(id), self._count(timer.count)))) is None:
                return None
            if isinstance(after, Elapsed) and (count := _if_duration(run, timer, count)) is None:
                return None
            length = _length(count, after)
        if length is None:
            return Deadline(id, timer, None, may_be_overdue=True)
        if not isinstance(after, Elapsed):
            if not self.model.is_timed and after.amount > 0:
                return Deadline(id, timer, length, with_fields(after, amount=1))
            is_later = path.decide(path.space.compare(length, ">", Term()))
            earliest = origin - Term(slack) if is_later and field else None
            likely = None if timer.count else origin + _seconds(after.add_to(_SOME_DAY) - _SOME_DAY)
            return Deadline(id, timer, None, _STOPWATCH, earliest, bool(field) or not is_later, likely)
        if slack or (timer.paused_in and (field or timer.count)):
            return Deadline(id, timer, None, _STOPWATCH, origin + length - Term(slack), True, origin + length)
        return Deadline(id, timer, origin + length)

    def require_not_overdue(self, run: Run) -> None:
        """What is overdue comes before any command."""
        path = run.path
        for one in self.pending(run):
            if one.due is not None and one.is_binding:
                path.assume(path.space.compare(path.now, "<", one.due))
            elif one.is_binding and one.may_be_overdue:
                _wish_before(run, path.now, one.likely)
                self._doubt_unless_early(run, one)

    def _doubt_unless_early(self, run: Run, deadline: Deadline) -> None:
        path = run.path
        if deadline.earliest is None or not path.decide(path.space.compare(path.now, "<", deadline.earliest)):
            path.doubts.append(TIMING)

    # Letting time pass.

    def fire_next(self, run: Run) -> None:
        """The earliest of the binding deadlines comes."""
        path, first = run.path, dict[Any, Deadline]()
        for one in self.pending(run):
            if one.is_binding:
                unit = id(one) if one.due is None else one.unit
                first[unit] = one if unit not in first or self._is_before(run, one, first[unit]) else first[unit]
        if not first:
            raise Abandoned
        *others, last = first.values()
        winner = next((one for one in others if path.decide(path.region("?", TIMING))), last)
        if self.model.is_timed:
            _wish_before(run, path.now, winner.expected)
            for one in (one for one in first.values() if one is not winner):
                _wish_before(run, winner.expected, one.expected)
            self._advance(run, self._instant(run, winner, first.get(_STOPWATCH)))
        _note_missed(run, winner)
        self._fire(run, winner.member, winner.timer)

    def _is_before(self, run: Run, one: Deadline, earlier_declared: Deadline) -> bool:
        path = run.path
        assert one.due is not None and earlier_declared.due is not None
        if one.member != earlier_declared.member and path.decide(
            path.space.compare(one.due, "==", earlier_declared.due)
        ):
            return path.decide(path.region("?", TIMING))
        return path.decide(
            path.space.compare(one.due, "<=" if one.rank < earlier_declared.rank else "<", earlier_declared.due)
        )

    def _instant(self, run: Run, deadline: Deadline, limit: Deadline | None) -> Term:
        path, compare = run.path, run.path.space.compare
        if deadline.due is not None:
            if self.clocked(run):  # a condition may come true on the way, which `wait` sees to
                path.assume(compare(path.now, ">=", deadline.due))
            return deadline.due if path.decide(compare(path.now, "<", deadline.due)) else path.now
        instant = Term.of(path.variable("time", "real", TIMING))
        path.wishes += [] if deadline.likely is None else [compare(instant, "==", deadline.likely)]
        is_in_time = compare(instant, "<=", limit.due) if limit and limit.due else EVERYTHING
        return instant if path.decide(compare(instant, ">=", path.now) & is_in_time) else path.now

    def fire_early(self, run: Run, id: str, timer: Timer) -> None:
        """A timer that binds nothing: one that repeats or may not come, or a reminder that a field can move."""
        path, pending = run.path, self.pending(run)
        if isinstance(timer, TimeoutNode):
            own = next((one for one in pending if one.timer is timer and one.member == id), None)
            if own is None or own.is_binding:
                raise Abandoned
            path.assume(path.space.compare(path.now, ">=", own.due) if own.due else EVERYTHING)
            _note_missed(run, own)
            if (firings := firings_of(run.turn(id), timer)) and firings.count >= MOST_ESCALATIONS:
                path.explorer.assume_that(
                    f"{timer.name!r} escalates {MOST_ESCALATIONS} times at most as its deadline moves."
                )
                raise BeyondBounds  # each time could bring in another manager
            _wish_before(run, path.now - Term(1), own.expected)
            for one in (one for one in pending if one.is_moving and one is not own):
                _wish_before(run, own.expected, one.expected)
        is_sure = isinstance(timer, EveryNode) and not (timer.until or timer.zone or timer.paused_in)
        if not is_sure or self.model.is_timed or any(one.is_moving for one in pending):
            path.doubts.append(TIMING)
        self._fire(run, id, timer)

    def _fire(self, run: Run, id: str, timer: Timer | None) -> None:
        state = run.family[id].copy()
        if timer is None:
            call, state.undo = run.record("wait_for_undo_to_end", id), None
        else:
            call, state.wake_at, run.path.memory[FIRED] = run.record("wait_for", id, timer.name), NOW, timer.name
            state.updated_at = BACKDATED  # so that time passes, which renews a cascade's allowance of moves
            if timer.of_workflow:
                state.started_at = BACKDATED
            else:
                state.visit.entered_at = BACKDATED
        run.family.put(state)
        run.apply(commands.Wake(instance=id))
        after = run.family[id]
        if isinstance(timer, TimeoutNode) and timer.edge and after.incident and _has_failed(timer, state, after):
            run.family.put(replace(after, incident=replace(after.incident, type=STOPS_TIMEOUT)))
        run.calls.append(call)

    def wait(self, run: Run) -> None:
        """Some time passes, up to the next deadline."""
        path, before, pending = run.path, run.path.now, self.pending(run)
        span = Term.of(path.variable("time", "real"))
        path.assume(path.space.compare(span, ">", Term()))
        self._advance(run, before + span)
        for one in (one for one in pending if one.is_binding):
            if one.due is None:
                self._doubt_unless_early(run, one)
            else:
                path.assume(path.space.compare(path.now, "<=", one.due))
        for id, conditions in self.clocked(run).items():
            nodes = [node for condition in conditions for node in syntax_of(condition)]
            if sum(isinstance(node, n.Variable) and node.name == "now" for node in nodes) > 1 or any(
                isinstance(node, n.Range) for node in nodes
            ):
                path.doubts.append("a condition on the time may come true earlier. Use one Timeout for each deadline")
            run.apply(commands.RecordChanged("", "", instance=id))  # which is the cascade, and nothing else
        run.calls.append(Call("wait", (Scalar("stored duration", span),)))

    def clocked(self, run: Run) -> dict[str, list[Condition]]:
        """By member, the conditions of its cascade that read the time."""
        stages = {
            id: run.graph(id).stages[one.stage] for id, one in run.family.members.items() if one.status == "running"
        }
        return {id: [condition for _, condition in stage.clocked] for id, stage in stages.items() if stage.clocked}

    def _advance(self, run: Run, now: Term) -> None:
        for id, state in run.family.members.items():
            for timer in run.graph(id).timers:
                if state.stage in timer.paused_in and (place := (id, "origin", timer.name)) in run.clocks:
                    run.clocks[place] += now - run.path.now
        run.path.now, run.has_waited = now, True

    def after(self, run: Run) -> dict[Place, Term]:
        """The instants that are kept once a step is over."""
        if not self.model.is_timed:
            return {}
        now, clocks = run.path.now, dict[Place, Term]()
        clocks[ROOT, "now"] = now
        for id, state in sorted(run.family.members.items()):
            before = run.source.family.members.get(id)
            has_stayed = before is not None and before.visit.number == state.visit.number
            if self.window(state) is not None or any(
                not (one.of_workflow or one.field) for one in self.timeouts(state)
            ):
                clocks[id, "entered"] = run.clocks.get((id, "entered"), now) if has_stayed else now
            for timer in run.graph(id).timers if state.status == "running" or state.undo else ():
                if isinstance(timer, TimeoutNode) and not timer.is_target:
                    has_rung = timer.name in state.clocks and not _can_move(timer)
                    place = id, "origin", timer.name
                    clocks |= {} if has_rung else {place: run.clocks.get(place, now)}
                    if (missed := (id, "missed", timer.name)) in run.clocks:
                        clocks[missed] = run.clocks[missed]
        return clocks


def _can_move(timer: TimeoutNode) -> bool:
    return bool(timer.field or timer.count)


def _note_missed(run: Run, deadline: Deadline) -> None:
    timer = deadline.timer
    if timer and timer.of_workflow and timer.edge and _can_move(timer) and deadline.expected is not None:
        run.clocks[deadline.member, "missed", timer.name] = deadline.expected


def _if_later(run: Run, deadline: Deadline, timer: TimeoutNode) -> Deadline | None:
    """A workflow's timeout that has moved the instance does so again only for a later deadline."""
    path, missed = run.path, run.clocks.get((deadline.member, "missed", timer.name))
    expected, is_guess = deadline.expected, deadline.due is None
    no_later = "==" if is_guess else "<="  # a guess shows only whether the deadline has moved, and not which way
    if missed is not None and expected is not None and path.decide(path.space.compare(expected, no_later, missed)):
        return None
    return with_fields(deadline, may_not_come=is_guess)


def _if_passed(run: Run, deadline: Deadline) -> Deadline | None:
    """A pause does not stop a deadline that has come, as when another timeout begins the pause at that instant."""
    path, stage = run.path, run.family[deadline.member].stage
    if deadline.due is not None:
        return deadline if path.decide(path.space.compare(path.now, ">=", deadline.due)) else None
    edges = (edge for edge in run.model.usage.parts(Edge) if edge.to == stage)
    may_have_come = deadline.may_be_overdue or any(edge.cause in ("timeout", "transition") for edge in edges)
    return with_fields(deadline, may_not_come=True) if may_have_come else None


def _wish_before(run: Run, one: Term | None, other: Term | None) -> None:
    if one is not None and other is not None:
        run.path.wishes.append(run.path.space.compare(one, "<", other))


def _has_failed(timer: TimeoutNode, before: State, after: State) -> bool:
    """Whether a timeout's move has failed. The workflow's own makes none in the stage that it leads to."""
    is_there = timer.of_workflow and timer.edge is not None and timer.edge.to == before.stage
    return after.visit.number == before.visit.number and not is_there


def _if_duration(run: Run, timer: TimeoutNode, count: Any) -> Any:
    """None for a value that is no duration, which is an incident and sets no deadline."""
    path = run.path
    if isinstance(count, Scalar) and count.kind == "text" and count.shape and count.shape.choices:
        term, texts = count.term, [choice.value for choice in count.shape.choices]
        count = next((one for one in texts if path.decide(path.space.compare(term, "==", path.explorer.code(one)))), "")
    if isinstance(count, Symbol):
        if getattr(count, "kind", "") in ("number", "stored duration"):
            return count
        if (key := ("no duration", timer.name)) not in path.memory:
            why = f"the `after` of {timer.name!r} may be no duration. Declare its field as a timedelta"
            path.memory[key] = path.region("?", why)
        return None if path.decide(path.memory[key]) else count
    return None if _length(count, Elapsed(0)) is None else count


def _length(count: Any, after: Delay) -> Term | None:
    """The length of a delay which an expression gives: in seconds, or else in its own unit."""
    if isinstance(count, Symbol):
        kinds = ("number", "stored duration") if isinstance(after, Elapsed) else ("number", "decimal")
        return count.term if isinstance(count, Scalar) and count.kind in kinds else None
    try:
        return _seconds(duration_in(count)) if isinstance(after, Elapsed) else None
    except ValueError:
        return None
