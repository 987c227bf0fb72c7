"""Writing a comment on a case."""

from starlette.responses import Response

from stagework.errors import StageworkError
from stagework.web.console.controls import sent
from stagework.web.console.page_request import PageRequest
from stagework.web.console.pages import instances


def add(page: PageRequest) -> Response:
    id = page.request.path_params["id"]
    try:
        page.access.comment(id, "".join(sent(page.form, "comment")), idempotency_key=page.needed("once"))
    except StageworkError as error:
        return instances.show(page, error)
    return page.redirect("instances", id, done=id)
