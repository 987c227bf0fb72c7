"""The garbage collector's setting for a process that is a worker and nothing else."""

import gc

YOUNG_OBJECTS = 50_000


def collect_less_often() -> None:
    """What `stagework worker` does in each of its processes. It holds for the whole process, so `Worker` does not.

    A group of jobs keeps thousands of objects alive for some milliseconds. At Python's usual threshold they reach the
    oldest generation, and scanning that takes a fifth of the worker's time.
    """
    young, *older = gc.get_threshold()
    if young:  # else the application has turned collection off
        gc.set_threshold(max(young, YOUNG_OBJECTS), *older)
