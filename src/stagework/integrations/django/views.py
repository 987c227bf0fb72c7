"""The view that serves the console and the API to Django's users."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from starlette.requests import Request
from starlette.types import ASGIApp

from stagework.core.instance.actor import Actor
from stagework.engine.display.headings import record_of
from stagework.engine.views import Instance
from stagework.integrations.django import records
from stagework.integrations.django.bridge import respond
from stagework.integrations.django.options import imported, option
from stagework.integrations.django.project import get_engine
from stagework.integrations.django.users import DjangoUsers
from stagework.web import create_app
from stagework.web.middleware import PUBLIC

View = TypeVar("View", bound=Callable[..., HttpResponseBase])

_ACTOR = "stagework.actor"  # in the ASGI scope


def _looks_after_itself(view: View) -> View:
    """The application checks for forgery and for a user, and each of its calls is a transaction."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    vars(view)["login_required"] = False  # for LoginRequiredMiddleware, which would redirect the API's callers
    return csrf_exempt(view)


@_looks_after_itself
def console(request: HttpRequest, page: str = "") -> HttpResponseBase:
    actor = (imported(option("ACTOR")) or _signed_in)(request)
    is_page = page.partition("/")[0] not in ("api", "mcp") and f"/{page}" not in PUBLIC
    if actor is None and is_page and request.method in ("GET", "HEAD"):
        return redirect_to_login(request.get_full_path())
    root = request.path.removesuffix(page).removesuffix("/")
    return respond(application(), request, root, {_ACTOR: actor})


@_looks_after_itself
def case(request: HttpRequest, id: str) -> HttpResponseBase:
    return console(request, f"instances/{id}")


@cache
def application() -> ASGIApp:
    options: dict[str, Any] = {
        "name": option("NAME"),
        "sign_in_url": lambda back: redirect_to_login(back).url,
        "case_url": _records_page,
        "trusted_origins": settings.CSRF_TRUSTED_ORIGINS,
    } | option("CONSOLE")
    for function in {"visible", "may_start", "case_url"} & options.keys():
        options[function] = imported(options[function])
    return create_app(get_engine(), _authenticated, **options)


def _signed_in(request: HttpRequest) -> Actor | None:
    people, user = get_engine().people, request.user
    if not (user.is_authenticated and user.is_active):
        return None
    return (people if isinstance(people, DjangoUsers) else DjangoUsers()).actor(user)


async def _authenticated(request: Request) -> Actor | None:
    actor: Actor | None = request.scope[_ACTOR]
    return actor


def _records_page(instance: Instance[Any]) -> str | None:
    workflow = get_engine().workflows.get(instance.workflow)
    about = record_of(workflow.graph, instance) if workflow else None
    record = records.find(*about[1:]) if about else None
    return str(record.get_absolute_url()) if record and hasattr(record, "get_absolute_url") else None
