"""Procure-to-pay, beside the same process on DBOS: `python -m benchmarks.wide.procurement`.

A purchase is checked, and then its budget and its supplier are vetted in parallel. Two people sign it, one after the
other. It is ordered, the goods are received, and it is paid. Each of the three people and the buyer gets a notice.
Stagework also checks who signs, keeps their inboxes, and indexes the supplier and the amount, which are then searched.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from benchmarks.harness import COARSE, chunks, connect, is_pg, now, processes, scratch, wait_until
from benchmarks.wide.tables import show
from stagework import Action, Actor, Engine, F, Field, Notify, Stage, Var, Worker, Workflow
from stagework.worker import collect_less_often
from tests.support.postgres import Cluster

WORKERS, TEAMS = 2, 200  # so many that nobody gets a flood of notices, which would be held back
PARTS = ("buyer", "manager", "controller", "receiver")
PEOPLE = {(part, team): Actor(f"{part}{team}") for part in PARTS for team in range(TEAMS)}


def rows(prefix, count):
    """The purchases by key. The teams take turns."""
    return {
        f"{prefix}{n}": {
            "supplier": f"Supplier {n % 50}",
            "amount": f"{100 + n}.50",
            "signers": [f"manager{n % TEAMS}", f"controller{n % TEAMS}"],
            "receiver": f"receiver{n % TEAMS}",
        }
        for n in range(count)
    }


@dataclass
class Purchase:
    supplier: str
    amount: Decimal
    signers: list[str]
    receiver: str


def step(data):
    pass


def vetting(name):
    return Workflow(name, stages=[Stage("vetting", run=step, on_success="clear"), Stage("clear")])


purchase = Workflow(
    "purchase",
    data=Purchase,
    fields=[Field("supplier", indexed=True), Field("amount", indexed=True)],
    stages=[
        Stage("checking", run=step, on_success="vetting"),
        Stage("vetting", branches=[vetting("budget"), vetting("supplier")], on_success="signing"),
        Stage("signing", actions=[Action("sign", to="ordering", by=F.signers, in_order=True, exclude=Var.starter)]),
        Stage("ordering", run=step, on_success="receiving"),
        Stage("receiving", actions=[Action("receive", to="paying", by=F.receiver, exclude=Var.starter)]),
        Stage("paying", run=step, on_success="paid"),
        Stage("paid"),
    ],
)


class OnStagework:
    """Each person acts on all their tasks in one call, once the notices have gone. None goes in a digest."""

    def __init__(self, url):
        self.engine, self.total = self.open(url), 0

    @staticmethod
    def open(url):
        return Engine(url, [purchase], people=list(PEOPLE.values()), notify=Notify(step, digest=20))

    @staticmethod
    def worker(url):
        collect_less_often()
        Worker(OnStagework.open(url)).run()

    def run(self, given):
        engine, ids = self.engine, {}
        self.total += len(given)
        for team in range(min(TEAMS, len(given))):
            keys = list(given)[team::TEAMS]
            started = engine.start_many(purchase, map(given.get, keys), keys=keys, actor=PEOPLE["buyer", team])
            ids[team] = [one.id for one in started]
        for part, action in ("manager", "sign"), ("controller", "sign"), ("receiver", "receive"):
            wait_until(lambda: engine.next_due() is None, COARSE)
            for team, own in ids.items():
                assert all(outcome.ok for outcome in engine.fire_many(own, action, actor=PEOPLE[part, team]))
        wait_until(lambda: engine.next_due() is None, COARSE)
        assert engine.counts(purchase)["paid"] == self.total
        assert engine.list(purchase, where=F.supplier == "Supplier 1", order_by="-amount")


class OnDbos:
    """The branches are child workflows, a notice is a step, and a person's answer is a message."""

    def __init__(self, url):
        from dbos import DBOS, DBOSClient

        self.observer, self.total = connect(url), 0
        self.schema = "dbos." if is_pg(url) else ""
        if not is_pg(url):
            self.observer.execute("pragma journal_mode = wal").fetchall()
        DBOS.migrate(self.address(url))
        self.client = DBOSClient(system_database_url=self.address(url))
        self.client.register_queue("q", polling_interval_sec=0.05)

    @staticmethod
    def address(url):
        return url if is_pg(url) else f"sqlite:///{url}"

    @staticmethod
    def worker(url):
        from dbos import DBOS

        config = {"name": "bench", "enable_otlp": False, "log_level": "ERROR", "application_version": "1"}
        config |= {"system_database_url": OnDbos.address(url), "executor_id": str(time.time_ns())}
        config |= {"sys_db_pool_size": 4 if is_pg(url) else 1, "notification_listener_polling_interval_sec": 0.05}
        DBOS(config=config)
        work = DBOS.step(name="step")(step)

        @DBOS.workflow(name="vetting")
        def vet(data):
            work(data)

        @DBOS.workflow(name="purchase")
        def buy(data):
            work(data)
            for branch in [DBOS.start_workflow(vet, data) for _ in ("budget", "supplier")]:
                branch.get_result(polling_interval_sec=0.1)
            for person in [*data["signers"], data["receiver"]]:
                if person == data["receiver"]:
                    work(data)  # the order
                work(person)  # their notice
                DBOS.recv(person, timeout_seconds=3600)
            work(data)
            work("buyer")

        DBOS.launch()
        time.sleep(600)

    def run(self, given):
        """The answers are sent at once, and wait for their turn. That spares DBOS three pauses."""
        from dbos import SendMessage

        self.total += len(given)
        for keys in chunks(list(given), 100):
            with self.client._sys_db.engine.begin() as transaction:
                for key in keys:
                    options = {"queue_name": "q", "workflow_name": "purchase", "workflow_id": key, "app_version": "1"}
                    self.client.enqueue_in_transaction(transaction, options, given[key])
            asked = [(key, person) for key in keys for person in (*given[key]["signers"], given[key]["receiver"])]
            self.client.send_bulk([SendMessage(key, True, person) for key, person in asked])
        paid = f"select count(*) from {self.schema}workflow_status where status = 'SUCCESS' and name = 'purchase'"
        wait_until(lambda: self.observer.execute(paid).fetchall()[0][0] == self.total, COARSE)


ENGINES = {"Stagework": (OnStagework, 1600), "DBOS": (OnDbos, 100)}


def purchases_a_second(name, db):
    kind, count = ENGINES[name]
    with scratch(db) as url:
        entrant = kind(url)
        with processes(WORKERS, kind.worker, url):
            entrant.run(rows("warm", 5))
            time.sleep(1)
            began = now()
            entrant.run(rows("p", count))
            return count / (now() - began)


def measure(name, db):
    """In a process of its own, since DBOS keeps global state."""
    code = f"from {__spec__.name} import *; print(purchases_a_second({name!r}, {db!r}))"
    return json.loads(subprocess.check_output([sys.executable, "-c", code]).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    only, table = parser.parse_args().only, defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for column, db in {"SQLite": str(Path(folder, "procurement.db")), "PostgreSQL": cluster.url}.items():
            if only in (None, column):
                for name in ENGINES:
                    table[f"{name}, purchases a second"][column] = figure = measure(name, db)
                    print(f"{column}: {name}: {figure:,.1f}", file=sys.stderr)
                ours, theirs = (table[f"{name}, purchases a second"][column] for name in ENGINES)
                table["Times DBOS"][column] = ours / theirs
    show("Procure-to-pay", table)


if __name__ == "__main__":
    main()
