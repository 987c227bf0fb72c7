"""The console: pages for the people in a workflow, rendered on the server.

`pages/` has the endpoints, which reach the engine only through the request's `Access`. The modules beside it turn
definitions, values and events into forms and words, and `templates/` turns those into HTML.
"""

from starlette.routing import BaseRoute

from stagework.web.console.exchange import asset, page
from stagework.web.console.pages import account, inbox, incidents, instances, repairs, tasks, workflows
from stagework.web.console.pages.errors import error_page

routes: list[BaseRoute] = [
    page("/", inbox.show),
    page("/instances", instances.listing),
    page("/instances/{id}", instances.show),
    page("/instances/{id}/task", tasks.show, tasks.act),
    page("/instances/{id}/edit", tasks.show_edit, tasks.edit),
    page("/instances/{id}/repair", repairs.show, repairs.repair),
    page("/workflows", workflows.listing),
    page("/workflows/{workflow}", workflows.show),
    page("/workflows/{workflow}/start", workflows.show_start, workflows.start),
    page("/incidents", incidents.show, incidents.retry),
    page("/login", account.show_login, account.sign_in),
    page("/logout", account.show, account.sign_out),
    page("/actor", account.show, account.switch),
    asset("console.css", "text/css"),
    asset("console.js", "text/javascript"),
]

__all__ = ["error_page", "routes"]
