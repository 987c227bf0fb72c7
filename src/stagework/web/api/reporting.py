"""The endpoints for reports and event logs. Their docstrings are the API's documentation."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, convert, field
from msgspec.structs import asdict

from stagework.core.instance.state import Status
from stagework.engine.calls.upkeep.exporting import Format
from stagework.reports import Deadline, Durations, Interval, StageReport
from stagework.reports.figures import FigureName
from stagework.reports.results import Granularity
from stagework.web.access import Access
from stagework.web.api.bodies import NEXT, Limit, Name, Strict, Text, Where
from stagework.web.api.endpoint import Group
from stagework.web.api.replies import Instance, Instances, reply
from stagework.web.downloads import Download, exported

reporting = Group("Reports")

When = Annotated[
    Text, Meta(max_length=100, description="A date, a time, or how long ago.", examples=["2030-01-31", "30d"])
]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]


class SelectionQuery(Strict):
    since: When | None = None
    until: When | None = None
    where: Where | None = None


class ReportQuery(SelectionQuery):
    by: Annotated[Name, Meta(description="A field, for each of whose values there is a report.")] | None = None
    zone: Annotated[Name, Meta(description="Where days begin.", examples=["Europe/Berlin"])] | None = None


class FigureQuery(ReportQuery, kw_only=True):
    figure: FigureName
    stage: Name | None = None
    to: Name | None = None
    deadline: Name | None = None
    at_least: Seconds | None = None
    under: Seconds | None = None
    group: Annotated[Text, Meta(max_length=2_000, description="A value of the field `by`.")] | None = None
    limit: Limit = 50
    after: Annotated[str, Meta(pattern="^[0-9a-f]{24}$"), NEXT] | None = None


class ExportQuery(SelectionQuery):
    format: Format = "jsonl"
    stage: Name | None = None
    status: Status | None = None
    files: bool = True


class MoveCount(Struct):
    source: str = field(name="from")
    to: str
    count: int


class ReportGroup(Struct):
    value: Any
    report: "Report"


class Report(Struct):
    workflow: str
    since: datetime | None
    until: datetime | None
    now: datetime
    started: int
    finished: int
    completed: int
    aborted: int
    waiting: int
    duration: Durations
    stages: dict[str, StageReport]
    moves: list[MoveCount]
    deadlines: dict[str, Deadline]
    granularity: Granularity
    timeline: list[Interval]
    by: str | None
    groups: list[ReportGroup]


@reporting("GET", "/workflows/{workflow}/report")
def report(access: Access, workflow: str, query: ReportQuery) -> Report:
    """A workflow's figures for a period, of the instances that the caller may see."""
    return convert(access.report(workflow, **asdict(query)).to_dict(), Report)


@reporting("GET", "/workflows/{workflow}/report/instances")
def report_instances(access: Access, workflow: str, query: FigureQuery) -> Instances:
    """The instances that one figure of a report counts."""
    page = access.report_instances(workflow, **asdict(query))
    return Instances([reply(Instance, one) for one in page], page.next)


@reporting("GET", "/workflows/{workflow}/export")
def export(access: Access, workflow: str, query: ExportQuery) -> Download:
    """Instances with their history, as JSON Lines or as an event log. It needs the operator role."""
    return exported(f"{workflow}.{query.format}", lambda file: access.export(file, workflow, **asdict(query)))
