"""Starting a case."""

from starlette.responses import Response

from stagework.definition.graph import Graph
from stagework.errors import StageworkError
from stagework.web.console.case import Case, FormError, confirmation, form_error
from stagework.web.console.forms import Form, start_form
from stagework.web.console.page_request import PageRequest
from stagework.web.translation import _


def _form(page: PageRequest) -> tuple[Graph, Form]:
    graph = page.access.graph(page.request.path_params["workflow"])
    page.access.require_startable(graph.name)
    return graph, start_form(page, graph, page.access.start_inputs(graph.name).values())


def show(page: PageRequest) -> Response:
    graph, form = _form(page)
    return page.render("start.html", graph=graph, form=form, form_error=None, once=None)


def start(page: PageRequest) -> Response:
    graph, form = _form(page)
    try:
        # A data class has no default for an input, so even one that may be unset has to be named.
        unset = {name: None for name, node in page.access.start_inputs(graph.name).items() if node.seed is None}
        given = unset | form.given(page.form, clears=True)
        started = page.access.start(graph.name, given, idempotency_key=page.needed("once"))
    except StageworkError as error:
        # The form keeps its key, so that sending any of its earlier pages again starts no second case.
        refusal, once = form_error(page, form.blame(error)), page.sent("once")
        if error.code == "key-conflict":
            refusal, once = FormError(409, " ".join([refusal.text, _("To start another case, send it again.")])), None
        return page.render("start.html", refusal.status, graph=graph, form=form, form_error=refusal, once=once)
    case = Case.if_visible(page, started.id)
    return page.go(case.url() if case else page.url(), confirmation(page, case))
