"""The instances that one transaction has read, as it has changed them so far."""

from operator import is_

from stagework.core.state import State
from stagework.engine.commit.ledger import Ledger, Taker
from stagework.engine.runtime import Runtime
from stagework.store.batches import Row
from stagework.store.rows import BULK, FIELDS, to_state
from stagework.store.transaction import Transaction

EVERYTHING = 1 << 62  # as a limit
RECENT_PARENTS = 8
STRIDE = 128  # instances


class NeedsTransaction(Exception):
    """A rehearsal can go no further."""


class Workspace:
    def __init__(self, runtime: Runtime, transaction: Transaction | None, now: int) -> None:
        """Without a transaction it is a rehearsal."""
        self.runtime, self._transaction, self.now = runtime, transaction, now
        self.programs = runtime.catalog.programs
        self.states: dict[str, State] = {}
        self.ledger = Ledger(self.states)
        self.born: dict[str, list[str]] = {}  # the children that this transaction has started, by parent

    @property
    def transaction(self) -> Transaction:
        if self._transaction is None:
            raise NeedsTransaction
        return self._transaction

    async def tell_time(self) -> None:
        self.now = await self.runtime.now(self.transaction)

    async def decode(self, rows: list[Row]) -> list[State]:
        states = [self._decode_large(row) if row[BULK] else to_state(row) for row in rows]
        await self.runtime.catalog.load(self.transaction, {state.version for state in states})
        return states

    def _decode_large(self, row: Row) -> State:
        """A parent is loaded whenever a child changes, and its fields often hold a row for each of them."""
        recent = self.runtime.decoded
        text, fields = recent.get(row[0], (None, None))
        state = to_state(row, fields if text == (row[FIELDS], row[BULK]) else None)
        if state.child_groups and state.fields is not fields:
            if len(recent) >= RECENT_PARENTS:
                recent.clear()
            recent[state.id] = (row[FIELDS], row[BULK]), state.fields
        return state

    async def read(self, ids: list[str]) -> list[State]:
        """Those of the instances that exist, in this order. To change one, its family must be locked."""
        if missing := [id for id in ids if id not in self.states]:
            for state in await self.decode(await self.transaction.query("instances", ids=missing)):
                self.states[state.id] = state
        return [self.states[id] for id in ids if id in self.states]

    async def lock(self, ids: list[str]) -> None:
        """Once for a transaction, so that all locks are taken in one order."""
        rows = await self.transaction.query("lock_families", ids=ids)
        for row, state in zip(rows, await self.decode(rows), strict=True):
            if row[BULK] or not state.bulky:
                self.states[state.id] = state
            else:
                self.states.pop(state.id, None)
        await self.read(ids)

    async def lock_known(self, known: dict[str, State], waits: bool = True) -> set[str]:
        """As `lock`, but one that nobody has written since it was read is not loaded again.

        Unless it `waits`, it returns those that someone else's transaction holds up.
        """
        single = self.runtime.database.single_writer
        waits, ids = waits or single, list(known if single else {state.root for state in known.values()})
        serials = dict[str, int](
            await self.transaction.query("lock_serials" if waits else "lock_free_serials", ids=ids)
        )
        self.states |= {id: state for id, state in known.items() if serials.get(id) == state.serial}
        states = await self.read([id for id in known if id not in self.states])
        return set() if waits else {state.id for state in states if state.root not in serials}

    def finds(self, known: dict[str, State]) -> bool:
        """Whether `lock_known` found them all unchanged."""
        return all(map(is_, map(self.states.get, known), known.values()))

    async def ancestors(self, state: State) -> list[State]:
        return await self.read(list(state.link.ancestors)) if state.link else []

    async def children(self, state: State) -> list[State]:
        """It does not flush: a decision may ask while a savepoint is open, which would take others' rows with it."""
        rows = await self.transaction.query("children", parent=state.id, after="", limit=EVERYTHING)
        return await self.read(list(dict.fromkeys([*(id for (id,) in rows), *self.born.get(state.id, ())])))

    async def keep_up(self, take: Taker | None = None) -> None:
        """Between the members of a batch: write what has gathered. PostgreSQL works on it while we decide the rest."""
        if len(self.ledger.changed) >= STRIDE:
            await self.flush(take)
            if self._transaction:
                await self._transaction.dispatch()

    async def flush(self, take: Taker | None = None) -> None:
        if self._transaction is None:
            self.ledger.seal(self.now, take)
        elif self._transaction.writable:
            self.ledger.seal(self.now, take)
            await self.ledger.write(self._transaction)
