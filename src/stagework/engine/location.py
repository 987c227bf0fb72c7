"""Where an engine's database is: at a URL, or wherever a framework keeps its own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable


class Host(ABC):
    """A framework that owns the database, and gives each thread a connection to it."""

    @abstractmethod
    def url(self) -> str:
        """Asked at every call, since a test runner swaps the database after the engine is made."""

    @abstractmethod
    def connection(self) -> Any:
        """This thread's, for a call that names none."""

    @abstractmethod
    def adopt(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        """A blocking handler, with the care that the framework's connections need around it."""


@runtime_checkable
class SQLAlchemyURL(Protocol):
    def render_as_string(self, hide_password: bool = ...) -> str: ...


Location = str | os.PathLike[str] | SQLAlchemyURL | Host


def url_of(location: Location) -> str | os.PathLike[str]:
    if isinstance(location, Host):
        return location.url()
    return location.render_as_string(hide_password=False) if isinstance(location, SQLAlchemyURL) else location
