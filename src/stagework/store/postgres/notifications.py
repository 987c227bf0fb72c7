"""Hearing of new work through LISTEN."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from stagework.store.database import Watch


class Notifications(Watch):
    def __init__(self, where: Callable[[], dict[str, Any] | None], channel: str, wake: Callable[[], None]) -> None:
        """`where` gives the connection's parameters, or None while there is nowhere to listen."""
        self._where, self._channel, self._wake = where, channel, wake
        self._heard, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="stagework-listener", daemon=True).start()

    def _run(self) -> None:
        while not self._closed.is_set():
            if parameters := self._where():
                with suppress(psycopg.Error):
                    self._listen(parameters)
            self._closed.wait(0.5)

    def _listen(self, parameters: dict[str, Any]) -> None:
        with psycopg.connect(**parameters, autocommit=True) as connection:
            connection.execute(f'listen "{self._channel}"')
            self._hear()  # whatever was committed while nobody listened
            while not self._closed.is_set():
                for _ in connection.notifies(timeout=0.5):
                    self._hear()

    def _hear(self) -> None:
        if not self._heard.is_set():
            self._heard.set()
            self._wake()

    def changed(self) -> bool:
        if heard := self._heard.is_set():
            self._heard.clear()
        return heard

    def pause(self) -> float:
        return float("inf")

    def close(self) -> None:
        self._closed.set()
