"""Cases that are stuck, grouped by cause."""

from starlette.responses import Response

from stagework.web.console.case import Case
from stagework.web.console.exchange import Exchange

GROUPS = 20  # on a page


def show(x: Exchange) -> Response:
    groups, first = x.access.incidents(), x.asked_number("after") or 0
    examples = [(group, Case.if_visible(x, group.example)) for group in groups[first : first + GROUPS]]
    return x.render(
        "incidents.html",
        groups=[(group, case) for group, case in examples if case],
        total=sum(group.count for group in groups),
        causes=len(groups),
        more=first + GROUPS if first + GROUPS < len(groups) else None,
        retried=x.asked_number("retried"),
    )


def retry(x: Exchange) -> Response:
    count = x.access.retry_incidents(x.sent("workflow"), stage=x.sent("stage"), code=x.sent("code"))
    return x.redirect("incidents", retried=count)
