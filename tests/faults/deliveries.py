"""A subscription that every worker has. It writes what it is given to a file, out of reach of database faults."""

import os
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from stagework import Retry, Subscription
from tests.faults.orders import orders

VARIABLE = "STAGEWORK_FAULTS_DELIVERIES"  # names the file to the workers' processes
FAILS_ONE_IN = 200

_calls = 0


def record(event):
    global _calls
    _calls += 1
    if _calls % FAILS_ONE_IN == 0:
        raise ConnectionError("The receiver is busy.")
    with Path(os.environ[VARIABLE]).open("ab", buffering=0) as file:
        file.write(f"{event.instance} {event.seq}\n".encode())


SUBSCRIPTIONS = [Subscription("audit", run=record, workflow=orders, retry=Retry(100, delay="20ms", max_delay="1s"))]


@contextmanager
def recording():
    with tempfile.NamedTemporaryFile(prefix="stagework-deliveries-") as file:
        os.environ[VARIABLE] = file.name
        yield


def delivered():
    """For each instance, the `seq` of each delivery, in the order in which they were made."""
    found = defaultdict(list)
    for line in Path(os.environ[VARIABLE]).read_text().splitlines():
        instance, seq = line.split()
        found[instance].append(int(seq))
    return found
