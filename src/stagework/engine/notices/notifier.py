"""The subscription that sends notices.

When a call fails, the feed gives the same events again. What has been sent is therefore remembered, in this process,
until the subscription has got past it. Another worker that takes over may repeat those notices, and loses none.
"""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

from msgspec import json

from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import Reach, reaches
from stagework.definition import Retry
from stagework.engine.application.names import Names
from stagework.engine.application.subscriptions import Period, Subscription
from stagework.engine.calls.scanning import read
from stagework.engine.notices.channels import ChannelDown, Undeliverable, channel_of
from stagework.engine.notices.composing import CHANNEL, LISTED, Composer
from stagework.engine.notices.newcomers import Newcomers
from stagework.engine.notices.news import News, NewsFinder
from stagework.engine.notices.notify import Kind, Notify
from stagework.engine.notices.recipients import Recipients
from stagework.engine.runtime import Runtime, complete
from stagework.errors import InvalidInput, RetryLater
from stagework.store.queries.feed import StoredFeedEvent
from stagework.store.queries.instances import BATCH_BYTES
from stagework.store.queries.subscriptions import NOTICES

log = logging.getLogger("stagework")

BATCH = 20_000  # events
RETRY = Retry(1_000_000, delay="1s", max_delay="30s")
MINUTE = 60_000_000
MOST_A_MINUTE = 20  # messages for one person, after which theirs gather for a minute at a time
MOST_TRIES = 30  # for a person whose notices fail while others' are delivered; about a quarter of an hour


_Reader = tuple[str, Reach]  # an id and its tenant, since two tenants' people may share an id


def _reader(person: Actor) -> _Reader:
    return person.id, person.tenant


class _Key(NamedTuple):
    """What makes two pieces of news the same."""

    reader: str
    kind: Kind
    instance: str
    activity: str | None
    moment: int  # a comment's `seq`, or the instant of a reminder


_Told = tuple[_Key, str]  # with the id of the person whom it is for, since the reader may be a shared channel


@dataclass(slots=True)
class _Pile:
    """One reader's news of one kind. Only the first few are kept whole, since the rest can only be in a digest."""

    reader: Actor
    entries: dict[_Key, dict[str, Actor]] = field(default_factory=dict)  # each with whom it is for
    first: dict[_Key, News] = field(default_factory=dict)
    seqs: dict[_Key, tuple[int, int]] = field(default_factory=dict)  # for a notice's id, and of the instance as read


_Piles = dict[tuple[_Reader, Kind], _Pile]


@dataclass(slots=True)
class _Pace:
    """How many messages a reader has had lately."""

    since: int
    sent: int = 0
    is_holding: bool = False  # some have been kept back


