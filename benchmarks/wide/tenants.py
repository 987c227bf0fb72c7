"""Milliseconds for one tenant among many: its people's reads, and its jobs beside another tenant's backlog.

`python -m benchmarks.wide.tenants --sizes 100000 1000000` measures just these, at each size in turn.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import defaultdict

from benchmarks.harness import now, scratch
from benchmarks.wide.calls import median_ms
from benchmarks.wide.search import settle
from benchmarks.wide.tables import show
from stagework import Action, Actor, Engine, F, Field, Stage, Worker, Workflow
from tests.support.postgres import Cluster

RUN = 100  # instances that one tenant starts before the next does


def nothing(data):
    pass


request = Workflow(
    "request",
    fields=[Field("approver", type=str)],
    stages=[
        Stage("review", roles="manager", actions=[Action("endorse", to="sign"), Action("reject", to="done")]),
        Stage("sign", by=F.approver, actions=[Action("sign", to="done")]),
        Stage("done"),
    ],
)
chore = Workflow("chore", stages=[Stage("work", run=nothing, on_success="done"), Stage("done")])


def fill(engine, begin, end, tenants):
    """All tenants have people with the same ids. Only in the measured one do requests move on, half of them."""
    for first in range(begin, end, RUN):
        tenant = f"tenant-{first // RUN % tenants}"
        started = engine.start_many(request, [{"approver": "bob"}] * RUN, actor=Actor("ann", tenant=tenant))
        if tenant == "tenant-0":
            engine.fire_many(started[::2], "endorse", actor=Actor("max", "manager", tenant=tenant))


def reads(engine):
    people = {"by role": ("mia", "manager"), "by name": ("bob", ()), "as the starter": ("ann", ())}
    for how, (id, roles) in people.items():
        actor = Actor(id, roles, tenant="tenant-0")
        calls = {"list": engine.list} if id == "ann" else {"inbox": engine.inbox, "list": engine.list}
        for name, call in calls.items():
            assert len(call(actor=actor, limit=50)) == 50
            yield f"{name}, 50, {how}", median_ms(lambda: call(actor=actor, limit=50), 30)  # noqa: B023
    yield "counts", median_ms(lambda: engine.tenant("tenant-0").counts(request), 30)


def work(url):
    Worker(Engine(url, [chore])).run()


def delays(db, backlog, tenants):
    """From the start of a small tenant's instance to its end, while a worker process is busy with the others' jobs."""
    with scratch(db) as url, Engine(url, [chore]) as engine:
        for first in range(0, backlog, 2000):
            engine.start_many(chore, [{}] * min(2000, backlog - first), tenant="large")
        for number in range(tenants - 2):
            engine.start_many(chore, [{}] * 2, tenant=f"tenant-{number}")
        settle(url)
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(url,))
        worker.start()
        took = []
        try:
            while "done" not in engine.counts(chore):
                time.sleep(0.01)
            while len(took) < 30 and "work" in engine.tenant("large").counts(chore):
                began, id = now(), engine.start(chore, tenant="small").id
                while engine.get(id).status == "running":
                    time.sleep(0.005)
                took.append(1e3 * (now() - began))
        finally:
            worker.terminate()
            worker.join()
    return statistics.median(took), max(took)


def measure(table, name, db, sizes, tenants=1000, backlog=100_000):
    def note(row, column, figure):
        table[row][column] = figure
        print(f"{column}: {row}: {figure:,.2f}", file=sys.stderr)

    with scratch(db) as url, Engine(url, [request]) as engine:
        for begin, end in zip([0, *sizes], sizes, strict=False):
            fill(engine, begin, end, tenants)
            settle(url)
            for row, figure in reads(engine):
                note(row, f"{name}, {end:,}", figure)
    for count in (2, tenants) if backlog else ():
        for kind, figure in zip(("median", "longest"), delays(db, backlog, count), strict=True):
            note(f"a job beside a backlog of {backlog:,}, {count:,} tenants, {kind}", f"{name}, {sizes[-1]:,}", figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments, table = parser.parse_args(), defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/tenants.db", "PostgreSQL": cluster.url}.items():
            if arguments.only in (None, name):
                measure(table, name, db, arguments.sizes, arguments.tenants, arguments.backlog)
    show("Tenants, ms", table)


if __name__ == "__main__":
    main()
