"""Calls about the application's own records: guards on them, and news of their changes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from stagework.core import commands, guards
from stagework.core.actor import Actor
from stagework.core.lookups import key
from stagework.definition.document.schema import WRITE_KINDS
from stagework.engine.application.records import as_document
from stagework.engine.calls.arguments import actor_of, reference
from stagework.engine.calls.changing import Change
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput, suggest
from stagework.store import queries

Describe = Callable[[], tuple[str, Any, Any]]  # gives a write's action, and the record before and after it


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
    """Raise `GuardDenied` if a running instance guards this record. A guard's predicate reads `before` and `after`."""
    (kind, id), actor = reference((type, id)), actor_of(actor)
    if action not in WRITE_KINDS:
        raise InvalidInput(f"A write cannot be {action!r}. {suggest(action, WRITE_KINDS)}")
    await check_described_write(runtime, kind, id, lambda: (action, before, after), lambda: actor, connection)


async def check_described_write(
    runtime: Runtime, kind: str, id: str, describe: Describe, who: Callable[[], Actor | None], connection: Any
) -> None:
    """Most records have no guard. For them this is one indexed look-up, and neither function is called."""
    async with open_unit(runtime, connection, write=False) as unit:
        keys = [key("guard", kind, id), key("guard", kind), key("guard", "*")]
        if holders := await queries.lookups.with_any(unit.transaction, keys):
            await unit.tell_time()
            (action, before, after), actor = describe(), actor_of(who())
            old, new = as_document(kind, id, before), as_document(kind, id, after)
            check = partial(guards.check_write, kind=kind, id=id, action=action, before=old, after=new)
            for state in await unit.read(holders):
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
