-- name: survey
-- When each lane's first job and each workflow's first instance is due. It steps from lane to lane through the
-- index, so it costs the same however much is waiting.
with recursive lanes (lane) as (
    select (select lane from {t}jobs order by lane limit 1)
    union all
    select (select lane from {t}jobs as j where j.lane > lanes.lane order by lane limit 1)
    from lanes where lane is not null
)
select 'lane', lane, (select due_at from {t}jobs as j where j.lane = lanes.lane order by due_at limit 1)
from lanes where lane is not null
union all
select 'wake', w.value,
    (select wake_at from {t}instances where workflow = w.value and wake_at is not null order by wake_at limit 1)
from {each workflows} as w
union all
select 'now', null, {now};

-- name: due_jobs sqlite
-- A job waits while its instance has an overdue timer, which may end it.
select j.id, j.worker, {instance}, {bulk}
from {t}jobs as j cross join {t}instances as i on i.id = j.instance
where j.lane = :lane and j.due_at <= :now and (j.worker is null or j.due_at <= :expired)
    and coalesce(i.wake_at > :now, true)
order by j.due_at limit :limit;

-- name: due_jobs postgresql
with due as materialized (
    select id, worker, instance from {t}jobs
    where lane = :lane and due_at <= :now and (worker is null or due_at <= :expired)
    order by due_at limit :limit for update skip locked
)
select j.id, j.worker, {instance}, {bulk} from due as j
cross join lateral (select * from {t}instances where id = j.instance offset 0) as i
where coalesce(i.wake_at > :now, true);

-- name: lock_lane sqlite
select 1;

-- name: lock_lane postgresql
select 1 where pg_try_advisory_xact_lock(hashtext('{schema} ' || :lane));

-- name: leased
select count(*) from {t}jobs where lane {in lanes} and due_at > :expired and worker is not null;

-- name: lock_serials
-- For those that mostly have the instances already: a worker, or a batch that was rehearsed.
select id, write_count from {t}instances where id {in ids} order by id {lock};

-- name: lock_free_serials postgresql
-- The same, less those that another transaction holds.
select id, write_count from {t}instances where id {in ids} for update skip locked;

-- name: end_jobs
-- The fence: a result counts only if its worker still holds the job.
delete from {t}jobs where id {in ids} and worker = :worker returning id;

-- name: held_jobs
select id from {t}jobs where id {in ids} and worker = :worker;

-- name: reset_leases sqlite
-- Renews this worker's leases, or with no `holder` gives them up.
update {t}jobs set worker = :holder, due_at = :until where id {in ids} and worker = :worker;

-- name: reset_leases postgresql
-- A locked job is being ended, and waiting for it could deadlock.
update {t}jobs set worker = :holder, due_at = :until
where id = any(array(select id from {t}jobs where id {in ids} and worker = :worker for update skip locked));

-- name: job_holders
select worker from {t}jobs where id {in ids} {lock};

-- name: due_instances sqlite
select id from {t}instances where workflow = :workflow and wake_at <= :now order by wake_at limit :limit;

-- name: due_instances postgresql
select i.id from {t}instances as i join {t}instances as r on r.id = any(array[coalesce(i.root, i.id)])
where i.workflow = :workflow and i.wake_at <= :now order by i.wake_at limit :limit for update of r skip locked;

-- name: postpone_wake
update {t}instances set wake_at = :until, write_count = write_count + 1
where id = :id and coalesce(wake_at, :until) < :until;

-- name: heartbeat
insert into {t}workers (id, description, started_at, expires_at) values (:id, :about, :now, :until)
on conflict (id) do update set expires_at = excluded.expires_at;

-- name: forget_workers
delete from {t}workers where id in (select id from {t}workers where id = :id or expires_at < :now {skip_locked});
