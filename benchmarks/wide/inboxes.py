"""The median time of an inbox, with chains and stand-ins, beside many instances that wait for other people.

By itself: python -m benchmarks.wide.inboxes --instances 1000000
"""

import argparse
import tempfile

from benchmarks.harness import connect, is_pg, scratch
from benchmarks.wide.calls import median_ms
from stagework import Action, Actor, Engine, F, Field, Stage, Timeout, Var, Workflow
from tests.support.postgres import Cluster

STAFF = 10_000  # who share the other instances; every tenth has a stand-in
BATCH = 2_000

signing = Workflow(
    "signing",
    fields=[Field("amount", type=int, required=True), Field("signers", type=list[str], required=True)],
    stages=[
        Stage(
            "open",
            by=F.signers,
            actions=[Action("sign", to="done", in_order=True, exclude=Var.starter), Action("refuse", to="done")],
            timers=[Timeout("escalate", after="30d", assign=Var.assignee.manager)],
        ),
        Stage("done"),
    ],
)
STARTER, SIGNER, STAND_IN, IDLE = (Actor(id) for id in ("starter", "signer", "stand-in", "idle"))
AWAY = [Actor(f"away-{n}") for n in range(2)]
PEOPLE = [STARTER, SIGNER, STAND_IN, IDLE, *AWAY, *(Actor(f"p{n}", manager="p0") for n in range(STAFF))]


def start(engine, chains):
    return engine.start_many(signing, [{"amount": 900, "signers": chain} for chain in chains], actor=STARTER)


def fill(engine, url, size):
    for first in range(0, size, BATCH):
        start(engine, ([f"p{(n + step) % STAFF}" for step in range(3)] for n in range(first, min(first + BATCH, size))))
    for n in range(0, STAFF, 10):
        engine.delegate(f"p{n}", f"p{n + 1}")
    for person in SIGNER, *AWAY:  # each is second in their chains, whose first votes are in
        waiting = start(engine, [["p1", person.id, "p2"]] * 100)
        assert all(outcome.ok for outcome in engine.fire_many(waiting, "sign", actor=Actor("p1")))
    for person in AWAY:
        engine.delegate(person, STAND_IN)
    if is_pg(url):  # as autovacuum would have
        with connect(url) as db:
            db.execute("vacuum analyze")


def measure(db, size):
    with scratch(db) as url, Engine(url, [signing], people=PEOPLE) as engine:
        engine.upgrade()
        fill(engine, url, size)
        for name, actor in ("of chains", SIGNER), ("of chains, for a stand-in of two", STAND_IN):
            for limit in 10, 50:
                assert len(engine.inbox(actor, limit=limit)) == limit
                took = median_ms(lambda actor=actor, limit=limit: engine.inbox(actor, limit=limit), 100)
                yield f"Engine inbox {name}, {limit}", took
        yield "Engine inbox, empty", median_ms(lambda: engine.inbox(IDLE), 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/inboxes.db", "PostgreSQL": cluster.url}.items():
            for row, figure in measure(db, arguments.instances) if arguments.only in (None, name) else ():
                print(f"{name}, beside {arguments.instances:,}: {row}: {figure:,.2f} ms", flush=True)


if __name__ == "__main__":
    main()
