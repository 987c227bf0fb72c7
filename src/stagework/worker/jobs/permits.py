"""An attempt's leave to begin under a rate, and the moment at which it did."""

import time
from collections.abc import Callable
from math import inf

from stagework.definition.graph import LimitNode
from stagework.engine.limits import START_WITHIN

# By the real clock, an attempt counts from its end, or this share of the period after its start if that is sooner.
# Its call reaches the service a little after it begins, and not always equally soon.
MARGIN = 0.015


class Permit:
    def __init__(self, attempt: str, now: Callable[[], int], *, may_wait: bool) -> None:
        self.attempt, self._now = attempt, now
        self.slots: list[tuple[LimitNode, str]] = []  # each limit, and the id of the slot that it took there
        self.given = time.monotonic()
        self._lapses = inf if may_wait else self.given + 0.7 * START_WITHIN / 1e6
        self.began_at: int | None = None

    def begin(self) -> bool:
        """Whether the attempt may still begin. If so, it does now."""
        if time.monotonic() > self._lapses:
            return False
        self.began_at = self._now()
        return True
