"""An operator's ways to overrule the workflow for one case."""

from starlette.responses import Response

from stagework.errors import StageworkError
from stagework.web.console.case import Case, confirmation
from stagework.web.console.page_request import PageRequest


def show(page: PageRequest) -> Response:
    page.access.require_operator("Repairing")
    return Case.asked_for(page).render("repair.html")


def repair(page: PageRequest) -> Response:
    id, access = page.request.path_params["id"], page.access
    access.require_operator("Repairing")
    try:
        match page.command("retry", "move", "reset", "abort"):
            case "retry":
                access.retry(id, **page.how())
            case "move":
                access.move(id, page.needed("to"), **page.how())
            case "reset":
                access.reset_activity(id, page.needed("activity"), page.needed("to"), **page.how())
            case "abort":
                access.abort(id, rollback=page.sent("steps") != "leave", **page.how())
    except StageworkError as error:
        case = Case.asked_for(page)
        return case.render("repair.html", case.form_error(error))
    return page.go(page.url("instances", id, **page.origin), confirmation(page, Case.if_visible(page, id)))
