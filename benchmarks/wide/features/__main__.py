"""Times each feature through each interface that offers it, on a small input and on a large one.

The real logs are read from STAGEWORK_EVENT_LOGS, and left out without it.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.wide.features.cases import CASES
from benchmarks.wide.features.measuring import METERS, measure
from tests.support.postgres import Cluster


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--matching", default="", help="a regular expression for a row's name and an interface")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large sizes")
    parser.add_argument("--meter", choices=METERS, default="ms", help="CPU and memory are those of this process")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": str(Path(folder, "features.db").absolute()), "PostgreSQL": cluster.url}.items():
            if given.only in (None, name):
                measure(name, db, given.cases, given.meter, given.scale, given.matching)


if __name__ == "__main__":
    main()
