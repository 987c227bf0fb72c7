"""The project's engine: the one that its settings or its apps name, or else one made of its apps' workflows."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import module_has_submodule

from stagework.definition import Workflow
from stagework.engine.notices.notify import Notify
from stagework.engines import Engine
from stagework.integrations.django.database import DjangoDatabase
from stagework.integrations.django.mail import send_notice
from stagework.integrations.django.options import imported, option
from stagework.integrations.django.records import loaders_for

T = TypeVar("T")

MODULES = ("flows", "workflows")  # that are looked for in each installed app


@cache
def get_engine() -> Engine:
    """The engine that the console and `manage.py stagework` use. Call it once the apps are loaded."""
    if path := option("ENGINE"):
        if not isinstance(engine := imported(path), Engine):
            raise ImproperlyConfigured(f'STAGEWORK["ENGINE"] must name an Engine, not a {type(engine).__name__}.')
        return engine
    if len(engines := _found(Engine)) > 1:
        remedy = 'Name one in the settings, as in STAGEWORK = {"ENGINE": "shop.flows.engine"}.'
        raise ImproperlyConfigured(f"The installed apps have several engines. {remedy}")
    if engines:
        return engines[0]
    workflows: list[Workflow[Any]] = _found(Workflow)
    return Engine(DjangoDatabase(), workflows, documents=loaders_for(workflows), notify=_notify())


def _notify() -> Notify | None:
    if (options := option("NOTIFY")) in (False, None):
        return None
    defaults: dict[str, Any] = {"to": send_notice, "link": option("CONSOLE_URL"), "zone": settings.TIME_ZONE}
    return Notify(**defaults | ({} if options is True else options))


def _found(kind: type[T]) -> list[T]:
    """The apps' variables of this class. It asks `type`, since `isinstance` wakes Django's lazy objects."""
    return list({id(value): value for value in _variables() if issubclass(type(value), kind)}.values())


def _variables() -> Iterator[Any]:
    for app in apps.get_app_configs():
        for name in MODULES:
            if module_has_submodule(app.module, name):
                yield from vars(import_module(f"{app.name}.{name}")).values()
