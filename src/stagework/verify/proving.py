"""`verify`: the search, within its limits of time and memory, and then the answers."""

import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from stagework.definition import Workflow
from stagework.engine.calls.arguments import duration
from stagework.errors import InvalidInput
from stagework.values.durations import SECOND, Elapsed
from stagework.verify.assumptions import assumptions_of
from stagework.verify.conditions.paths import Explorer, IsPerson, NamesPeople, NotModelled
from stagework.verify.judging import Judge
from stagework.verify.logic.regions import Space
from stagework.verify.logic.solver import Solver, Undecided
from stagework.verify.model.arcs import Arcs
from stagework.verify.model.model import Model, family_of
from stagework.verify.results import Verification
from stagework.verify.search import Search

Progress = Callable[[int, int], None]

_SEARCH_SHARE = 0.7  # of the time limit. The rest is kept for the examples of what has been found by then
_MOST_ENTRIES, _MOST_SITUATIONS = 2_500_000, 60_000  # each is about half a gigabyte
_REMEDY = "Allow more time, or make it smaller: declare `writes` on handlers and `covers` on approvals."


class _CutShort(Exception):
    """The search has to stop early. The message says why."""


class _Budget:
    def __init__(self, micros: int, progress: Progress | None) -> None:
        self._label, self._seconds, self._progress = Elapsed(micros).label, micros / SECOND, progress
        self.began = self._reported = time.monotonic()
        self.share = _SEARCH_SHARE
        self.arcs: Arcs | None = None

    def pulse(self, size: int) -> None:
        now, arcs = time.monotonic(), self.arcs
        if now - self.began > self._seconds * self.share:
            raise _CutShort(f"The search was cut short by its time limit of {self._label}. {_REMEDY}")
        is_large = arcs is not None and self.share < 1 and len(arcs.model.situations.found) > _MOST_SITUATIONS
        if size > _MOST_ENTRIES / _SEARCH_SHARE * self.share or is_large:
            raise _CutShort(f"The search was cut short, since it needs too much memory. {_REMEDY}")
        if now - self._reported > 0.1:
            self._reported = now
            self.report()

    def report(self) -> None:
        if self._progress and self.arcs:
            self._progress(len(self.arcs.found), len(self.arcs.model.situations.found))


def verify(
    workflow: Workflow[Any],
    *,
    children: Iterable[Workflow[Any]] = (),
    time_limit: timedelta | str = "60s",
    progress: Progress | None = None,
) -> Verification:
    """Whether an instance can get stuck, an action can never be taken, or a rule can be broken, in any run at all.

    `children` are the workflows that it spawns by name. `progress` is called now and then with the number of
    situations that have been searched, and of those that have been found. No handler runs.
    """
    if not isinstance(workflow, Workflow):
        raise InvalidInput(
            f"verify takes a Workflow, not {type(workflow).__name__}. For a file, use Workflow.load(path)."
        )
    budget = _Budget(duration(time_limit, "The time limit"), progress)
    result = Verification(workflow.name, workflow.version)
    search = _explored(family_of(workflow, children), budget, result)
    if search:
        budget.share = 1
        _unless_cut_short(result, lambda: _judge(search, result))
        budget.report()
        result.assumptions, result.situations = assumptions_of(search.arcs.model), len(search.arcs.found)
    result.seconds = round(time.monotonic() - budget.began, 3)
    return result


def _explored(workflows: list[Workflow[Any]], budget: _Budget, result: Verification) -> Search | None:
    """The search begins again each time that it learns of another field or constant that names a person."""
    people_fields: set[str] = set()
    named: list[str] = []
    while True:
        explorer = Explorer(Space(budget.pulse), Solver(), people_fields, named)
        try:
            budget.arcs = Arcs(Model(workflows, explorer))
            search = Search(budget.arcs)
            _unless_cut_short(result, search.explore)
            return search
        except NotModelled as error:
            result.unknown["the workflow"] = str(error)
            return None
        except IsPerson as found:
            named.append(found.args[0])
        except NamesPeople as found:
            people_fields.add(found.args[0])


def _judge(search: Search, result: Verification) -> None:
    judge = Judge(search, result)
    judge.rules()
    judge.ends()
    if search.is_complete:
        judge.parts()


def _unless_cut_short(result: Verification, work: Callable[[], None]) -> None:
    try:
        work()
    except _CutShort as error:
        result.unknown.setdefault("the search", str(error))
    except (Undecided, RecursionError):
        result.unknown.setdefault("the search", "The conditions are too intricate for the solver. Simplify them.")
