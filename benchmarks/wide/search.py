"""The median time of a search, in milliseconds: among made-up purchases, and among the cases of real event logs.

`python -m benchmarks.wide.search --sizes 100000 1000000` measures just these, at each size in turn.
"""

import argparse
import csv
import gzip
import os
import random
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from benchmarks.entrants.stagework import WORKFLOWS as PLAIN
from benchmarks.harness import STATE, connect, is_pg, now, scratch
from benchmarks.wide.calls import median_ms
from benchmarks.wide.tables import show
from stagework import ALL_TENANTS, Action, Actor, Engine, F, Field, Stage, Workflow
from tests.support.postgres import Cluster

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiouéö"]
GOODS = ["paper", "toner", "desks", "chairs", "laptops", "cables", "coffee", "licences", "catering", "training"]
STAGES = [Stage("open", roles="buyer", actions=[Action("approve", to="done")]), Stage("done")]

purchase = Workflow(
    "purchase",
    fields=[
        Field("supplier", type=str, indexed=True),
        Field("amount", type=Decimal, indexed=True),
        Field("customer", type=str),
        Field("title", type=str),
    ],
    stages=STAGES,
)
logged = Workflow(
    "logged",
    fields=[
        Field("last_activity", type=str, indexed=True),
        Field("events", type=int, indexed=True),
        Field("opened_at", type=datetime, indexed=True),
        Field("opened_by", type=str),
    ],
    stages=STAGES,
)


def made_up(rng):
    """One supplier in a hundred is Acme, and surnames come from about 600,000."""
    given, surname = ("".join(rng.choices(SYLLABLES, k=length)).title() for length in (2, 3))
    supplier = rng.randrange(100)
    return {
        "supplier": f"Supplier {supplier}" if supplier else "Acme",
        "amount": Decimal(rng.randrange(1_000_000)) / 100,
        "customer": f"{given} {surname}",
        "title": " and ".join(rng.sample(GOODS, 2)),
    }


def fill(engine, begin, end, tenants):
    """Purchases in runs of a hundred, each run in the next tenant. Returns how many were started in a second."""
    rng, began = random.Random(begin), now()
    for first in range(begin, end, 100):
        keys = [f"PO-{number}" for number in range(first, first + 100)]
        tenant = f"tenant-{first // 100 % tenants}" if tenants else None
        engine.start_many(purchase, [made_up(rng) for _ in keys], keys=keys, tenant=tenant)
    return (end - begin) / (now() - began)


def settle(url):
    if is_pg(url):  # what autovacuum and the checkpointer would have done long before a database grew so large
        with connect(url) as db:
            db.execute("vacuum analyze")
            db.execute("checkpoint")


def searches(engine):
    buyer = Actor("bea", ["buyer"], tenant=ALL_TENANTS)
    surname = engine.list(purchase, limit=1)[0].fields["customer"].split()[1]
    acme = (F.supplier == "Acme") & (F.amount > 1000)
    criteria = {
        "one supplier and a least amount, by amount": {"where": acme, "order_by": "-amount"},
        "a range of amounts, by amount": {"where": (F.amount > 100) & (F.amount < 5000), "order_by": "amount"},
        "a range of amounts, newest first": {"where": F.amount > 5000, "newest_first": True},
        "text, a rare name": {"text": surname},
        "text, a common word": {"text": "toner"},
        "text, two beginnings": {"text": "ka lap"},
        "text, a key": {"text": "PO-42"},
        "text, by amount": {"text": "acme", "order_by": "-amount"},
    }
    for name, given in criteria.items():
        yield f"list, {name}", median_ms(lambda given=given: engine.list(purchase, limit=50, **given), 21)
    for name in "one supplier and a least amount, by amount", "text, a rare name":
        yield f"inbox, {name}", median_ms(lambda name=name: engine.inbox(buyer, **criteria[name]), 21)


def among_purchases(db, sizes, tenants=1000):
    """Yields a row's name, the size and the figure. Each tenant has at least a hundred purchases."""
    with scratch(db) as url, Engine(url, [purchase]) as engine:
        for filled, size in zip([0, *sizes], sizes, strict=False):
            yield "Indexed starts a second, 100 a call", size, fill(engine, filled, size, tenants)
            settle(url)
            reaches = {"All tenants": engine, "One tenant": engine.tenant("tenant-0")} if tenants else {"All": engine}
            for reach, confined in reaches.items():
                yield from ((f"{reach}: {name}", size, took) for name, took in searches(confined))


def cases_of(path):
    events = defaultdict(list)
    with gzip.open(path, "rt", newline="") as file:
        for event in csv.DictReader(file):
            events[event["case"]].append(event)
    return {
        f"{path.name.partition('.')[0]}-{case}": {
            "last_activity": own[-1]["activity"],
            "events": len(own),
            "opened_at": datetime.fromisoformat(own[0]["time"]),
            "opened_by": own[0]["resource"],
        }
        for case, own in events.items()
    }


def among_logs(db):
    """The logs are the `*.csv.gz` in STAGEWORK_EVENT_LOGS. Each result is checked against the log itself."""
    folder = os.environ.get("STAGEWORK_EVENT_LOGS")
    paths = sorted(Path(folder).glob("*.csv.gz")) if folder else []
    cases = {key: case for path in paths for key, case in cases_of(path).items()}
    if not cases:
        return
    with scratch(db) as url, Engine(url, [logged]) as engine:
        engine.start_many(logged, list(cases.values()), keys=list(cases))
        settle(url)
        activity = cases[next(iter(cases))]["last_activity"]
        questions = {
            "long cases, newest first": (
                {"where": F.events > 40, "order_by": "-opened_at"},
                lambda case: case["events"] > 40,
            ),
            "one last activity, longest first": (
                {"where": F.last_activity == activity, "order_by": "-events"},
                lambda case: case["last_activity"] == activity,
            ),
            "text": ({"text": "declin"}, lambda case: "-declin" in case["last_activity"]),
        }
        for name, (given, fits) in questions.items():
            expected = {key for key, case in cases.items() if fits(case)}
            assert {one.key for one in engine.list(logged, **given)} == expected, name
            took = median_ms(lambda given=given: engine.list(logged, limit=50, **given), 21)
            yield f"Event logs: {name} ({len(expected):,} match)", len(cases), took


def in_the_background(db, size=10_000):
    """Of the pipeline's instances, which have about twenty words each and no indexed field."""
    with scratch(db) as url, Engine(url, PLAIN) as engine:
        engine.start_many("approval", [STATE] * size, keys=range(size))
        while engine.status().backlog:
            engine.run_due()
        waiting = sum(one.total - one.done for one in engine.status().indexing)
        began = now()
        engine.run_due()
        yield "Instances indexed in the background, a second", size, waiting / (now() - began)


def measure(table, name, db, sizes, tenants=1000):
    """Add a database's figures to a table."""
    for part in among_purchases(db, sizes, tenants), among_logs(db), in_the_background(db):
        for row, size, figure in part:
            table[row][f"{name}, {size:,}"] = figure
            print(f"{name}, {size:,}: {row}: {figure:,.2f}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments = parser.parse_args()
    table = defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/search.db", "PostgreSQL": cluster.url}.items():
            if arguments.only in (None, name):
                measure(table, name, db, sorted(arguments.sizes), arguments.tenants)
    show("Search, median ms", table)


if __name__ == "__main__":
    main()