class Notifier(Subscription):
    takes_entries = True

    def __init__(self, notify: Notify) -> None:
        if not isinstance(notify, Notify):
            to = "your_function" if callable(notify) else "'smtp://mail.example.com'"
            raise InvalidInput(f"`notify` takes a Notify, as in Notify({to}, link='https://…').")
        super().__init__(NOTICES, cast(Any, self.call), batch=BATCH, retry=RETRY)
        self.period = MINUTE if notify.kinds & {"task", "due"} else None
        self._notify, self._channel = notify, channel_of(notify)
        self._told: dict[_Told, int] = {}  # the instance's `seq` when each was sent
        self._told_earlier: set[_Told] = set()  # those of them that were there a minute ago
        self._is_held_up = False  # whether the last batch of events is to come again
        self._paces: dict[tuple[_Reader, Kind], _Pace] = {}
        self._failures: dict[_Reader, tuple[int, int]] = {}  # tries in a row, and `_delivered` at the first
        self._delivered = 0

    def call(self, runtime: Any, given: list[StoredFeedEvent] | Period) -> None:
        complete(self._tell(replace(runtime, awaits=False), given))  # it is on a thread, where it may block

    async def _tell(self, runtime: Runtime, given: list[StoredFeedEvent] | Period) -> None:
        recipients, kinds, piles = Recipients(runtime), self._notify.kinds, _Piles()
        finder, newcomers = NewsFinder(runtime, kinds, recipients), Newcomers(runtime, recipients)
        if not isinstance(given, Period):
            self._is_held_up = True  # until this batch is through
            await self._sort(finder.from_events(given), piles)
        elif "due" in kinds:
            await self._sort(finder.from_time(given, self._notify.remind), piles)
        if "task" in kinds:
            await self._sort(finder.for_newcomers(await newcomers.find(everywhere=isinstance(given, Period))), piles)
        if piles:
            may_hold = not isinstance(given, Period) and _could_grow(given)
            now = await read(runtime, None, runtime.now)
            names = cache(partial(_names_in, runtime, recipients))
            with closing(self._channel):
                await self._send_all(runtime, Composer(runtime, self._notify, names, now), piles, now, may_hold)
        await newcomers.store()
        self._forget(given)

    async def _sort(self, pages: AsyncIterator[list[News]], piles: _Piles) -> None:
        """Add to the piles the news that has not been sent yet."""
        async for page in pages:
            for news in page:
                reader, seq = CHANNEL if self._channel.is_shared else news.to, news.event.seq if news.event else 0
                moment = seq if news.kind == "comment" else news.reminder_at
                key = _Key(reader.id, news.kind, news.state.id, news.activity, moment)
                if self._told.get((key, news.to.id), -1) >= seq:
                    continue
                name = _reader(reader), news.kind
                pile = piles.get(name) or piles.setdefault(name, _Pile(reader))
                pile.entries.setdefault(key, {})[news.to.id] = news.to
                is_newcomers = news.kind == "task" and not news.event  # no event tells their tasks apart
                pile.seqs[key] = news.state.seq if is_newcomers else seq, news.state.seq
                if len(pile.first) < max(LISTED, self._notify.digest):
                    pile.first.setdefault(key, news)

    async def _send_all(self, runtime: Runtime, composer: Composer, piles: _Piles, now: int, may_hold: bool) -> None:
        """Everyone is tried before anything is raised, so that one person's trouble keeps nobody else's notice back."""
        failure: Exception | None = None
        waits = []
        for name, pile in piles.items():
            pace = self._pace(name, now)
            if may_hold and pace.sent >= MOST_A_MINUTE:
                pace.is_holding = True
                waits.append(pace.since + MINUTE - now)
                continue
            for keys in self._messages(pile):
                if error := await self._send(runtime, composer, pile, keys):
                    failure = error
                    break
                # While a flood lasts, each minute's digest fills that minute.
                pace.sent += len(keys) if pace.is_holding else 1
            pace.is_holding = False
        self._paces = {name: one for name, one in self._paces.items() if one.is_holding or now < one.since + MINUTE}
        if failure:
            raise failure
        if waits:
            raise RetryLater(f"{-(-min(waits) // 1_000_000)}s")

    def _pace(self, name: tuple[_Reader, Kind], now: int) -> _Pace:
        pace = self._paces.setdefault(name, _Pace(now))
        if now >= pace.since + MINUTE:
            pace.since, pace.sent = now, 0
        return pace

    def _messages(self, pile: _Pile) -> Iterator[list[_Key]]:
        keys = list(pile.entries)
        return iter([keys] if len(keys) > self._notify.digest else [[key] for key in keys])

    async def _send(self, runtime: Runtime, composer: Composer, pile: _Pile, keys: list[_Key]) -> Exception | None:
        """Send one message. Returns its error, if it is to be tried again."""
        reader = pile.reader
        people = {id: person for key in keys for id, person in pile.entries[key].items()}
        first = [pile.first[key] for key in keys if key in pile.first]
        identity = repr([(*key, pile.seqs[key][0]) for key in keys])
        try:
            notice = composer.notice(reader, first, [key.instance for key in keys], identity, list(people.values()))
            await runtime.resolve(self._channel.send(notice))
            self._delivered += 1
        except ChannelDown:
            raise
        except Undeliverable as refusal:
            log.warning("A notice for %r was not sent. %s", reader.id, refusal.message)
        except Exception as error:
            tries, delivered = self._failures.get(_reader(reader), (0, self._delivered))
            # If nothing else has been delivered either, the fault is the channel's, and no notice is given up for that.
            if tries + 1 < MOST_TRIES or delivered == self._delivered:
                self._failures[_reader(reader)] = tries + 1, delivered
                return error
            log.warning(
                "A notice for %r was given up after %d tries, with %s.", reader.id, tries + 1, type(error).__name__
            )
        self._failures.pop(_reader(reader), None)
        for key in keys:
            self._told |= {(key, id): pile.seqs[key][1] for id in pile.entries[key]}
        return None

    def _forget(self, given: list[StoredFeedEvent] | Period) -> None:
        """Keep only what was sent of instances that were read ahead of the feed, whose later events would repeat it."""
        if isinstance(given, Period):
            passed = () if self._is_held_up else self._told_earlier  # the feed has had a minute to get past those
            self._told = {one: seq for one, seq in self._told.items() if one[0].kind != "due" and one not in passed}
            self._told_earlier = set(self._told)
            return
        self._is_held_up = False
        reached: dict[str, float] = defaultdict(int)
        for entry in given:
            reached[entry.instance] = entry.event.seq
        self._told = {
            (key, id): seq for (key, id), seq in self._told.items() if seq > reached[key.instance] or key.kind == "due"
        }


def _names_in(runtime: Runtime, recipients: Recipients, tenant: str | None) -> Names:
    """The directory is asked by id alone, so it may answer with another tenant's person."""

    def person(id: str) -> Actor | None:
        found = complete(recipients.get(id))
        return found if found and reaches(found.tenant, tenant) else None

    return Names(person, lambda text: [], title=runtime.record_title)


def _could_grow(batch: list[StoredFeedEvent]) -> bool:
    """A batch that fills a read of the feed gathers nothing by waiting, and would only keep the rest back."""
    return len(batch) < BATCH and len(json.encode([entry.event for entry in batch])) < BATCH_BYTES
