"""Django: its database for an engine, its users for the console, and guards on its models."""

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user
from django.db import connections
from django.db.models import Model
from django.db.models.signals import pre_delete, pre_save
from django.http import HttpRequest
from django.utils.module_loading import import_string

from stagework.core.actor import Actor
from stagework.engine.base import BaseEngine
from stagework.engine.location import Host
from stagework.errors import InvalidInput
from stagework.integrations.enforcement import Enforcement, Who, record_of
from stagework.store import TIMEOUT

__all__ = ["DjangoDatabase", "Enforcement", "enforce_guards", "signed_in"]


class DjangoDatabase(Host):
    """In place of a URL, as in `Engine(DjangoDatabase(), workflows)`. Every call then joins Django's transaction."""

    def __init__(self, alias: str = "default", *, schema: str = "stagework", timeout: int = TIMEOUT) -> None:
        self._alias, self._schema, self._timeout = alias, schema, timeout

    def url(self) -> str:
        database: Any = connections[self._alias]
        if database.vendor == "sqlite" and not database.is_in_memory_db():
            name = str(database.settings_dict["NAME"])
            if name.startswith("file:"):  # Django has SQLite read such a name as a URI
                name = unquote(urlsplit(name).path)
            return f"sqlite:///{name.replace('%', '%25').replace('?', '%3F')}?timeout={self._timeout}"
        if database.vendor != "postgresql":
            raise InvalidInput(
                f"DATABASES[{self._alias!r}] must be PostgreSQL, or SQLite in a file. "
                'For tests on SQLite, add "TEST": {"NAME": "test.db"} to it.'
            )
        # Arguments of other types are psycopg's own, which libpq does not know.
        given = database.get_connection_params() | {"schema": self._schema, "timeout": self._timeout}
        options = {name: value for name, value in given.items() if isinstance(value, str | int | os.PathLike)}
        if role := database.settings_dict["OPTIONS"].get("assume_role"):  # Django sets it only after connecting
            escaped = re.sub(r"([\\\s])", r"\\\1", role)
            options["options"] = f"{options.get('options', os.environ.get('PGOPTIONS', ''))} -c role={escaped}"
        return f"postgresql:///?{urlencode(options, quote_via=quote)}"

    def connection(self) -> Any:
        database = connections[self._alias]
        if database.errors_occurred:  # a worker's threads see no request end, at which Django would replace it
            _retire(database)
        return database

    def adopt(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_as_request, handler)


def _retire(*databases: Any) -> None:
    for database in databases:
        if database.autocommit:  # so never one in a transaction
            database.close_if_unusable_or_obsolete()


def _as_request(function: Callable[..., Any], *arguments: Any) -> Any:
    """Django looks after its connections at both ends of a request, and at no other time."""
    _retire(*connections.all(initialized_only=True))
    try:
        return function(*arguments)
    finally:
        _retire(*connections.all(initialized_only=True))


def signed_in(request: Any) -> Actor | None:
    """For `create_app`: the user of Django's session cookie, by primary key, with their groups' names as roles."""
    actor: Actor | None = _as_request(_actor_of, request.cookies.get(settings.SESSION_COOKIE_NAME))
    return actor


def _actor_of(session_key: str | None) -> Actor | None:
    request = HttpRequest()
    request.session = import_string(f"{settings.SESSION_ENGINE}.SessionStore")(session_key)
    user: Any = get_user(request)
    return Actor(user.pk, user.groups.values_list("name", flat=True)) if user.is_authenticated else None


def enforce_guards(
    engine: BaseEngine,
    *models: type[Model],
    type: str | None = None,
    actor: Who | None = None,
    same_database: bool = True,
) -> Enforcement:
    """Check every write to these models, their proxies and their subclasses. Call it in `AppConfig.ready`.

    A record's type is its model's name in lower case, unless `type` says. `actor` is a function that gives the present
    actor. The check joins Django's transaction; pass `same_database=False` if the engine's database is another.
    """
    hooks = _Hooks(engine, models, type, actor, same_database)
    for model in models:
        if Model not in getattr(model, "__mro__", ())[1:]:
            raise InvalidInput(f"{model!r} is not a Django model. Give the class: enforce_guards(engine, Article).")
    tables = tuple(model._meta.concrete_model or model for model in models)
    for model in {*models, *apps.get_models()}:
        if issubclass(model, tables):
            hooks.install(model)
    return hooks


class _Hooks(Enforcement):
    def install(self, model: type[Model]) -> None:
        """By sender, since a receiver for all would slow the deletion of every model."""
        for signal in pre_save, pre_delete:
            signal.connect(self._on_write, sender=model, weak=False)
            self._hooks.callback(signal.disconnect, self._on_write, sender=model)

    def _on_write(
        self, signal: object, instance: Model, using: str, update_fields: Collection[str] | None = None, **_: Any
    ) -> None:
        meta, key = instance._meta, instance.pk if isinstance(instance.pk, tuple) else [instance.pk]

        def describe() -> tuple[str, Any, Any]:
            row = type(instance)._base_manager.using(using).filter(pk=instance.pk)
            stored = None if None in key else row.values().first()
            before = stored and record_of(stored)
            if signal is pre_delete:
                return "delete", before, None
            written = {}
            for field in meta.concrete_fields:
                is_saved = update_fields is None or field.name in update_fields or field.attname in update_fields
                if is_saved and not getattr(field, "generated", False):
                    value = getattr(instance, field.attname)
                    if hasattr(value, "resolve_expression"):  # F("views") + 1
                        written[field.attname] = row.values_list(value, flat=True).first() if stored else None
                    else:
                        written[field.attname] = None if value is None else field.to_python(value)
            return "update" if stored else "create", before, (before or {}) | record_of(written)

        # A guard on a type covers the rows of its subclasses too.
        owners = [meta.concrete_model or type(instance), *meta.get_parent_list()]
        for owner in owners[:1] if self._type else dict.fromkeys(owners):
            self._require_allowed(owner.__name__, key, describe, connections[using])
