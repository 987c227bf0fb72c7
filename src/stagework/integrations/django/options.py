"""The setting `STAGEWORK`. A project needs none of it."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from stagework.errors import suggest

DEFAULTS: dict[str, Any] = {
    "ENGINE": None,
    "NAME": "Stagework",
    "CONSOLE_URL": None,
    "NOTIFY": {},
    "ACTOR": None,
    "CONSOLE": {},
    "DRIVER": None,
}


def option(name: str) -> Any:
    given = getattr(settings, "STAGEWORK", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured('The setting STAGEWORK must be a dict, as in {"NAME": "Purchasing"}.')
    for key in given.keys() - DEFAULTS.keys():
        raise ImproperlyConfigured(f"The setting STAGEWORK has no key {key!r}. {suggest(key, DEFAULTS)}")
    return given.get(name, DEFAULTS[name])


def imported(value: Any) -> Any:
    """What a dotted path names. Settings cannot import a module that has models, so they give its path."""
    return import_string(value.replace(":", ".")) if isinstance(value, str) else value
