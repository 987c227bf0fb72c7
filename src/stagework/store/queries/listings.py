"""Going through instances in the order of their ids, which is the order of their starting, a page at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from stagework.core.instance.incidents import IncidentKind
from stagework.core.instance.tenants import labels_read
from stagework.definition.graph import Graph
from stagework.store.queries.confinement import Confined, confined, reached_keys
from stagework.store.queries.search_indexes import Coverage, coverage_text
from stagework.store.rows import to_incident_kinds
from stagework.store.transaction import Transaction


class _Order(NamedTuple):
    ascending: Confined
    descending: Confined


def _ordered(table: str, condition: str, id: str = "id", *, by_index: bool = True) -> _Order:
    select = f"select {id} from {{t}}{table} where {condition} and {id}"
    return _Order(
        ascending=confined(f"{select} > :after order by {id} {{page}}", by_index=by_index),
        descending=confined(f"{select} < :after order by {id} desc {{page}}", by_index=by_index),
    )


_EVERYTHING = _ordered("instances", "{tenant}")
_CHILDREN = _ordered("instances", "parent = :parent and {tenant}", by_index=False)
_IN_STAGE = _ordered("instances", "workflow = :workflow and stage = :stage and status = :status and {tenant}")
_WITH_INCIDENT = _ordered("instances", "incident is not null and {tenant}", by_index=False)
_LOOKED_UP = _ordered("lookups", "key = :key and rank = 0", id="instance")
_COVERED_BY = _ordered("search_coverage", "key = :key and indexes = :indexes", id="instance")


def _across_stages(follows: str, direction: str, end: str) -> Confined:
    """One statement finds the stages and reads each, so an instance that is moving between them is not missed."""
    stages = """
        select workflow, stage, status from {t}tallies
        where label {in labels} and workflow = coalesce(:workflow, workflow)
            and stage = coalesce(:stage, stage) and status = coalesce(:status, status)
        group by workflow, stage, status having sum(instances) <> 0
        """
    return confined(
        sqlite=f"""
        -- Each stage is read up to the id that would fill the page.
        select i.id from ({stages}) as b cross join {{t}}instances as i
        where i.workflow = b.workflow and i.stage = b.stage and i.status = b.status and i.id {follows} :after
            and {{tenant}} and coalesce((
                select id from {{t}}instances
                where workflow = b.workflow and stage = b.stage and status = b.status and id {follows} :after
                    and {{tenant}}
                order by id {direction} limit 1 offset :limit
            ), '{end}') {follows} i.id
        order by i.id {direction} limit :limit
        """,
        postgresql=f"""
        -- `_SCAN` explains the row comparison.
        select i.id from ({stages}) as b cross join lateral (
            select workflow, stage, status, id from {{t}}instances
            where (workflow, stage, status, id) {follows} (b.workflow, b.stage, b.status, :after)
                and status > '' and {{tenant}}
            order by workflow {direction}, stage {direction}, status {direction}, id {direction} {{page}}
        ) as i
        where (i.workflow, i.stage, i.status) = (b.workflow, b.stage, b.status) order by i.id {direction} {{page}}
        """,
    )


_IN_STAGES = _Order(ascending=_across_stages(">", "asc", "~"), descending=_across_stages("<", "desc", ""))


@dataclass(frozen=True, slots=True)
class Listing:
    """The ids in one range of an index, of the tenants that the transaction reaches."""

    _order: _Order
    _params: dict[str, str]

    async def page(
        self, transaction: Transaction, after: str | None = None, limit: int = 1 << 62, *, descending: bool = False
    ) -> list[str]:
        """The ids that follow `after`; by default all of them."""
        query, start = (self._order.descending, "~") if descending else (self._order.ascending, "")
        if "key" not in self._params:
            return await query.column(transaction, **self._params, after=after or start, limit=limit)
        ids = []
        for stored in reached_keys(transaction, self._params["key"]):
            ids += await query.column(transaction, **self._params | {"key": stored}, after=after or start, limit=limit)
        return sorted(ids, reverse=descending)[:limit]


@dataclass(frozen=True, slots=True)
class InStages:
    """The ids with this workflow, stage and status, where None stands for any. They are read as a listing is."""

    workflow: str | None
    stage: str | None
    status: str | None

    async def page(self, transaction: Transaction, after: str | None, limit: int, *, descending: bool) -> list[str]:
        if self.workflow and self.stage and self.status:
            listing = in_stage(self.workflow, self.stage, self.status)
            return await listing.page(transaction, after, limit, descending=descending)
        query, start = (_IN_STAGES.descending, "~") if descending else (_IN_STAGES.ascending, "")
        labels = labels_read(transaction.reach)
        return await query.column(transaction, **asdict(self), labels=labels, after=after or start, limit=limit)


class Given:
    """Ids that are known already, to be read as a listing is."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = sorted(set(ids))

    async def page(
        self, transaction: Transaction, after: str | None = None, limit: int = 1 << 62, *, descending: bool = False
    ) -> list[str]:
        if descending:
            return self._ids[: bisect_left(self._ids, after or "~")][::-1][:limit]
        return self._ids[bisect_right(self._ids, after or "") :][:limit]


