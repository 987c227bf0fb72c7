"""The median time of the console's pages, in milliseconds of CPU, as the number of open purchases grows.

`python -m benchmarks.wide.console --sizes 10000 1000000` measures them, without the CPU of a PostgreSQL server.
Every purchase is in the buyer's inbox, which is the worst case for a page that counts.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from statistics import median

from starlette.testclient import TestClient

from benchmarks.harness import scratch
from benchmarks.wide.search import fill, purchase, settle
from benchmarks.wide.tables import show
from stagework import Actor, Engine
from stagework.web import create_app
from tests.support.postgres import Cluster

PEOPLE = {"buyer": Actor("bea", ["buyer"]), "operator": Actor("ops", ["operator"]), "requester": Actor("ann")}
PAGES = [
    ("buyer", "/"),
    ("buyer", "/?sort=-amount&min.amount=100"),
    ("buyer", "/?find=toner"),
    ("buyer", "/instances"),
    ("buyer", "/instances/{id}"),
    ("buyer", "/instances/{id}/task"),
    ("requester", "/"),
    ("requester", "/instances"),
    ("operator", "/instances"),
    ("operator", "/instances?sort=-amount"),
    ("operator", "/instances?find=toner"),
    ("operator", "/workflows/purchase"),
]


def cpu_ms(client, who, path):
    began = time.process_time()
    client.get(path, headers={"who": who}).raise_for_status()
    return (time.process_time() - began) * 1000


def measure(db, sizes):
    """Yields a row's name, the size and the figure."""
    with scratch(db) as url, Engine(url, [purchase]) as engine:
        id = engine.start(purchase, actor=PEOPLE["requester"]).id
        with TestClient(create_app(engine, lambda request: PEOPLE[request.headers["who"]])) as client:
            for filled, size in zip([0, *sizes], sizes, strict=False):
                fill(engine, filled, size, tenants=0)
                settle(url)
                for who, path in PAGES:
                    yield f"{who}: {path}", size, median(cpu_ms(client, who, path.format(id=id)) for _ in range(11))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments = parser.parse_args()
    table = defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/console.db", "PostgreSQL": cluster.url}.items():
            for row, size, figure in measure(db, sorted(arguments.sizes)) if arguments.only in (None, name) else ():
                table[row][f"{name}, {size:,}"] = figure
    show("A page, median ms of this process's CPU", table)


if __name__ == "__main__":
    main()
