"""Who is acting: the options that say so, and the roles that FILE gives them."""

import asyncio
import inspect
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from stagework.cli.failures import UsageError
from stagework.cli.session import Session
from stagework.cli.values import parsed, split_names
from stagework.core.actor import SYSTEM, Actor


@dataclass
class Who:
    name: Annotated[str | None, Option("--as", "--actor", metavar="NAME", help="Who is acting.")] = None
    roles: Annotated[
        list[str] | None, Option("--role", "--roles", metavar="ROLE", help="Their roles: repeat it, or use commas.")
    ] = None
    attributes: Annotated[
        list[str] | None, Option("--attribute", metavar="NAME=VALUE", help="What conditions read as $attributes.")
    ] = None
    system: Annotated[bool, Option("--system", help="Act as the application itself.")] = False

    def actor(self, session: Session) -> Actor | None:
        if self.system and self.name is not None:
            raise UsageError("Give --as or --system, not both.")
        if self.name is None:
            if self.roles or self.attributes:
                raise UsageError("Roles and attributes belong to someone. Add --as NAME.")
            return SYSTEM if self.system else None
        roles = split_names(self.roles) if self.roles else roles_of(session, self.name)
        return Actor(self.name, roles, attributes=parsed(self.attributes or (), {}))


def roles_of(session: Session, name: str) -> list[str]:
    """As the Engine in FILE looks them up."""
    lookup = session.settings.get("roles")
    found = lookup(name) if lookup else None
    if inspect.iscoroutine(found):
        found = asyncio.run(found)
    return [found] if isinstance(found, str) else list(found or ())
