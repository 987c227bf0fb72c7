"""When many tasks need the same step at once, one does it and the rest wait for its outcome."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable


class SingleFlight:
    def __init__(self) -> None:
        self._steps: dict[Hashable, asyncio.Future[None]] = {}

    async def run(self, name: Hashable, step: Callable[[], Awaitable[None]]) -> None:
        """Run the step, unless one of this name is under way on this event loop. It outlasts a cancelled caller."""
        key = asyncio.get_running_loop(), name

        def forget(done: asyncio.Future[None]) -> None:
            del self._steps[key]
            if not done.cancelled():
                done.exception()  # or asyncio complains, if all who waited were cancelled

        if key not in self._steps:
            self._steps[key] = asyncio.ensure_future(step())
            self._steps[key].add_done_callback(forget)
        await asyncio.shield(self._steps[key])
