-- name: instances
select {instance}, {bulk} from {t}instances as i where id {in ids};

-- name: lock_families sqlite
-- The transaction already holds the one write lock.
select {instance}, {bulk} from {t}instances as i where id {in ids};

-- name: lock_families postgresql
-- Gives the roots' own rows. The rest is read afterwards, by a statement that sees what the last holder committed.
select {instance}, null from {t}instances as i
where id = any(array(select coalesce(root, id) from {t}instances where id {in ids}))
order by id for update;

-- name: children
select id from {t}instances where parent = :parent and id > :after order by id {page};

-- name: children_descending
select id from {t}instances where parent = :parent and id < :after order by id desc {page};

-- name: everything
select id from {t}instances where id > :after order by id {page};

-- name: everything_descending
select id from {t}instances where id < :after order by id desc {page};

-- name: in_stage
select id from {t}instances where workflow = :workflow and stage = :stage and status = :status and id > :after
order by id {page};

-- name: in_stage_descending
select id from {t}instances where workflow = :workflow and stage = :stage and status = :status and id < :after
order by id desc {page};

-- name: with_incident
select id from {t}instances where incident is not null and id > :after order by id {page};

-- name: with_incident_descending
select id from {t}instances where incident is not null and id < :after order by id desc {page};

-- name: looked_up
select instance from {t}lookups where key = :key and rank = 0 and instance > :after order by instance {page};

-- name: looked_up_descending
select instance from {t}lookups where key = :key and rank = 0 and instance < :after
order by instance desc {page};

-- name: is_looked_up sqlite
select instance from {t}lookups where key = :key and rank = 0 and instance {in ids};

-- name: is_looked_up postgresql
-- With a list for a later column of an index, the planner may read all that matches the first.
select found.* from {each ids} as wanted cross join lateral (
    select instance from {t}lookups where key = :key and rank = 0 and instance = wanted.value offset 0
) as found;

-- name: any_looked_up
select distinct instance from {t}lookups where key {in keys};

-- name: ranked
select rank, instance from {t}lookups where key = :key and (rank, instance) > (:rank, :after)
order by rank, instance {page};

-- name: keys sqlite
select key, instance, digest from {t}keys where scope = :scope and key {in keys};

-- name: keys postgresql
select found.* from {each keys} as wanted cross join lateral (
    select key, instance, digest from {t}keys where scope = :scope and key = wanted.value offset 0
) as found;

-- name: requests
select scope, digest from {t}keys where scope {in ids} and key = :key;

-- name: lock_key
insert into {t}keys (scope, key, instance) values (:scope, :key, :instance)
on conflict (scope, key) do update set instance = excluded.instance;

-- name: events
select {event} from {t}events where instance = :instance and seq > :after order by seq {page};

-- name: first_events
select instance, {event} from {t}events where instance {in ids} and seq = 1;

-- name: tallies
select workflow, stage, status,
    cast(sum(instances) as bigint), cast(sum(stays) as bigint), cast(sum(stayed_ms) as bigint)
from {t}tallies where workflow = coalesce(:workflow, workflow) group by workflow, stage, status;

-- name: fold_tallies sqlite
select 1;

-- name: fold_tallies postgresql
-- Takes over the slots of connections that have ended. Under an older snapshot that could fail the transaction.
with ended as (
    delete from {t}tallies where (workflow, stage, status, slot) in (
        select workflow, stage, status, slot from {t}tallies
        where slot not in (select pid from pg_catalog.pg_stat_activity where pid is not null)
            and current_setting('transaction_isolation') = 'read committed'
        for update skip locked
    ) returning *
)
insert into {t}tallies as old
select workflow, stage, status, pg_backend_pid(), sum(instances), sum(stays), sum(stayed_ms)
from ended group by workflow, stage, status
on conflict (workflow, stage, status, slot) do update set instances = old.instances + excluded.instances,
    stays = old.stays + excluded.stays, stayed_ms = old.stayed_ms + excluded.stayed_ms;
