"""Who makes a call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from stagework.errors import InvalidInput
from stagework.values.plain import BadValue, plain, untyped

MAX_NAME = 500


def checked_name(value: object, what: str) -> str:
    """An id or a key as text that both databases can store and index."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InvalidInput(f"{what} must be text, a whole number or a UUID, not {type(value).__name__}.")
    try:
        text: str = str(plain(value))
    except BadValue as error:
        raise InvalidInput(f"{what}: {error.message}") from None
    if not 0 < len(text) <= MAX_NAME:
        raise InvalidInput(f"{what} must have 1 to {MAX_NAME} characters, not {len(text)}.")
    return text


@dataclass(frozen=True)
class Actor:
    """A person or program that the application has authenticated.

    Conditions read `attributes` as `$attributes`. `manager` is an id. The history keeps only the id, roles and kind.
    """

    id: str
    roles: tuple[str, ...]
    attributes: dict[str, Any]
    kind: str
    name: str | None = field(compare=False)
    email: str | None = field(compare=False, repr=False)
    manager: str | None = field(compare=False)
    tenant: str | None

    def __init__(
        self,
        id: str | int | UUID,
        roles: Iterable[str] = (),
        *,
        attributes: Mapping[str, Any] | None = None,
        kind: str = "person",
        name: str | None = None,
        email: str | None = None,
        manager: str | int | UUID | None = None,
        tenant: str | int | UUID | None = None,
    ) -> None:
        try:
            checked = untyped(attributes) if attributes else {}
        except BadValue as error:
            raise InvalidInput(f"An actor's attribute {error.path}: {error.message}") from None
        names = [roles] if isinstance(roles, str) else roles or ()
        vars(self).update(
            id=checked_name(id, "An actor's id"),
            roles=tuple(checked_name(role, "A role") for role in names),
            attributes=checked,
            kind=kind,
            name=checked_name(name, "An actor's name") if name else None,
            email=checked_name(email, "An actor's email address") if email else None,
            manager=None if manager in (None, "") else checked_name(manager, "The id of an actor's manager"),
            tenant=None if tenant is None else checked_name(tenant, "A tenant"),
        )

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        return self.id

    def to_dict(self) -> dict[str, Any]:
        """The value that conditions read as `$actor`, and that an `actor` field holds."""
        return {"kind": self.kind, "id": self.id, **({"roles": list(self.roles)} if self.roles else {})}

    @classmethod
    def from_dict(cls, value: Mapping[str, Any]) -> "Actor":
        return cls(value["id"], value.get("roles", ()), attributes=value.get("attributes"), kind=value["kind"])


def with_attributes(actor: Actor | None) -> dict[str, Any] | None:
    """All of an actor, for `Actor.from_dict`. The history never keeps the attributes, which may be private."""
    return {**actor.to_dict(), "attributes": actor.attributes} if actor else None


SYSTEM = Actor("system", kind="system")
