"""The endpoints that follow what happens: the feed, by pages and as a stream, and waiting for an instance.

While a request waits, it holds no thread and no connection to the database.
"""

import time
from collections.abc import AsyncIterator
from typing import Annotated, cast

from msgspec import Meta, Struct, json
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from stagework.engine.views import FeedPage
from stagework.errors import NotAvailable, TimedOut
from stagework.web.access import Access
from stagework.web.api import replies
from stagework.web.api.bodies import MAX_PAGE, Limit, Name, Strict
from stagework.web.api.endpoint import OPERATORS, Group
from stagework.web.api.replies import reply
from stagework.web.threads import run_in_threadpool

KEEP_ALIVE = 15  # seconds of silence, after which a proxy might close a stream

following, subscribing = Group("Reading"), Group(OPERATORS)

After = Annotated[Name, Meta(description="A page's `next`, an event's `cursor`, or `now`. By default, the beginning.")]
Seconds = Annotated[float, Meta(ge=0, le=300, description="In seconds.")]


class FeedQuery(Strict):
    after: After | None = None
    limit: Limit = 100


class StreamQuery(Strict):
    after: After | None = None
    timeout: Seconds = 60


class WaitQuery(Strict):
    stage: Name | None = None
    timeout: Seconds = 30


class RetrySubscription(Strict):
    skip: Annotated[bool, Meta(description="Never give it the event that it failed on.")] = False


class FeedEvent(replies.Event, kw_only=True):
    id: str
    instance: str
    workflow: str
    tenant: str | None
    cursor: str


class Feed(Struct):
    items: list[FeedEvent]
    next: str
    more: Annotated[bool, Meta(description="Whether the page ended before the feed did.")]


class Waited(Struct):
    reached: Annotated[bool, Meta(description="False if the time ran out, or the instance ended in another stage.")]
    instance: replies.Instance


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@following("GET", "/feed")
def feed(access: Access, query: FeedQuery) -> Feed:
    """The events of every instance that the caller may see, in one order."""
    page = access.feed(query.after, limit=query.limit)
    return Feed(reply(list[FeedEvent], [*page]), page.next, page.more)


@following("GET", "/feed/stream")
def stream_feed(access: Access, query: StreamQuery, last_event_id: str | None) -> EventStream:
    """The feed as server-sent events. It ends after `timeout`; the client then signs in again and goes on."""
    first = access.feed(last_event_id or query.after, limit=MAX_PAGE)  # here, so that a bad cursor is refused
    return EventStream(_messages(access, first, query.timeout), headers={"x-accel-buffering": "no"})


async def _messages(access: Access, page: FeedPage, seconds: float) -> AsyncIterator[bytes]:
    until, quiet_until = time.monotonic() + seconds, 0.0
    yield b"retry: 500\n\n"
    while True:
        for event in page:
            yield b"id: %b\ndata: %b\n\n" % (event.cursor.encode(), json.encode(reply(FeedEvent, event)))
        moment = time.monotonic()
        if moment >= min(quiet_until, until):
            # An id without data is no event. It keeps the stream open, and moves the client past what it does not see.
            yield b"id: %b\n\n" % page.next.encode()
            quiet_until = moment + KEEP_ALIVE
        if moment >= until:
            return
        if not page.more:
            await access.wait_for_events(page.next, min(quiet_until, until) - moment)
        page = await run_in_threadpool(access.feed, page.next, limit=MAX_PAGE)


@following("GET", "/instances/{id}/wait")
def wait(access: Access, id: str, query: WaitQuery) -> Waited:
    """Answers when an instance has reached a stage, or by default waits for a person or time, is stuck or has ended."""
    access.get(id)  # which refuses one that the actor does not see
    return cast(Waited, _WaitingResponse(access, id, query))


class _WaitingResponse(Response):
    """The reply of `wait`. It waits as it is sent, since that happens on the event loop."""

    def __init__(self, access: Access, id: str, query: WaitQuery) -> None:
        super().__init__()
        self._access, self._id, self._query = access, id, query

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._access.wait_for_instance(self._id, self._query.stage, self._query.timeout)
            reached = True
        except (TimedOut, NotAvailable):
            reached = False
        instance = reply(replies.Instance, await run_in_threadpool(self._access.get, self._id))
        await Response(json.encode(Waited(reached, instance)), media_type="application/json")(scope, receive, send)


@subscribing("POST", "/subscriptions/{subscription}/retry", 204)
def retry_subscription(access: Access, subscription: str, body: RetrySubscription) -> None:
    """Have a failing subscription tried again now."""
    access.retry_subscription(subscription, skip=body.skip)


@subscribing("DELETE", "/subscriptions/{subscription}", 204)
def drop_subscription(access: Access, subscription: str) -> None:
    """Forget a subscription that has left the code, so that pruning no longer keeps events for it."""
    access.drop_subscription(subscription)
