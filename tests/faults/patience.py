"""Waiting for something, for a bounded time."""

import time

from stagework import StoreError

PATIENCE = 90  # seconds, after which what has not happened is stuck


def wait_for(check, seconds=PATIENCE, pause=0.05):
    """The first truthy value of `check()`, or None if the time runs out."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if value := check():
            return value
        time.sleep(pause)
    return None


def require(what, check):
    """Like `wait_for`, for something without which the run cannot go on."""
    if value := wait_for(check):
        return value
    raise TimeoutError(f"Waited {PATIENCE} s for {what}.")


def insist(call):
    """Repeat a call of the engine until the database answers."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call()
        except StoreError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)