def everything() -> Listing:
    return Listing(_EVERYTHING, {})


def children(parent: str) -> Listing:
    return Listing(_CHILDREN, {"parent": parent})


def in_stage(workflow: str, stage: str, status: str) -> Listing:
    return Listing(_IN_STAGE, {"workflow": workflow, "stage": stage, "status": status})


def with_incident() -> Listing:
    return Listing(_WITH_INCIDENT, {})


def looked_up(key: str) -> Listing:
    """The instances that have this key among their unranked lookups."""
    return Listing(_LOOKED_UP, {"key": key})


def covered_by(workflow: str, coverage: Coverage) -> Listing:
    """The instances that just these search indexes hold."""
    return Listing(_COVERED_BY, {"key": workflow, "indexes": coverage_text(coverage)})


class Versioned(NamedTuple):
    id: str
    version: str


_SCAN = confined(
    sqlite="""
    -- A workflow's instances in id order. One statement reads every stage, so an instance that is moving is not missed.
    select i.id, i.version from (
        select stage, status from {t}tallies
        where label {in labels} and workflow = :workflow and stage = coalesce(:stage, stage) and status {in statuses}
        group by stage, status having sum(instances) <> 0
    ) as b cross join {t}instances as i
    where i.id in (
        select id from {t}instances
        where workflow = :workflow and stage = b.stage and status = b.status and id > :after and {tenant}
        order by id limit :limit
    ) order by i.id limit :limit
    """,
    postgresql="""
    -- The row comparison leaves the planner no choice but the index by stage.
    -- What it reads past a stage's end is dropped.
    -- That index needs a condition on the status, and PostgreSQL 17 would discard `is not null` as redundant.
    select i.id, i.version from (
        select stage, status from {t}tallies
        where label {in labels} and workflow = :workflow and stage = coalesce(:stage, stage) and status {in statuses}
        group by stage, status having sum(instances) <> 0
    ) as b cross join lateral (
        select workflow, stage, status, id, version from {t}instances
        where (workflow, stage, status, id) > (:workflow, b.stage, b.status, :after) and status > '' and {tenant}
        order by workflow, stage, status, id limit :limit
    ) as i
    where (i.workflow, i.stage, i.status) = (:workflow, b.stage, b.status) order by i.id limit :limit
    """,
)


async def scan(
    transaction: Transaction, workflow: str, statuses: list[str], stage: str | None, *, after: str, limit: int
) -> list[Versioned]:
    """A workflow's instances with one of these statuses, in one stage or in all."""
    labels = labels_read(transaction.reach)
    rows = await _SCAN.rows(
        transaction, labels=labels, workflow=workflow, stage=stage, statuses=statuses, after=after, limit=limit
    )
    return [Versioned(*row) for row in rows]


