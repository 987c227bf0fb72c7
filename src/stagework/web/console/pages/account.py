"""Signing in and out under `serve`, and with `--dev`, acting as someone else."""

from starlette.responses import Response

from stagework.core.actor import Actor
from stagework.errors import NotFound
from stagework.web.console.exchange import Exchange
from stagework.web.login import Login


def _login(x: Exchange) -> Login:
    if x.login is None:
        raise NotFound("Signing in is up to the application in which this console is mounted.")
    return x.login


def show_login(x: Exchange) -> Response:
    _login(x)
    return x.redirect() if x.access else x.render("login.html", next="", failed=False)


def sign_in(x: Exchange) -> Response:
    login, wanted = _login(x), x.sent("next") or ""
    token = (x.sent("token") or "").rpartition("token=")[2].strip()  # the whole link will do
    if not login.accepts(token):
        return x.render("login.html", 401, next=wanted, failed=True)
    response = x.redirect(*filter(None, wanted.split("/")))  # step by step, so it cannot name another site
    login.sign_in(x.request, response)
    return response


def sign_out(x: Exchange) -> Response:
    response = x.redirect("login")
    _login(x).sign_out(x.request, response)
    return response


def show(x: Exchange) -> Response:
    actions = [action for graph in x.access.workflows.values() for action in graph.callable_actions()]
    roles = {role for action in actions if action.roles for role in action.roles.declared}
    return x.render("account.html", roles=sorted(roles))


def switch(x: Exchange) -> Response:
    id, roles = x.sent("id"), filter(None, map(str.strip, (x.sent("roles") or "").split(",")))
    response = x.redirect()
    _login(x).switch(x.request, response, Actor(id.strip(), roles) if id else None)
    return response
