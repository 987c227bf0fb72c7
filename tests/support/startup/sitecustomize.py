"""Python imports this in each process that a test starts, since `conftest.py` puts its folder on the path.

Most of those processes live for half a second, and a third of that would go to the garbage collector: it searches
the modules as they are imported, and again at the exit.
"""

import atexit
import gc

gc.set_threshold(20_000)
atexit.register(gc.freeze)
