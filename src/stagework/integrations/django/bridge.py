"""Answering a Django request with our ASGI application, under WSGI or ASGI.

The application runs on an event loop of the request's own, in the request's thread. Whenever it has something blocking
to do, the loop stops and that is done in the same thread. So it uses the request's database connection, which Django
opens and closes as usual, and in a `TestCase` it sees the test's transaction.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import closing
from contextvars import copy_context
from functools import partial
from typing import Any
from urllib.parse import quote

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from starlette.types import ASGIApp, Message, Scope

from stagework.web.threads import blocking_calls

CHUNK = 64 << 10


def respond(app: ASGIApp, request: HttpRequest, root: str, extra: dict[str, Any]) -> HttpResponseBase:
    """`root` is the path at which the application is mounted, and `extra` goes into the scope."""
    messages = _Exchange(request).messages(app, _scope(request, root) | extra)
    start, first = next(messages), next(messages)
    response: HttpResponseBase
    if first.get("more_body"):
        body = _Body(first["body"], messages)
        response = StreamingHttpResponse(_awaited(body) if isinstance(request, ASGIRequest) else body)
    else:
        deque(messages, maxlen=0)  # so that it ends by itself
        response = HttpResponse(first.get("body", b""))
    response.status_code = start["status"]
    del response["content-type"]
    for name, value in start["headers"]:
        if name == b"set-cookie":
            response.cookies.load(value.decode("latin-1"))
        else:
            response[name.decode("latin-1")] = value.decode("latin-1")
    return response


def _scope(request: HttpRequest, root: str) -> dict[str, Any]:
    headers = {name.lower(): str(value) for name, value in request.headers.items()} | {"host": request.get_host()}
    if getattr(request, "_dont_enforce_csrf_checks", False):  # Django's test client, unless it is told to check
        headers["sec-fetch-site"] = "same-origin"
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "path": request.path,
        "raw_path": quote(request.path).encode(),
        "root_path": root,
        "query_string": request.META.get("QUERY_STRING", "").encode("latin-1", "replace"),
        "headers": [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers.items()],
        "client": (request.META.get("REMOTE_ADDR", ""), 0),
        "server": None,
    }


class _Exchange:
    def __init__(self, request: HttpRequest) -> None:
        self._request, self._has_body = request, True
        self._loop = asyncio.new_event_loop()
        # What the application waits for: a function to be called, or a message to be sent.
        self._asked: deque[tuple[Callable[[], Any] | Message, asyncio.Future[Any]]] = deque()

    def messages(self, app: ASGIApp, scope: Scope) -> Generator[Message, None, None]:
        """What the application sends. It runs only while the next message is being asked for."""
        task = self._loop.create_task(self._run(app, scope))
        try:
            yield from self._until_done(task)
            task.result()
        finally:
            task.cancel()  # if the client has gone
            deque(self._until_done(task), maxlen=0)
            self._until_cleared()

    async def _run(self, app: ASGIApp, scope: Scope) -> None:
        blocking_calls.set(self._call)
        await app(scope, self._receive, self._ask)

    def _until_done(self, task: asyncio.Task[None]) -> Iterator[Message]:
        task.add_done_callback(lambda _: self._loop.stop())
        while not task.done():
            self._loop.run_forever()
            while self._asked:
                wanted, answer = self._asked.popleft()
                if answer.cancelled():
                    continue
                if not callable(wanted):
                    answer.set_result(None)
                    yield wanted
                    continue
                try:
                    answer.set_result(wanted())
                except Exception as error:
                    answer.set_exception(error)

    def _until_cleared(self) -> None:
        """Let a stream that was cut short clean up, and close the loop."""
        with closing(self._loop):
            cleanup = self._loop.create_task(self._loop.shutdown_asyncgens())
            deque(self._until_done(cleanup), maxlen=0)

    async def _ask(self, wanted: Callable[[], Any] | Message) -> Any:
        self._asked.append((wanted, answer := self._loop.create_future()))
        self._loop.stop()
        return await answer

    async def _call(self, function: Callable[[], Any]) -> Any:
        return await self._ask(partial(copy_context().run, function))

    async def _receive(self) -> Message:
        if not self._has_body:
            await self._loop.create_future()  # no disconnection is ever reported; the server closes the response
        chunk = await self._ask(partial(self._request.read, CHUNK))
        self._has_body = bool(chunk)
        return {"type": "http.request", "body": chunk, "more_body": self._has_body}


class _Body:
    """A streamed body. Django calls `close` at the end of the request, whether or not any of it was read."""

    def __init__(self, first: bytes, messages: Generator[Message, None, None]) -> None:
        self._first, self._messages, self.close = first, messages, messages.close

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        yield from (message.get("body", b"") for message in self._messages)


async def _awaited(body: _Body) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read all of a blocking stream before it sent any."""
    take: Callable[[], bytes | None] = partial(next, iter(body), None)
    try:
        while (chunk := await sync_to_async(take)()) is not None:
            yield chunk
    finally:
        await sync_to_async(body.close)()
