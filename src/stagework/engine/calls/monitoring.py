"""How the whole installation is doing. Nothing here reads the instances that are well."""

from collections import defaultdict
from typing import Any

from msgspec import json

from stagework.engine.calls.arguments import WorkflowRef
from stagework.engine.calls.scanning import chosen
from stagework.engine.commit.pending import ALONE
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.reports import Backlog, IncidentGroup, LiveWorker, Status
from stagework.engine.runtime import Runtime
from stagework.store import queries, schema
from stagework.store.queries.jobs import LaneBacklog
from stagework.values.durations import from_micros


async def status(runtime: Runtime, *, connection: Any = None) -> Status:
    """The live workers, the backlog by place, overdue timers and incidents."""
    names = await chosen(runtime, None, connection)
    async with open_unit(runtime, connection, write=False) as unit:
        transaction = unit.transaction
        now = await runtime.now(transaction)
        workers, served = [], set()
        for id, text, started_at, expires_at in await queries.workers.live(transaction, now):
            about = json.decode(text)
            served.update(about["places"])
            traits = about["host"], about["pid"], tuple(about["workflows"]), about["concurrency"]
            workers.append(LiveWorker(id, *traits, from_micros(started_at), from_micros(expires_at)))
        lanes: dict[str, list[LaneBacklog]] = defaultdict(list)
        for backlog in await queries.jobs.backlog(transaction, now):
            lanes[backlog.lane.removesuffix(ALONE)].append(backlog)
        return Status(
            now=from_micros(now),
            format=schema.latest_format(),
            workers=tuple(workers),
            backlog=tuple(_backlog(place, lanes[place], place in served) for place in sorted(lanes)),
            overdue=await queries.instances.count_overdue(transaction, names, now),
            incidents=tuple(await _incidents(unit, None)),
        )


def _backlog(place: str, lanes: list[LaneBacklog], served: bool) -> Backlog:
    _, due, running, later, oldest = zip(*lanes, strict=True)
    since = min((from_micros(at) for at in oldest if at is not None), default=None)
    return Backlog(place, sum(due), sum(running), sum(later), since, served)


async def incidents(
    runtime: Runtime, workflow: WorkflowRef | None = None, *, connection: Any = None
) -> list[IncidentGroup]:
    """The incidents, grouped by workflow, stage and code, the largest group first."""
    name = None if workflow is None else (await chosen(runtime, workflow, connection))[0]
    async with open_unit(runtime, connection, write=False) as unit:
        return await _incidents(unit, name)


async def _incidents(unit: Unit, workflow: str | None) -> list[IncidentGroup]:
    groups = await queries.listings.incident_counts(unit.transaction, workflow)
    failures = {state.id: state.open_incident() for state in await unit.read([group.example for group in groups])}
    return [
        IncidentGroup(name, stage, code, count, example, failure)
        for name, stage, code, count, example in groups
        if (failure := failures.get(example))  # else it is being mended at this moment
    ]
