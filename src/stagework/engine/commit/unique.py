"""Finding out who holds a unique value, in such a way that the answer stays true until the commit.

Each value that an instance holds has a row in `keys`. A transaction that wants a value locks that row, and makes it if
there is none, so a rival waits. A sender whose `Match` fits nothing locks it too. So either the sender finds the
instance, or the commit that sets the value finds the message.
"""

from collections.abc import Iterable

from stagework.core import commands
from stagework.core.fields.unique import identities
from stagework.core.instance.facts import Holder
from stagework.core.instance.state import UniqueValue
from stagework.core.step import Stepper
from stagework.store import queries
from stagework.store.queries.keys import NOBODY, StoredKey, unique_name
from stagework.store.transaction import Transaction


class UniqueValues:
    """What one transaction has asked about unique values."""

    def __init__(self, transaction: Transaction, stepper: Stepper) -> None:
        self._transaction, self._stepper = transaction, stepper
        self._locked: set[UniqueValue] = set()
        self._read_ahead: dict[UniqueValue, StoredKey] = {}
        self.assumed: dict[UniqueValue, str] = {}  # the holders that a dry run would have stored by now

    async def lock_for_starts(self, starts: list[commands.Start]) -> None:
        """Lock all at once, and in one order, the values that a batch of starts will ask for."""
        graph = self._stepper.facts.programs[starts[0].version].graph
        given = ((start, one) for start in starts for one in identities(graph, start.fields).items())
        self._read_ahead = await self._rows({UniqueValue(graph.name, start.tenant, *one) for start, one in given})

    async def holder(self, question: Holder) -> str | None:
        value, family, changed = question.value, self._stepper.family, self._stepper.changed
        if (unwritten := family.holder(value)) in changed:
            return unwritten
        await self._transaction.rewind_runs(question.kept)  # a lock would go with a savepoint that is rolled back later
        row = self._read_ahead.pop(value, None) or (await self._rows([value])).get(value)
        if row and row.instance != NOBODY:
            return None if row.instance in changed else row.instance  # a changed one has given the value up
        if row and row.digest and self._transaction.writable and family.unmatched.get(value) != ():
            await self.load_messages(value, question.asking)
        assumed = self.assumed.get(value)
        return None if assumed == question.asking else assumed  # a batch that failed is tried again in parts

    async def load_messages(self, value: UniqueValue, instance: str) -> None:
        """Give the core the messages that wait for a locked value, less those that this instance has had already."""
        messages = await queries.unmatched.read(self._transaction, value.digest)
        keys = [(instance, one.idempotency_key) for one in messages if one.idempotency_key]
        used = await queries.keys.read(self._transaction, keys) if keys else {}
        fresh = [one if (instance, one.idempotency_key) not in used else one.expired() for one in messages]
        self._stepper.family.unmatched[value] = tuple(fresh)

    async def release_unused(self) -> None:
        """Delete the rows that were made only to be locked."""
        locked, self._locked, self._read_ahead = self._locked, set(), {}
        if unused := [unique_name(value) for value in locked if not self._stepper.family.holder(value)]:
            await queries.keys.drop_unused(self._transaction, unused)

    async def _rows(self, values: Iterable[UniqueValue]) -> dict[UniqueValue, StoredKey]:
        names = {unique_name(value): value for value in values}
        if self._transaction.writable:
            self._locked.update(names.values())
            self._transaction.note_read(names)
            await queries.keys.lock_all(self._transaction, list(names))
        return {names[name]: row for name, row in (await queries.keys.read(self._transaction, list(names))).items()}
