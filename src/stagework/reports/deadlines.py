"""Which deadlines an instance met, and which it missed.

A stage's timeout is judged when the stay ends, and a workflow's when the instance does. To end just at the deadline
misses it, and to be aborted in time counts as neither. One that is overdue and has not ended is missed as of now.
"""

from collections.abc import Callable

from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.history import Cause, StoredEvent, fold
from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.core.timing.timers import is_missed
from stagework.definition.graph import Graph, StageNode, TimeoutNode
from stagework.reports.trails import DeadlineResult, Trail, Versions


def _timeouts(owner: Graph | StageNode | None) -> list[TimeoutNode]:
    """The owner's own timeouts: a stage also lists the workflow's."""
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
        self._of_stage = {
            versions.stage(graph.version, stage.name): fixed
            for graph in graphs
            for stage in graph.stages.values()
            if (fixed := [timer for timer in _timeouts(stage) if not _varies(timer)])
        }
        self.any_fixed = bool(self._of_stage) or any(self._of_version.values())

    def judge_fixed(self, trails: list[Trail], now: int) -> None:
        """Add to each trail's `deadlines`. This runs for every move, so it makes no `Stay`."""
        of_stage, stage_of = self._of_stage, self.versions.stage
        for trail in trails:
            found, since, is_aborted = list(trail.deadlines), trail.started_at, trail.status == "aborted"
            for timer in self._of_version.get(trail.version, ()):
                found += _judged(timer, since, trail.ended_at, is_aborted, now)
            for move, at in zip(trail.moves, trail.times, strict=False):
                for timer in of_stage.get(move.source, ()):
                    found.append(DeadlineResult(timer.name, at < _due(timer, since), at))
                since = at
            if trail.status != "completed":
                for timer in of_stage.get(stage_of(trail.version, trail.stage), ()):
                    found += _judged(timer, trail.entered_at, trail.ended_at, is_aborted, now)
            trail.deadlines = found


class Replay:
    """Judges the varying timeouts that have ended, as it is given an instance's events in order."""

    def __init__(
        self, deadlines: Deadlines, hidden: Hidden, deadline_of: Callable[[State, TimeoutNode], int | None]
    ) -> None:
        self._deadlines, self._hidden, self._deadline_of = deadlines, hidden, deadline_of
        self._past = State()
        self._fired: set[str] = set()  # in the present visit
        self._of_stages: list[DeadlineResult] = []
        self._of_workflow: list[DeadlineResult] = []

    @property
    def results(self) -> list[DeadlineResult]:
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
                self._of_workflow.append(DeadlineResult(timer.name, event.deadlines[timer.name], event.at))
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
                self._of_stages.append(DeadlineResult(timer.name, is_met, event.at))


def overdue(hidden: Hidden, turn: Turn) -> list[DeadlineResult]:
    """The varying timeouts that a running instance is past."""
    timers = _varying([*_timeouts(turn.graph), *_timeouts(turn.stage)], hidden)
    return [_missed_by(timer, turn.until) for timer in timers if is_missed(turn, timer)]


def _varying(timers: list[TimeoutNode], hidden: Hidden) -> list[TimeoutNode]:
    """The timeouts whose deadlines vary.

    Those that read a hidden field are left out, since their results would tell of its value.
    """
    return [timer for timer in timers if _varies(timer) and not (hidden and hidden & _reads(timer))]


def _due(timer: TimeoutNode, since: int) -> int:
    return timer.after.add_to(since) if timer.after else since


def _judged(timer: TimeoutNode, since: int, until: int | None, is_aborted: bool, now: int) -> list[DeadlineResult]:
    if until is None:
        return [_missed_by(timer, now)] if _due(timer, since) <= now else []
    is_met = _is_met(_due(timer, since), until, is_aborted=is_aborted)
    return [] if is_met is None else [DeadlineResult(timer.name, is_met, until)]


def _is_met(due: int | None, end: int, *, is_aborted: bool) -> bool | None:
    if due is None or (is_aborted and end < due):
        return None
    return end < due


def _missed_by(timer: TimeoutNode, now: int) -> DeadlineResult:
    """The result of an overdue timeout. It is dated just before now, so that it is within a period that ends now."""
    return DeadlineResult(timer.name, False, now - 1)
