"""One request to the console: who is reading, what they sent, and how to answer them."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, cast
from urllib.parse import parse_qsl, quote, unquote, urlencode
from zlib import crc32
from zoneinfo import ZoneInfo, available_timezones

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from stagework.definition.graph import Graph
from stagework.engine.application.names import Names
from stagework.errors import InvalidInput
from stagework.values.durations import counted
from stagework.web.access import Access, How
from stagework.web.console import locales, wording
from stagework.web.console.memory import CONFIRMATION_COOKIE, Confirmation, digest
from stagework.web.login import Login
from stagework.web.site import Site
from stagework.web.threads import run_in_threadpool
from stagework.web.translation import _, translated, translated_plural

PACKAGE = "stagework.web.console"
SCRIPTS = ("console.js", "forms.js", "drafts.js", "lists.js", "refresh.js", "diagrams.js")
PAGE_SIZE = 30
MAX_CONTROLS = 10_000
STYLESHEETS = ("console.css", "oversight.css")
REFRESH = "stagework-refresh"  # a header, with the number of the event since which the page tells of news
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

    @property
    def graphs(self) -> list[Graph]:
        """The workflows, in the order of their titles."""
        return sorted(self.access.workflows.values(), key=lambda graph: graph.title.casefold())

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

    def command(self, *known: str) -> str:
        """Which of its buttons sent the form."""
        if (command := self.sent("do")) is None or command not in known:
            raise InvalidInput(_("The form does not say what to do. Open the page again."))
        return command

    @property
    def sent_seq(self) -> int:
        """The latest event of its case that the form's page showed."""
        return _whole(self.sent("seq") or (self.sent("etag") or "").rpartition("-")[2])

    @property
    def is_refresh(self) -> bool:
        """Whether the script asks for a page that is already open, to bring it up to date."""
        return REFRESH in self.request.headers

    @property
    def refreshed_since(self) -> int:
        return _whole(self.request.headers[REFRESH])

    @property
    def reader(self) -> str:
        """Keeps the drafts of people who share a browser apart."""
        return digest(self.access.actor) if self.access else ""

    @cached_property
    def confirmation(self) -> Confirmation | None:
        cookie = self.request.cookies.get(CONFIRMATION_COOKIE)
        is_due = self.access and self.request.method == "GET" and not self.is_refresh
        return Confirmation.decoded(cookie, self.access.actor) if cookie and is_due else None

    @property
    def back(self) -> str | None:
        """The list from which the reader came. It can be nothing but the inbox or the cases."""
        path, _mark, query = (self.asked("back") or "").partition("?")
        if path not in (self.url(), self.url("instances")):
            return None
        return f"{path}?{urlencode(parse_qsl(query))}".removesuffix("?")

    @property
    def origin(self) -> dict[str, str | None]:
        """The parameters that the pages of a case pass on: where the reader came from, and where they go next."""
        return {"back": self.back, "then": "next" if self.asked("then") else None}

    def how(self) -> How:
        """A decision applies once, and only to what its page showed."""
        return How(expect=self.needed("etag"), idempotency_key=self.needed("once"), reason=self.sent("reason"))

    def url(self, /, *steps: str, **query: object) -> str:
        path = "/".join([quote(self.request.scope["root_path"]), *(quote(step, safe="") for step in steps or [""])])
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode(given, doseq=True)}".removesuffix("?")

    @property
    def here(self) -> str:
        """This page's own path and query."""
        query = urlencode(self.request.query_params.multi_items())
        return "/" + quote(self.request.scope["path"]).lstrip("/") + (f"?{query}" if query else "")

    def asset_url(self, name: str) -> str:
        return self.url(name, v=f"{crc32(_static(name)):x}")

    def redirect(self, *steps: str, **query: object) -> Response:
        return self.go(self.url(*steps, **query))

    def go(self, address: str, confirmation: Confirmation | None = None) -> Response:
        response = RedirectResponse(address, 303)
        if confirmation:
            self.set_cookie(response, CONFIRMATION_COOKIE, confirmation.encoded(self.access.actor), 60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        secure = self.request.scope["scheme"] == "https"
        response.set_cookie(name, value, seconds, path=self.url()[:-1] or "/", secure=secure, httponly=True)

    def render(self, template: str, /, http_status: int = 200, **values: Any) -> Response:
        html = _templates().get_template(template).render(page=self, url=self.url, times=self.times, **values)
        response = HTMLResponse(html, http_status)
        if self.confirmation:
            self.set_cookie(response, CONFIRMATION_COOKIE, "", 0)
        return response


def _whole(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 16 else 0


View = Callable[[PageRequest], Response]


def page_route(path: str, show: View, receive: View | None = None) -> Route:
    """A form is sent to the address of its page, so that the page can come back with what is wrong."""

    async def endpoint(request: Request) -> Response:
        if receive and request.method == "POST":
            parts = request.state.parts  # of a form with files, which the middleware has read
            form = FormData(parts) if parts is not None else await request.form(max_files=0, max_fields=MAX_CONTROLS)
            request.state.form = form  # for the error page, if it comes to that
            return await run_in_threadpool(lambda: receive(PageRequest(request, form)))
        return await run_in_threadpool(lambda: show(PageRequest(request)))

    return Route(path, endpoint, methods=["GET", "POST"] if receive else ["GET"])


def asset(name: str, media_type: str) -> Route:
    async def endpoint(request: Request) -> Response:
        return Response(_static(name), media_type=media_type, headers={"Cache-Control": "max-age=31536000, immutable"})

    return Route(f"/{name}", endpoint)


@cache
def _static(name: str) -> bytes:
    """The script and the stylesheet are each written as a file for each job, and sent as one."""
    names = SCRIPTS if name == "console.js" else STYLESHEETS
    return b"\n".join((files(PACKAGE) / "static" / one).read_bytes() for one in names)


@pass_context
def _number(context: Context, value: float) -> str:
    return str(context["times"].number(value))


@pass_context
def _span(context: Context, seconds: float) -> str:
    return str(context["times"].span(seconds))


def _drawn_width(svg: str) -> int:
    return int(svg.partition(' width="')[2].partition('"')[0])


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
    environment.filters |= {"drawn_width": _drawn_width, "number": _number, "span": _span}
    cast(dict[str, Any], environment.globals).update(wording=wording, counted=counted, new_key=secrets.token_urlsafe)
    return environment
