"""Lists of cases, and one case's overview."""

from typing import Any, cast

from markupsafe import Markup
from starlette.responses import Response

from stagework.core.comments import MAX_COMMENT
from stagework.core.history import Cause
from stagework.diagrams import Trail
from stagework.engine.calls.arguments import is_id
from stagework.engine.views import state_of
from stagework.errors import StageworkError
from stagework.web.console import timeline
from stagework.web.console.case import RECENT, Case, form_error
from stagework.web.console.page_request import PAGE_SIZE, PageRequest

TRAIL = 300  # the latest events, from which the path is drawn
CHILDREN = 8
COMMENTS = 20


def listing(page: PageRequest) -> Response:
    names = "workflow", "stage", "status", "incident", "error_type", "place", "parent"
    filters = {name: page.asked(name) for name in names}
    workflow, wanted = filters["workflow"], (page.asked("find") or "").strip()
    after = page.asked("after")
    exact = _named(page, wanted) if wanted and not after else []
    if len(exact) == 1:
        return page.redirect("instances", exact[0].id)
    listed = page.access.list_instances(
        workflow=workflow,
        stage=filters["stage"],
        status=cast(Any, filters["status"]),  # the engine checks it
        incident=bool(filters["incident"]),
        error_type=filters["error_type"],
        place=filters["place"],
        parent=filters["parent"],
        text=wanted,
        limit=PAGE_SIZE,
        after=after,
        newest_first=True,
    )
    cases, more = [Case(page, instance) for instance in listed], listed.next
    graph, parent = page.access.workflows.get(workflow or ""), Case.if_visible(page, filters["parent"])
    return page.render(
        "instances.html", cases=cases, more=more, filters=filters, graph=graph, parent=parent, find=wanted
    )


def _named(page: PageRequest, wanted: str) -> list[Case]:
    """The cases with just this id or key."""
    if is_id(wanted) and (case := Case.if_visible(page, wanted)):
        return [case]
    return [Case(page, instance) for name in page.access.workflows if (instance := page.access.find(name, wanted))]


def show(page: PageRequest, error: StageworkError | None = None) -> Response:
    """`error` is why a comment was refused."""
    case, before = Case.asked_for(page), page.asked_number("before")
    latest = page.access.history(case.id, limit=TRAIL, newest_first=True)
    trail = Trail(case.stage.name, [(one.from_stage, one.to_stage, one.cause) for one in latest if one.to_stage])
    events = latest[:RECENT]
    stage = case.stage.name
    if before:
        events = page.access.history(case.id, after=before, limit=RECENT, newest_first=True)
        stage = page.asked("stage") or stage
    comments = [event for event in latest if event.cause == Cause.COMMENT]
    refusal = error and form_error(page, error)
    children = page.access.list_instances(parent=case.id, limit=CHILDREN)
    return page.render(
        "instance.html",
        refusal.status if refusal else 200,
        form_error=refusal,
        comments=list(timeline.entries(case.graph, stage, comments[:COMMENTS], page.times, page.names))[::-1],
        has_older_comments=len(comments) > COMMENTS or latest.next is not None,
        max_comment=MAX_COMMENT,
        case=case,
        drawing=Markup(page.access.drawing(case.graph).svg(trail=trail)),
        is_whole_path=latest.next is None,
        count=state_of(case.instance).seq,
        entries=list(timeline.entries(case.graph, stage, events, page.times, page.names)),
        parent=Case.if_visible(page, case.instance.parent),
        children=[Case(page, child) for child in children],
        has_more_children=children.next is not None,
    )
