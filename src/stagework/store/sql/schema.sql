-- name: has_format sqlite
select 1 from sqlite_master where name = 'stagework_format';

-- name: has_format postgresql
select 1 from pg_catalog.pg_tables where schemaname = '{schema}' and tablename = 'format';

-- name: format
select max(version) from {t}format;

-- name: lock_schema sqlite
select 1;

-- name: lock_schema postgresql
-- `create schema if not exists` needs the right to create one even when it exists.
do $$ begin
    perform pg_advisory_xact_lock(hashtext('stagework {schema}'));
    if not exists (select from pg_catalog.pg_namespace where nspname = '{schema}') then
        create schema "{schema}";
    end if;
end $$;

-- name: create_format
create table if not exists {t}format (version bigint not null primary key);

-- name: stored_versions
select version from {t}definitions where version {in versions};

-- name: definitions
select version, document from {t}definitions where version {in versions};

-- name: versions
select version from {t}definitions where workflow = :workflow order by stored_at, version;

-- name: now postgresql
select {now}, pg_backend_pid();

-- name: identify postgresql
-- The time of its start tells one server from another, to any user and under any snapshot.
select {now}, pg_backend_pid(), current_database() || ' ' || extract(epoch from pg_postmaster_start_time());

-- name: take_write_lock sqlite
-- A transaction that reads first cannot wait for the lock later: it fails if anyone has written meanwhile.
delete from {t}format where 0;
