"""Webhooks: subscriptions that post each event, signed as Standard Webhooks specifies."""

import hmac
import os
import re
import ssl
import time
import weakref
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlsplit

from msgspec import json

from stagework.core.reading import redaction
from stagework.definition import Retry, Workflow
from stagework.engine.application.subscriptions import DEFAULT_RETRY, Subscription
from stagework.engine.views import FeedEvent
from stagework.errors import StageworkError
from stagework.values.durations import parse_duration

MOST_READ = 64 << 10  # bytes of an answer, which is read only so that its connection can be used again


class WebhookRefused(StageworkError):
    """The receiver answered with a status other than 2xx."""

    code = "webhook-refused"


class Webhook(Subscription):
    """Posts each event to `url`, one at a time. Any answer but 2xx is a failure, and no redirect is followed.

    `secret` is `whsec_` and base64, or a list of such while it is being changed. `data(event)` replaces the body's
    `data`. `timeout` bounds a whole request, unless `retry` has a time limit.
    """

    def __init__(
        self,
        name: str,
        url: str,
        secret: str | Iterable[str],
        *,
        workflow: Workflow[Any] | str | Iterable[Workflow[Any] | str] | None = None,
        causes: str | Iterable[str] | None = None,
        retry: Retry | int = DEFAULT_RETRY,
        timeout: timedelta | str = "15s",
        headers: Mapping[str, str] | None = None,
        data: Callable[[FeedEvent], Any] | None = None,
    ) -> None:
        super().__init__(name, self._post, workflow=workflow, causes=causes, retry=retry)
        self.retry = self._checked_retry(replace(self.retry, time_limit=self.retry.time_limit or timeout))
        self._timeout = parse_duration(self.retry.time_limit) / 1e6
        self._url = self._checked_url(url)
        secrets = list(secret) if isinstance(secret, Iterable) and not isinstance(secret, str) else [secret]
        self._keys = [self._key(one) for one in secrets or [""]]
        self._headers = self._checked_headers(headers or {})
        if data is not None and not callable(data):
            raise self._invalid("`data` takes a function of an event.")
        self._data, self.sees_hidden_fields = data or _without_internals, data is not None
        self._idle: dict[int, HTTPConnection] = {}  # by process
        weakref.finalize(self, _close_all, self._idle)

    # No message quotes the address, a header or the secret, since each may be a credential.

    def _checked_url(self, url: object) -> SplitResult:
        with suppress(ValueError):
            parts = urlsplit(url if isinstance(url, str) and re.fullmatch(r"[!-~]+", url) else "")
            if parts.username is not None:
                raise self._invalid("Give credentials in `headers`, not in `url`.")
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return parts
        raise self._invalid("`url` takes an address in ASCII, such as 'https://example.com/hooks'.")

    def _key(self, secret: object) -> bytes:
        with suppress(ValueError):
            text = secret.removeprefix("whsec_").rstrip("=") if isinstance(secret, str) else ""
            if key := b64decode(text + "=" * (-len(text) % 4), validate=True):
                return key
        raise self._invalid("`secret` takes 'whsec_' and then base64, such as `openssl rand -base64 32` prints.")

    def _checked_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        if not isinstance(headers, Mapping) or not all(
            isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9_-]+:[ -~]*", f"{name}:{value}")
            for name, value in headers.items()
        ):
            raise self._invalid("`headers` takes a dict of names and values, each one line of ASCII.")
        return {"user-agent": "Stagework"} | {name.lower(): value for name, value in headers.items()}

    def _post(self, event: FeedEvent) -> None:
        body = json.encode({"type": f"instance.{event.cause}", "timestamp": event.at, "data": self._data(event)})
        timestamp = str(int(time.time()))  # the receiver compares it with its own clock, so never the engine's
        signed = f"{event.id}.{timestamp}.".encode() + body
        signatures = [f"v1,{b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in self._keys]
        headers = self._headers | {
            "content-type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(signatures),
        }
        status = None
        if idle := self._idle.pop(os.getpid(), None):
            with suppress(ConnectionError, ssl.SSLError, HTTPException):  # it has been closed, or has stray bytes
                status = self._exchange(idle, body, headers)
        status = status or self._exchange(self._connect(), body, headers)
        if not 200 <= status < 300:
            remedy = " Redirects are not followed, so give the final address." if 300 <= status < 400 else ""
            raise WebhookRefused(f"{self._url.hostname} answered with status {status}.{remedy}")

    def _connect(self) -> HTTPConnection:
        if self._url.scheme == "https":
            return HTTPSConnection(self._url.netloc, timeout=self._timeout, context=self._tls)
        return HTTPConnection(self._url.netloc, timeout=self._timeout)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _exchange(self, connection: HTTPConnection, body: bytes, headers: dict[str, str]) -> int:
        """Post the body. Returns the answer's status, and keeps the connection for the next request if it can."""
        url, is_kept = self._url, False
        try:
            connection.request("POST", (url.path or "/") + (f"?{url.query}" if url.query else ""), body, headers)
            with connection.getresponse() as response:
                if response.length is not None and response.length <= MOST_READ:
                    with suppress(OSError, HTTPException):  # the status counts, even if the body is cut short
                        response.read()
                        is_kept = self._idle.setdefault(os.getpid(), connection) is connection
                return response.status
        finally:
            if not is_kept:
                connection.close()


def _without_internals(event: FeedEvent) -> dict[str, Any]:
    """The receiver is another system, so it gets no exception's text, no context and no effect's outputs."""
    note, why = redaction.note(event.cause, event.note, event.why)
    input = event.input if redaction.PUBLIC_CAUSES.get(event.cause) else {}
    error = redaction.event_failure(event.cause, event.error)
    return replace(event, error=error, input=input, note=note, why=why).to_dict()


def _close_all(connections: dict[int, HTTPConnection]) -> None:
    for connection in connections.values():
        connection.close()
