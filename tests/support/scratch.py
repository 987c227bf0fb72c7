"""Where the tests keep their databases."""

import os
import shutil
from pathlib import Path

MEMORY = Path("/dev/shm")
ROOM = 8 << 30  # a whole run leaves a gigabyte or two of PostgreSQL schemas there until it ends


def in_memory():
    """A folder in memory, or None if there is none with room. Making tables there takes a fraction of the time."""
    if os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > ROOM:
        return str(MEMORY)
    return None
