"""Where an engine's database is: at a URL, or wherever a framework keeps its own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable
from urllib.parse import quote, urlencode

from stagework.engine.application.directory import Directory


class Host(ABC):
    """A framework that owns the database, and gives each thread a connection to it."""

    @abstractmethod
    def url(self) -> str:
        """The database's URL. It is asked for at every call, since a test runner swaps the database late."""

    @abstractmethod
    def connection(self) -> Any:
        """This thread's connection, for a call that names none."""

    @abstractmethod
    def adopt(self, handler: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
        """A handler, with the care that the framework's connections need around it."""

    @abstractmethod
    def require_autocommit(self) -> None:
        """Refuse connections that only the application commits. Nobody would commit a worker's or a command's work."""

    def people(self) -> Directory | None:
        """The framework's own users, for an engine that is told of no others."""
        return None

    def record_title(self, kind: str, id: str) -> str | None:
        """What the framework calls one of its records, if it has that one."""
        return None


@runtime_checkable
class SQLAlchemyURL(Protocol):
    def render_as_string(self, hide_password: bool = ...) -> str: ...


Location = str | os.PathLike[str] | SQLAlchemyURL | Host


def url_of(location: Location) -> str | os.PathLike[str]:
    if isinstance(location, Host):
        return location.url()
    return _render(location) if isinstance(location, SQLAlchemyURL) else location


def _render(url: Any) -> str:
    """A SQLAlchemy URL as text. Its own rendering escapes other characters from one release to the next."""
    query = f"?{urlencode(url.query, doseq=True, quote_via=quote)}" if url.query else ""
    if url.get_backend_name() == "sqlite":
        path = (url.database or "").replace("%", "%25").replace("?", "%3F")
        return f"{url.drivername}:///{path}{query}"
    user, password, host, name = (
        quote(str(part or ""), safe="") for part in (url.username, url.password, url.host, url.database)
    )
    login = f"{user}:{password}" if password else user
    server = f"{host}:{url.port}" if url.port else host
    return f"{url.drivername}://{login}{'@' if login else ''}{server}/{name}{query}"
