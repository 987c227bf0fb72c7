"""The page for a request that fails."""

from starlette.requests import Request
from starlette.responses import Response

from stagework.core.wording import for_console
from stagework.errors import DamagedRow
from stagework.web.console.page_request import PageRequest
from stagework.web.faults import Fault
from stagework.web.middleware import own_path
from stagework.web.translation import _, translated


def error_page(request: Request, fault: Fault) -> Response:
    page, path = PageRequest(request, getattr(request.state, "form", None)), own_path(request.scope)
    if fault.status == 401 and page.login:
        return page.render("login.html", 401, next=page.here, failed=False)
    title, text = _words(page, fault, path)
    # A form's key makes a second sending harmless. Files cannot be put back into a page.
    items = page.form.multi_items()
    can_repeat = fault.status >= 500 and page.sent("once") and all(isinstance(value, str) for _name, value in items)
    return page.render(
        "error.html",
        fault.status,
        title=title,
        text=text,
        is_outage=fault.status >= 500,
        sign_in=page.site.sign_in_link(page.here) if fault.status == 401 else None,
        repeat=items if can_repeat else [],
    )


def _words(page: PageRequest, fault: Fault, path: str) -> tuple[str, str]:
    match fault.status:
        case 401:
            return _("Please sign in"), _(
                "Sign in to %(application)s, and then open this page again.", application=page.site.name
            )
        case 403 if fault.code == "cross-site":
            return _("Nothing was done"), _(
                "This form was not sent from the console. Open its page, and try from there."
            )
        case 403:
            return _("This is not open to you"), for_console(fault.why, fault.detail, translated)
        case 404 if path.startswith("/instances/") and page.access and page.access.is_operator:
            return _("There is no such case"), _("The link may be wrong, or the case may have been erased.")
        case 404 if path.startswith("/instances/"):
            why = _("Someone else may have taken it or decided it already, or the link may be wrong.")
            return _("This case is not waiting for you"), why
        case 404:
            return _("There is no such page"), _("The link may be wrong, or out of date.")
        case 413:
            return _("That is too much to send"), _("Go back, and shorten the longest answers.")
        case 500 if fault.code == DamagedRow.code and fault.instance:
            return _("A case cannot be read"), _(
                "What is stored of the case %(id)s is damaged. Restore it from a backup.", id=fault.instance
            )
        case 500 if fault.code == DamagedRow.code:
            return _("A case cannot be read"), _(
                "This page needs a case whose stored data is damaged. Tell an operator, who can have it restored."
            )
        case status if status >= 500:
            return _("Something went wrong on the server"), _("Please try again in a moment.")
    return _("That did not work"), for_console(fault.why, fault.detail, translated)
