"""Calls that overrule the workflow. They share their keywords with those in `acting`."""

from typing import Any, Literal

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.engine.calls.arguments import flag, text
from stagework.engine.calls.changing import Change
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance


async def undo(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Reverse the latest move, if an undoable action made it and any later work can be compensated."""
    change = Change(commands.Undo(), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def abort(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    reason: str | None = None,
    *,
    rollback: bool = True,
    actor: Actor | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """End an instance where it stands, with its pending effects and its running descendants.

    Workers then undo its steps. `rollback=False` leaves them, and gives up a rollback that is under way.
    """
    change = Change(commands.Abort(flag(rollback, "rollback")), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def move(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    stage: str,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Enter any stage, whatever the edges say."""
    change = Change(commands.Move(text(stage, "A stage's name")), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def retry(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Get past an incident: failed handlers have their attempts back, and the cascade is evaluated again."""
    change = Change(commands.Retry(), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)


async def reset_activity(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    activity: str,
    to: Literal["active", "skipped"] = "active",
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    expect: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Open a finished activity again, or mark it as skipped."""
    change = Change(commands.ResetActivity(text(activity, "An activity's name"), to), actor, reason, idempotency_key)
    return await change.apply(runtime, instance, connection, expect)
