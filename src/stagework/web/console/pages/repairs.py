"""An operator's ways to overrule the workflow for one case."""

from starlette.responses import Response

from stagework.errors import InvalidInput, StageworkError
from stagework.web.console.case import Case
from stagework.web.console.page_request import PageRequest


def show(page: PageRequest) -> Response:
    page.access.require_operator("Repairing")
    return page.render("repair.html", case=Case.asked_for(page), form_error=None)


def repair(page: PageRequest) -> Response:
    id, access = page.request.path_params["id"], page.access
    access.require_operator("Repairing")
    try:
        match page.sent("do"):
            case "retry":
                access.retry(id, **page.how())
            case "move":
                access.move(id, page.needed("to"), **page.how())
            case "reset":
                access.reset_activity(id, page.needed("activity"), page.needed("to"), **page.how())
            case "abort":
                access.abort(id, **page.how())
            case _:
                raise InvalidInput("The form does not say what to do. Open the page again.")
    except StageworkError as error:
        case = Case.asked_for(page)
        form_error = case.form_error(error)
        return page.render("repair.html", form_error.status, case=case, form_error=form_error)
    return page.redirect("instances", id, done=id)
