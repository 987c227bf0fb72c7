"""The members that each role had when notices last went to it. Whoever is in the directory and not here is new."""

from typing import NamedTuple

from msgspec import json

from stagework.core.instance.tenants import label
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction


class Role(NamedTuple):
    name: str
    tenant: str | None


_ALL = Query("select role, tenant, members from {t}role_members")
_SOME = Query("select role, tenant, members from {t}role_members where label {in labels} and role {in roles}")
_PUT = Query("""
    insert into {t}role_members (label, role, tenant, members) values (:label, :role, :tenant, :members)
    on conflict (label, role) do update set members = excluded.members
    """)
_REMOVE = Query("delete from {t}role_members where label = :label and role = :role")


async def read(transaction: Transaction, roles: list[Role] | None = None) -> dict[Role, set[str]]:
    """The members of all the roles that are stored, or at least of these."""
    if roles is None:
        rows = await transaction.query(_ALL)
    else:
        labels, names = {label(role.tenant) for role in roles}, {role.name for role in roles}
        rows = await transaction.query(_SOME, labels=list(labels), roles=list(names))
    return {Role(name, tenant): set(json.decode(members)) for name, tenant, members in rows}


async def put(transaction: Transaction, role: Role, members: set[str] | None) -> None:
    """None forgets the role."""
    place = {"label": label(role.tenant), "role": role.name}
    if members is None:
        await transaction.query(_REMOVE, **place)
    else:
        await transaction.query(_PUT, **place, tenant=role.tenant, members=sorted(members))
