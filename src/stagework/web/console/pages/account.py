"""Signing in and out under `serve`, and with `--dev`, acting as someone else."""

from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlencode

from starlette.responses import Response

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import RecordsUnavailable
from stagework.errors import NotFound
from stagework.web.console.page_request import PageRequest
from stagework.web.login import Login

OFFERED = 40


def _login(page: PageRequest) -> Login:
    if page.login is None:
        raise NotFound("Signing in is up to the application in which this console is mounted.")
    return page.login


def show_login(page: PageRequest) -> Response:
    _login(page)
    return page.redirect() if page.access else page.render("login.html", next="", failed=False)


def sign_in(page: PageRequest) -> Response:
    login, wanted = _login(page), page.sent("next") or ""
    token = (page.sent("token") or "").rpartition("token=")[2].strip()  # the whole link will do
    if not login.accepts(token):
        return page.render("login.html", 401, next=wanted, failed=True)
    path, _mark, query = wanted.partition("?")
    steps = filter(None, map(unquote, path.removeprefix(page.url()).split("/")))
    response = page.go(f"{page.url(*steps)}?{urlencode(parse_qsl(query))}".removesuffix("?"))  # never another site
    login.sign_in(page.request, response)
    return response


def sign_out(page: PageRequest) -> Response:
    response = page.redirect("login")
    _login(page).sign_out(page.request, response)
    return response


def show(page: PageRequest) -> Response:
    actions = [action for graph in page.access.workflows.values() for action in graph.callable_actions()]
    roles = {role for action in actions if action.roles for role in action.roles.declared}
    return page.render("account.html", roles=sorted(roles), listed=_listed(page))


def _listed(page: PageRequest) -> list[Actor]:
    """The people whom `--dev` offers."""
    with suppress(RecordsUnavailable):
        return page.access.people_of_all_tenants(OFFERED) if page.login and page.login.dev else []
    return []


def switch(page: PageRequest) -> Response:
    id, roles = page.sent("id"), filter(None, map(str.strip, (page.sent("roles") or "").split(",")))
    response, tenant = page.redirect(), (page.sent("tenant") or "").strip() or None
    _login(page).switch(page.request, response, Actor(page.names.id_of(id), roles, tenant=tenant) if id else None)
    return response
