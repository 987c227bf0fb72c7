"""One run on one site: the load, each fault with its throughput check, the audit and the report."""

import time
from statistics import median

from tests.faults.audit import Audit
from tests.faults.throughput import Meter

LEAST_THROUGHPUT = 0.8  # of the rate before the faults
TRIES = 3  # a fault that slows the work does so each time, and a busy machine seldom does


def run(site):
    """Whether the audit passed."""
    with site:
        site.open()
        began = time.monotonic()
        with Meter(site.engine, site.slots) as meter:
            usual = _usual_rate(meter)
            print(f"{site.name}: {usual:.0f} background jobs a second, of at most {meter.most:.0f}", flush=True)
            for fault in site.plan():
                if not any(_keeps_throughput(fault, meter, usual) for _ in range(TRIES)):
                    site.findings["faults that slowed other work"].append(fault.__name__)
        journal = site.finish()
        seconds = time.monotonic() - began
        audit = Audit(site, journal)
    _report(journal, audit, seconds)
    return not any(audit.findings.values())


def _usual_rate(meter):
    """The rate before the faults. A low one would let any check pass, so it is measured again, and the best counts."""
    best = 0
    for _ in range(5):
        best = max(best, median(meter.rates(seconds=3)))
        if best >= 0.85 * meter.most:
            break
    return best


def _keeps_throughput(fault, meter, usual):
    """Do the fault, and judge the median of the windows, which one hiccup of the machine does not move."""
    print(f"  {fault.__name__.replace('_', ' ')}: ", end="", flush=True)
    with fault() as remark:
        shares = [rate / usual for rate in meter.rates(seconds=2.5)]
    kept = median(shares) >= LEAST_THROUGHPUT
    windows = "" if kept else f" ({', '.join(f'{share:.0%}' for share in shares)})"
    print(f"throughput {median(shares):.0%}{windows}" + (f"; {remark}" if remark else ""), flush=True)
    return kept


def _report(journal, audit, seconds):
    print(f"  orders: {len(journal.started):,} in {seconds:.0f} s")
    print(f"  calls: {len(journal.started) + len(journal.approved):,} acknowledged, {journal.outages:,} StoreErrors")
    print("  events:", ", ".join(f"{count:,} {cause}" for cause, count in audit.events.most_common()))
    print(f"  receipts: {audit.receipts:,}")
    print(f"  deliveries: {audit.deliveries:,}, of which {audit.deliveries - audit.events.total():,} were repeats")
    for rule, offenders in audit.findings.items():
        print(f"  {len(offenders):>6}  {rule}" + (f", such as {offenders[0]}" if offenders else ""), flush=True)
