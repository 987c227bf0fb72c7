"""`python -m tests.faults`. It exits with 1 if the audit finds anything."""

import argparse
import logging
import sys
import time
from collections import Counter

from tests.faults.audit import Audit
from tests.faults.orders import orders
from tests.faults.processes import Journal, call
from tests.faults.sites import SPAWN, PostgresSite, SQLiteSite

CALLERS = 2  # one blocks, and one awaits
SPELL = 3  # seconds over which one fault's share of the orders is started
PATIENCE = 60  # seconds without progress, after which what remains is stuck


def run(site, instances, rounds):
    """Each fault comes during a share of the load, so that none meets an idle system, however slow the machine."""
    faults = site.faults() * rounds
    allowed, begun, reports = SPAWN.RawValue("i"), [SPAWN.RawValue("i") for _ in range(CALLERS)], []
    pace = SPELL * len(faults) * CALLERS / instances
    for index in range(CALLERS):
        report, end = SPAWN.Pipe(duplex=False)
        numbers = range(index, instances, CALLERS)
        site.callers.append(site.spawn(call, site.url, numbers, pace, allowed, begun[index], index % 2, end))
        reports.append(report)

    def started():
        return sum(one.value for one in begun)

    for index, fault in enumerate(faults):
        allowed.value = instances * (index + 1) // len(faults)
        wait_for(started, instances * (index + 0.15) // len(faults), "start")
        fault()
        wait_for(started, allowed.value, "start")
    wait_for(lambda: finished(site.engine), instances, "finish")
    journal = Journal()
    for report in reports:
        if not report.poll(PATIENCE):
            sys.exit("A caller is stuck.")
        journal.merge(report.recv())
    return journal, Counter(fault.__name__.replace("_", " ") for fault in faults)


def finished(engine):
    """A job that four faults in a row happen to hit has rightly failed, and is retried as an operator would."""
    for one in engine.list(incident=True):
        if one.incident and one.incident.code == "worker-lost":
            engine.retry(one.id)
    counts = engine.counts(orders)
    return counts.get("shipped", 0) + counts.get("lapsed", 0)


def wait_for(count, goal, what):
    last, until = None, 0
    while (present := count()) < goal:
        if present != last:
            last, until = present, time.monotonic() + PATIENCE
        if time.monotonic() > until:
            sys.exit(f"FAILED: {goal - present} instances are stuck, and did not {what}.")
        time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=sys.modules[__package__].__doc__)
    parser.add_argument(
        "--short", action="store_true", help="2,000 instances and one round of faults, not 20,000 and 4"
    )
    parser.add_argument("--break-fencing", action="store_true", help="let stale results count: the audit must fail")
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    instances, rounds = (2_000, 1) if options.short else (20_000, 4)
    passed = True
    for kind in SQLiteSite, PostgresSite:
        if options.only not in (None, kind.name.lower()):
            continue
        with kind() as site:
            site.open(options.break_fencing)
            began = time.monotonic()
            journal, faults = run(site, instances, rounds)
            print(f"{site.name}: {instances:,} instances in {time.monotonic() - began:.0f} s")
            audit = Audit(site, journal)
        print("  faults:", ", ".join(f"{name} ({count})" for name, count in faults.items()))
        print(
            f"  calls: {len(journal.started) + len(journal.approved):,} acknowledged, {journal.outages:,} StoreErrors"
        )
        print("  events:", ", ".join(f"{count:,} {cause}" for cause, count in audit.events.most_common()))
        print(f"  receipts: {audit.receipts:,}")
        for rule, offenders in audit.findings.items():
            print(f"  {len(offenders):>6}  {rule}" + (f", such as {offenders[0]}" if offenders else ""), flush=True)
        passed &= not any(audit.findings.values())
    print("The audit passed." if passed else "The audit FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
