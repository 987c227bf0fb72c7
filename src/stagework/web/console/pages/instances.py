"""Lists of cases, and one case's overview."""

from typing import Any, cast

from markupsafe import Markup
from starlette.responses import Response

from stagework.diagrams import Trail
from stagework.engine.calls.arguments import is_id
from stagework.web.console import timeline
from stagework.web.console.case import RECENT, Case
from stagework.web.console.exchange import PAGE_SIZE, Exchange

TRAIL = 300  # the latest events, from which the path is drawn
CHILDREN = 8


def listing(x: Exchange) -> Response:
    filters = {name: x.asked(name) for name in ("workflow", "stage", "status", "incident", "parent")}
    workflow, wanted = filters["workflow"], (x.asked("find") or "").strip()
    if wanted:
        cases, more = _found(x, wanted), None
        if len(cases) == 1:
            return x.redirect("instances", cases[0].id)
    else:
        page = x.access.list(
            workflow,
            stage=filters["stage"],
            status=cast(Any, filters["status"]),  # the engine checks it
            incident=bool(filters["incident"]),
            parent=filters["parent"],
            limit=PAGE_SIZE,
            after=x.asked("after"),
            newest_first=True,
        )
        cases, more = [Case(x, instance) for instance in page], page.next
    graph, parent = x.access.workflows.get(workflow or ""), Case.if_visible(x, filters["parent"])
    return x.render("instances.html", cases=cases, more=more, filters=filters, graph=graph, parent=parent, find=wanted)


def _found(x: Exchange, wanted: str) -> list[Case]:
    if is_id(wanted) and (case := Case.if_visible(x, wanted)):
        return [case]
    return [Case(x, instance) for name in x.access.workflows if (instance := x.access.find(name, wanted))]


def show(x: Exchange) -> Response:
    case, before = Case.asked_for(x), x.asked_number("before")
    latest = x.access.history(case.id, limit=TRAIL, newest_first=True)
    trail = Trail(case.stage.name, [(one.from_stage, one.to_stage, one.cause) for one in latest if one.to_stage])
    events = latest[:RECENT]
    stage = case.stage.name
    if before:
        events = x.access.history(case.id, after=before, limit=RECENT, newest_first=True)
        stage = x.asked("stage") or stage
    children = x.access.list(parent=case.id, limit=CHILDREN)
    return x.render(
        "instance.html",
        case=case,
        drawing=Markup(x.access.drawing(case.graph).svg(trail=trail)),
        is_whole_path=latest[-1].seq == 1,
        count=latest[0].seq,
        entries=list(timeline.entries(case.graph, stage, events, x.times)),
        parent=Case.if_visible(x, case.instance.parent),
        children=[Case(x, child) for child in children],
        has_more_children=children.next is not None,
    )
