"""Making each case's calls, and gathering their figures in a table."""

import gc
import re
import tempfile
import time
import tracemalloc
from collections import defaultdict
from contextlib import chdir
from itertools import chain

from benchmarks.harness import now, scratch
from benchmarks.wide.features.cases import CASES
from benchmarks.wide.features.interfaces import interfaces
from benchmarks.wide.tables import show
from stagework import Engine

MOST_CALLS, ENOUGH_SECONDS = 5, 0.05


def timed(clock):
    def milliseconds(make, call):
        began = clock()
        make(call)
        return 1e3 * (clock() - began)

    return milliseconds


def peak_megabytes(make, call):
    tracemalloc.start()
    try:
        make(call)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


METERS = {"ms": timed(now), "cpu-ms": timed(time.process_time), "peak-mb": peak_megabytes}


def least(meter, make, calls, fewest):
    """The least of a few figures, which leaves out what only a first call costs, such as imports."""
    gc.freeze()  # or a call would now and then pay for a search through all that the benchmark has made
    began, figures = now(), [meter(make, next(calls))]
    while len(figures) < fewest or (len(figures) < MOST_CALLS and now() - began < ENOUGH_SECONDS):
        figures.append(meter(make, next(calls)))
    return min(figures)


def figures(db, case, size, meter, wanted):
    """Yields a row's name, an interface's and the figure."""
    with scratch(db) as url, Engine(url, case.workflows) as engine, interfaces(url, engine) as ways:
        engine.upgrade()
        for row, next_call in case.rows(engine, url, size):
            chosen = {interface: way for interface, way in ways.items() if wanted(f"{row} {interface}")}
            if not chosen:
                continue
            first = next_call()  # each is used, or the jobs that it has queued would count for the next row
            calls = chain([first], iter(next_call, None))
            for interface, (spelling, make) in chosen.items():
                if getattr(first, spelling):
                    yield row, interface, least(meter, make, calls, 2 if size == case.small else 1)
    gc.unfreeze()


def measure(database, db, cases=CASES, meter="ms", scale=1, matching=""):
    """Print a table for each case."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # for the files that the cases write
        for name in cases:
            case, table = CASES[name], defaultdict(dict)
            large = int(min(case.large * scale, case.most))
            for size in case.small, large:
                for row, interface, figure in figures(db, case, size, METERS[meter], re.compile(matching).search):
                    table[row][f"{interface}, {size:,}"] = figure
            if table:
                show(f"{database}, {meter}: {name}, by the number of {case.unit}", table)
