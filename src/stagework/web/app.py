"""The ASGI application: the API under /api, tools for agents at /mcp, and the console everywhere else."""

from collections.abc import Iterable
from os import PathLike

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from stagework.core.tasks.handover import OPERATOR
from stagework.engine.viewing import Visible
from stagework.engines import AsyncEngine, Engine
from stagework.errors import InvalidInput
from stagework.web import api, console
from stagework.web.agents import AgentEndpoint
from stagework.web.faults import Fault, fault_of
from stagework.web.middleware import Authenticator, Middleware, own_path
from stagework.web.policy import MayStart, Policy
from stagework.web.site import CaseUrl, SignInUrl, Site
from stagework.web.translation import Catalogs
from stagework.web.uploads import MAX_UPLOAD

MAX_BODY = 2 << 20


def create_app(
    engine: Engine | AsyncEngine,
    authenticate: Authenticator | None = None,
    *,
    operator_role: str = OPERATOR,
    visible: Visible | None = None,
    may_start: MayStart | None = None,
    max_body: int = MAX_BODY,
    max_upload: int = MAX_UPLOAD,
    trusted_origins: Iterable[str] = (),
    name: str = "Stagework",
    sign_in_url: SignInUrl | None = None,
    case_url: CaseUrl | None = None,
    translations: str | PathLike[str] | None = None,
) -> ASGIApp:
    """The API and the console, to mount under any path of a FastAPI or Starlette application. It runs no worker.

    `authenticate(request)` gives the request's Actor, or None. `visible(actor, instance)` and `may_start(actor,
    workflow)` answer True or False, or None for the default rule. Each may be `def` or `async def`.

    The console shows the application's `name`, sends strangers to `sign_in_url`, links each case to
    `case_url(instance)`, and takes its texts from the gettext catalogs in the folder `translations`.
    """
    if not callable(authenticate):
        raise InvalidInput(
            "The app does not start without knowing who calls it. "
            "Pass `authenticate=`, a function from a request to an Actor, or to None for a stranger.",
            code="no-authenticator",
        )
    policy = Policy(engine, operator_role, visible, may_start)
    agents = Route("/mcp", AgentEndpoint(policy, max_body), methods=["POST"])
    router = Router([*api.routes(policy.workflows), agents, *console.routes], redirect_slashes=False)
    origins = [trusted_origins] if isinstance(trusted_origins, str) else trusted_origins
    trusted = frozenset(one.rstrip("/") for one in origins)
    site = Site(name, sign_in_url, case_url, Catalogs(translations))
    return Middleware(router, policy, authenticate, _report, max_body, max_upload, trusted, site)


async def error_response(request: Request, error: Exception) -> Response:
    """The API's answer, for your own routes: `app.add_exception_handler(StageworkError, error_response)`.

    It leaves out what only operators may read.
    """
    fault = fault_of(error, for_operator=False)
    response = api.problem(fault)
    response.headers.update(fault.headers)
    return response


def _report(request: Request, fault: Fault) -> Response:
    is_api = f"{own_path(request.scope)}/".startswith(("/api/", "/mcp/"))
    return api.problem(fault, request.state.access) if is_api else console.error_page(request, fault)
