-- name: scan sqlite
-- A workflow's instances in id order. One statement reads every stage, so an instance that is moving is not missed.
select i.id, i.version from (
    select stage, status from {t}tallies
    where workflow = :workflow and stage = coalesce(:stage, stage) and status {in statuses} and instances <> 0
) as b cross join {t}instances as i
where i.id in (
    select id from {t}instances where workflow = :workflow and stage = b.stage and status = b.status and id > :after
    order by id limit :limit
) order by i.id limit :limit;

-- name: scan postgresql
-- The row comparison leaves the planner no choice but the index by stage. What it reads past a stage's end is dropped.
-- That index needs a condition on the status, and PostgreSQL 17 would discard `is not null` as redundant.
select i.id, i.version from (
    select stage, status from {t}tallies
    where workflow = :workflow and stage = coalesce(:stage, stage) and status {in statuses}
    group by stage, status having sum(instances) <> 0
) as b cross join lateral (
    select workflow, stage, status, id, version from {t}instances
    where (workflow, stage, status, id) > (:workflow, b.stage, b.status, :after) and status > ''
    order by workflow, stage, status, id limit :limit
) as i
where (i.workflow, i.stage, i.status) = (:workflow, b.stage, b.status) order by i.id limit :limit;

-- name: running_jobs
-- Locks the jobs, so that no other can begin until the commit.
select id, worker is not null and due_at > :now from {t}jobs where id {in ids} order by id {lock};

-- name: withdraw_jobs
delete from {t}jobs where id {in ids} returning id, instance, lane, due_at;

-- name: finished_with_jobs
-- `coalesce` keeps the planner off the index by stage.
select distinct i.id from {t}jobs as j cross join {t}instances as i
where j.lane {in lanes} and i.id = j.instance and coalesce(i.status, '') <> 'running' and i.id > :after
order by i.id limit :limit;

-- name: old_roots
select id from {t}instances
where workflow = :workflow and stage = :stage and status = :status and id > :after
    and root is null and updated_at < :before
order by id limit :limit;

-- name: offspring
select id from {t}instances where parent {in ids};

-- name: actors
select distinct instance, {actor detail} from {t}events where instance {in ids};

-- name: delete_events
delete from {t}events where instance {in ids};

-- name: delete_bulk
delete from {t}bulk where instance {in ids};

-- name: delete_keys
delete from {t}keys where instance {in ids};

-- name: delete_instances
delete from {t}instances where id {in ids};

-- name: histories
select instance, {event} from {t}events where instance {in ids} order by instance, seq;

-- name: workflow_names
select distinct workflow from {t}definitions order by workflow;

-- name: live_workers
select id, description, started_at, expires_at from {t}workers where expires_at > :now order by started_at, id;

-- name: backlog
select lane,
    count(*) filter (where due_at <= :now),
    count(*) filter (where due_at > :now and worker is not null),
    count(*) filter (where due_at > :now and worker is null),
    min(due_at) filter (where due_at <= :now)
from {t}jobs group by lane;

-- name: overdue
select w.value, (select count(*) from {t}instances where workflow = w.value and wake_at <= :now)
from {each workflows} as w;

-- name: incident_groups
-- It reads only the instances that have an incident, through their own index.
with troubled as materialized (
    select id, workflow, stage, incident from {t}instances where incident is not null order by id
)
select workflow, stage, incident, count(*), max(id) from troubled
where workflow = coalesce(:workflow, workflow) group by workflow, stage, incident
order by count(*) desc, workflow, stage, incident;

-- name: troubled
select id, workflow, stage, incident from {t}instances where incident is not null and id > :after
order by id limit :limit;
