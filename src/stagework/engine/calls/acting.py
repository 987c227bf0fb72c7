"""The everyday calls on an instance.

They share their keywords: `actor` is who acts, `reason` goes into the history, `expect` is an etag that must still
hold, `idempotency_key` makes a repeat a no-op, and `connection` joins the caller's transaction.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, cast

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Values
from stagework.definition import Workflow
from stagework.definition.compile.given_ops import read_ops
from stagework.definition.graph import Scope
from stagework.engine.calls import unmatched
from stagework.engine.calls.arguments import Target, activity_of, duration, mapping, text
from stagework.engine.calls.changing import Change
from stagework.engine.match import Absent, Match, MayBeAbsent
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance, Outcome
from stagework.errors import InvalidInput


def _input(params: Mapping[str, Any] | None) -> Values:
    return mapping(params, "An action's input", "invalid-params")


def _fire(action: str, activity: str | None, params: Mapping[str, Any] | None) -> commands.Fire:
    return commands.Fire(text(action, "An action's name"), activity_of(activity), _input(params))


async def fire(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    action: str,
    params: Mapping[str, Any] | None = None,
    *,
    activity: str | None = None,
    workflow: Workflow[Data] | str | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    inline: bool = False,
    connection: Any = None,
) -> Instance[Data]:
    """Perform an action now. With `workflow`, an instance of any other is not found.

    With `inline`, the automatic stages that follow run in this call, and the instance is returned as they leave it.
    """
    change = Change(_fire(action, activity, params), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect, workflow, inline)


async def fire_many(
    runtime: Runtime,
    instances: Iterable[Target],
    action: str,
    params: Mapping[str, Any] | None = None,
    *,
    activity: str | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """Perform one action on many instances, and report each one's outcome, in the order given."""
    change = Change(_fire(action, activity, params), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


async def send(
    runtime: Runtime,
    instance: Instance[Data] | MayBeAbsent[Absent] | str,
    action: str,
    params: Mapping[str, Any] | None = None,
    *,
    activity: str | None = None,
    ttl: timedelta | str | None = None,
    workflow: Workflow[Data] | str | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data] | Absent:
    """Like `fire`, but an action that is not offered yet is kept until it is, for at most `ttl`.

    So is one for a `Match` that no instance fits yet, and the result is then None.
    """
    life = None if ttl is None else duration(ttl, "ttl")
    command = commands.Send(text(action, "An action's name"), activity_of(activity), _input(params), life)
    change = Change(command, actor, reason, idempotency_key)
    if isinstance(instance, MayBeAbsent):
        sent: Any = await unmatched.send(runtime, change, cast(Match, instance), connection, expect, workflow)
        return cast("Instance[Data] | Absent", sent)
    return await change.apply(runtime, instance, connection, expect, workflow)


async def edit(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    changes: Mapping[str, Any],
    *,
    mode: Literal["set", "append", "unset"] = "set",
    activity: str | None = None,
    scope: Scope | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Write `editable` fields; `actor=SYSTEM` writes any. A name means its nearest field, unless `scope` says."""
    if mode not in ("set", "append", "unset"):
        raise InvalidInput(f"An edit's mode is 'set', 'append' or 'unset', not {mode!r}.")
    if scope not in (None, "workflow", "stage", "activity"):
        raise InvalidInput(f"A scope is 'workflow', 'stage' or 'activity', not {scope!r}.")
    command = commands.Edit(mapping(changes, "The changes"), mode, activity_of(activity), scope)
    change = Change(command, actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def complete_effect(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    effect: str,
    outputs: Mapping[str, Any] | None = None,
    *,
    status: Literal["done", "failed"] = "done",
    changes: Mapping[str, Any] | None = None,
    ops: Sequence[Mapping[str, Any]] | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Finish a pending effect from outside: the one with this key, else the oldest with this name."""
    if status not in ("done", "failed"):
        raise InvalidInput(f"An effect ends as 'done' or 'failed', not {status!r}.")
    command = commands.CompleteEffect(
        text(effect, "An effect's name"),
        failed=status == "failed",
        outputs=mapping(outputs, "Outputs"),
        changes=mapping(changes, "Changes"),
        ops=read_ops(ops),
    )
    change = Change(command, actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def refresh(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    *,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Evaluate an instance's triggers and transitions again."""
    change = Change(commands.Refresh(), actor, None, idempotency_key)
    return await change.apply(runtime, instance, connection)
