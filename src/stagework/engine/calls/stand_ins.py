"""Naming a stand-in for someone who is away."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from stagework.core import reasons
from stagework.core.instance.actor import Actor, checked_name
from stagework.core.instance.tenants import ALL_TENANTS, NOTHING, Reach, label, reaches
from stagework.core.tasks.handover import may_overrule
from stagework.engine.calls import directory
from stagework.engine.calls.arguments import actor_of, instant
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput, NotFound
from stagework.store import queries
from stagework.store.queries.stand_ins import StoredStandIn
from stagework.values.durations import from_micros

Who = Actor | str | int | UUID


@dataclass(frozen=True, slots=True)
class StandIn:
    """`to` acts on the tasks that name `user`, from `since` and before `until`."""

    user: str
    to: str
    since: datetime
    until: datetime | None


async def delegate(
    runtime: Runtime,
    user: Who,
    to: Who | None,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> StandIn | None:
    """Let `to` act on the tasks that name `user`, in place of any earlier stand-in. `to=None` ends it.

    With an `actor`, that must be the user or an operator.
    """
    person, stand_in = _id_of(user), None if to is None else _id_of(to)
    user = _on_behalf(user, actor_of(actor))
    if stand_in == person:
        raise InvalidInput(f"{person!r} cannot stand in for themselves. To end a delegation, pass `to=None`.")
    first = None if since is None else instant(since, "since")
    end = None if until is None else instant(until, "until")
    tenant = await _tenant_of(runtime, user, must_exist=to is not None)
    if to is not None:
        await _require_colleague(runtime, to, tenant)
    async with await runtime.transaction(connection, write=True) as transaction:
        if stand_in is None:
            await queries.stand_ins.remove(transaction, label(tenant), person)
            return None
        now = await runtime.now(transaction)
        row = StoredStandIn(label(tenant), person, stand_in, now if first is None else first, end)
        if end is not None and end <= max(row.since, now):
            raise InvalidInput("`until` must be in the future, and after `since`.")
        await queries.stand_ins.put(transaction, row, now)
    return _shown(row)


async def stand_in(
    runtime: Runtime, user: Who, *, actor: Actor | None = None, connection: Any = None
) -> StandIn | None:
    """The user's stand-in, present or planned; None if they have none. An `actor` is the user or an operator."""
    tenant = await _tenant_of(runtime, _on_behalf(user, actor_of(actor)), must_exist=False)
    async with await runtime.transaction(connection, write=False) as transaction:
        now = await runtime.now(transaction)
        rows = await queries.stand_ins.read(transaction, label(tenant), [_id_of(user)])
    return next((_shown(row) for row in rows if row.until is None or row.until > now), None)


def _on_behalf(user: Who, actor: Actor | None) -> Who:
    """The user whom an actor means, if they may speak for them. Their own id means themselves, with their tenant."""
    if actor and actor.id != _id_of(user) and not may_overrule(actor):
        raise reasons.NOT_OWN_STAND_IN(actor=actor.id, person=_id_of(user))
    return actor if actor and not isinstance(user, Actor) and actor.id == _id_of(user) else user


async def _tenant_of(runtime: Runtime, user: Who, *, must_exist: bool) -> Reach:
    """The user's tenant: as the directory has it, else as they were given, else the one that the call reaches."""
    if runtime.directory:
        listed = await directory.person(runtime, _id_of(user))
        if listed and reaches(runtime.reach, listed.tenant):
            return listed.tenant
        if must_exist:
            raise reasons.PERSON_UNKNOWN(person=_id_of(user))
    tenant: Reach = None if runtime.reach is ALL_TENANTS else runtime.reach
    if isinstance(user, Actor) and user.tenant is not None:
        tenant = user.tenant
    if tenant == NOTHING or not reaches(runtime.reach, tenant):
        raise NotFound(f"{_id_of(user)!r} is not of the caller's tenant.")
    return tenant


async def _require_colleague(runtime: Runtime, to: Who, tenant: Reach) -> None:
    """Refuse a stand-in who does not reach the user's instances. Without a directory, a bare id is taken on trust."""
    if runtime.directory:
        listed = await directory.person(runtime, _id_of(to))
        if listed is None or not reaches(listed.tenant, tenant):
            raise reasons.PERSON_UNKNOWN(person=_id_of(to))
    elif isinstance(to, Actor) and to.tenant is not None and not reaches(to.tenant, tenant):
        raise reasons.OTHER_TENANT(person=to.id)


def _id_of(who: Who) -> str:
    return who.id if isinstance(who, Actor) else checked_name(who, "A person's id")


def _shown(row: StoredStandIn) -> StandIn:
    until = None if row.until is None else from_micros(row.until)
    return StandIn(row.person, row.stand_in, from_micros(row.since), until)
