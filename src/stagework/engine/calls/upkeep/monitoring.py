"""How the whole installation is doing. Nothing here reads the instances that are well."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import json

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.incidents import IncidentKind, find_incident
from stagework.core.instance.state import Failure
from stagework.core.instance.tenants import ALL_TENANTS, label
from stagework.core.jobs import fitting_code
from stagework.core.reading import redaction
from stagework.engine.calls.arguments import WorkflowRef
from stagework.engine.calls.limits import limit_statuses
from stagework.engine.calls.scanning import chosen
from stagework.engine.calls.upkeep import scheduling
from stagework.engine.calls.upkeep.subscribing import statuses
from stagework.engine.runtime import Runtime
from stagework.engine.search import indexing
from stagework.engine.upkeep_views import (
    Backlog,
    IncidentGroup,
    LiveWorker,
    Status,
    SubscriptionStatus,
    Unmatched,
    WorkerDescription,
)
from stagework.engine.views import Instance
from stagework.engine.visibility.viewer import Viewer, require_operator, viewer_of
from stagework.errors import DamagedRow
from stagework.store import queries, schema
from stagework.store.lanes import fitting_code_of, place_of, tenant_label_of
from stagework.store.queries.jobs import LaneBacklog
from stagework.store.queries.workers import StoredWorker
from stagework.store.transaction import Transaction
from stagework.values.durations import from_micros

Failed = TypeVar("Failed", IncidentGroup, SubscriptionStatus)


async def status(runtime: Runtime, *, actor: Actor | None = None, connection: Any = None) -> Status:
    """The live workers, the backlog by place, overdue timers, incidents, and what is slow or paused."""
    require_operator(runtime, actor, "status")
    names, viewer = await chosen(runtime, None, connection), viewer_of(runtime, actor)
    async with await runtime.transaction(connection, write=False) as transaction:
        now = await runtime.now(transaction)
        workers = await queries.workers.live(transaction, now)
        descriptions = [json.decode(worker.about, type=WorkerDescription) for worker in workers]
        unserved = set()
        lanes: dict[str, list[LaneBacklog]] = defaultdict(list)
        for backlog in await queries.jobs.backlog(transaction, now):
            if runtime.reach is not ALL_TENANTS and tenant_label_of(backlog.lane) != label(runtime.reach):
                continue
            lanes[place_of(backlog.lane)].append(backlog)
            if not await _is_served(transaction, backlog.lane, descriptions):
                unserved.add(place_of(backlog.lane))
        subscriptions = await statuses(transaction, {name for one in descriptions for name in one.subscriptions})
        if any(one.failure for one in subscriptions) and await _has_hidden_fields(transaction, viewer):
            subscriptions = tuple(map(_neutral, subscriptions))
        slow = sorted((job for one in descriptions for job in one.slow), key=lambda job: job.since)
        if slow and runtime.reach is not ALL_TENANTS:
            reached = await queries.instances.reached(transaction, [job.instance for job in slow])
            slow = [job for job in slow if job.instance in reached]
        whole = Status(
            now=from_micros(now),
            format=schema.latest_format(),
            workers=tuple(map(_live_worker, workers, descriptions)),
            backlog=tuple(_backlog(place, lanes[place], place not in unserved) for place in sorted(lanes)),
            limits=tuple(await limit_statuses(runtime, transaction, names, lanes, now)),
            subscriptions=subscriptions,
            overdue=await queries.instances.count_overdue(transaction, names, now),
            incidents=tuple(await _incidents(transaction, viewer, None)),
            slow=tuple(slow),
            paused=tuple(place for one in descriptions for place in one.paused),
            unmatched=tuple(map(_unmatched, await queries.unmatched.summaries(transaction, now))),
            schedules=tuple(await scheduling.statuses(runtime, transaction, actor, now)),
            indexing=tuple(await indexing.progress(runtime, transaction, names)),
        )
        return whole if await queries.tallies.reaches_all(transaction) else _for_tenant(whole)


async def _has_hidden_fields(transaction: Transaction, viewer: Viewer) -> bool:
    """Whether any stored version of any workflow hides a field from the viewer, whatever code this engine has."""
    for name in await queries.definitions.workflows(transaction):
        await viewer.catalog.load_all(transaction, name)
        if viewer.hidden_anywhere(name):
            return True
    return False


def _for_tenant(status: Status) -> Status:
    """A tenant learns that workers are alive, and nothing else of the provider's machines and shared work."""
    workers = tuple(replace(one, host="", pid=0) for one in status.workers)
    return replace(status, workers=workers, subscriptions=(), indexing=(), limits=())


