"""A workflow's report, and the cases behind each of its figures."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Any, cast

from starlette.responses import Response

from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.errors import InvalidInput, NotFound
from stagework.reports import Report
from stagework.reports.deadlines import deadline_names
from stagework.reports.groups import group_text, splitting_fields
from stagework.web.console.case import Case
from stagework.web.console.page_request import PAGE_SIZE, PageRequest
from stagework.web.console.report_view import ReportView, band_words, group_title
from stagework.web.console.wording import stage_title
from stagework.web.translation import N_, _

PERIODS = {"7": N_("7 days"), "30": N_("30 days"), "90": N_("90 days"), "365": N_("A year"), "all": N_("All time")}
USUAL_PERIOD = "30"
MOST_GROUPS = 50  # rows of a split

FIGURES = {
    "started": N_("Cases that started"),
    "finished": N_("Cases that ended"),
    "completed": N_("Cases that finished"),
    "aborted": N_("Cases that were stopped"),
    "stays": N_("Cases that left a stage"),
    "waiting": N_("Cases in progress"),
    "moves": N_("Cases that made a move"),
    "met": N_("Cases that met a deadline"),
    "missed": N_("Cases that missed a deadline"),
}


def show(page: PageRequest) -> Response:
    if not (graphs := page.graphs):
        raise NotFound(_("There are no workflows to report on."))
    graph = page.access.graph(page.asked("workflow") or _first(page, graphs))
    readable = page.access.readable_fields(graph)
    fields = {
        name: node.title
        for name, node in splitting_fields(graph).items()
        if name in readable and node.shape.rules.is_brief
    }
    by = asked if (asked := page.asked("by")) in fields else None  # the form keeps it when the workflow changes
    first, last = _days(page)
    since, until = (day.isoformat() if day else None for day in (first, last and last + timedelta(1)))
    report, refusal = _report(page, graph, since, until, by)
    whole = ReportView(page, graph, report, {"workflow": graph.name, "since": since, "until": until})
    groups = {
        (text := group_text(value)): (
            group_title(page, graph, report.by or "", value),
            replace(whole, report=part, query=whole.query | {"by": by, "group": text}),
        )
        for value, part in report.groups.items()
    }
    chosen = page.request.query_params.get("group")  # which is empty for the cases with no value
    group, view = (None, whole) if chosen is None else groups.get(chosen, (None, whole))
    return page.render(
        "reports.html",
        graphs=graphs,
        graph=graph,
        view=view,
        report=view.report,
        fields=fields,
        by=by,
        refusal=refusal,
        group=group,
        groups=list(groups.values())[:MOST_GROUPS],
        group_count=len(groups),
        periods=PERIODS,
        period=None if page.asked("from") or page.asked("to") else page.asked("days") or USUAL_PERIOD,
        first=first,
        last=last,
    )


def _first(page: PageRequest, graphs: list[Graph]) -> str:
    """The workflow that the page opens with: one that is no part of another, and for an operator the busiest."""
    own = [graph.name for graph in graphs if graph.name not in page.access.spawned] or [graphs[0].name]
    return max(own, key=lambda name: sum(page.access.counts(name).values())) if page.access.is_operator else own[0]


def _days(page: PageRequest) -> tuple[date | None, date | None]:
    """The first and the last day of the period, in the reader's zone."""
    if page.asked("from") or page.asked("to"):
        return _day(page, "from"), _day(page, "to")
    if (days := page.asked("days") or USUAL_PERIOD) not in PERIODS:
        raise InvalidInput(_("This address has a period that the page does not offer. Choose another."))
    return None if days == "all" else page.times.local(page.times.now).date() - timedelta(int(days) - 1), None


def _day(page: PageRequest, name: str) -> date | None:
    try:
        return min(date.fromisoformat(text), date(9_000, 1, 1)) if (text := page.asked(name)) else None
    except ValueError:
        raise InvalidInput(_("In this address, %(name)s must be a date, such as 2030-01-31.", name=name)) from None


def _report(
    page: PageRequest, graph: Graph, since: str | None, until: str | None, by: str | None
) -> tuple[Report, str | None]:
    """What the form can ask for but not get is said on the page, so that the form stays in reach."""
    if since and until and since >= until:
        empty = page.access.report(graph.name, since=since, until=since, zone=page.times.zone)
        return empty, _("The period ends before it begins. Choose other days.")
    how: dict[str, Any] = {"since": since, "until": until, "zone": page.times.zone}
    try:
        return page.access.report(graph.name, by=by, **how), None
    except InvalidInput as error:
        if not (error.why and error.why.code == "too-many-groups"):
            raise
    return page.access.report(graph.name, **how), _("That field has too many different values to split by.")


def cases(page: PageRequest) -> Response:
    graph, figure = page.access.graph(page.asked("workflow") or ""), page.asked("figure") or "started"
    asked: dict[str, Any] = {
        name: page.asked(name) for name in ("stage", "to", "deadline", "since", "until", "by", "group")
    }
    asked |= {name: page.asked_number(name) for name in ("at_least", "under")}
    found = page.access.report_instances(
        graph.name, cast(Any, figure), zone=page.times.zone, limit=PAGE_SIZE, after=page.asked("after"), **asked
    )
    here = {"workflow": graph.name, "figure": figure, **asked}
    return page.render(
        "report_cases.html",
        graph=graph,
        name=_(FIGURES[figure]),
        about=_about(page, graph, figure, asked),
        cases=[Case(page, instance) for instance in found],
        first_page=page.asked("after") and page.url("reports", "cases", **here),
        next_page=found.next and page.url("reports", "cases", after=found.next, **here),
    )


def _about(page: PageRequest, graph: Graph, figure: str, asked: dict[str, Any]) -> list[tuple[str, str]]:
    """What narrows a figure, in words. The engine has already checked it."""
    facts = []
    if asked["stage"]:
        facts.append((_("From") if figure == "moves" else _("Stage"), stage_title(graph, asked["stage"])))
    if asked["to"]:
        facts.append((_("To"), stage_title(graph, asked["to"])))
    if name := asked["deadline"]:
        facts.append((_("Deadline"), deadline_names(graph).get(name) or title_of(name)))
    if band := band_words(page, min(asked["at_least"] or 0, 1e10), asked["under"] and min(asked["under"], 1e10)):
        facts.append((_("Time"), band))
    if (by := asked["by"]) in graph.fields:
        facts.append((graph.fields[by].title, group_title(page, graph, by, asked["group"])))
    for label, end in (_("Since"), asked["since"]), (_("Before"), asked["until"]):
        if end and figure != "waiting":
            facts.append((label, _when(page, end)))
    return facts


def _when(page: PageRequest, text: str) -> str:
    try:
        local = page.times.local(page.times.instant(text))
    except ValueError:
        return text
    return page.times.exact(local) if local.hour or local.minute else page.times.day(local.date())
