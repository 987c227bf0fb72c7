"""What every request passes through: forgery check, authentication, body limit, and on the way out, headers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from inspect import isawaitable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.definition.signatures import is_async
from stagework.web.access import Access
from stagework.web.faults import Fault, fault_of
from stagework.web.login import Login, named_tenant
from stagework.web.policy import Policy
from stagework.web.site import Site
from stagework.web.threads import run_in_threadpool
from stagework.web.uploads import is_multipart, read_parts

Authenticator = Callable[[Request], Actor | Awaitable[Actor | None] | None]

PUBLIC = frozenset({"/login", "/console.css", "/console.js"})
MAX_STRANGERS_BODY = 16 << 10  # enough for the form that signs in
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


@dataclass(frozen=True)
class Middleware:
    """Lets only authenticated requests reach `app`, and answers every error through `report`."""

    app: ASGIApp
    policy: Policy
    authenticate: Authenticator
    report: Callable[[Request, Fault], Response]
    max_body: int
    max_upload: int
    trusted_origins: frozenset[str]
    site: Site

    @cached_property
    def _authenticates_on_loop(self) -> bool:
        return is_async(self.authenticate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        login = self.authenticate if isinstance(self.authenticate, Login) else None
        state = {**scope.get("state", {}), "access": None, "login": login, "parts": None, "site": self.site}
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
            self._refuse_forgery(request)
            body = _Body(request, self.max_body)
            await self._admit(request, body)
            with ExitStack() as cleanup:
                content_type = request.headers.get("content-type", "")
                if request.state.access and is_multipart(content_type):
                    chunks = body.stream(self.max_body + self.max_upload)
                    request.state.parts = await read_parts(content_type, chunks, self.max_body, cleanup)
                await body.read()
                await self.app(scope, body.receiver(), send_secured)
        except ClientDisconnect:
            return None
        except Exception as error:
            if begun:
                raise
            access = request.state.access
            fault = fault_of(error, for_operator=access is not None and access.is_operator)
            response = await run_in_threadpool(self.report, request, fault)
            response.headers.update(fault.headers)
            await response(scope, receive, send_secured)

    async def _admit(self, request: Request, body: "_Body") -> None:
        """Authenticate. The body is not read meanwhile, unless the application's function asks for it."""
        if actor := await self._actor(Request(request.scope, body.receiver())):
            request.state.access = Access(self.policy, actor, named_tenant(request) or ALL_TENANTS)
        elif own_path(request.scope) in PUBLIC:
            body.limit = min(body.limit, MAX_STRANGERS_BODY)
        else:
            with_token = "Open the link that the server printed, or send its token as a Bearer."
            remedy = with_token if request.state.login else "Sign in."
            raise Fault(401, "unauthenticated", remedy, headers={"WWW-Authenticate": "Bearer"})

    def _refuse_forgery(self, request: Request) -> None:
        if request.method not in ("GET", "HEAD", "OPTIONS") and self._is_forged(request):
            remedy = "From a page on another origin, list it in `trusted_origins`; from a script, send JSON."
            raise Fault(403, "cross-site", f"This request does not come from the site's own pages. {remedy}")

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

    async def _actor(self, request: Request) -> Actor | None:
        function = self.authenticate
        found = function(request) if self._authenticates_on_loop else await run_in_threadpool(function, request)
        actor = await found if isawaitable(found) else found
        if actor is not None and not isinstance(actor, Actor):
            raise TypeError(f"`authenticate` must return an Actor or None, not {type(actor).__name__}.")
        if actor and actor.kind == "system":
            raise Fault(403, "not-allowed", "No request can act as SYSTEM. Give the caller an Actor of its own.")
        return actor


class _Body:
    """A request's body, read within a limit when it is first needed, and then given to each who asks."""

    def __init__(self, request: Request, limit: int) -> None:
        self.limit = limit
        self._request = request
        self._content: bytearray | None = None

    async def read(self) -> bytes:
        if self._content is None:
            self._refuse_declared(self.limit)
            self._content = bytearray()
            async for chunk in self._request.stream():
                self._content += chunk
                if len(self._content) > self.limit:
                    break
        if len(self._content) > self.limit:
            raise _too_large(self.limit)
        return bytes(self._content)

    async def stream(self, limit: int) -> AsyncIterator[bytes]:
        """The body in pieces, within a limit of its own. It is not kept, so later readers find it empty."""
        if self._content is not None:  # the application's `authenticate` has read it
            yield await self.read()
            return
        self._refuse_declared(limit)
        self._content, size = bytearray(), 0
        async for chunk in self._request.stream():
            size += len(chunk)
            if size > limit:
                raise _too_large(limit)
            yield chunk

    def _refuse_declared(self, limit: int) -> None:
        declared = self._request.headers.get("content-length", "")
        if declared.isdecimal() and (len(declared) >= 20 or int(declared) > limit):
            raise _too_large(limit)

    def receiver(self) -> Receive:
        """An ASGI `receive` that gives the whole body, and then whatever the server sends."""
        is_given = False

        async def receive() -> Message:
            nonlocal is_given
            if is_given:
                return await self._request.receive()
            is_given = True
            return {"type": "http.request", "body": await self.read()}

        return receive


def _too_large(limit: int) -> Fault:
    return Fault(413, "too-large", f"A request's body may have at most {limit:,} bytes. Send less.")
