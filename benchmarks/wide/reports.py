"""How long a report takes: on the whole of a real event log, and on one month among many instances.

`python -m benchmarks.wide.reports` measures just these. The many instances are copies of a few, made with SQL.
"""

import argparse
import random
import tempfile
import tracemalloc
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from benchmarks.harness import connect, is_pg, scratch
from benchmarks.wide.calls import median_ms
from benchmarks.wide.tables import show
from stagework import Action, Engine, F, Field, Stage, Timeout, Workflow
from stagework.testing import ManualClock
from tests.conformance import event_logs
from tests.support.postgres import Cluster

BEGINNING, ORIGINALS = datetime(2030, 1, 1, tzinfo=UTC), 1_000

purchase = Workflow(
    "purchase",
    fields=[Field("team", type=str), Field("amount", type=int)],
    stages=[
        Stage("review", actions=[Action("next", to="ordering")], timers=[Timeout("answer", after="1d")]),
        Stage("ordering", actions=[Action("next", to="delivery")]),
        Stage("delivery", actions=[Action("next", to="done")]),
        Stage("done"),
    ],
)


def fill(url, size, days):
    """Purchases of three moves, started evenly over so many days. One in a hundred is still waiting."""
    rng, clock = random.Random(1), ManualClock(BEGINNING)
    with Engine(url, [purchase], clock=clock) as engine:
        rows = [{"team": f"team {n % 10}", "amount": rng.randrange(10_000)} for n in range(ORIGINALS)]
        ids = [one.id for one in engine.start_many(purchase, rows)]
        moves = [id for n, id in enumerate(ids) for _ in range(3 if n % 100 else 1)]
        for id in rng.sample(moves, len(moves)):
            clock.jump(timedelta(seconds=rng.uniform(0, 120)))
            engine.fire(id, "next")
    _multiply(url, size // ORIGINALS, days * 86_400_000_000 // (size // ORIGINALS))


def _multiply(url, copies, micros_apart):
    """A copy's id begins with its number, so that the ids are in the order of the starts, as real ones are."""
    db, prefix = connect(url), "stagework." if is_pg(url) else "stagework_"
    numbers = f"with recursive copies (n) as (select 1 union all select n + 1 from copies where n < {copies - 1})"
    for table, id, order in ("instances", "id", "id"), ("events", "instance", "instance, seq"):
        names = [column[0] for column in db.execute(f"select * from {prefix}{table} limit 0").description]
        times = [name for name in names if name == "at" or name.endswith("_at")]
        values = {name: name for name in names} | {
            name: f"{name} + cast(n as bigint) * {micros_apart}" for name in times
        }
        values[id] = f"cast(1000000 + n as text) || substr({id}, 8)"
        db.execute(
            f"insert into {prefix}{table} {numbers} select {', '.join(values.values())} "
            f"from copies cross join (select * from {prefix}{table}) as originals order by n, {order}"
        )
    db.execute(f"update {prefix}tallies set instances = instances * {copies}")
    db.commit()
    db.execute("vacuum analyze" if is_pg(url) else "pragma wal_checkpoint(truncate)")
    db.close()


def of_many(url, days):
    with Engine(url, [purchase], clock=ManualClock(BEGINNING + timedelta(days + 3))) as engine:
        month = {"since": BEGINNING + timedelta(days - 30), "until": BEGINNING + timedelta(days)}
        name = f"A month with {engine.report(purchase, **month).started:,} starts"
        yield f"{name}, ms", median_ms(lambda: engine.report(purchase, **month), 3)
        tracemalloc.start()
        engine.report(purchase, **month)
        yield f"{name}, peak MB", tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        if days > 30:
            yield f"{name}, with `by`, ms", median_ms(lambda: engine.report(purchase, by="team", **month), 1)
            large = F.amount > 1000
            yield f"{name}, with `where`, ms", median_ms(lambda: engine.report(purchase, where=large, **month), 1)


def of_log(url, name):
    cases = event_logs.read_cases(name)
    with event_logs.replay(url, event_logs.workflow_of(name, cases, with_target=False), cases) as engine:
        return median_ms(lambda: engine.report(name), 5)


def measure(table, column, db, size):
    for days in 365, 30:
        with scratch(db) as url:
            fill(url, size, days)
            for row, figure in of_many(url, days):
                table[row][column] = figure
    for name in ("helpdesk", "loans") if event_logs.FOLDER.is_dir() else ():
        with scratch(db) as url:
            table[f"The {name} log, ms"][column] = of_log(url, name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=1_000_000)
    table, size = defaultdict(dict), parser.parse_args().instances
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/reports.db", "PostgreSQL": cluster.url}.items():
            measure(table, name, db, size)
    show("Reports", table)


if __name__ == "__main__":
    main()
