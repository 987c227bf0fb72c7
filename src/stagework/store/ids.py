"""The ids of instances."""

import os
import time

BITS_AFTER_TIME = 44


def new_ids(count: int) -> list[str]:
    """Ids that sort by their time of creation, which keeps indexes compact and lists in order."""
    # The microsecond, and then 44 bits of which the top one is clear, so that counting up never carries into the time.
    first = (time.time_ns() // 1000) << BITS_AFTER_TIME | int.from_bytes(os.urandom(6)) >> 5
    return [f"{number:024x}" for number in range(first, first + count)]


def time_of(id: str) -> int:
    """The microsecond at which an id was made."""
    return int(id, 16) >> BITS_AFTER_TIME


def id_before(time: int) -> str:
    """An id that sorts before every id that was made from this microsecond on."""
    return f"{(time << BITS_AFTER_TIME) - 1:024x}" if time > 0 else ""
