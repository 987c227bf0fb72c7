"""`python -m tests.faults`. It exits with 1 if the audit finds anything."""

import argparse
import logging
import signal
import sys

from tests.faults.cluster import network
from tests.faults.cluster.site import ClusterSite
from tests.faults.local import PostgresSite, SQLiteSite
from tests.faults.run import run

SITES = {"sqlite": SQLiteSite, "postgresql": PostgresSite, "cluster": ClusterSite}


def parse_options():
    faults = sorted({name for site in SITES.values() for name in site.faults})
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=sys.modules[__package__].__doc__)
    parser.add_argument("--only", choices=SITES, help="run on this database alone; the cluster needs root")
    parser.add_argument("--fault", action="append", choices=faults, metavar="NAME", help=f"of {', '.join(faults)}")
    parser.add_argument("--short", action="store_true", help="do each fault once, and cut the longest ones short")
    parser.add_argument("--rounds", type=int, help="do each fault this many times")
    parser.add_argument("--break-fencing", action="store_true", help="let stale results count: the audit must fail")
    parser.add_argument(
        "--break-replication", action="store_true", help="make the standby asynchronous: the audit must fail"
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    options = parse_options()
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated."))  # so that what was started is stopped
    if options.isolated:
        return run(ClusterSite(options))

    passed = True
    for name, kind in SITES.items():
        if options.only not in (None, name) or (options.fault and set(options.fault).isdisjoint(kind.faults)):
            continue
        if kind is ClusterSite:
            passed &= network.run_isolated([sys.executable, "-m", __package__, *sys.argv[1:], "--isolated"])
        else:
            passed &= run(kind(options))
    print("The audit passed." if passed else "The audit FAILED.")
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
