"""The authenticator of `serve`: one fresh token, whose holder is an operator."""

import secrets
from dataclasses import dataclass, field
from inspect import isawaitable
from ipaddress import ip_address
from urllib.parse import parse_qs, unquote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.tasks.handover import OPERATOR
from stagework.engine.application.directory import Directory
from stagework.engine.calls.directory import reporting_failure
from stagework.errors import Forbidden
from stagework.web.faults import Fault
from stagework.web.threads import run_in_threadpool

MOST_SESSIONS = 1_000
_TOKEN_HOLDER = Actor(OPERATOR, [OPERATOR], tenant=ALL_TENANTS)


def named_tenant(request: Request) -> str | None:
    """The tenant to which a request confines itself. It never reaches more by that than its actor does."""
    header = request.headers.get("stagework-tenant")
    if header == "":  # taken for no header, it would give staff every tenant
        raise Fault(400, "invalid-header", "Stagework-Tenant is empty. Name a tenant, or leave the header out.")
    return header and unquote(header)


def _secret() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True)
class Login:
    """`names` are the host names that the server answers to, besides addresses. `dev` allows switching actor."""

    names: frozenset[str] = frozenset({"localhost"})
    dev: bool = False
    token: str = field(default_factory=_secret, repr=False)
    people: Directory | None = None
    # A cookie holds one of these and not the token, so that signing out ends any copy of it too. Oldest first.
    _sessions: dict[str, None] = field(default_factory=dict, init=False, repr=False, compare=False)

    async def __call__(self, request: Request) -> Actor | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if not (self.accepts(bearer.strip()) if scheme.lower() == "bearer" else _session(request) in self._sessions):
            return None
        if id := request.headers.get("stagework-actor"):
            self._require_dev()
            roles = request.headers.get("stagework-roles", "").split(",")
            return await self._as_listed(Actor(id, filter(None, map(str.strip, roles)), tenant=named_tenant(request)))
        chosen = parse_qs(request.cookies.get(_cookie(request, "actor"), "")) if self.dev else {}
        if "id" in chosen:
            tenant = next(iter(chosen.get("tenant", ())), None)
            return await self._as_listed(Actor(chosen["id"][0], chosen.get("role", ()), tenant=tenant))
        return _TOKEN_HOLDER

    async def _as_listed(self, chosen: Actor) -> Actor:
        """The directory's entry for someone who was chosen by id alone."""
        if self.people is None or chosen.roles:
            return chosen
        with reporting_failure():
            found = await run_in_threadpool(self.people.get, chosen.id)
            return (await found if isawaitable(found) else found) or chosen

    def accepts(self, token: str) -> bool:
        return token.isascii() and secrets.compare_digest(token, self.token)

    def greet(self, request: Request) -> Response | None:
        """Refuse a name that another site has pointed at this server, and turn the login link into a cookie."""
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self.names and not _is_address(name):
            raise Fault(421, "unknown-host", "This server does not answer to that name. Use the link that it printed.")
        if request.method != "GET" or request.scope["path"] != "/":
            return None
        if not self.accepts(request.query_params.get("token", "")):
            return None
        response = RedirectResponse("/", 303)
        self.sign_in(request, response)
        return response

    def sign_in(self, request: Request, response: Response) -> None:
        session = _secret()
        self._sessions[session] = None
        if len(self._sessions) > MOST_SESSIONS:
            self._sessions.pop(next(iter(self._sessions)), None)
        _set(request, response, "token", session)
        response.delete_cookie(_cookie(request, "actor"))

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.pop(_session(request), None)
        for purpose in ("token", "actor"):
            response.delete_cookie(_cookie(request, purpose))

    def switch(self, request: Request, response: Response, actor: Actor | None) -> None:
        self._require_dev()
        chosen = {"id": actor.id, "role": actor.roles, "tenant": actor.tenant or ""} if actor else {}
        _set(request, response, "actor", urlencode(chosen, doseq=True))

    def _require_dev(self) -> None:
        if not self.dev:
            raise Forbidden("A request cannot name its own actor. To try roles, run `stagework serve --dev`.")


def _cookie(request: Request, purpose: str) -> str:
    """Browsers share cookies between ports, and two servers must not sign each other out."""
    return f"stagework-{purpose}-{request.scope['server'][1]}"


def _session(request: Request) -> str:
    return request.cookies.get(_cookie(request, "token"), "")


def _set(request: Request, response: Response, purpose: str, value: str) -> None:
    secure = request.scope["scheme"] == "https"
    response.set_cookie(_cookie(request, purpose), value, httponly=True, samesite="lax", secure=secure)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
