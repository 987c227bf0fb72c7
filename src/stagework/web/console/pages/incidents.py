"""Cases that are stuck, grouped by cause."""

from starlette.responses import Response

from stagework.web.console.case import Case
from stagework.web.console.page_request import PageRequest

GROUPS = 20  # on a page


def show(page: PageRequest) -> Response:
    groups, first = page.access.incidents(), page.asked_number("after") or 0
    shown = groups[first : first + GROUPS]
    examples = [(group, Case.if_visible(page, group.example)) for group in shown if not group.is_beyond_retry]
    return page.render(
        "incidents.html",
        groups=[(group, case) for group, case in examples if case],
        beyond_retry=[group for group in shown if group.is_beyond_retry],
        subscriptions=[one for one in page.access.status().subscriptions if one.needs_attention],
        total=sum(group.count for group in groups),
        causes=len(groups),
        more=first + GROUPS if first + GROUPS < len(groups) else None,
        retried=page.asked_number("retried"),
    )


def retry(page: PageRequest) -> Response:
    group = {name: page.sent(name) or None for name in ("stage", "code", "error_type", "place")}
    count = page.access.retry_incidents(page.sent("workflow"), **group)
    return page.redirect("incidents", retried=count)
