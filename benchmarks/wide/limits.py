"""Work that waits on a limit: how much of its rate it reaches, and how fast other work goes beside it.

`python -m benchmarks.wide.limits` measures just these.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import chunks, now, scratch, wait_until
from benchmarks.wide.search import settle
from benchmarks.wide.tables import show
from stagework import Engine, F, Field, Limit, Stage, Worker, Workflow
from stagework.values.rates import Rate
from stagework.worker import collect_less_often
from tests.support.postgres import Cluster

CASES = {  # the rate of each key, and the number of keys
    "one limit of 200/s": ("200/s", 1),
    "10 keys of 20/s": ("20/s", 10),
    "10,000 keys of 1/10s": ("1/10s", 10_000),
}
chore = Workflow("chore", stages=[Stage("work", run=lambda data: None, on_success="done"), Stage("done")])


def limited(rate, keys, run):
    limit = Limit("erp", rate=rate, per=F.supplier if keys > 1 else None)
    stages = [Stage("send", run=run, limit=limit, on_success="done"), Stage("done")]
    return Workflow("order", fields=[Field("supplier", type=int)], stages=stages)


def work(url, rate, keys, log):
    with Path(log).open("a", buffering=1) as file:

        def send(data, ctx):
            file.write(f"{ctx.fields['supplier']} {time.monotonic()}\n")

        collect_less_often()  # as `stagework worker` does
        Worker(Engine(url, [chore, limited(rate, keys, send)])).run()


def chores_a_second(engine, count):
    total, began = engine.counts(chore).get("done", 0) + count, now()
    for some in chunks([{}] * count, 500):
        engine.start_many(chore, some)
    wait_until(lambda: engine.counts(chore).get("done", 0) >= total, 0.02)
    return count / (now() - began)


def share_of_rate(log, rate):
    """Each attempt against the one that the rate makes it follow. None may come sooner than a period after that."""
    times = defaultdict(list)
    for line in Path(log).read_text().splitlines():
        key, at = line.split()
        times[key].append(float(at))
    size, period = rate.attempts, rate.period / 1e6
    gaps = [b - a for ats in map(sorted, times.values()) for a, b in zip(ats, ats[size:], strict=False)]
    assert min(gaps) >= period, f"A period held more than {rate}: the gap was {min(gaps)}."
    return 100 * period * len(gaps) / sum(gaps)


def beside(db, rate, keys, backlog, chores):
    """Other work's jobs a second, without the backlog and with it, and the percentage of its rate that it reaches."""
    flow, parsed = limited(rate, keys, lambda data: None), Rate.parse(rate)
    with scratch(db) as url, Engine(url, [chore, flow]) as engine, tempfile.NamedTemporaryFile() as log:

        def with_worker(measure):
            worker = multiprocessing.get_context("spawn").Process(target=work, args=(url, rate, keys, log.name))
            worker.start()
            try:
                chores_a_second(engine, 500)
                return measure()
            finally:
                worker.terminate()
                worker.join()

        def when_waiting():
            time.sleep(max(5, 1.2 * parsed.period / 1e6))  # until each key has used its first period's attempts
            return chores_a_second(engine, chores)

        alone = with_worker(lambda: chores_a_second(engine, chores))
        for some in chunks([{"supplier": n % keys} for n in range(backlog)], 2000):
            engine.start_many(flow, some)
        settle(url)
        return alone, with_worker(when_waiting), share_of_rate(log.name, parsed)


def measure(table, name, db, backlog=100_000, chores=20_000, cases=CASES):
    for case in cases:
        alone, busy, share = beside(db, *CASES[case], backlog, chores)
        table[f"{case}: other jobs a second, with none waiting"][name] = alone
        table[f"{case}: other jobs a second, with {backlog:,} waiting"][name] = busy
        table[f"{case}: percent of the rate reached"][name] = share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--chores", type=int, default=20_000)
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    arguments, table = parser.parse_args(), defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/limits.db", "PostgreSQL": cluster.url}.items():
            if arguments.only in (None, name):
                measure(table, name, db, arguments.backlog, arguments.chores, arguments.case or CASES)
    show("Limits", table)


if __name__ == "__main__":
    main()
