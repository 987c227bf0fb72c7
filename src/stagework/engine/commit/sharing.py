"""Single calls that arrive together, from many threads or tasks, in one commit.

Sharing must change no outcome. So a shared commit runs none of the application's code, which would see another caller's
context, and waits for no lock. If it cannot go on without either, or fails, each of its callers goes on alone.
"""

import asyncio
import threading
from dataclasses import replace
from functools import partial
from typing import Any

from stagework.core.instance.facts import duplicate
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.engine.commit.answers import CannotShare
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import commit, is_outage
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError, StoreError
from stagework.store.database import IN_DOUBT, UNAVAILABLE
from stagework.store.transaction import enclosing


async def commit_one(runtime: Runtime, request: Request, connection: Any) -> None:
    """Commit a single call, with others if it can. Its outcome is then in the request."""
    if connection is None and _may_share(runtime, request):
        request.trace, request.cancelled = runtime.telemetry.trace(), runtime.cancelled
        request.reach = runtime.reach
        try:
            await runtime.call_groups.join(request, partial(_commit_group, runtime), awaits=runtime.awaits)
        except asyncio.CancelledError:
            request.cancelled = threading.Event()
            request.cancelled.set()
            raise
    if request.state is None and request.error is None:
        await _commit_alone(runtime, request, connection)


def _may_share(runtime: Runtime, request: Request) -> bool:
    """A blocking call in the main thread never does: Ctrl-C there would leave the other callers in doubt."""
    if not runtime.awaits and threading.current_thread() is threading.main_thread():
        return False
    return not (runtime.host or enclosing() or request.kind in runtime.unshareable)


async def _commit_alone(runtime: Runtime, request: Request, connection: Any) -> None:
    unit = await commit(runtime, Requests([request]), connection)
    if unit.asked_application:
        runtime.unshareable.add(request.kind)


async def _commit_group(runtime: Runtime, requests: list[Request]) -> None:
    if len(requests) == 1:
        return await _commit_alone(runtime, requests[0], None)
    work = _SharedRequests(requests)
    try:
        await commit(replace(runtime, cancelled=None, reach=ALL_TENANTS), work, None)
    except BaseException as error:
        for request in requests:
            request.state, request.error = None, work.shared_failure(error)
        if not isinstance(error, Exception):
            raise
    return None


class _SharedRequests(Requests):
    may_wait = False
    _committing = False

    async def believed(self, runtime: Runtime) -> None:
        return None

    async def lock(self, unit: Unit) -> bool:
        unit.is_shared = True
        try:
            unit.transaction.wait_for_locks(False)  # one row that is locked must not hold up the rest
            as_expected = await super().lock(unit)
            unit.transaction.wait_for_locks(True)
        except StageworkError as error:
            raise CannotShare from error
        return as_expected

    async def decide(self, unit: Unit) -> None:
        """Each request is a call of its own, and is over before the next begins."""
        for request in self.requests:
            unit.stepper.trace = request.trace
            try:
                await self.decide_one(unit, request)
                await self.note_outcomes(unit, [request])
            except CannotShare:
                unit.runtime.unshareable.add(request.kind)
                raise

    async def before_commit(self, unit: Unit) -> None:
        if any(request.cancelled and request.cancelled.is_set() for request in self.requests):
            raise CannotShare
        self._committing = True

    def shared_failure(self, error: BaseException) -> StageworkError | None:
        """What each caller is told of the commit's failure. None if nothing was stored, and each may try alone."""
        if isinstance(error, StoreError):
            return duplicate(error) if is_outage(error) else None
        return StoreError(f"The call was interrupted. {IN_DOUBT}", code=UNAVAILABLE) if self._committing else None
