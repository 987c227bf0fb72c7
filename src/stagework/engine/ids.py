"""The ids of instances."""

import os
import time


def new_ids(count: int) -> list[str]:
    """Ids that sort by their time of creation, which keeps indexes compact and lists in order."""
    # The microsecond, and then 44 bits of which the top one is clear, so that counting up never carries into the time.
    first = (time.time_ns() // 1000) << 44 | int.from_bytes(os.urandom(6)) >> 5
    return [f"{number:024x}" for number in range(first, first + count)]
