"""The queue. While a worker holds a job, the job's `due_at` is the end of the lease."""

import time
from collections.abc import Collection
from typing import NamedTuple

from msgspec import json

from stagework.core.instance.state import State
from stagework.store.batches import PUT_JOBS, Row
from stagework.store.dialects import Query
from stagework.store.lanes import home_lane
from stagework.store.queries.instances import decode, how_many_fit, read_rows, write_counts
from stagework.store.queue_heads import AHEAD
from stagework.store.rows import LARGE
from stagework.store.transaction import Transaction


class Survey(NamedTuple):
    now: int  # by the database's clock
    lanes: dict[str, int]  # when each lane's first job is due
    wakes: dict[str, int]  # when each workflow's first timer is due


_SURVEY = Query("""
    -- When each lane's first job and each workflow's first instance is due. It steps from lane to lane through the
    -- index, so it costs the same however much is waiting. The first and last rows tell how many pages it read.
    -- It starts after the parked lanes.
    with recursive lanes (lane) as (
        select (select lane from {t}jobs where lane > '#' order by lane limit 1)
        union all
        select (select lane from {t}jobs as j where j.lane > lanes.lane order by lane limit 1)
        from lanes where lane is not null
    )
    select 'pages before', null, {pages_read}
    union all
    select 'lane', lane, (select due_at from {t}jobs as j where j.lane = lanes.lane order by due_at limit 1)
    from lanes where lane is not null
    union all
    select 'wake', w.value,
        (select wake_at from {t}instances where workflow = w.value and wake_at is not null order by wake_at limit 1)
    from {each workflows} as w
    union all
    select 'now', null, {now}
    union all
    select 'pages', null, {pages_read}
    """)

_SHORT_SURVEY = Query(
    postgresql="""
    with clock as materialized (select {now} as now)
    select kind, name, case kind
        when 'lane' then (
            select due_at from {t}jobs where lane = name and due_at between start and now + :ahead
            order by due_at limit 1
        ) else (
            select wake_at from {t}instances where workflow = name and wake_at between start and now + :ahead
            order by wake_at limit 1
        ) end
    from clock, jsonb_to_recordset(cast(cast(:queues as text) as jsonb)) as q (kind text, name text, start bigint)
    union all
    select 'now', null, now from clock
    """
)


async def survey(transaction: Transaction, workflows: list[str], lanes: Collection[str] | None = None) -> Survey:
    """When anything is next due: in every lane, and among these workflows' timers. It takes no lock.

    A caller that polls, by the database's clock, names the `lanes` that it serves. It may then get only what is due
    about now, as `queue_heads` explains.
    """
    heads = transaction.database.queue_heads
    if starts := lanes is not None and heads.short_look(lanes, workflows):
        queues = [{"kind": kind, "name": name, "start": start} for (kind, name), start in starts.items()]
        rows = await transaction.query(_SHORT_SURVEY, queues=queues, ahead=AHEAD)
    else:
        rows = await transaction.query(_SURVEY, workflows=workflows)
    figures = {kind: figure for kind, name, figure in rows if name is None}
    firsts = {(kind, name): at for kind, name, at in rows if name is not None}
    now = figures["now"] or time.time_ns() // 1000
    if starts:
        heads.note_look(firsts, now)
    elif lanes is not None:
        heads.note_whole_look(firsts, now, pages=figures["pages"] - figures["pages before"])
    due: dict[str, dict[str, int]] = {"lane": {}, "wake": {}}
    for (kind, name), at in firsts.items():
        if at is not None:
            due[kind][name] = at
    return Survey(now, lanes=due["lane"], wakes=due["wake"])


class DueJob(NamedTuple):
    id: str
    holder: str | None  # the worker whose lease has run out
    size: int  # of its instance, in bytes
    instance_row: Row  # without its large parts, until `with_instances`

    @property
    def instance_id(self) -> str:
        return str(self.instance_row[0])

    def instance(self, transaction: Transaction) -> State:
        """The job's instance. It is decoded on request, so that one that cannot be read holds up no other job."""
        return decode(transaction, self.instance_row)


def _due(which: str) -> Query:
    candidates = f"""
        select id, worker, instance from {{t}}jobs
        where {which} and due_at between :start and :now and (worker is null or due_at <= :expired)
        order by due_at limit :limit"""
    return Query(
        sqlite=f"""
        -- A job waits while its instance has an overdue timer, which may end it. The limit comes first, so that no
        -- claim reads past many such jobs.
        select j.id, j.worker, {{size}}, {{small_instance}} from ({candidates}) as j
        cross join {{t}}instances as i on i.id = j.instance
        where coalesce(i.wake_at > :now, true)
        """,
        postgresql=f"""
        with due as materialized ({candidates} for update skip locked)
        select j.id, j.worker, {{size}}, {{small_instance}} from due as j
        cross join lateral (select * from {{t}}instances where id = j.instance offset 0) as i
        where coalesce(i.wake_at > :now, true)
        """,
    )


_DUE = _due("lane = :lane")
_DUE_AMONG = _due("id {in ids} and '' || lane = :lane")  # spelt so that the planner cannot choose to walk the lane


