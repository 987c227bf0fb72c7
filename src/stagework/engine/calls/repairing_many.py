"""The repairs, for many instances in few commits. Each instance gets its own `Outcome`."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from stagework.core import repairs
from stagework.core.actor import Actor
from stagework.core.turn import Turn
from stagework.engine.calls.arguments import Target, WorkflowRef, optional_text, text
from stagework.engine.calls.changing import Change, change_many
from stagework.engine.calls.scanning import Meter, ask, chosen, pages
from stagework.engine.reports import Progress
from stagework.engine.runtime import Runtime
from stagework.engine.views import Outcome
from stagework.errors import NotAvailable


async def retry_many(
    runtime: Runtime,
    instances: Iterable[Target],
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """`retry`, for each."""
    change = Change(repairs.retry, ("retry",), actor, reason, idempotency_key)
    return await change_many(runtime, instances, change, connection)


async def undo_many(
    runtime: Runtime,
    instances: Iterable[Target],
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """`undo`, for each."""
    change = Change(repairs.undo, ("undo",), actor, reason, idempotency_key)
    return await change_many(runtime, instances, change, connection)


async def abort_many(
    runtime: Runtime,
    instances: Iterable[Target],
    reason: str | None = None,
    *,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """`abort`, for each."""
    change = Change(repairs.abort, ("abort",), actor, reason, idempotency_key)
    return await change_many(runtime, instances, change, connection)


async def move_many(
    runtime: Runtime,
    instances: Iterable[Target],
    stage: str,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """`move`, for each."""
    stage = text(stage, "A stage's name")
    change = Change(partial(repairs.move, stage=stage), ("move", stage), actor, reason, idempotency_key)
    return await change_many(runtime, instances, change, connection)


async def reset_activity_many(
    runtime: Runtime,
    instances: Iterable[Target],
    activity: str,
    to: Literal["active", "skipped"] = "active",
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """`reset_activity`, for each."""
    activity = text(activity, "An activity's name")
    command = partial(repairs.reset_activity, activity=activity, to=to)
    change = Change(command, ("reset", activity, to), actor, reason, idempotency_key)
    return await change_many(runtime, instances, change, connection)


async def retry_incidents(
    runtime: Runtime,
    workflow: WorkflowRef | None = None,
    *,
    stage: str | None = None,
    code: str | None = None,
    progress: Progress | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> int:
    """`retry` every instance with an incident, or those of one of the groups in `incidents`. Returns how many."""

    def retry(turn: Turn) -> None:
        if turn.state.open_incident() is None:
            raise NotAvailable("The incident has been mended since it was listed.")
        repairs.retry(turn)

    def is_wanted(*group: str) -> bool:
        return all(one in (None, found) for one, found in zip(wanted, group, strict=True))

    change, meter, retried = Change(retry, ("retry",), actor, reason, idempotency_key), Meter(progress), 0
    name = None if workflow is None else (await chosen(runtime, workflow, connection))[0]
    wanted = name, optional_text(stage, "A stage"), optional_text(code, "A code")
    groups = await ask(runtime, connection, "incident_groups", workflow=name)
    meter.total = sum(row[3] for row in groups if is_wanted(*row[:3]))
    async for page in pages(runtime, connection, "troubled"):
        if ids := [id for id, *group in page if is_wanted(*group)]:
            retried += sum(outcome.ok for outcome in await change_many(runtime, ids, change, connection))
            meter.add(len(ids))
    return retried
