"""An `AsyncEngine` that a plain test can drive, so that one scenario runs through both engines."""

import asyncio
import inspect
import threading
import time

from stagework import testing


class Loop:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()


class Awaited:
    """Awaits whatever the calls of `target` return."""

    def __init__(self, target, loop):
        self.target, self.loop = target, loop

    def __getattr__(self, name):
        return self._awaiting(name, getattr(self.target, name))

    def __getitem__(self, name):
        return self._awaiting(name, self.target[name])

    def _awaiting(self, name, attribute):
        if not callable(attribute):
            return attribute

        def call(*args, **kwargs):
            result = attribute(*args, **kwargs)
            if name == "bind":
                return Awaited(result, self.loop)
            return self.loop.wait(result) if inspect.iscoroutine(result) else result

        return call


def advance(engine, delta="0s"):
    """`stagework.testing.advance`, for either engine."""
    if isinstance(engine, Awaited):
        return engine.loop.wait(testing.advance(engine.target, delta))
    return testing.advance(engine, delta)


def eventually(check, seconds=30):
    """Wait for another thread or process: until `check()` is truthy. Returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.005)
    return value
