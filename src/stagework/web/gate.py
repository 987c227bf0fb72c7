"""What every request passes through: forgery check, authentication, body limit, and on the way out, headers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import isawaitable, iscoroutinefunction

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stagework.core.actor import Actor
from stagework.web.access import Access
from stagework.web.faults import Fault, fault_of
from stagework.web.login import Login
from stagework.web.policy import Policy

Authenticator = Callable[[Request], Actor | Awaitable[Actor | None] | None]

PUBLIC = frozenset({"/login", "/console.css", "/console.js"})
HEADERS = {
    b"content-security-policy": b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


def own_path(scope: Scope) -> str:
    """The path beneath wherever the app is mounted."""
    return str(scope["path"].removeprefix(scope["root_path"]))


@dataclass(frozen=True, slots=True)
class Gate:
    app: ASGIApp
    policy: Policy
    authenticate: Authenticator
    report: Callable[[Request, Fault], Response]
    max_body: int
    trusted_origins: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        login = self.authenticate if isinstance(self.authenticate, Login) else None
        state = {**scope.get("state", {}), "access": None, "login": login}
        # The router raises its 404 and 405 only if it has an app. An outer app's error handlers are not for ours.
        scope = {"app": self, "root_path": "", **scope, "state": state}
        scope.pop("starlette.exception_handlers", None)
        request, begun = Request(scope, receive), False

        async def send_secured(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start":
                begun, own = True, dict(message["headers"])
                message["headers"] = [*message["headers"], *(one for one in HEADERS.items() if one[0] not in own)]
            await send(message)

        try:
            if login and (welcome := login.greet(request)):
                return await welcome(scope, receive, send_secured)
            if request.method not in ("GET", "HEAD", "OPTIONS") and self._is_forged(request):
                remedy = "From a page on another origin, list it in `trusted_origins`; from a script, send JSON."
                raise Fault(403, "cross-site", f"This request does not come from the site's own pages. {remedy}")
            body = await self._body(request)
            if actor := await self._actor(Request(scope, _replay(body, receive))):
                request.state.access = Access(self.policy, actor)
            elif own_path(scope) not in PUBLIC:
                how = "Open the link that the server printed, or send its token as a Bearer." if login else "Sign in."
                raise Fault(401, "unauthenticated", how, headers={"WWW-Authenticate": "Bearer"})
            await self.app(scope, _replay(body, receive), send_secured)
        except ClientDisconnect:
            return None
        except Exception as error:
            if begun:
                raise
            fault = fault_of(error)
            response = await run_in_threadpool(self.report, request, fault)
            response.headers.update(fault.headers)
            await response(scope, receive, send_secured)

    def _is_forged(self, request: Request) -> bool:
        """A browser says where a request comes from, and no page can make it lie."""
        headers = request.headers
        if headers.get("origin") in self.trusted_origins:
            return False
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        if source := headers.get("origin") or headers.get("referer"):
            return source.partition("://")[2].partition("/")[0] != headers.get("host")
        # No browser of today. A cookie still counts only with what a form cannot send.
        is_script = "authorization" in headers or headers.get("content-type", "").startswith("application/json")
        return "cookie" in headers and not is_script

    async def _body(self, request: Request) -> bytes:
        body, declared = bytearray(), request.headers.get("content-length", "")
        fits = not declared.isdecimal() or (len(declared) < 20 and int(declared) <= self.max_body)
        if fits:
            async for chunk in request.stream():
                body += chunk
                if len(body) > self.max_body:
                    break
        if not fits or len(body) > self.max_body:
            raise Fault(413, "too-large", f"A request's body may have at most {self.max_body:,} bytes. Send less.")
        return bytes(body)

    async def _actor(self, request: Request) -> Actor | None:
        function = self.authenticate
        on_loop = iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)
        found = function(request) if on_loop else await run_in_threadpool(function, request)
        actor = await found if isawaitable(found) else found
        if actor is not None and not isinstance(actor, Actor):
            raise TypeError(f"`authenticate` must return an Actor or None, not {type(actor).__name__}.")
        if actor and actor.kind == "system":
            raise Fault(403, "not-allowed", "No request can act as SYSTEM. Give the caller an Actor of its own.")
        return actor


def _replay(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
