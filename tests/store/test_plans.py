"""PostgreSQL plans statements while the tables are small. They must still touch few rows once the tables are large."""

import time
from contextlib import closing, nullcontext

import psycopg
import pytest

from stagework import Action, Actor, Engine, Stage, Timeout, Workflow
from tests.store.shop import address, nothing, order, schema_of, sql, with_options
from tests.support.fronts import advance, eventually

LARGE = 1000
SEARCH_TABLES = "search_terms", "search_values", "search_coverage"
ADA = Actor("ada", roles=["clerk"])


def claim(name, wait):
    late = Timeout("late", after=wait, to="filing")
    waiting = Stage("waiting", actions=[Action("file", to="filing", roles=["clerk"])], timers=[late])
    return Workflow(name, stages=[waiting, Stage("filing", run=nothing, on_success="filed"), Stage("filed")])


served, crowded = claim("served", "1h"), claim("crowded", "9d")


def everyday_calls(engine, key, **how):
    for workflow in served, crowded:
        one = engine.start(workflow, key=key, actor=ADA, **how)
        engine.start(workflow, key=key, actor=ADA, **how)
        engine.claim(one.id, actor=ADA, **how)
        engine.fire(one.id, "file", actor=ADA, idempotency_key="once", **how)
        engine.find(workflow, key, **how)
        engine.history(one.id, **how)
        engine.explain(one.id, ADA, **how)
        engine.took_part(one.id, ADA, **how)
        engine.counts(workflow, **how)
        for newest_first in False, True:
            for filters in {"stage": "filed"}, {"status": "aborted"}, {"incident": True}, {"parent": one}, {}:
                engine.list(workflow, limit=20, newest_first=newest_first, **filters, **how)
            engine.list(involving=ADA, limit=20, newest_first=newest_first, **how)
            for text in key, "777":
                engine.list(workflow, text=text, limit=20, newest_first=newest_first, **how)
        engine.inbox(ADA, limit=20, **how)
    engine.abort(one.id, **how)
    engine.erase(one.id, **how)


@pytest.mark.parametrize("whose", ["ours", "callers"])
@pytest.mark.parametrize("analysed", ["never", "small", "large"])
def test_postgres_calls_read_few_rows_of_large_tables(direct_url, clock, whose, analysed):
    schema = schema_of(direct_url)
    tables = [f"{schema}.{name}" for name in ("instances", "events", "jobs", "lookups", "keys", *SEARCH_TABLES)]

    def named(role):
        return with_options(direct_url, f"application_name={schema}_{role}")

    def rows_read(role):
        """A connection reports its figures by the time that it ends."""
        eventually(
            lambda: not sql(direct_url, f"select 1 from pg_stat_activity where application_name = '{schema}_{role}'")
        )
        with psycopg.connect(address(direct_url)) as connection:
            if connection.info.server_version < 150000:
                time.sleep(0.6)  # its collector of statistics is up to half a second behind
            query = """
                select relname, seq_tup_read from pg_stat_user_tables where schemaname = %(schema)s
                union all select indexrelname, idx_tup_read from pg_stat_user_indexes where schemaname = %(schema)s
            """
            return dict(connection.execute(query, {"schema": schema}).fetchall())

    def work(key):
        everyday_calls(engine, key, connection=connection)
        engine.start(served)
        advance(worker, "2h")

    caller = psycopg.connect(address(direct_url), autocommit=True, application_name=f"{schema}_kept")
    with (
        closing(caller),
        caller if whose == "callers" else nullcontext() as connection,
        Engine(named("kept"), [served, crowded], clock=clock) as engine,
        Engine(named("kept"), [served], clock=clock) as worker,
    ):
        engine.start(served)
        sql(direct_url, "; ".join(f"alter table {table} set (autovacuum_enabled = off)" for table in tables))
        if analysed == "small":
            sql(direct_url, f"vacuum analyze {', '.join(tables)}")
        work("small")
        with Engine(named("growing"), [crowded, order], clock=clock) as growing:
            growing.start_many(crowded, [{}] * LARGE, keys=range(LARGE), actor=ADA)
            growing.start_many(order, [{}] * LARGE)  # which fills the queue
            with Engine(named("growing"), [crowded], clock=clock) as indexer:
                indexer.run_due()
                indexer.run_due()  # the first reader after it steps over the entries that it deleted, once
        if analysed == "large":
            sql(direct_url, f"analyze {', '.join(tables)}")
        before = rows_read("growing")
        work("large")
    after = rows_read("kept")
    assert {name: count - before[name] for name, count in after.items() if count - before[name] >= LARGE} == {}
    assert after["instances_pkey"] > before["instances_pkey"]
