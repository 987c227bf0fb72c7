"""Sending to a `Match`. If no instance fits, the message is kept for the commit that makes one fit."""

from typing import Any

from stagework.core import commands, reasons
from stagework.core.instance.actor import with_attributes
from stagework.core.instance.checks import require_fit
from stagework.core.instance.hidden_fields import sees_in_every_instance
from stagework.core.instance.state import Message, UniqueValue, UnmatchedMessage
from stagework.core.instance.tenants import ALL_TENANTS, NOTHING
from stagework.core.operations.sending import MAX_MESSAGES, plausible
from stagework.core.reading.visibility import require_role_to_send
from stagework.engine.calls.arguments import WorkflowRef, name_of
from stagework.engine.calls.changing import Change
from stagework.engine.calls.matching import look_up, no_match, wanted
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance
from stagework.errors import InvalidInput, NotFound
from stagework.store import queries
from stagework.store.queries.keys import NOBODY, StoredKey
from stagework.values.durations import SECOND, clamp
from stagework.values.hints import hints_of
from stagework.values.nested_files import files_in

MAX_UNMATCHED = 10_000  # for one tenant's instances of one workflow
DEFAULT_TTL = 30 * 86_400 * SECOND  # for finding an instance
SHOWN_EXPIRED = 7 * 86_400 * SECOND  # for how long `status` counts a message that has expired
ATTEMPTS = 5  # at finding an instance whose value is changing hands


class _Matched(Exception):
    """Rolls back the keeping of a message, since an instance has just taken its value. That frees the key's lock."""


async def send(
    runtime: Runtime, change: Change, match: Match, connection: Any, expect: str | None, workflow: WorkflowRef | None
) -> Instance[Any] | None:
    """The instance that got the message, or None if it is kept."""
    for _ in range(ATTEMPTS):
        if id := await look_up(runtime, match, change.command.actor, change.key, connection):
            try:
                return await change.apply(runtime, id, connection, expect, workflow)
            except NotFound:
                if await look_up(runtime, match, change.command.actor, change.key, connection) == id:
                    raise  # and else it had lost the value, or been erased, before it was locked
        elif expect is not None or (workflow is not None and name_of(workflow) != match.workflow):
            break
        elif await keep(runtime, change, match, connection):
            return None
    raise no_match(match)


async def keep(runtime: Runtime, change: Change, match: Match, connection: Any) -> bool:
    """Store a message until an instance matches. Returns False if one does by now."""
    command = change.command
    assert isinstance(command, commands.Send)
    try:
        async with open_unit(runtime, connection, write=True) as unit:
            graph, value = await wanted(unit, match)
            if not sees_in_every_instance(graph, value.field, command.actor):
                raise no_match(match)  # as for an instance that has the value and hides it
            await _require_one_tenant(unit, match, value)
            params = plausible(graph, command.action, command.activity, command.params)
            if any(files_in(params)):
                raise InvalidInput("A file is stored with its instance, and none matches yet. Send it once one does.")
            require_role_to_send(graph.callable_actions(command.action, command.activity), command.actor)
            await _lock(unit, value)
            await unit.tell_time()
            expires_at = None if command.ttl is None else clamp(unit.now + command.ttl)
            sender, hints = with_attributes(command.actor), hints_of(command.params, params)
            message = Message(command.action, command.activity, params, sender, expires_at, hints)
            until = expires_at or unit.now + DEFAULT_TTL
            await _add(unit, value, UnmatchedMessage(message, until, command.reason, change.key, change.digest))
    except _Matched:
        return False
    return True


async def _require_one_tenant(unit: Unit, match: Match, value: UniqueValue) -> None:
    """Refuse to keep a message whose tenant is in doubt.

    A message that waited for any tenant's instance would go to whichever tenant first used the value.
    """
    transaction = unit.transaction
    if value.tenant == NOTHING:
        raise no_match(match)
    if transaction.reach is ALL_TENANTS:
        of_all = await queries.tallies.read(transaction, value.workflow)
        with transaction.confined_to(None):
            of_none = await queries.tallies.read(transaction, value.workflow)
        if sum(one.instances for one in of_all) != sum(one.instances for one in of_none):
            raise reasons.TENANT_NEEDED(workflow=value.workflow)


async def _lock(unit: Unit, value: UniqueValue) -> None:
    """Mark a value as one for which messages wait. Until the commit, no instance can take it."""
    name = queries.keys.unique_name(value)
    await queries.keys.take_free(unit.transaction, {name: StoredKey(NOBODY, value.digest)})
    if (await queries.keys.read(unit.transaction, [name]))[name].instance != NOBODY:
        raise _Matched


async def _add(unit: Unit, value: UniqueValue, new: UnmatchedMessage) -> None:
    transaction, now, owner = unit.transaction, unit.now, (value.workflow, value.tenant)
    waiting = [one for one in await queries.unmatched.read(transaction, value.digest) if one.expires_at > now]
    for earlier in waiting if new.idempotency_key else ():
        if earlier.idempotency_key == new.idempotency_key:
            if earlier.digest != new.digest:
                raise reasons.KEY_REUSED(key=new.idempotency_key)
            return
    if len(waiting) >= MAX_MESSAGES:
        raise reasons.TOO_MANY_UNMATCHED(limit=MAX_MESSAGES, workflow=value.workflow)
    if await queries.unmatched.count(transaction, *owner, now) >= MAX_UNMATCHED:
        raise reasons.TOO_MANY_UNMATCHED(limit=MAX_UNMATCHED, workflow=value.workflow)
    require_fit([*waiting, new], "The waiting messages")
    await queries.unmatched.add(transaction, value.digest, *owner, now, new)
    await queries.unmatched.sweep(transaction, *owner, now - SHOWN_EXPIRED)


async def prune(runtime: Runtime, workflows: list[str], before: int, connection: Any) -> None:
    """Delete the messages that had expired by then."""
    async with await runtime.transaction(connection, write=False) as transaction:
        before = min(before, await runtime.now(transaction))
        groups = await queries.unmatched.summaries(transaction, before)
    for group in groups:
        is_left = group.expired > 0 and group.workflow in workflows
        while is_left:
            async with await runtime.transaction(connection, write=True) as transaction:
                is_left = await queries.unmatched.sweep(transaction, group.workflow, group.tenant, before) > 0
