"""The route /mcp. The SDK is an extra, and slow to import, so it is loaded when the first agent calls."""

from functools import cached_property

from starlette.types import ASGIApp, Receive, Scope, Send

from stagework.errors import StageworkError
from stagework.web.faults import Fault
from stagework.web.policy import Policy
from stagework.web.threads import run_in_threadpool


class AgentEndpoint:
    def __init__(self, policy: Policy, max_body: int) -> None:
        self._policy, self._max_body = policy, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        transport = await run_in_threadpool(lambda: self._transport)  # the import must not stall other requests
        await transport(scope, receive, send)

    @cached_property
    def _transport(self) -> ASGIApp:
        try:
            from stagework.web.mcp.server import HttpTransport
        except StageworkError as error:
            raise Fault(404, error.code, error.message) from None
        return HttpTransport(self._policy, self._max_body)
