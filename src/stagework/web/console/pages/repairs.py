"""An operator's ways to overrule the workflow for one case."""

from starlette.responses import Response

from stagework.errors import InvalidInput, StageworkError
from stagework.web.console.case import Case
from stagework.web.console.exchange import Exchange


def show(x: Exchange) -> Response:
    x.access.require_operator("Repairing")
    return x.render("repair.html", case=Case.asked_for(x), setback=None)


def repair(x: Exchange) -> Response:
    id, access = x.request.path_params["id"], x.access
    access.require_operator("Repairing")
    try:
        match x.sent("do"):
            case "retry":
                access.retry(id, **x.how())
            case "move":
                access.move(id, x.needed("to"), **x.how())
            case "reset":
                access.reset_activity(id, x.needed("activity"), x.needed("to"), **x.how())
            case "abort":
                access.abort(id, **x.how())
            case _:
                raise InvalidInput("The form does not say what to do. Open the page again.")
    except StageworkError as error:
        case = Case.asked_for(x)
        setback = case.setback(error)
        return x.render("repair.html", setback.status, case=case, setback=setback)
    return x.redirect("instances", id, done=id)
