"""Cases that are stuck, grouped by cause, and whatever else keeps cases from going on."""

from functools import partial

from starlette.responses import Response

from stagework.web.console.case import Case
from stagework.web.console.memory import Confirmation
from stagework.web.console.page_request import PageRequest
from stagework.web.console.troubles import Troubles, place_title
from stagework.web.translation import _, ngettext

GROUPS = 20  # on a page


def show(page: PageRequest) -> Response:
    status, first = page.access.status(), page.asked_number("after") or 0
    groups = status.incidents
    shown = groups[first : first + GROUPS]
    return page.render(
        "incidents.html",
        groups=[(group, None if group.is_beyond_retry else Case.if_visible(page, group.example)) for group in shown],
        troubles=Troubles(page, status),
        place_title=partial(place_title, page),
        total=sum(group.count for group in groups),
        causes=len(groups),
        more=first + GROUPS if first + GROUPS < len(groups) else None,
    )


def retry(page: PageRequest) -> Response:
    group = {name: page.sent(name) for name in ("stage", "code", "error_type", "place")}
    count = page.access.retry_incidents(page.sent("workflow"), **group)
    if count:
        number = page.times.number(count)
        headline = ngettext("%(count)s case gets another try.", "%(count)s cases get another try.", count, count=number)
        done = Confirmation(headline, _("Any that fail again come back to this page."))
    else:
        done = Confirmation(_("There was nothing to try again."), _("Someone else may have been quicker."))
    return page.go(page.url("incidents"), done)
