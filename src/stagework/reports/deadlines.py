"""Which deadlines an instance met, and which it missed.

A stage's timeout is judged when the stay ends, and a workflow's when the instance does. To end just at the deadline
misses it, and to be aborted in time counts as neither. One that is overdue and has not ended is missed as of now.
"""

from collections.abc import Callable, Iterator

from stagework.core.hidden_fields import Hidden
from stagework.core.history import Cause, StoredEvent, fold
from stagework.core.state import State
from stagework.core.timers import is_missed
from stagework.core.turn import Turn
from stagework.definition.graph import Graph, StageNode, TimeoutNode
from stagework.reports.trails import Trail, Verdict, Versions


def _timeouts(owner: Graph | StageNode | None) -> list[TimeoutNode]:
    """Its own: a stage also lists the workflow's."""
    timers = owner.timers if owner else ()
    return [one for one in timers if isinstance(one, TimeoutNode) and one.of_workflow == isinstance(owner, Graph)]


def _all_timeouts(graph: Graph) -> list[TimeoutNode]:
    return _timeouts(graph) + [timer for stage in graph.stages.values() for timer in _timeouts(stage)]


def deadline_names(graph: Graph) -> dict[str, str]:
    """The title of each timeout, by its name."""
    return {timer.name: timer.title for timer in _all_timeouts(graph)}


def _varies(timer: TimeoutNode) -> bool:
    return bool(timer.field or timer.count or timer.paused_in)


def _reads(timer: TimeoutNode) -> set[str]:
    return {*([timer.field.name] if timer.field else ()), *(timer.count.fields if timer.count else ())}


class Deadlines:
    """A timeout of a fixed length is judged from the trail alone. One that varies needs the whole history."""

    def __init__(self, versions: Versions) -> None:
        self.versions = versions
        graphs = versions.graphs.values()
        self.any_vary = any(_varies(timer) for graph in graphs for timer in _all_timeouts(graph))
        self.needs_fields = any(not timer.is_recorded and timer.field for one in graphs for timer in _all_timeouts(one))
        self._of_version = {one.version: [timer for timer in _timeouts(one) if not _varies(timer)] for one in graphs}
        self._of_place = {
            versions.place(graph.version, stage.name): fixed
            for graph in graphs
            for stage in graph.stages.values()
            if (fixed := [timer for timer in _timeouts(stage) if not _varies(timer)])
        }
        self.any_fixed = bool(self._of_place) or any(self._of_version.values())

    def fixed(self, trail: Trail, now: int) -> list[Verdict]:
        found: list[Verdict] = []
        if timers := self._of_version.get(trail.version):
            found += _judged(timers, trail.started_at, trail.ended_at, trail.status == "aborted", now)
        for place, since, until, is_aborted in self.versions.stays(trail) if self._of_place else ():
            if timers := self._of_place.get(place):
                found += _judged(timers, since, until, is_aborted, now)
        return found


class Replay:
    """Judges the varying timeouts that have ended, as it is given an instance's events in order."""

    def __init__(
        self, deadlines: Deadlines, hidden: Hidden, deadline_of: Callable[[State, TimeoutNode], int | None]
    ) -> None:
        self._deadlines, self._hidden, self._deadline_of = deadlines, hidden, deadline_of
        self._past = State()
        self._fired: set[str] = set()  # in the present visit
        self._of_stages: list[Verdict] = []
        self._of_workflow: list[Verdict] = []

    @property
    def verdicts(self) -> list[Verdict]:
        return self._of_stages + self._of_workflow

    def add(self, event: StoredEvent) -> None:
        past, graph = self._past, self._deadlines.versions.graphs.get(event.version)
        if event.cause in (Cause.TIMEOUT, Cause.ESCALATE):
            self._fired.add(event.name)
        if event.visit != past.visit.number or event.cause == Cause.ABORT:
            if graph and event.cause != Cause.MIGRATE:
                self._end_stay(graph.stages.get(past.stage), event)
            self._fired.clear()
        if event.cause == Cause.UNDO:  # the instance has not ended after all
            self._of_workflow = []
        for timer in _varying(_timeouts(graph), self._hidden) if event.deadlines else ():
            if timer.name in event.deadlines:
                self._of_workflow.append(Verdict(timer.name, event.deadlines[timer.name], event.at))
        if self._deadlines.needs_fields:
            fold(past, event)
        else:
            past.stage, past.visit.number = event.to_stage or past.stage, event.visit

    def _end_stay(self, stage: StageNode | None, event: StoredEvent) -> None:
        for timer in _varying(_timeouts(stage), self._hidden):
            if timer.is_recorded:
                is_met = event.deadlines.get(timer.name)
            else:
                due = event.at if timer.name in self._fired else self._deadline_of(self._past, timer)
                is_met = _is_met(due, event.at, is_aborted=event.cause == Cause.ABORT)
            if is_met is not None:
                self._of_stages.append(Verdict(timer.name, is_met, event.at))


def overdue(hidden: Hidden, turn: Turn) -> list[Verdict]:
    """The varying timeouts that a running instance is past."""
    timers = _varying([*_timeouts(turn.graph), *_timeouts(turn.stage)], hidden)
    return [_missed_by(timer, turn.until) for timer in timers if is_missed(turn, timer)]


def _varying(timers: list[TimeoutNode], hidden: Hidden) -> list[TimeoutNode]:
    """Those that read a hidden field are left out, since their verdicts would tell of its value."""
    return [timer for timer in timers if _varies(timer) and not (hidden and hidden & _reads(timer))]


def _judged(timers: list[TimeoutNode], since: int, until: int | None, is_aborted: bool, now: int) -> Iterator[Verdict]:
    for timer in timers:
        due = timer.after.add_to(since) if timer.after else since
        if until is None:
            if due <= now:
                yield _missed_by(timer, now)
        elif (is_met := _is_met(due, until, is_aborted=is_aborted)) is not None:
            yield Verdict(timer.name, is_met, until)


def _is_met(due: int | None, end: int, *, is_aborted: bool) -> bool | None:
    if due is None or (is_aborted and end < due):
        return None
    return end < due


def _missed_by(timer: TimeoutNode, now: int) -> Verdict:
    """It is dated just before now, so that it is within a period that ends now."""
    return Verdict(timer.name, False, now - 1)