_FINISHED_WITH_JOBS = confined(
    """
    -- `coalesce` keeps the planner off the index by stage.
    select distinct i.id from {t}jobs as j cross join {t}instances as i
    -- A parked lane's name has 33 characters before that of the lane that its jobs came from.
    where (j.lane {in lanes} or (j.lane < '#' and substr(j.lane, 34) {in lanes}))
        and i.id = j.instance and coalesce(i.status, '') <> 'running' and i.id > :after and {tenant}
    order by i.id limit :limit
    """,
    by_index=False,
)


async def finished_with_jobs(transaction: Transaction, lanes: list[str], *, after: str, limit: int) -> list[str]:
    """The finished instances that still have a job in one of these lanes."""
    return await _FINISHED_WITH_JOBS.column(transaction, lanes=lanes, after=after, limit=limit)


_OLD_ROOTS = confined("""
    select id from {t}instances
    where workflow = :workflow and stage = :stage and status = :status and id > :after
        and root is null and updated_at < :before and {tenant}
    order by id limit :limit
    """)


async def old_roots(
    transaction: Transaction, workflow: str, stage: str, status: str, before: int, *, after: str, limit: int
) -> list[str]:
    """The instances without a parent that last changed before this time."""
    return await _OLD_ROOTS.column(
        transaction, workflow=workflow, stage=stage, status=status, before=before, after=after, limit=limit
    )


class Incident(NamedTuple):
    id: str  # the instance's
    workflow: str
    stage: str
    kinds: list[IncidentKind]


_INCIDENTS = confined(
    """
    select id, workflow, stage, incident from {t}instances where incident is not null and id > :after and {tenant}
    order by id limit :limit
    """,
    by_index=False,
)


async def incidents(transaction: Transaction, *, after: str, limit: int) -> list[Incident]:
    rows = await _INCIDENTS.rows(transaction, after=after, limit=limit)
    return [Incident(id, workflow, stage, to_incident_kinds(column)) for id, workflow, stage, column in rows]


class IncidentCount(NamedTuple):
    workflow: str
    stage: str
    kinds: list[IncidentKind]  # each of the instances has all of these
    instances: int
    example: str  # the id of the newest


_INCIDENT_COUNTS = confined(
    """
    -- It reads only the instances that have an incident, through their own index.
    with troubled as materialized (
        select id, workflow, stage, incident from {t}instances where incident is not null and {tenant} order by id
    )
    select workflow, stage, incident, count(*), max(id) from troubled
    where workflow = coalesce(:workflow, workflow) group by workflow, stage, incident
    order by count(*) desc, workflow, stage, incident
    """,
    by_index=False,
)


async def incident_counts(transaction: Transaction, workflow: str | None) -> list[IncidentCount]:
    """The incidents of one workflow or of all, by stage and kinds, the largest group first."""
    return [
        IncidentCount(name, stage, to_incident_kinds(column), count, example)
        for name, stage, column, count, example in await _INCIDENT_COUNTS.rows(transaction, workflow=workflow)
    ]


class VersionCount(NamedTuple):
    version: str
    stage: str
    instances: int
    example: str  # the id of the oldest


_ON_OTHER_VERSIONS = confined("""
    select i.version, i.stage, count(*), min(i.id) from (
        select distinct stage from {t}tallies where label {in labels} and workflow = :workflow and status = 'running'
    ) as b cross join {t}instances as i
    where i.workflow = :workflow and i.stage = b.stage and i.status = 'running' and i.version <> :version and {tenant}
    group by i.version, i.stage order by min(i.id)
    """)


async def on_other_versions(transaction: Transaction, graph: Graph) -> list[VersionCount]:
    """A workflow's running instances that are not on this version. No index has the version, so it reads them all."""
    labels = labels_read(transaction.reach)
    rows = await _ON_OTHER_VERSIONS.rows(transaction, labels=labels, workflow=graph.name, version=graph.version)
    return [VersionCount(*row) for row in rows]