async def _is_served(transaction: Transaction, lane: str, workers: list[WorkerDescription]) -> bool:
    """Whether a worker has the lane's handler, in code that fits its instances."""
    workflow, rule = lane.partition(".")[0], fitting_code_of(lane)
    versions = {worker.versions[workflow] for worker in workers if place_of(lane) in worker.places}
    stored = await queries.definitions.versions(transaction, workflow) if rule else []
    return any(fitting_code.fits(rule, fitting_code.number_of(version, stored)) for version in versions)


def _unmatched(stored: queries.unmatched.Summary) -> Unmatched:
    oldest = None if stored.oldest is None else from_micros(stored.oldest)
    return Unmatched(stored.workflow, stored.tenant, stored.waiting, stored.expired, oldest)


def _live_worker(stored: StoredWorker, about: WorkerDescription) -> LiveWorker:
    started_at, expires_at = from_micros(stored.started_at), from_micros(stored.expires_at)
    return LiveWorker(stored.id, about.host, about.pid, about.workflows, about.concurrency, started_at, expires_at)


def _backlog(place: str, lanes: list[LaneBacklog], served: bool) -> Backlog:
    _, due, running, later, oldest = zip(*lanes, strict=True)
    since = min((from_micros(at) for at in oldest if at is not None), default=None)
    return Backlog(place, sum(due), sum(running), sum(later), since, served)


async def incidents(
    runtime: Runtime, workflow: WorkflowRef | None = None, *, actor: Actor | None = None, connection: Any = None
) -> list[IncidentGroup]:
    """The incidents, grouped by workflow, stage, code, exception type and place, the largest group first."""
    require_operator(runtime, actor, "incidents")
    name = None if workflow is None else (await chosen(runtime, workflow, connection))[0]
    async with await runtime.transaction(connection, write=False) as transaction:
        return await _incidents(transaction, viewer_of(runtime, actor), name)


def _neutral(report: Failed) -> Failed:
    """A report without its error's text, which may quote a field that is hidden from the reader."""
    return replace(report, failure=redaction.failure(report.failure))  # type: ignore[arg-type]


async def _incidents(transaction: Transaction, viewer: Viewer, workflow: str | None) -> list[IncidentGroup]:
    stuck = await _stuck_instances(transaction, workflow)
    groups = [replace(_neutral(one), error_type=None) if viewer.hidden_anywhere(one.workflow) else one for one in stuck]
    counts: Counter[tuple[str, str, IncidentKind]] = Counter()
    examples: dict[tuple[str, str, IncidentKind], str] = {}
    for found in await queries.listings.incident_counts(transaction, workflow):
        for key in ((found.workflow, found.stage, kind) for kind in found.kinds):
            counts[key] += found.instances
            examples[key] = max(examples.get(key, ""), found.example)
    for (name, stage, kind), example in examples.items():
        if failure := await _failure_of(transaction, viewer, example, kind):  # else it is being mended at this moment
            error_type = None if failure.why == reasons.STEP_FAILED.reason() else kind.error_type
            count = counts[name, stage, kind]
            groups.append(IncidentGroup(name, stage, failure.code, count, example, failure, error_type, kind.place))
    return sorted(groups, key=lambda one: (-one.count, one.workflow, one.stage, one.code, one.place or "", one.example))


async def _failure_of(transaction: Transaction, viewer: Viewer, id: str, kind: IncidentKind) -> Failure | None:
    """An instance's incident of this kind. One damaged row must not hide all the others."""
    try:
        states = await queries.instances.read(transaction, [id])
    except DamagedRow as error:
        return Failure(kind.code or "", type(error).__name__, "The instance cannot be read, so its error is not known.")
    await viewer.catalog.load(transaction, [state.version for state in states])
    if not states or (failure := find_incident(states[0], kind)) is None:
        return None
    is_whole = viewer.shown(Instance(states[0], None)).incident == states[0].open_incident()
    return failure if is_whole else redaction.failure(failure)


async def _stuck_instances(transaction: Transaction, workflow: str | None) -> list[IncidentGroup]:
    """The instances that workers cannot read or write, whose own rows therefore show no incident."""
    groups: dict[tuple[str, str, str, str], IncidentGroup] = {}
    for name, stage, cause in await queries.stuck.present(transaction, workflow):
        key = name, stage, cause.code, cause.type
        count = groups[key].count + 1 if key in groups else 1
        failure = Failure(cause.code, cause.type, cause.message)
        groups[key] = IncidentGroup(name, stage, cause.code, count, cause.instance, failure, cause.type)
    return list(groups.values())
