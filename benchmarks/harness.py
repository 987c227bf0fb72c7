"""The workloads, and what every entrant shares: arguments, a scratch database and worker processes."""

import argparse
import json
import multiprocessing
import random
import secrets
import sqlite3
import statistics
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

now = time.perf_counter

STATE = {
    "customer": "Ada Lovelace",
    "email": "ada@example.com",
    "order_id": "ord_0123456789abcdef",
    "amount": 1234.56,
    "currency": "EUR",
    "approved": False,
    "score": 7,
    "tags": ["new", "priority", "eu"],
    "note": "Please check the delivery address before this order is released to the warehouse today.",
}
WARM = 20
FINE, COARSE = 0.001, 0.04  # seconds between the observer's looks


def is_pg(db):
    return db.startswith("postgres")


def chunks(items, size):
    return [items[i : i + size] for i in range(0, len(items), size)]


def connect(db):
    if is_pg(db):
        import psycopg

        return psycopg.connect(db, autocommit=True)
    return sqlite3.connect(db, isolation_level=None, timeout=30)


@contextmanager
def scratch(db):
    """A new, empty database beside `db`, removed afterwards."""
    name = f"bench_{secrets.token_hex(4)}"
    if is_pg(db):
        with connect(db) as admin:
            admin.execute(f"create database {name}")
            try:
                yield urlsplit(db)._replace(path=f"/{name}").geturl()
            finally:
                admin.execute(f"drop database {name} with (force)")
    else:
        path = Path(f"{db}.{name}").absolute()
        try:
            yield str(path)
        finally:
            for file in path.parent.glob(f"{path.name}*"):
                file.unlink()


@contextmanager
def processes(count, target, *arguments):
    started = [multiprocessing.get_context("spawn").Process(target=target, args=arguments) for _ in range(count)]
    try:
        for process in started:
            process.start()
        yield started
    finally:
        for process in started:
            process.kill()
            process.join()


def wait_until(check, poll):
    deadline = now() + 300
    while not check():
        if now() > deadline:
            raise TimeoutError("The work did not finish.")
        time.sleep(poll)


class Entrant:
    """What an engine supplies. `kind` is "pipeline" or "approval", and ids are text."""

    DONE = PARKED = None  # SQL that counts committed completions, and instances that wait for a person
    worker = None  # a static method of the arguments: the body of a worker process

    def start(self, kind, ids):
        raise NotImplementedError

    def approve(self, ids):
        raise NotImplementedError

    def close(self):
        pass

    def wait(self, what, total, poll):
        """Until another connection sees that many instances done or parked."""
        wait_until(lambda: self.observer.execute(getattr(self, what)).fetchall()[0][0] >= total, poll)


def names(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def go_idle(seconds=0.005):
    time.sleep(random.uniform(seconds, seconds + min(2 * seconds, 0.5)))  # so as not to fall in step with a poller


def pipeline(entrant, a):
    began = now()
    entrant.start("pipeline", names("p", a.n))
    entrant.wait("DONE", WARM + a.n, COARSE)
    return {"pipeline": 3 * a.n / (now() - began)}


def latency(entrant, a, pause=0.005):
    took = []
    for total, id in enumerate(names("l", a.n), WARM + 1):
        go_idle(pause)
        began = now()
        entrant.start("pipeline", [id])
        entrant.wait("DONE", total, FINE)
        took.append(now() - began)
    return {"latency": 1e3 * statistics.median(took)}


def quiet(entrant, a):
    """With the pauses that people leave, after which a worker may have begun to look for work less often."""
    return {"quiet": latency(entrant, a, pause=1)["latency"]}


def call(entrant, a):
    entrant.start("approval", names("c", a.n))
    entrant.wait("PARKED", a.n, COARSE)
    took = []
    for total, id in enumerate(names("c", a.n), WARM + 1):
        go_idle()
        began = now()
        entrant.approve([id])
        took.append(now() - began)
        entrant.wait("DONE", total, FINE)
    return {"call": 1e3 * statistics.median(took)}


def approval(entrant, a):
    began = now()
    entrant.start("approval", names("a", a.n))
    entrant.wait("PARKED", a.n, COARSE)
    entrant.approve(names("a", a.n))
    entrant.wait("DONE", WARM + a.n, COARSE)
    return {"approval": a.n / (now() - began)}


WORKLOADS = {workload.__name__: workload for workload in (pipeline, approval, call, latency, quiet)}


def parse(**options):
    parser = argparse.ArgumentParser()
    parser.add_argument("--db", default="bench.db", help="a PostgreSQL URL or a SQLite path; a scratch sibling is used")
    parser.add_argument("--n", type=int, default=1000)
    parser.add_argument("--workload", choices=WORKLOADS, default="pipeline")
    for name, default in options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser.parse_args()


def main(cls, **options):
    """Measure one workload, and print the result as a line of JSON."""
    a = parse(**{"workers": 1, "settle": 0.3, **options})
    with scratch(a.db) as a.db:
        entrant = cls(a)
        try:
            with processes(a.workers if cls.worker else 0, cls.worker, a):
                if cls.DONE:
                    entrant.observer = connect(a.db)
                entrant.start("pipeline", names("w", WARM))
                entrant.wait("DONE", WARM, COARSE)
                time.sleep(a.settle)
                result = WORKLOADS[a.workload](entrant, a)
        finally:
            entrant.close()
    print(json.dumps(result), flush=True)
