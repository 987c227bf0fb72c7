"""One request to the console: who is reading, what they sent, and how to answer them."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any, cast
from urllib.parse import quote, unquote, urlencode
from zlib import crc32
from zoneinfo import ZoneInfo, available_timezones

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from stagework.engine.application.names import Names
from stagework.engine.display.times import Times, span
from stagework.errors import InvalidInput
from stagework.values.durations import counted
from stagework.web.access import Access, How
from stagework.web.console import wording
from stagework.web.login import Login

PACKAGE = "stagework.web.console"
PAGE_SIZE = 30
MAX_CONTROLS = 10_000
_zones = cache(available_timezones)


class PageRequest:
    def __init__(self, request: Request, form: FormData | None = None) -> None:
        self.request, self.form = request, form or FormData()
        self.access: Access = request.state.access  # None only on the pages that need no signing in
        self.login: Login | None = request.state.login
        self.times = Times(self.access.now() if self.access else datetime.now(UTC), self._zone())

    @property
    def names(self) -> Names:
        return self.access.names

    def _zone(self) -> ZoneInfo:
        """A form is read in the zone that it showed, whatever the browser has said since."""
        name = self.sent("zone") or unquote(self.request.cookies.get("stagework_zone", ""))
        return ZoneInfo(name if name in _zones() else "UTC")

    def asked(self, name: str) -> str | None:
        """A part of the path or of the query."""
        return self.request.path_params.get(name) or self.request.query_params.get(name) or None

    def asked_number(self, name: str) -> int | None:
        if (text := self.asked(name)) is None:
            return None
        if not text.isdecimal() or len(text) > 15:
            raise InvalidInput(f"In this address, {name} must be a whole number.")
        return int(text)

    def sent(self, name: str) -> str | None:
        value = self.form.get(name)
        return value if isinstance(value, str) and value.strip() else None

    def needed(self, name: str) -> str:
        if (value := self.sent(name)) is None:
            raise InvalidInput(f"The form came without its {name}. Open the page again.")
        return value

    def how(self) -> How:
        """A decision applies once, and only to what its page showed."""
        return How(expect=self.needed("etag"), idempotency_key=self.needed("once"), reason=self.sent("reason"))

    def url(self, *steps: str, **query: object) -> str:
        path = "/".join([quote(self.request.scope["root_path"]), *(quote(step, safe="") for step in steps or [""])])
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode(given)}" if given else path

    def asset_url(self, name: str) -> str:
        return self.url(name, v=f"{crc32(_static(name)):x}")

    def redirect(self, *steps: str, **query: object) -> Response:
        return RedirectResponse(self.url(*steps, **query), 303)

    def render(self, template: str, /, http_status: int = 200, **values: Any) -> Response:
        html = _templates().get_template(template).render(page=self, url=self.url, times=self.times, **values)
        return HTMLResponse(html, http_status)


View = Callable[[PageRequest], Response]


def page_route(path: str, show: View, receive: View | None = None) -> Route:
    """A form is sent to the address of its page, so that the page can come back with what is wrong."""

    async def endpoint(request: Request) -> Response:
        if receive and request.method == "POST":
            parts = request.state.parts  # of a form with files, which the middleware has read
            form = FormData(parts) if parts is not None else await request.form(max_files=0, max_fields=MAX_CONTROLS)
            return await run_in_threadpool(lambda: receive(PageRequest(request, form)))
        return await run_in_threadpool(lambda: show(PageRequest(request)))

    return Route(path, endpoint, methods=["GET", "POST"] if receive else ["GET"])


def asset(name: str, media_type: str) -> Route:
    async def endpoint(request: Request) -> Response:
        return Response(_static(name), media_type=media_type, headers={"Cache-Control": "max-age=31536000, immutable"})

    return Route(f"/{name}", endpoint)


@cache
def _static(name: str) -> bytes:
    return (files(PACKAGE) / "static" / name).read_bytes()


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"number": "{:,}".format, "span": span}
    cast(dict[str, Any], environment.globals).update(wording=wording, counted=counted, new_key=secrets.token_urlsafe)
    return environment