async def lock_due(
    transaction: Transaction, lane: str, now: int, expired: int, limit: int, among: list[str] | None = None
) -> list[DueJob]:
    """Lock a lane's earliest jobs that are free, or whose lease ended by the time `expired`."""
    wanted = {"lane": lane, "now": now, "expired": expired, "limit": limit}
    if among is None:
        rows = await transaction.query(_DUE, start=transaction.database.queue_heads.start_of(("lane", lane)), **wanted)
    else:
        rows = await transaction.query(_DUE_AMONG, start=0, ids=among, **wanted)
    return [DueJob(row[0], row[1], row[2], row[3:]) for row in rows]


async def with_instances(transaction: Transaction, jobs: list[DueJob], most_bytes: int) -> list[DueJob]:
    """The first of the jobs, and as many more as fit in so many bytes, each with its instance's whole row."""
    fitting = how_many_fit([job.size for job in jobs], most_bytes)
    large = [job.instance_id for job in jobs[:fitting] if job.size >= LARGE]
    if not large:
        return jobs[:fitting]
    rows = {row[0]: row for row in await read_rows(transaction, large)}
    loaded = [job._replace(instance_row=rows.get(job.instance_id, job.instance_row)) for job in jobs[:fitting]]
    return [job for job in loaded if job.instance_id in rows or job.size < LARGE]


_PARKED = Query(
    sqlite="""
    select j.id, j.worker, {size}, {small_instance} from {each lanes} as l
    cross join {t}jobs as j cross join {t}instances as i
    where j.id in (select id from {t}jobs where lane = l.value order by due_at limit :limit)
        and i.id = j.instance and coalesce(i.wake_at > :now, true)
    """,
    postgresql="""
    select j.id, j.worker, {size}, {small_instance} from {each lanes} as l
    cross join lateral (
        select id, worker, instance from {t}jobs where lane = l.value order by due_at {page} for update skip locked
    ) as j
    cross join lateral (select * from {t}instances where id = j.instance offset 0) as i
    where coalesce(i.wake_at > :now, true)
    """,
)


async def lock_parked(transaction: Transaction, lanes: list[str], now: int, limit: int) -> list[DueJob]:
    """Lock the earliest jobs, up to `limit`, in each of these parked lanes."""
    rows = await transaction.query(_PARKED, lanes=lanes, now=now, limit=limit)
    return [DueJob(row[0], row[1], row[2], row[3:]) for row in rows]


_END = Query("delete from {t}jobs where id {in ids} and worker = :worker returning id")


async def end(transaction: Transaction, ids: list[str], worker: str) -> set[str]:
    """Delete those of the jobs that this worker still holds, and return them. Only their results count."""
    return set(await transaction.column(_END, ids=ids, worker=worker))


def _lock_and_end(lock: str) -> Query:
    return Query(
        postgresql=f"""
        -- The count is taken before any job is touched, so instances are locked before jobs.
        with locked as materialized (select id, write_count from {{t}}instances where id {{in roots}} {lock}),
        ended as (
            delete from {{t}}jobs
            where (select count(*) from locked) = :families and id {{in ids}} and worker = :worker returning id
        )
        select null, id, write_count from locked union all select id, null, null from ended
        """
    )


_LOCK_AND_END, _LOCK_FREE_AND_END = _lock_and_end("order by id {lock}"), _lock_and_end("{skip_locked}")
_UNEXPECTED = Query(
    sqlite="""
    -- The jobs that this worker has lost, or whose instances do not have the count of writes that `expected` gives.
    select e.key, worker is :worker from json_each(:expected) as e
    left join {t}jobs as j on j.id = e.key left join {t}instances as i on i.id = j.instance
    where worker is not :worker or write_count is not e.value
    """
)
_END_UNREPORTED = Query(
    sqlite="delete from {t}jobs where id in (select key from json_each(:expected)) and worker = :worker"
)


class Ending(NamedTuple):
    ended: set[str]  # the jobs
    write_counts: dict[str, int]  # of some instances. They tell whether a state in hand is current
    busy: set[str]  # the roots of the families that another transaction holds


async def lock_and_end(transaction: Transaction, states: dict[str, State], worker: str, *, wait: bool) -> Ending:
    """Lock the jobs' families, and `end` the jobs. `states` has each job's instance as last seen, by the job's id.

    Without `wait`, the jobs of the families that another transaction holds are left.
    """
    if transaction.database.single_writer:
        return await _end_under_the_write_lock(transaction, states, worker)
    roots = {id: state.root for id, state in states.items()}
    families = set(roots.values())
    query = _LOCK_AND_END if wait else _LOCK_FREE_AND_END
    rows = await transaction.query(query, ids=list(roots), roots=list(families), families=len(families), worker=worker)
    counts = {instance: count for _, instance, count in rows if instance}
    if len(counts) == len(families):
        return Ending({id for id, _, _ in rows if id}, counts, set())
    busy = set(await write_counts(transaction, list(families - counts.keys())))  # the others have been erased
    return Ending(await end(transaction, [id for id, root in roots.items() if root not in busy], worker), counts, busy)


