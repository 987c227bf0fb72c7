"""What the console keeps in a browser's cookies: a confirmation for the next page, and how far each case was read.

Neither gives any right. A cookie that cannot be read, or is another person's, counts for nothing.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256

import msgspec

from stagework.core.instance.actor import Actor

CONFIRMATION_COOKIE, SEEN_COOKIE = "stagework_done", "stagework_seen"
MOST_SEEN = 100  # cases, which keeps the cookie near a kilobyte


def digest(actor: Actor, *about: str) -> str:
    """Tells people who share a browser apart."""
    return sha256(repr((actor.id, actor.tenant, *about)).encode()).hexdigest()[:8]


class Confirmation(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a form has just done. It is shown once, since a reload may come when it is no longer so."""

    headline: str
    detail: str = ""
    case: str | None = None
    undo_etag: str | None = None  # binds Undo to this very move

    def encoded(self, actor: Actor) -> str:
        return digest(actor) + urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")

    @classmethod
    def decoded(cls, cookie: str, actor: Actor) -> "Confirmation | None":
        text = cookie.removeprefix(digest(actor))
        try:
            return msgspec.json.decode(urlsafe_b64decode(text + "=="), type=cls) if text != cookie else None
        except (ValueError, msgspec.DecodeError):
            return None


class Seen:
    """The number of the latest event that each person was shown, for the cases that they opened last."""

    def __init__(self, cookie: str, actor: Actor) -> None:
        entries = (entry for entry in cookie.split(".") if entry.isascii() and entry.isalnum() and len(entry) < 24)
        self._seqs = {entry[:8]: int(entry[8:]) for entry in entries if entry[8:].isdecimal()}
        self._actor = actor

    def get(self, id: str) -> int | None:
        return self._seqs.get(digest(self._actor, id))

    def with_case(self, id: str, seq: int) -> str:
        key = digest(self._actor, id)
        others = [f"{other}{number}" for other, number in self._seqs.items() if other != key]
        return ".".join([f"{key}{seq}", *others][:MOST_SEEN])
