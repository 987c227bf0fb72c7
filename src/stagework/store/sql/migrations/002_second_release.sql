-- Writers wait for all of this, so no statement may rewrite the rows of a large table. Add columns that are null or
-- have a constant default, new tables, and indexes. What older rows lack is filled in when they are read.

-- only: postgresql
-- Running processes lock these in any order, so taking them one by one could deadlock. A short wait that is tried
-- again also lets them work on while a long transaction, such as a backup, is in the way.
do $$
declare
    usual text := current_setting('lock_timeout');
begin
    for attempt in 1..10 loop
        begin
            perform set_config('lock_timeout', '2s', true);
            lock table {t}instances, {t}jobs, {t}keys, {t}lookups, {t}events, {t}bulk, {t}tallies, {t}workers,
                {t}definitions;
            exit;
        exception when lock_not_available or deadlock_detected then
            if attempt = 10 then raise; end if;
            perform pg_sleep(1);
        end;
    end loop;
    perform set_config('lock_timeout', usual, true);
end $$;

-- The rows of a bulk start had their idempotency keys, `KEY/ROW`, in the scope of single starts' keys. They now have
-- their own. Which kind an older key was is not known, so it stands in both.
insert into {t}keys (scope, key, instance)
select 'requests' || substr(scope, 8), key, instance from {t}keys
where scope > 'request:' and scope < 'request;' and key like '%/%';

-- only: postgresql
-- A scope that leaves its key no room in the index is now stored as a hash. Some did fit, compressed.
update {t}keys set scope = encode(sha256(convert_to(scope, 'UTF8')), 'hex')
where octet_length(scope) + octet_length(key) > 2600;

-- only: sqlite
-- Else a broken view of the application's, in the same file, would fail the renaming.
pragma writable_schema = on;

-- Release 0.1.0 checks the format only once, and would drop the members of an instance's state that it does not know.
-- With these names gone, it can neither read nor write an instance, and its workers cannot list themselves as alive.
alter table {t}instances rename column serial to write_count;
alter table {t}workers rename column about to description;

-- only: sqlite
pragma writable_schema = off;

-- Instances that workers cannot read or write. An entry holds while the instance has that `write_count`.
create table {t}stuck (
    instance {key} not null primary key,
    write_count bigint not null,
    code text not null,
    type text not null,
    message text not null
){clustered};

-- A JSON array of the fields that only the workflow's data class can check, which a process without that class must
-- not write. It is outside the document, so it makes no new version. Null until a process with the workflow says.
alter table {t}definitions add column validated_fields text;

-- `stand_in` acts on the tasks that name `person`, from `since` and before `until`. `label` is of their tenant.
-- `announced` is 0 while the stand-in has yet to get notices of the tasks that were already open.
create table {t}stand_ins (
    label {key} not null,
    person {key} not null,
    stand_in {key} not null,
    since bigint not null,
    until bigint,
    announced bigint not null,
    primary key (label, person)
){clustered};
create index {i}stand_ins_by_stand_in on {t}stand_ins (stand_in);

-- For each role that has open tasks, a JSON array of the members who have had notices of them.
create table {t}role_members (
    label {key} not null,
    role {key} not null,
    tenant text,
    members text not null,
    primary key (label, role)
);

-- A limit's rate: each row is the latest attempt in one of its slots. `key` is empty for a limit without `per`.
-- `id` is the next three in one, so that only one index fits each statement: else a planner that last saw the table
-- empty may read all of a limit's rows to find one.
create table {t}limit_slots (
    id {key} not null primary key,
    name {key} not null,
    key {key} not null,
    slot_number bigint not null,
    began_at bigint not null,
    attempt text not null,
    confirmed bigint not null
){clustered};
create index {i}limit_slots_by_time on {t}limit_slots (name, key, began_at);

-- A limit's concurrency. A row counts for as long as `worker` has the job's lease.
create table {t}limit_holders (
    name {key} not null,
    key {key} not null,
    job {key} not null,
    worker text not null,
    primary key (name, key, job)
){clustered};

-- Null for an instance without a tenant, which is in neither index. In other tables, core/instance/tenants.py gives the labels.
alter table {t}instances add column tenant {key};
create index {i}instances_by_tenant on {t}instances (tenant, id) where tenant is not null;
create index {i}instances_by_tenant_stage on {t}instances (tenant, workflow, stage, status, id) where tenant is not null;

-- only: postgresql
alter table {t}tallies add column label {key} not null default '',
    drop constraint tallies_pkey, add primary key (label, workflow, stage, status, slot);

