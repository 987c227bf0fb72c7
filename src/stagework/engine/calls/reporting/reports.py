"""A workflow's figures for a period, and the instances behind each figure."""

from typing import Any
from zoneinfo import ZoneInfo

from stagework.core.instance.actor import Actor
from stagework.definition import Workflow
from stagework.definition.declare.expressions import Expr
from stagework.engine import paging
from stagework.engine.calls.arguments import WorkflowRef, count
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.reporting.selection import Selection, select
from stagework.engine.calls.reporting.trails import read_trails
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Where
from stagework.engine.search.pages import Entries
from stagework.engine.views import Data, Instance, Page
from stagework.errors import InvalidInput
from stagework.reports import Report
from stagework.reports.counting import Counting
from stagework.reports.figures import Figure, FigureName
from stagework.reports.groups import group_named, group_text
from stagework.reports.periods import When


async def report(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    since: When | None = None,
    until: When | None = None,
    where: Where | None = None,
    by: Expr | str | None = None,
    zone: ZoneInfo | str | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> Report:
    """How many instances started and finished, how long they and their stages took, and which deadlines they met.

    The period runs from `since` to just before `until`. Each is a datetime, a date, or how long ago, as in "30d".
    `where` keeps the instances that meet a condition, and `by` adds a report for each value of a field.
    """
    selection = await select(
        runtime, workflow, since=since, until=until, where=where, by=by, zone=zone, actor=actor, connection=connection
    )
    counting = Counting(selection.extent)
    async for trails in read_trails(selection):
        counting.add(trails)
    return counting.report()


async def report_instances(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    figure: FigureName,
    *,
    stage: str | None = None,
    to: str | None = None,
    deadline: str | None = None,
    at_least: float | None = None,
    under: float | None = None,
    since: When | None = None,
    until: When | None = None,
    where: Where | None = None,
    by: Expr | str | None = None,
    group: object = None,
    zone: ZoneInfo | str | None = None,
    limit: int | None = None,
    after: Instance[Any] | str | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> Page[Instance[Data]]:
    """The instances that a figure of `report` counts, each once, in the order of their starting.

    `stage`, `to` and `deadline` narrow the figure by name, and `at_least` and `under` by its seconds. With `by`, it is
    the figure of that `group`.
    """
    wanted, room = Figure(figure, stage, to, deadline, at_least, under), count(limit, "limit")
    if by is None and group is not None:
        raise InvalidInput("`group` is a value of the field `by`. Give that field too.")
    selection = await select(
        runtime, workflow, since=since, until=until, where=where, by=by, zone=zone, actor=actor, connection=connection
    )
    wanted.require_known(selection.extent.versions)
    _, start = selection.search.position_after(after) or ("", "")
    text = group_text(selection.by and group_named(selection.by, group))
    entries = _entries(selection, wanted, text, start, room + 1)
    return await paging.fill(entries, room, start or None, bounded=runtime.viewing.bounds_pages)


async def _entries(selection: Selection, figure: Figure, group: str, after: str, most: int) -> Entries[Instance[Any]]:
    judged = figure.name in ("met", "missed")
    moves = judged or figure.name in ("stays", "moves")
    async for trails in read_trails(selection, after, moves=moves, judged=judged):
        counted = [one for one in trails if group_text(one.group) == group and figure.counts(one, selection.extent)]
        for first in range(0, len(counted), most):
            async for matches in selection.matches(counted[first : first + most]):
                for _, state in matches:
                    yield state.id, [selection.viewer.shown(snapshot(selection.runtime, state))]
