"""One case's overview, and writing a comment on it."""

from markupsafe import Markup
from starlette.responses import Response

from stagework.core.instance.history import Cause
from stagework.core.operations.comments import MAX_COMMENT
from stagework.diagrams import Trail
from stagework.errors import StageworkError
from stagework.web.console import drawings, timeline, waits
from stagework.web.console.approvals import standing_decisions
from stagework.web.console.case import LATEST, Case, confirmation, form_error
from stagework.web.console.merging import sent
from stagework.web.console.page_request import PAGE_SIZE, PageRequest
from stagework.web.console.relatives import relatives

COMMENTS = 20


def show(page: PageRequest, error: StageworkError | None = None) -> Response:
    """`error` is why a comment was refused."""
    case, before = Case.asked_for(page), page.asked_number("before")
    latest, stage = case.events, case.stage.name
    is_whole = not latest or latest[-1].seq == 1
    trail = Trail(stage, [(one.from_stage, one.to_stage, one.cause) for one in latest if one.to_stage])
    events = page.access.history(case.id, after=before, limit=LATEST, newest_first=True) if before else latest
    comments = [event for event in latest if event.cause == Cause.COMMENT]
    decisions = standing_decisions(case.graph, stage, latest)
    return case.render(
        "instance.html",
        form_error(page, error) if error else None,
        waits=[] if case.is_moving else waits.waits(case),
        whom=waits.whom,
        decisions=case.entries([event for _stage, event in decisions])[::-1],
        relatives=relatives(case),
        parent=Case.if_visible(page, case.instance.parent),
        comments=case.entries(comments[:COMMENTS])[::-1],
        has_older_comments=len(comments) > COMMENTS or not is_whole,
        max_comment=MAX_COMMENT,
        drawing=Markup(drawings.drawing(page, case.graph).svg(trail=trail)),
        is_whole_path=is_whole,
        entries=timeline.entries(page, case.graph, (before and page.asked("stage")) or stage, events, limit=PAGE_SIZE),
    )


def comment(page: PageRequest) -> Response:
    id = page.request.path_params["id"]
    try:
        page.access.comment(id, "".join(sent(page.form, "comment")), idempotency_key=page.needed("once"))
    except StageworkError as error:
        return show(page, error)
    return page.go(page.url("instances", id, **page.origin), confirmation(page, Case.if_visible(page, id)))
