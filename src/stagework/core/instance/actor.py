"""Who makes a call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from stagework.core.instance.tenants import ALL_TENANTS, AllTenants, Reach
from stagework.errors import InvalidInput
from stagework.values.plain import BadValue, plain, untyped

MAX_NAME = 500


def checked_name(value: object, what: str) -> str:
    """An id or a key as text that both databases can store and index."""
    if isinstance(value, bool) or not isinstance(value, (str, int, UUID)):
        raise InvalidInput(f"{what} must be text, a whole number or a UUID, not {type(value).__name__}.")
    try:
        text: str = str(plain(value))
    except BadValue as error:
        raise InvalidInput(f"{what}: {error.message}") from None
    if not 0 < len(text) <= MAX_NAME:
        raise InvalidInput(f"{what} must have 1 to {MAX_NAME} characters, not {len(text)}.")
    return text


TenantName = str | int | UUID


def checked_tenant(value: TenantName | AllTenants | None) -> Reach:
    return value if value is None or value is ALL_TENANTS else checked_name(value, "A tenant")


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
    tenant: Reach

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
        tenant: TenantName | AllTenants | None = None,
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
            tenant=checked_tenant(tenant),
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
        roles, attributes = value.get("roles", ()), value.get("attributes")
        tenant = ALL_TENANTS if value.get("all_tenants") else value.get("tenant")
        return cls(value["id"], roles, attributes=attributes, kind=value["kind"], tenant=tenant)


def reach_of(actor: Actor | None) -> Reach:
    """Whose instances an actor reaches. The application, with no actor or as `SYSTEM`, reaches all."""
    if actor is None or (actor.kind == "system" and actor.tenant is None):
        return ALL_TENANTS
    return actor.tenant


def with_tenant(actor: Actor) -> dict[str, Any]:
    """An actor without their attributes, for `Actor.from_dict`."""
    if actor.tenant is None:
        return actor.to_dict()
    return actor.to_dict() | ({"all_tenants": True} if actor.tenant is ALL_TENANTS else {"tenant": actor.tenant})


def with_attributes(actor: Actor | None) -> dict[str, Any] | None:
    """All of an actor, for `Actor.from_dict`. The history never keeps the attributes, which may be private."""
    return {**with_tenant(actor), "attributes": actor.attributes} if actor else None


SYSTEM = Actor("system", kind="system")
"""The application itself, as an actor. It sees and can edit every field, but it has no roles."""
