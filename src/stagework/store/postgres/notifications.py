"""Hearing of new work through LISTEN."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from stagework.store.database import Watch
from stagework.store.postgres.server import Server
from stagework.store.queue_heads import QueueHeads


class Notifications(Watch):
    def __init__(
        self,
        server: Server,
        apart: dict[str, Any] | None,
        channel: str | None,
        topic: str,
        wake: Callable[[], None],
        heads: QueueHeads,
    ) -> None:
        """`apart` has the parameters of a way round the pooler. Without a `channel`, nothing is ever heard."""
        self._server, self._apart, self._channel, self._wake = server, apart, channel, wake
        self._topic, self._heads = topic, heads
        self._began: deque[int] = deque()  # when each transaction began that has been heard of since `changed`
        self._heard, self._closed = threading.Event(), threading.Event()
        if channel:
            threading.Thread(target=self._run, name="stagework-listener", daemon=True).start()

    def _run(self) -> None:
        while not self._closed.is_set():
            if self._apart or self._server.direct:  # a pooler would pass our LISTEN on to its next client
                with suppress(psycopg.Error):
                    self._listen(self._apart or self._server.parameters)
            self._closed.wait(0.5)

    def _listen(self, parameters: dict[str, Any]) -> None:
        with psycopg.connect(**parameters, autocommit=True) as connection:
            generation = self._server.generation  # it changes when the primary may have moved
            connection.execute(f'listen "{self._channel}"')
            self._hear()  # whatever was committed while nobody listened
            while not self._closed.is_set() and generation == self._server.generation:
                for notification in connection.notifies(timeout=0.5):
                    topic, _, began = notification.payload.partition("@")
                    if topic == self._topic:
                        if began.isdecimal():
                            self._began.append(int(began))
                        self._hear()

    def _hear(self) -> None:
        if not self._heard.is_set():
            self._heard.set()
            self._wake()

    def changed(self) -> bool:
        if heard := self._heard.is_set():
            self._heard.clear()
        if self._began:  # here, and not on hearing, since a look that is under way would move the heads on again
            self._heads.reach_back(min(self._began.popleft() for _ in range(len(self._began))))
        return heard

    def pause(self, *, is_idle: bool = False) -> float:
        return float("inf")

    def close(self) -> None:
        self._closed.set()
