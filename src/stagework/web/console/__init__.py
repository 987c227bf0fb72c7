"""The console: pages for the people in a workflow, rendered on the server.

`pages/` has the endpoints, which reach the engine only through the request's `Access`. The modules beside it turn
definitions, values and events into forms and words, and `templates/` turns those into HTML.
"""

from starlette.routing import BaseRoute

from stagework.web.console.page_request import asset, page_route
from stagework.web.console.pages import (
    account,
    decisions,
    editing,
    files,
    inbox,
    incidents,
    instances,
    operating,
    overview,
    repairs,
    reports,
    stand_ins,
    starting,
    tasks,
    workflows,
)
from stagework.web.console.pages.errors import error_page

routes: list[BaseRoute] = [
    page_route("/", inbox.show),
    page_route("/next", inbox.open_next),
    page_route("/decide", decisions.show, decisions.decide),
    page_route("/instances", instances.listing),
    page_route("/instances/{id}", overview.show, overview.comment),
    page_route("/instances/{id}/files/{file}", files.download),
    page_route("/instances/{id}/task", tasks.show, tasks.act),
    page_route("/instances/{id}/edit", editing.show, editing.edit),
    page_route("/instances/{id}/repair", repairs.show, repairs.repair),
    page_route("/workflows", workflows.listing),
    page_route("/workflows/{workflow}", workflows.show),
    page_route("/workflows/{workflow}/start", starting.show, starting.start),
    page_route("/incidents", incidents.show, incidents.retry),
    page_route("/reports", reports.show),
    page_route("/reports/cases", reports.cases),
    page_route("/operating", operating.workers),
    page_route("/operating/schedules", operating.schedules, operating.change_schedule),
    page_route("/operating/limits", operating.limits),
    page_route("/operating/subscriptions", operating.subscriptions, operating.change_subscription),
    page_route("/operating/versions", operating.versions, operating.migrate),
    page_route("/stand-in", stand_ins.show, stand_ins.change),
    page_route("/login", account.show_login, account.sign_in),
    page_route("/logout", account.show, account.sign_out),
    page_route("/actor", account.show, account.switch),
    asset("console.css", "text/css"),
    asset("console.js", "text/javascript"),
]

__all__ = ["error_page", "routes"]
