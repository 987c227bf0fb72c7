"""Django's database for an engine, and its session's user for an application that is mounted beside it."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.auth import get_user
from django.core import checks
from django.db import connections
from django.http import HttpRequest
from django.utils.module_loading import import_string

from stagework.core.instance.actor import Actor
from stagework.engine.background import at_thread_end
from stagework.engine.location import Host
from stagework.errors import InvalidInput
from stagework.integrations.django import drivers, records
from stagework.integrations.django.users import DjangoUsers
from stagework.store import TIMEOUT

checks.register(drivers.check_driver)  # here, so that a project without the app is told too
at_thread_end.append(connections.close_all)  # Django leaves those of an ended thread to the garbage collector


class DjangoDatabase(Host):
    """Django's database, in place of a URL, as in `Engine(DjangoDatabase(), workflows)`.

    Every call then joins Django's transaction.
    """

    def __init__(self, alias: str = "default", *, schema: str = "stagework", timeout: int = TIMEOUT) -> None:
        self.alias, self._schema, self._timeout = alias, schema, timeout

    def url(self) -> str:
        database: Any = connections[self.alias]
        if database.vendor == "sqlite" and not database.is_in_memory_db():
            name = str(database.settings_dict["NAME"])
            if name.startswith("file:"):  # Django has SQLite read such a name as a URI
                name = unquote(urlsplit(name).path)
            return f"sqlite:///{name.replace('%', '%25').replace('?', '%3F')}?timeout={self._timeout}"
        if database.vendor != "postgresql":
            raise InvalidInput(
                f"DATABASES[{self.alias!r}] must be PostgreSQL, or SQLite in a file. "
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
        database = connections[self.alias]
        if database.errors_occurred:  # a worker's threads see no request end, at which Django would replace it
            _retire(database)
        return database

    def require_autocommit(self) -> None:
        if not connections[self.alias].settings_dict["AUTOCOMMIT"]:
            raise InvalidInput(
                f"DATABASES[{self.alias!r}] has AUTOCOMMIT off, so nothing would be committed. "
                "Turn it on in the settings that workers and commands run with."
            )

    def people(self) -> DjangoUsers | None:
        """An engine may be made while the apps are still loading, so this reads the settings."""
        has_users = any(app.startswith("django.contrib.auth") for app in settings.INSTALLED_APPS)
        return DjangoUsers() if has_users else None

    def record_title(self, kind: str, id: str) -> str | None:
        record = records.find(kind, id)
        return None if record is None else str(record)

    def adopt(self, handler: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
        return partial(_retiring_after_error if is_async else _as_request, handler)


def _retire(*databases: Any) -> None:
    for database in databases:
        if database.autocommit:  # so never one in a transaction
            database.close_if_unusable_or_obsolete()


def _as_request(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Django looks after its connections at both ends of a request, and at no other time."""
    _retire(*connections.all(initialized_only=True))
    try:
        return function(*arguments, **options)
    finally:
        _retire(*connections.all(initialized_only=True))


async def _retiring_after_error(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The async ORM runs on one thread that all tasks share, where no request ends and a lost connection stays lost."""
    try:
        return await function(*arguments, **options)
    except Exception:
        await sync_to_async(_retire_failed)()
        raise


def _retire_failed() -> None:
    _retire(*(database for database in connections.all(initialized_only=True) if database.errors_occurred))


def signed_in(request: Any) -> Actor | None:
    """For `create_app`: the user of Django's session cookie, by primary key, with their groups' names as roles."""
    actor: Actor | None = _as_request(_actor_of, request.cookies.get(settings.SESSION_COOKIE_NAME))
    return actor


def _actor_of(session_key: str | None) -> Actor | None:
    request = HttpRequest()
    request.session = import_string(f"{settings.SESSION_ENGINE}.SessionStore")(session_key)
    user: Any = get_user(request)
    return DjangoUsers().actor(user) if user.is_authenticated else None
