"""The repairs, for many instances in few commits. Each instance gets its own `Outcome`."""

from collections.abc import Iterable
from typing import Any, Literal

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.engine.calls.arguments import Target, WorkflowRef, flag, incident_kind, optional_text, text
from stagework.engine.calls.changing import Change
from stagework.engine.calls.scanning import Meter, by_size, chosen, read, read_pages
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Progress
from stagework.engine.views import Outcome
from stagework.store import queries


async def retry_many(
    runtime: Runtime,
    instances: Iterable[Target],
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """Call `retry` on each instance, and return an `Outcome` for each, in order."""
    change = Change(commands.Retry(), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


async def undo_many(
    runtime: Runtime,
    instances: Iterable[Target],
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """Call `undo` on each instance, and return an `Outcome` for each, in order."""
    change = Change(commands.Undo(), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


async def abort_many(
    runtime: Runtime,
    instances: Iterable[Target],
    reason: str | None = None,
    *,
    rollback: bool = True,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Outcome]:
    """Call `abort` on each instance, and return an `Outcome` for each, in order."""
    change = Change(commands.Abort(flag(rollback, "rollback")), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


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
    """Call `move` on each instance, and return an `Outcome` for each, in order."""
    change = Change(commands.Move(text(stage, "A stage's name")), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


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
    """Call `reset_activity` on each instance, and return an `Outcome` for each, in order."""
    change = Change(commands.ResetActivity(text(activity, "An activity's name"), to), actor, reason, idempotency_key)
    return await change.apply_to_each(runtime, instances, connection)


async def retry_incidents(
    runtime: Runtime,
    workflow: WorkflowRef | None = None,
    *,
    stage: str | None = None,
    code: str | None = None,
    error_type: type[BaseException] | str | None = None,
    place: str | None = None,
    progress: Progress | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> int:
    """`retry` every instance with an incident, or those of one of the groups in `incidents`. Returns how many."""
    wanted = incident_kind(code, error_type, place)
    change = Change(commands.Retry(only=wanted), actor, reason, idempotency_key)
    meter, retried = Meter(progress), 0
    name = None if workflow is None else (await chosen(runtime, workflow, connection))[0]
    stage = optional_text(stage, "A stage")

    def is_wanted(found: queries.listings.Incident | queries.listings.IncidentCount) -> bool:
        return name in (None, found.workflow) and stage in (None, found.stage) and any(map(wanted.admits, found.kinds))

    groups = await read(runtime, connection, queries.listings.incident_counts, name)
    meter.total = sum(group.instances for group in groups if is_wanted(group))
    async for page in read_pages(runtime, connection, queries.listings.incidents):
        for ids in await by_size(runtime, connection, [incident.id for incident in page if is_wanted(incident)]):
            retried += sum(outcome.ok for outcome in await change.apply_to_each(runtime, ids, connection))
            meter.add(len(ids))
    return retried
