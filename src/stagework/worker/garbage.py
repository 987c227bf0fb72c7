"""The garbage collector's setting for a process that is a worker or a server and nothing else."""

import gc

YOUNG_OBJECTS = 50_000


def collect_less_often() -> None:
    """What `stagework worker` and `stagework serve` do. It holds for the whole process, so `Worker` does not.

    A group of jobs keeps thousands of objects alive for some milliseconds. At Python's usual threshold they reach the
    oldest generation, and scanning that takes a fifth of a worker's time. Requests that overlap cost a server a tenth.
    """
    young, *older = gc.get_threshold()
    if young:  # else the application has turned collection off
        gc.set_threshold(max(young, YOUNG_OBJECTS), *older)
