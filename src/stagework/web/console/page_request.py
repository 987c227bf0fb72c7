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

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from stagework.engine.application.names import Names
from stagework.errors import InvalidInput
from stagework.values.durations import counted
from stagework.web.access import Access, How
from stagework.web.console import locales, wording
from stagework.web.login import Login
from stagework.web.site import Site
from stagework.web.threads import run_in_threadpool
from stagework.web.translation import _, translated, translated_plural

PACKAGE = "stagework.web.console"
PAGE_SIZE = 30
MAX_CONTROLS = 10_000
_zones = cache(available_timezones)


class PageRequest:
    def __init__(self, request: Request, form: FormData | None = None) -> None:
        self.request, self.form = request, form or FormData()
        self.access: Access = request.state.access  # None only on the pages that need no signing in
        self.login: Login | None = request.state.login
        self.site: Site = request.state.site
        wanted = locales.accepted(request.headers.get("accept-language", "")[:500])
        self.language = self.site.catalogs.activate(map(str, wanted))
        # Like its zone, a form's locale is the one that it showed.
        locale, *_others = *locales.accepted((self.sent("locale") or "")[:50]), *wanted, locales.DEFAULT
        now = self.access.now() if self.access else datetime.now(UTC)
        self.times = locales.LocalTimes(now, self._zone(), locale, self.language)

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
            raise InvalidInput(_("In this address, %(name)s must be a whole number.", name=name))
        return int(text)

    def sent(self, name: str) -> str | None:
        value = self.form.get(name)
        return value if isinstance(value, str) and value.strip() else None

    def needed(self, name: str) -> str:
        if (value := self.sent(name)) is None:
            raise InvalidInput(_("The form came without its %(name)s. Open the page again.", name=name))
        return value

    def how(self) -> How:
        """A decision applies once, and only to what its page showed."""
        return How(expect=self.needed("etag"), idempotency_key=self.needed("once"), reason=self.sent("reason"))

    def url(self, *steps: str, **query: object) -> str:
        path = "/".join([quote(self.request.scope["root_path"]), *(quote(step, safe="") for step in steps or [""])])
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode(given)}" if given else path

    @property
    def here(self) -> str:
        """This page's own path and query."""
        query = urlencode(self.request.query_params.multi_items())
        return "/" + quote(self.request.scope["path"]).lstrip("/") + (f"?{query}" if query else "")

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


@pass_context
def _number(context: Context, value: float) -> str:
    return str(context["times"].number(value))


@pass_context
def _span(context: Context, seconds: float) -> str:
    return str(context["times"].span(seconds))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.i18n"],
    )
    cast(Any, environment).install_gettext_callables(translated, translated_plural, newstyle=True)
    environment.policies["ext.i18n.trimmed"] = True
    environment.filters |= {"number": _number, "span": _span}
    cast(dict[str, Any], environment.globals).update(wording=wording, counted=counted, new_key=secrets.token_urlsafe)
    return environment
