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

-- `stand_in` acts on the tasks that name `person`, from `since` and before `until`.
create table {t}stand_ins (
    person {key} not null primary key,
    stand_in {key} not null,
    since bigint not null,
    until bigint
){clustered};
create index {i}stand_ins_by_stand_in on {t}stand_ins (stand_in);

-- The leases by lane, which a stage's `concurrency` counts. Only a statement that says `lane || ''` can use it.
create index {i}jobs_leased on {t}jobs ((lane || ''), due_at) where worker is not null;
