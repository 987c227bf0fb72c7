"""SIGTERM and SIGINT, as requests to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count


@contextmanager
def on_stop_signals(stop: Callable[[bool], object]) -> Iterator[None]:
    """Call `stop(again)` at each signal. Outside the main thread, signals are left to the application."""
    seen = count()
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if main else ()
    previous = {number: signal.signal(number, lambda *_: stop(next(seen) > 0)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
