"""Prints Markdown tables. `--instances N` measures everything again beside N finished and N waiting instances."""

import argparse
import compileall
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from ruamel.yaml import YAML

import stagework
from benchmarks.entrants.stagework import WORKFLOWS as PLAIN
from benchmarks.harness import STATE, connect, is_pg, scratch
from benchmarks.wide import calls, feed, inboxes, limits, reports, search, tenants, throughput
from benchmarks.wide.features.measuring import measure as measure_features
from benchmarks.wide.tables import show
from benchmarks.wide.throughput import ROW
from benchmarks.wide.workflows import WORKFLOWS, count, review
from stagework import Engine, F, Field, Route, Stage, Workflow
from stagework.definition import compile_stored
from stagework.diagrams import diagram
from tests.support.postgres import Cluster


def fill(engine, url, size):
    for row in {**ROW, "checks": 1}, ROW:
        for _ in range(size // 2000):
            engine.start_many(review, [row] * 2000)
    engine.run_due()  # which fills the search index
    search.settle(url)


def long_history(engine):
    id = engine.start(review, ROW).id
    engine.fire_many([id] * 10_000, "poke", actor=calls.MANAGER)
    return id


def stored_bytes(url):
    db = connect(url)
    pages = "select page_count * page_size from pragma_page_count, pragma_page_size"
    if is_pg(url):
        db.execute("vacuum full")
    size = db.execute("select pg_database_size(current_database())" if is_pg(url) else pages).fetchone()[0]
    db.close()
    return size


def bytes_a_step(db):
    """Of finished three-step instances with 276 bytes of fields: their rows, history and indexes."""
    with scratch(db) as url, Engine(url, PLAIN) as engine:
        engine.run_due()
        before = stored_bytes(url)
        for _ in range(20):
            engine.start_many("pipeline", [STATE] * 500)
            engine.run_due()
        engine.run_due()  # which finishes the search index
        return (stored_bytes(url) - before) / 30_000


def define(size):
    def stage(n):
        return Stage(f"s{n}", run=count, on_success=[Route("end", when=F.checks > n), Route(f"s{n + 1}")])

    stages = [*map(stage, range(size - 2)), Stage(f"s{size - 2}"), Stage("end")]
    workflow = Workflow("long", fields=[Field("checks", type=int)], stages=stages)
    workflow.findings()
    return workflow


def definitions():
    yield "Define and check 1,000 stages", calls.median_ms(lambda: define(1000), 3)
    yield "Define and check 10,000 stages", calls.median_ms(lambda: define(10_000), 1)
    long = define(1000)
    with tempfile.TemporaryDirectory() as folder:
        as_json, as_yaml = Path(folder, "long.json"), Path(folder, "long.yaml")
        as_json.write_text(json.dumps(long.to_dict(), indent=2))
        YAML().dump(long.to_dict(), as_yaml)
        yield "Load 1,000 stages from JSON", calls.median_ms(lambda: Workflow.load(as_json), 3)
        yield "Load 1,000 stages from YAML", calls.median_ms(lambda: Workflow.load(as_yaml), 3)
    yield "Compile a stored version of 1,000 stages", calls.median_ms(lambda: compile_stored(long.graph.document), 3)
    yield "Draw 1,000 stages as SVG", calls.median_ms(lambda: diagram(long.graph, "svg"), 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments = parser.parse_args()
    compileall.compile_dir(stagework.__path__[0], quiet=1)  # as an install from a wheel would have
    work, times, alone = defaultdict(dict), defaultdict(dict), defaultdict(dict)
    searches, of_tenants, of_reports = defaultdict(dict), defaultdict(dict), defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": str(Path(folder, "wide.db").absolute()), "PostgreSQL": cluster.url}.items():
            if arguments.only not in (None, name):
                continue
            for size in sorted({0, arguments.instances}):
                column = f"{name}, full" if size else name
                with scratch(db) as url, Engine(url, WORKFLOWS) as engine:
                    engine.upgrade()
                    fill(engine, url, size)
                    parts = (
                        (times, calls.measure(engine, url, long_history(engine))),
                        (work, throughput.measure(engine, url)),
                    )
                    for table, figures in parts:
                        for row, figure in figures:
                            table[row][column] = figure
                            print(f"{column}: {row}: {figure:,.2f}", file=sys.stderr)
                for row, figure in inboxes.measure(db, size):
                    times[row][column] = figure
            for row, figure in feed.measure(db):
                work[row][name] = figure
            measure_features(name, db)
            limits.measure(work, name, db)
            work["Bytes stored for each step"][name] = bytes_a_step(db)
            search.measure(searches, name, db, [max(arguments.instances, 10_000) // part for part in (10, 1)])
            reports.measure(of_reports, name, db, max(arguments.instances, 10_000))
            tenants.measure(of_tenants, name, db, [max(arguments.instances, 10_000) // part for part in (10, 1)])
    python = [sys.executable, "-c"]
    for row, figure in definitions():
        alone[row]["ms"] = figure
    alone["`import stagework`"]["ms"] = calls.run_ms(*python, "import stagework")
    alone["`from stagework import *`"]["ms"] = calls.run_ms(*python, "from stagework import *")
    alone["`stagework --help`"]["ms"] = calls.run_ms(*calls.CLI, "--help")
    alone["`import dbos`"]["ms"] = calls.run_ms(*python, "import dbos")
    show("Work", work)
    show("One call, median ms", times)
    show("Search, median ms", searches)
    show("Tenants, ms", of_tenants)
    show("Reports", of_reports)
    show("Without a database", alone)


if __name__ == "__main__":
    main()
