"""What the application gives for notices, and what it gets."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stagework.core.instance.actor import Actor
from stagework.engine.notices.templates import Templates
from stagework.engine.views import Instance
from stagework.errors import InvalidInput, suggest
from stagework.values.durations import parse_duration

Kind = Literal["task", "due", "comment", "finished", "incident"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Notice:
    """One message for one person. A digest is about all of `instances`, and its `instance` is the first of them."""

    kind: Kind
    to: Actor
    instance: Instance[Any]  # as its reader sees it
    subject: str  # one line
    text: str = field(repr=False)
    link: str | None
    html: str = field(repr=False)
    instances: tuple[str, ...] = field(repr=False)  # ids
    id: str = field(repr=False)  # the same if a crash has the notice sent again


class Notify:
    """Where notices go: `to` is a function of a `Notice`, an `smtp://` or `smtps://` URL, or one of Apprise's.

    `link` is the console's address. `sender` is the mail's From, and `templates` a directory of replacements.
    `remind` is how long before a deadline the first `due` notice goes, and times are written for `zone`.
    More than `digest` notices of one kind for one person at once become one. `timeout` is for each answer of a server.
    """

    def __init__(
        self,
        to: Callable[[Notice], Any] | str,
        link: str | None = None,
        *,
        sender: str | None = None,
        kinds: str | Iterable[str] = KINDS,
        templates: str | os.PathLike[str] | None = None,
        remind: timedelta | str | None = "1d",
        zone: str = "UTC",
        digest: int = 5,
        timeout: timedelta | str = "30s",
    ) -> None:
        # No message quotes `to`, since a URL may hold a password.
        if not (callable(to) or (isinstance(to, str) and "://" in to)):
            raise InvalidInput("Notify: `to` takes a function of a notice, or a URL such as smtp://mail.example.com.")
        if link is not None and not (isinstance(link, str) and re.fullmatch(r"https?://[^\s/?#][^\s?#]*", link)):
            raise InvalidInput("Notify: `link` takes the console's address, such as https://app.example.com/flows.")
        if type(digest) is not int or digest < 1:
            raise InvalidInput(f"Notify: `digest` must be a whole number above zero, not {digest!r}.")
        self.kinds = frozenset([kinds] if isinstance(kinds, str) else kinds)
        for kind in self.kinds.difference(KINDS):
            raise InvalidInput(f"Notify: there is no kind {kind!r}. {suggest(kind, KINDS)}")
        try:
            self.zone = ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
            raise InvalidInput(f"Notify: `zone` takes a name such as Europe/Berlin, not {zone!r}.") from None
        self.to, self.link, self.sender, self.digest = to, link and link.rstrip("/"), sender, digest
        self.remind = None if remind is None else _duration(remind, "remind")
        self.timeout = _duration(timeout, "timeout") / 1e6
        self.templates = Templates(templates, KINDS)


def _duration(given: timedelta | str, name: str) -> int:
    try:
        if (micros := parse_duration(given)) > 0:
            return micros
    except (ValueError, TypeError):
        pass
    raise InvalidInput(f"Notify: `{name}` takes a duration above zero, such as '30s' or '1d', not {given!r}.")
