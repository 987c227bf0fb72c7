"""What a worker makes of errors, outages and other workers' deaths."""

import logging
import time
import traceback
from math import inf

from stagework.core.operations.outcomes import Result
from stagework.errors import StoreError

log = logging.getLogger("stagework.worker")

FAULTS = (Exception, SystemExit)  # user code runs inside some transactions, and must not end the worker
POSTPONED = 30_000_000  # for how long an instance that cannot be read or evaluated is left alone


def describe(error: BaseException) -> str:
    """An error in words for the log.

    Other errors' messages may quote an instance's fields, so they give only their type and origin.
    """
    if isinstance(error, StoreError):
        return error.message
    origin = "".join(f" at {one.filename}:{one.lineno}" for one in traceback.extract_tb(error.__traceback__)[-1:])
    return f"{type(error).__name__}{origin}."


class TakeoverGuard:
    """An outage that kept this worker from renewing its leases kept the others too, so it proves none of them dead."""

    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._lapses_at = inf  # leases are renewed with two thirds left, so a shorter outage ends none
        self._no_takeover_until = -inf

    def renewed(self) -> None:
        moment = time.monotonic()
        if moment > self._lapses_at:
            self._no_takeover_until = moment + self._lease / 2
        self._lapses_at = moment + self._lease * 2 / 3

    def expired_by(self, now: int) -> int:
        """A lease that ended by this time may be taken over."""
        return now if self._no_takeover_until <= time.monotonic() <= self._lapses_at else 0


def lost(lease: int, *, on_trial: bool) -> Result:
    """The result of a job whose process has died. Its other jobs' leases end within a third of a lease of this one."""
    return Result("lost", delay=lease // 2, on_trial=on_trial)
