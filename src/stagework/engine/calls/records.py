"""Calls about the application's own records: guards on them, and news of their changes."""

from functools import partial
from typing import Any, Literal, NamedTuple

from stagework.core import commands, guards
from stagework.core.instance.actor import Actor
from stagework.core.lookups import key
from stagework.definition.document.schema import WRITE_KINDS
from stagework.engine.application.records import as_document
from stagework.engine.calls.arguments import actor_of, reference
from stagework.engine.calls.changing import Change
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput, suggest
from stagework.store import queries
from stagework.store.queries.guards import Locks


class Write(NamedTuple):
    """What is done to one record, with the record before and after it."""

    id: str
    action: str
    before: Any
    after: Any


async def check_write(
    runtime: Runtime,
    type: str,
    id: Any,
    action: Literal["create", "update", "delete", "publish", "unpublish"] = "update",
    *,
    before: Any = None,
    after: Any = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> None:
    """Raise `GuardDenied` if a running instance guards this record. A guard's predicate reads `before` and `after`.

    With `connection`, no new guard on the record comes into force until that transaction ends.
    """
    (kind, id), actor = reference((type, id)), actor_of(actor)
    if action not in WRITE_KINDS:
        raise InvalidInput(f"A write cannot be {action!r}. {suggest(action, WRITE_KINDS)}")
    if holders := await find_holders(runtime, kind, [id], connection):
        await check_writes(runtime, kind, [Write(id, action, before, after)], holders, actor, connection)


async def find_holders(
    runtime: Runtime, kind: str, ids: list[str], connection: Any, *, briefly: bool = False
) -> dict[str, list[str]]:
    """The instances whose guards may cover each of these records. No more can until the caller's transaction ends."""
    async with await runtime.transaction(connection, write=False) as transaction:
        await queries.guards.lock_for_writes(transaction, kind, ids, briefly=briefly)
        return await queries.guards.holders(transaction, kind, ids)


async def wait_for_guards(runtime: Runtime, locks: Locks, connection: Any) -> None:
    """Wait for as long as it takes for the locks that `find_holders` could not get `briefly`."""
    async with await runtime.transaction(connection, write=False) as transaction:
        await queries.guards.take(transaction, locks)


async def is_any_guarded(runtime: Runtime, kind: str, connection: Any) -> bool:
    """Whether a guard may cover any record of a type. If none does, none can until the caller's transaction ends."""
    async with await runtime.transaction(connection, write=False) as transaction:
        await queries.guards.lock_for_writes(transaction, kind, None, briefly=False)
        return await queries.guards.any_on_type(transaction, kind)


async def check_writes(
    runtime: Runtime,
    kind: str,
    writes: list[Write],
    holders: dict[str, list[str]],
    actor: Actor | None,
    connection: Any,
) -> None:
    """Raise `GuardDenied` unless the `holders` of each record's guards allow its write."""
    async with open_unit(runtime, connection, write=False) as unit:
        await unit.tell_time()
        for id, action, before, after in writes:
            for state in await unit.read(holders[id]):
                zone = unit.programs[state.version].graph.zone
                old, new = as_document(kind, id, before, zone=zone), as_document(kind, id, after, zone=zone)
                check = partial(guards.check_write, kind=kind, id=id, action=action, before=old, after=new)
                await unit.consider(await unit.present(state.id), check, actor)


async def document_changed(
    runtime: Runtime,
    type: str,
    id: Any,
    *,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> int:
    """Evaluate again each running instance that refers to this record. Returns how many there were."""
    record = reference((type, id))
    change = Change(commands.RecordChanged(*record), actor, None, idempotency_key)
    async with open_unit(runtime, connection, write=False) as unit:
        ids = await queries.lookups.with_any(unit.transaction, [key("record", *record)])
    outcomes = await change.apply_to_each(runtime, ids, connection)
    for outcome in outcomes:
        if outcome.error and getattr(outcome.error, "code", None) != "not-found":
            raise outcome.error
    return len(outcomes)