-- only: sqlite
-- SQLite cannot change a primary key, so this small table is made again.
create table {t}former_tallies as select * from {t}tallies;
-- only: sqlite
drop table {t}tallies;
-- only: sqlite
-- Its key's columns come first, or `pragma integrity_check` of SQLite 3.40 reports nulls that are not there.
create table {t}tallies (
    label {key} not null default '',
    workflow {key} not null,
    stage {key} not null,
    status {key} not null,
    slot bigint not null,
    instances bigint not null,
    stays bigint not null,
    stayed_ms bigint not null,
    primary key (label, workflow, stage, status, slot)
){clustered};
-- only: sqlite
insert into {t}tallies select '', * from {t}former_tallies;
-- only: sqlite
drop table {t}former_tallies;

-- only: sqlite
drop view {t}instance_view;
create {or_replace}view {t}instance_view as
select id, workflow, version, key, parent, stage, status, visit, {first_line incident} as incident,
    {time started_at} as started_at, {time entered_at} as entered_at, {time updated_at} as updated_at,
    {json all_fields} as fields, tenant
from (
    select i.*, case
        when b.fields is null then i.fields
        when i.fields = '{}' then b.fields
        else substr(i.fields, 1, length(i.fields) - 1) || ',' || substr(b.fields, 2)
    end as all_fields
    from {t}instances as i left join {t}bulk as b on b.instance = i.id
) as joined;

-- The files that each instance holds, now or in its history. `root` is the id of its family's root.
create table {t}files (
    instance {key} not null,
    sha256 {key} not null,
    root {key} not null,
    name text not null,
    size bigint not null,
    primary key (instance, sha256)
){clustered};
create index {i}files_by_content on {t}files (root, sha256);

-- Their content, once for each family.
create table {t}file_chunks (
    root {key} not null,
    sha256 {key} not null,
    number bigint not null,
    content {binary} not null,
    primary key (root, sha256, number)
);

-- only: postgresql
-- Most large files are compressed already, and the instance is locked while they are written.
alter table {t}file_chunks alter content set storage external;

-- The order of all events; store/queries/feed.py explains it. `entries` is a JSON array of [instance, seq], and `at` the
-- time of the earliest. A position below zero is provisional.

-- only: sqlite
create table {t}feed (position integer primary key, at bigint not null, entries text not null);

-- only: postgresql
create table {t}feed (
    position bigint generated by default as identity (minvalue -4611686018427387904 maxvalue -1) primary key,
    at bigint not null,
    entries text not null
);

-- Null for the events of format 1, which no row of the feed lists.
alter table {t}events add column listed smallint;

-- One row. No instance after `last_unlisted` has such events. Until `watched_until`, every commit sends a notification.
create table {t}feed_state (
    id bigint not null primary key,
    last_unlisted {key} not null,
    watched_until bigint not null
);
insert into {t}feed_state select 1, coalesce(max(id), ''), 0 from {t}instances;

-- All that is left of an erased instance: the event, as JSON, that says who erased it and why.
create table {t}erasures (
    instance {key} not null primary key,
    workflow {key} not null,
    tenant {key},
    event text not null
){clustered};

-- A subscription has been given all that is before (`position`, `entry`) in the feed. As with a job, `due_at` is the end
-- of the lease while `worker` holds it. `workflows` is a JSON array, or null for all.
create table {t}subscriptions (
    name {key} not null primary key,
    workflows text,
    position bigint not null,
    entry bigint not null,
    due_at bigint not null,
    worker text,
    trouble text,
    period_from bigint,
    period_due_at bigint
){clustered};

-- Messages whose `Match` fits no instance yet. `target` is a digest of the match, and `tenant` is empty for none.
create table {t}unmatched_messages (
    target {key} not null,
    position bigint not null,
    workflow {key} not null,
    tenant {key} not null,
    sent_at bigint not null,
    expires_at bigint not null,
    message text not null,
    primary key (target, position)
);
create index {i}unmatched_by_workflow on {t}unmatched_messages (workflow, tenant, expires_at);

-- Search. `search_values` has what each index holds of each instance, and `search_terms` is its inverse.
create table {t}search_values (
    index_id bigint not null,
    instance {key} not null,
    value {key} not null,
    primary key (index_id, instance)
){clustered};
create table {t}search_terms (
    index_id bigint not null,
    term {key} not null,
    instance {key} not null,
    primary key (index_id, term, instance)
){clustered};

-- The names of the indexes that hold each instance. A row with no names says that the instance is new or has changed,
-- whatever its other row says. Workers index those, and until then a search reads them. `key` is the
-- workflow's name, labelled as in `lookups`.
create table {t}search_coverage (
    key {key} not null,
    indexes {key} not null,
    instance {key} not null,
    primary key (key, indexes, instance)
){clustered};
insert into {t}search_coverage (key, indexes, instance) select workflow, '', id from {t}instances order by id;

-- How far each schedule has got; core/timing/schedules.py explains `state`. `tenant` is empty for none.
create table {t}schedules (
    workflow {key} not null,
    tenant {key} not null,
    last_instance {key},
    state text not null,
    primary key (workflow, tenant)
);
