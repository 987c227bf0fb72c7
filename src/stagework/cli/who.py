"""Who is acting: the options that say so, and the roles that FILE gives them."""

import asyncio
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from stagework.cli.failures import UsageError
from stagework.cli.options import Option
from stagework.cli.session import Session
from stagework.cli.values import parsed, split_names
from stagework.core.instance.actor import SYSTEM, Actor


@dataclass
class Who:
    name: Annotated[str | None, Option("--as", "--actor", metavar="NAME", help="Who is acting: an id, or a name.")] = (
        None
    )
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
        if not self.roles and session.settings.get("people") and not session.person(session.names.id_of(self.name)):
            raise UsageError(
                f"The directory does not know {self.name!r}. Give an id or a whole name from it, or add --role."
            )
        actor = actor_called(session, self.name, split_names(self.roles or ()))
        return replace(actor, attributes=actor.attributes | parsed(self.attributes or (), {}))


def actor_called(session: Session, name: str, roles: Sequence[str] = ()) -> Actor:
    """A person as the directory has them, if it does. `roles` are in place of their own."""
    listed = session.person(session.names.id_of(name)) if session.settings.get("people") or not roles else None
    if listed is None:
        return Actor(name, roles or _looked_up_roles(session, name), tenant=session.tenant)
    return replace(listed, roles=tuple(roles)) if roles else listed


def _looked_up_roles(session: Session, name: str) -> list[str]:
    """A person's roles, as the Engine in FILE looks them up."""
    lookup = session.settings.get("roles")
    found = lookup(name) if lookup else None
    if inspect.iscoroutine(found):
        found = asyncio.run(found)
    return [found] if isinstance(found, str) else list(found or ())
