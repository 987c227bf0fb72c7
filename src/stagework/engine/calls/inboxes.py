"""An actor's inboxes (their own, their roles' and everyone's), read as one list in the order of deadlines."""

from stagework.core import tasks
from stagework.core.actor import Actor
from stagework.core.lookups import key
from stagework.engine.commit.unit import Unit
from stagework.store import queries

Entry = tuple[int, str]  # a rank and an instance's id

EVERYONES = key("inbox", tasks.ANYONE)
MOST_ENTRIES = 500  # read from an inbox at a time
MOST_OWN = 2_000


class Inboxes:
    """With `involved`, an entry in everyone's inbox counts only if the actor took part in its instance."""

    def __init__(self, unit: Unit, actor: Actor, after: Entry, size: int, *, involved: bool) -> None:
        self._unit, self._after, self._size = unit, after, min(size, MOST_ENTRIES)
        self._involved = self._may_narrow = involved
        self._actor = key("actor", actor.id)
        self._keys = [key("inbox", box) for box in dict.fromkeys(tasks.inboxes(actor))]  # those with more to read
        self._own: list[Entry] = []  # what is left of the actor's share of everyone's inbox, once that has proved long

    @property
    def has_more(self) -> bool:
        return bool(self._keys or self._own)

    async def read(self) -> tuple[list[Entry], list[str]]:
        """The next entries, and the ids of those that count. Each read is longer than the last."""
        size = self._size
        if self._may_narrow and size == MOST_ENTRIES and EVERYONES in self._keys:
            await self._narrow()
        found = {"": self._own[:size]}
        for one in self._keys:
            found[one] = list(await queries.lookups.ranked(self._unit.transaction, one, self._after, size))
        entries = sorted({entry for rows in found.values() for entry in rows})[:size]
        last = self._after = entries[-1] if entries else self._after
        self._keys = [one for one in self._keys if (rows := found[one]) and (len(rows) == size or rows[-1] > last)]
        self._own = [entry for entry in self._own if entry > last]
        self._size = min(size * 4, MOST_ENTRIES)
        ids = [id for _, id in entries]
        return entries, await self._involving(ids, found) if self._involved else ids

    async def _narrow(self) -> None:
        """Find the actor's share from the instances that they took part in, if those are few enough to be quicker."""
        self._may_narrow = False
        ids = await queries.listings.looked_up(self._actor).page(self._unit.transaction, limit=MOST_OWN + 1)
        if len(ids) <= MOST_OWN:
            states = await self._unit.read(ids)
            share = ((rank, state.id) for state in states for box, rank in state.lookups if box == EVERYONES)
            self._own = sorted(entry for entry in share if entry > self._after)
            self._keys.remove(EVERYONES)

    async def _involving(self, ids: list[str], found: dict[str, list[Entry]]) -> list[str]:
        """Decided from the index, so that other people's instances are never read."""
        kept = {id for box, rows in found.items() if box != EVERYONES for _, id in rows}
        if rest := [id for id in ids if id not in kept]:
            kept |= await queries.lookups.among(self._unit.transaction, self._actor, rest)
        return [id for id in ids if id in kept]