async def _end_under_the_write_lock(transaction: Transaction, states: dict[str, State], worker: str) -> Ending:
    """Every other writer waits meanwhile, and to ask only for the exceptions takes half as long as RETURNING."""
    expected = json.encode({id: state.storage.write_count for id, state in states.items()}).decode()
    is_held: dict[str, bool] = dict(await transaction.query(_UNEXPECTED, expected=expected, worker=worker))
    await transaction.query(_END_UNREPORTED, expected=expected, worker=worker)
    counts = {state.id: state.storage.write_count for id, state in states.items() if id not in is_held}
    return Ending(states.keys() - {id for id, held in is_held.items() if not held}, counts, set())


_LEASED = Query("select id from {t}jobs where id {in ids} and worker is not null")


async def leased(transaction: Transaction, ids: list[str]) -> set[str]:
    """Those of the jobs that any worker holds."""
    return set(await transaction.column(_LEASED, ids=ids))


_HELD = Query("select id from {t}jobs where id {in ids} and worker = :worker")


async def held(transaction: Transaction, ids: list[str], worker: str) -> set[str]:
    """Those of the jobs that this worker holds."""
    return set(await transaction.column(_HELD, ids=ids, worker=worker))


_UNHELD = Query("select id, lane, due_at from {t}jobs where id {in ids} and worker is null")


async def unheld(transaction: Transaction, ids: list[str]) -> dict[str, tuple[str, int]]:
    """Those of the jobs that wait in the queue, each with its lane and the time at which it is due."""
    return {id: (lane, due_at) for id, lane, due_at in await transaction.query(_UNHELD, ids=ids)}


_RESET_LEASES = Query(
    sqlite="""
    -- Renews this worker's leases, or with no `holder` gives them up.
    update {t}jobs set worker = :holder, due_at = :until where id {in ids} and worker = :worker
    """,
    postgresql="""
    -- A locked job is being ended, and waiting for it could deadlock.
    update {t}jobs set worker = :holder, due_at = :until
    where id = any(array(select id from {t}jobs where id {in ids} and worker = :worker for update skip locked))
    """,
)


async def renew(transaction: Transaction, ids: list[str], worker: str, until: int) -> None:
    """Extend the leases that this worker still has."""
    await transaction.query(_RESET_LEASES, ids=ids, worker=worker, holder=worker, until=until)


async def release(transaction: Transaction, ids: list[str], worker: str, now: int) -> None:
    """Give up the leases that this worker still has, so that the jobs are due at once."""
    await transaction.query(_RESET_LEASES, ids=ids, worker=worker, holder=None, until=now)


_MOVE = Query("update {t}jobs set lane = :lane where id = :id and coalesce(worker, '') = :holder")


async def move(transaction: Transaction, id: str, lane: str, *, holder: str | None) -> None:
    """Move a job to another lane, if it still has this holder."""
    await transaction.query(_MOVE, id=id, lane=lane, holder=holder or "")


_HOLDERS = Query("select worker from {t}jobs where id {in ids} {lock}")


async def lock_holders(transaction: Transaction, ids: list[str]) -> list[str | None]:
    """Lock those of the jobs that are queued. Returns the worker that has claimed each, if any has."""
    return await transaction.column(_HOLDERS, ids=ids)


_RUNNING = Query("select id, worker is not null and due_at > :now from {t}jobs where id {in ids} order by id {lock}")


async def lock_running(transaction: Transaction, ids: list[str], now: int) -> set[str]:
    """Lock these jobs, so that none can begin until the commit. Returns those that are running."""
    return {id for id, is_running in await transaction.query(_RUNNING, ids=ids, now=now) if is_running}


_WITHDRAW = Query("delete from {t}jobs where id {in ids} returning id, instance, lane, due_at")


async def reissue(transaction: Transaction, ids: list[str]) -> None:
    """Give these jobs new rows that nobody holds. A lapsed lease, or a claim under way, then comes to nothing."""
    rows = await transaction.query(_WITHDRAW, ids=ids)
    await transaction.write([(PUT_JOBS, [(*row, None) for row in rows])], notify=True)


class LaneBacklog(NamedTuple):
    lane: str
    due: int
    running: int
    later: int
    oldest_due_at: int | None


_BACKLOG = Query("""
    select lane,
        count(*) filter (where due_at <= :now),
        count(*) filter (where due_at > :now and worker is not null),
        count(*) filter (where due_at > :now and worker is null),
        min(due_at) filter (where due_at <= :now)
    from {t}jobs where instance <> '' group by lane
    """)


async def backlog(transaction: Transaction, now: int) -> list[LaneBacklog]:
    """The counts of jobs in each lane that has any. Parked jobs count in the lane that they came from."""
    lanes: dict[str, LaneBacklog] = {}
    for name, due, running, later, oldest in await transaction.query(_BACKLOG, now=now):
        known = lanes.get(lane := home_lane(name), LaneBacklog(lane, 0, 0, 0, None))
        first = min((at for at in (oldest, known.oldest_due_at) if at is not None), default=None)
        lanes[lane] = LaneBacklog(lane, known.due + due, known.running + running, known.later + later, first)
    return list(lanes.values())
