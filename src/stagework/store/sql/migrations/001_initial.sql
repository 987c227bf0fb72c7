-- Times are microseconds since the epoch. JSON is kept as text, which both databases write fastest.

create table {t}definitions (
    version {key} primary key,
    workflow {key} not null,
    stored_at bigint not null,
    document text not null
);

-- A family is locked by its root's row. `root` and `parent` are null for an instance that nobody spawned.
create table {t}instances (
    id {key} not null primary key,
    workflow {key} not null,
    version {key} not null,
    key text,
    root {key},
    parent {key},
    stage {key} not null,
    status {key} not null,
    visit bigint not null,
    seq bigint not null,
    serial bigint not null,
    started_at bigint not null,
    entered_at bigint not null,
    updated_at bigint not null,
    wake_at bigint,
    incident text,
    state text not null,
    fields text not null
);
-- Only a statement that names a status can use this. Else PostgreSQL may read all of it to find an id.
create index {i}instances_by_stage on {t}instances (workflow, stage, status, id){only_given status};
create index {i}instances_by_wake on {t}instances (workflow, wake_at) where wake_at is not null;
create index {i}instances_by_parent on {t}instances (parent, id) where parent is not null;
create index {i}instances_with_incident on {t}instances (id) where incident is not null;

-- An instance's large fields, as one JSON object. They are apart, so that a step that leaves them does not write them.
create table {t}bulk (
    instance {key} not null primary key,
    fields text not null
);

create table {t}events (
    instance {key} not null,
    seq bigint not null,
    at bigint not null,
    cause text not null,
    name text not null,
    visit bigint not null,
    version text not null,
    from_stage text,
    to_stage text,
    detail text,
    primary key (instance, seq)
);

-- Of the columns that hold the fields.
{compress_quickly};

-- The queue. A job's own state is in its instance; while `worker` holds it, `due_at` is the end of the lease.
create table {t}jobs (
    id {key} not null primary key,
    instance {key} not null,
    lane {key} not null,
    due_at bigint not null,
    worker text
){clustered};
create index {i}jobs_by_lane on {t}jobs (lane, due_at);

-- Inboxes, guards, subjects, records referred to, and who took part.
create table {t}lookups (
    key {key} not null,
    rank bigint not null,
    instance {key} not null,
    primary key (key, rank, instance)
){clustered};

-- Business keys and idempotency keys.
create table {t}keys (
    scope {key} not null,
    key {key} not null,
    instance {key} not null,
    digest text,
    primary key (scope, key)
){clustered};
create index {i}keys_by_instance on {t}keys (instance);

-- Running totals by stage. Each PostgreSQL connection adds to a slot of its own, so writers never wait here.
create table {t}tallies (
    workflow {key} not null,
    stage {key} not null,
    status {key} not null,
    slot bigint not null,
    instances bigint not null,
    stays bigint not null,
    stayed_ms bigint not null,
    primary key (workflow, stage, status, slot)
){clustered};

create table {t}workers (
    id {key} not null primary key,
    about text not null,
    started_at bigint not null,
    expires_at bigint not null
){clustered};

create view {t}instance_view as
select id, workflow, version, key, parent, stage, status, visit, incident,
    {time started_at} as started_at, {time entered_at} as entered_at, {time updated_at} as updated_at,
    {json all_fields} as fields
from (
    select i.*, case
        when b.fields is null then i.fields
        when i.fields = '{}' then b.fields
        else substr(i.fields, 1, length(i.fields) - 1) || ',' || substr(b.fields, 2)
    end as all_fields
    from {t}instances as i left join {t}bulk as b on b.instance = i.id
) as joined;

create view {t}event_view as
select instance, seq, {time at} as at, cause, name, visit, version, from_stage, to_stage,
    {actor detail} as actor, {json detail} as detail
from {t}events;
