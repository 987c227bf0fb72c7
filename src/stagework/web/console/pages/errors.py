"""The page for a request that fails."""

from starlette.requests import Request
from starlette.responses import Response

from stagework.core.wording import for_console
from stagework.web.console.page_request import PageRequest
from stagework.web.faults import Fault
from stagework.web.middleware import own_path


def error_page(request: Request, fault: Fault) -> Response:
    page, path = PageRequest(request), own_path(request.scope)
    if fault.status == 401 and page.login:
        return page.render("login.html", 401, next=path, failed=False)
    title, text = _words(fault, path)
    sign_in = page.site.sign_in_link(page.here) if fault.status == 401 else None
    return page.render("error.html", fault.status, title=title, text=text, sign_in=sign_in)


def _words(fault: Fault, path: str) -> tuple[str, str]:
    match fault.status:
        case 401:
            return "Please sign in", "Sign in to the application, and then open this page again."
        case 403 if fault.code == "cross-site":
            return "Nothing was done", "This form was not sent from the console. Open its page, and try from there."
        case 403:
            return "This is not open to you", for_console(fault.why, fault.detail)
        case 404 if path.startswith("/instances/"):
            why = "Someone else may have taken it or decided it already, or the link may be wrong."
            return "This case is not waiting for you", why
        case 404:
            return "There is no such page", "The link may be wrong, or out of date."
        case 413:
            return "That is too much to send", "Go back, and shorten the longest answers."
        case status if status >= 500:
            check = "If you sent a form, look at its case before you send it again."
            return "Something went wrong on the server", f"Please try again in a moment. {check}"
    return "That did not work", for_console(fault.why, fault.detail)
