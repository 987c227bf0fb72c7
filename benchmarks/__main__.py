"""`make bench`: Stagework, its peers and the floor in one run, taking turns. Prints the medians as Markdown."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict

from tests.support.postgres import Cluster

COLUMNS = {
    "pipeline": "pipeline, steps/s",
    "approval": "approval, instances/s",
    "latency": "three steps, p50 ms",
    "quiet": "after a quiet second, p50 ms",
    "call": "one call, p50 ms",
}


def tuned(shared="", **workloads):
    """Each workload's options. The two that time single calls make sixty, and the one that pauses makes seven."""
    single = {name: f"--n 60 {options}" for name, options in workloads.items() if name in ("latency", "call")}
    single |= {"quiet": f"--n 7 {workloads['latency']}"} if "latency" in workloads else {}
    return {name: f"{shared} {options}" for name, options in (workloads | single).items()}


OURS = tuned(
    pipeline="--n 30000 --workers 2 --settle 1", approval="--n 15000 --workers 2 --settle 1", latency="", call=""
)
LANGGRAPH = tuned(
    pipeline="--n 600 --workers 2 --settle 1", approval="--n 300 --workers 2 --settle 1", latency="", call=""
)
DBOS_LATENCY = "--poll 0.003 --concurrency 1"
# (name, module, database, options by workload). Each peer has the best options known for it.
FIELD = [
    ("Stagework", "stagework", "sqlite", OURS),
    ("Stagework, inline", "stagework_inline", "sqlite", tuned(latency="")),
    ("SpiffWorkflow", "spiff", "sqlite", tuned(pipeline="--n 800", approval="--n 500", latency="", call="")),
    ("LangGraph", "langgraph", "sqlite", LANGGRAPH),
    (
        "DBOS",
        "dbos",
        "sqlite",
        tuned(
            "--settle 1",
            pipeline="--n 400 --workers 2 --concurrency 50 --pool 1 --poll 0.05 --recv-poll 1",
            approval="--n 150 --workers 2 --poll 0.05 --pool 1 --recv-poll 0.005",
            latency=DBOS_LATENCY,
            call="--poll 0.05 --pool 1 --recv-poll 0.005",
        ),
    ),
    (
        "Temporal's dev server",
        "temporal",
        "sqlite",
        tuned(
            "--local 1 --concurrency 50 --pollers 20",
            pipeline="--n 200 --transfer-rps 20",
            approval="--n 100 --transfer-rps 20",
            latency="",
            call="",
        ),
    ),
    ("The floor", "floor", "sqlite", tuned(pipeline="--n 30000", latency="", call="")),
    ("Stagework", "stagework", "postgres", OURS),
    ("Stagework, inline", "stagework_inline", "postgres", tuned(latency="")),
    (
        "DBOS",
        "dbos",
        "postgres",
        tuned(
            "--settle 1",
            pipeline="--n 900 --workers 2 --concurrency 100 --pool 4 --poll 0.05",
            approval="--n 200 --workers 2 --poll 0.05 --pool 4",
            latency=DBOS_LATENCY,
            call="--poll 0.05 --pool 4",
        ),
    ),
    ("LangGraph", "langgraph", "postgres", LANGGRAPH),
    (
        "Procrastinate",
        "procrastinate",
        "postgres",
        tuned(
            "--pool 4", pipeline="--n 400 --workers 2", approval="--n 500 --workers 2", latency="--poll 0.02", call=""
        ),
    ),
    (
        "PgQueuer",
        "pgqueuer",
        "postgres",
        tuned(pipeline="--n 1500", approval="--n 8000 --batch 200 --workers 2", latency="--batch 1", call="--batch 1"),
    ),
    (
        "PgQueuer, enqueues batched",
        "pgqueuer",
        "postgres",
        tuned(pipeline="--n 12000 --coalesce 1 --batch 200 --workers 2"),
    ),
    ("The floor", "floor", "postgres", tuned(pipeline="--n 20000", latency="", call="")),
]


def measure(module, db, workload, options):
    command = [sys.executable, "-m", f"benchmarks.entrants.{module}", "--db", db, "--workload", workload]
    done = subprocess.run([*command, *options.split()], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{module} failed on {workload}:\n{done.stderr[-1500:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])[workload]


def cell(workload, samples):
    if not samples or None in samples:
        return "failed" if samples else ""
    return f"{statistics.median(samples):,.{2 if workload in ('latency', 'quiet', 'call') else 0}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=sorted({module for _, module, _, _ in FIELD}))
    arguments = parser.parse_args()
    field = [entry for entry in FIELD if not arguments.only or entry[1] in arguments.only]
    if not shutil.which(os.environ.get("TEMPORAL_BIN", "temporal")):
        print("Temporal is left out: put its CLI on the PATH, or name it in TEMPORAL_BIN.", file=sys.stderr)
        field = [entry for entry in field if entry[1] != "temporal"]
    samples = defaultdict(list)
    # Beside the checkout, since the system's temporary folder may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        databases = {"sqlite": f"{folder}/bench.db", "postgres": cluster.url}
        for turn in range(1, arguments.rounds + 1):
            for name, module, database, workloads in field:
                for workload, options in workloads.items():
                    if workload == "quiet" and turn > 1:  # it is nearly all pauses
                        continue
                    figure = measure(module, databases[database], workload, options)
                    samples[name, database, workload].append(figure)
                    print(f"{turn} {name}, {database}, {workload}: {cell(workload, [figure])}", file=sys.stderr)
    print(f"| Engine | Database | {' | '.join(COLUMNS.values())} |\n|---|---|{'--:|' * len(COLUMNS)}")
    for name, _, database, _ in field:
        cells = " | ".join(cell(workload, samples[name, database, workload]) for workload in COLUMNS)
        print(f"| {name} | {'SQLite' if database == 'sqlite' else 'PostgreSQL'} | {cells} |")


if __name__ == "__main__":
    main()
