"""The rows that a transaction has yet to write. They follow from comparing each state with the stored one."""

from collections.abc import Callable

from stagework.core.fields.files import gained_files
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Job, State, UniqueValue
from stagework.core.instance.turn import Turn
from stagework.core.lookups import key
from stagework.core.operations.outcomes import job_key
from stagework.core.search.indexes import indexed_value
from stagework.engine.catalog import Catalog
from stagework.engine.limits import key_of
from stagework.store.lanes import lane_of
from stagework.store.queries import Writes, files
from stagework.store.transaction import Transaction
from stagework.values.files import File

SOON = 5_000_000  # a later wake-up is found by polling in time


NewLease = tuple[int, str]  # its end and its worker; it is taken in the commit that queues its job
Leaser = Callable[[State, Job, str, str], NewLease | None]  # also given the job's id and its lane

_UNSTORED = State()
_IN_OWN_NAME = (Cause.SEND, Cause.ACTION, Cause.VOTE)  # a waiting message keeps its sender, whoever's call lets it in


class PendingWrites:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.stored: dict[str, State] = {}  # each instance as the database has it, once these rows are written
        self.dequeued: set[str] = set()  # jobs whose rows this transaction has deleted
        self.keys: list[tuple[str, str, str, UniqueValue | None]] = []  # idempotency keys, for `Writes.add_request`
        self._files: list[tuple[State, File]] = []
        self._reached: set[tuple[str, str]] = set()  # the actors and instances that `_takes_part` has let through
        self._parts: list[Writes] = []  # no row changes twice in one part

    def add(self, states: list[State], turns: list[Turn], now: int, leaser: Leaser | None) -> None:
        """Encode the rows for these changed states, and for the turns that changed them."""
        self._parts.append(writes := Writes())
        for state in states:
            stored = self.stored.get(state.id)
            self.stored[state.id] = state
            writes.put_instance(state, stored)
            old = stored or _UNSTORED
            if old.jobs is not state.jobs or (state.jobs and old.fields is not state.fields):
                self._requeue(writes, old, state, leaser)
            if stored is None and len(self._catalog.indexes.get(state.workflow, ())) > 1:
                self._index_new(writes, state)
            elif old.fields is not state.fields or old.version != state.version:
                writes.mark_changed(state)  # whichever field it is, since newer code may have an index on it
            if old.lookups != state.lookups:
                _reindex(writes, old, state)
            if old.unique != state.unique:
                _exchange_values(writes, old, state)
            if state.wake_at is not None and state.wake_at != old.wake_at and state.wake_at < now + SOON:
                writes.notify = True
        took_part: dict[tuple[str, str], State] = {}
        for turn in turns:
            id = turn.state.id
            for event in turn.events:
                writes.add_event(id, event)
                if event.actor and event.actor["kind"] != "system" and event.cause != Cause.COMMENT:
                    is_alone = not (turn.is_indirect or turn.paused or turn.state.link)
                    if is_alone or self._takes_part(event.actor["id"], turn, event.cause):
                        took_part[event.actor["id"], id] = turn.state
                if event.on_behalf_of:
                    took_part[event.on_behalf_of, id] = turn.state
            if turn.program.has_files:
                self._files += [(turn.state, file) for file in gained_files(turn).values()]
            for stage, spent in turn.stays:
                writes.add_stay(turn.state, stage, spent)
            if turn.received:
                _note_received(writes, turn)
        for (actor, _), state in took_part.items():
            writes.add_lookup(key("actor", actor), 0, state)

    def _takes_part(self, actor: str, turn: Turn, cause: str) -> bool:
        """Whether an event in a family makes its actor see the instance from now on.

        A call leaves its actor's name on all that follows from it. That counts in the children that it starts, and
        between a parent and its branches. Any other relative may hold what the actor must not read.
        """
        id, link = turn.state.id, turn.state.link
        parent = link.ancestors[-1] if link and (link.is_branch or cause == Cause.START) else id
        if turn.is_indirect and self._reached.isdisjoint([(actor, id), (actor, parent)]):
            return cause in _IN_OWN_NAME
        self._reached.add((actor, id))
        if link and link.is_branch:
            self._reached.add((actor, parent))
        return True

    async def send(self, transaction: Transaction) -> None:
        parts, self._parts = self._parts, []
        if self.keys:
            parts = parts or [Writes()]
            for used in self.keys:
                parts[-1].add_request(*used)
            self.keys = []
        for writes in parts:
            await writes.send(transaction)
        gained, self._files = self._files, []
        for state, file in gained:
            await files.add(transaction, state, file)

    def _index_new(self, writes: Writes, state: State) -> None:
        """A workflow that declares an index is there to be searched, so its starts do not leave that to workers."""
        names, graph = self._catalog.indexes[state.workflow], self._catalog.programs[state.version].graph
        for name in names:
            writes.change_indexed(state, name, None, indexed_value(graph, state, name))
        writes.change_coverage(state, set(), {names})

    def _requeue(self, writes: Writes, old: State, state: State, leaser: Leaser | None) -> None:
        queued = {}
        for job in old.jobs:
            if job.due_at is not None:
                queued[job.number] = job
        for job in state.jobs:
            if job.due_at is None:
                continue
            earlier = queued.pop(job.number, None)
            if earlier is job and old.fitting_code == state.fitting_code and not self._changes_key(old, state, job):
                continue
            id, lane = job_key(state.id, job.number), lane_of(state, job)
            if earlier and earlier.due_at == job.due_at and id not in self.dequeued:
                writes.reroute_job(id, lane)  # a migration, or out of its former key's queue. Its holder keeps it
                writes.notify = True
                continue
            self.dequeued.discard(id)
            if leaser and (lease := leaser(state, job, id, lane)):
                until, worker = lease
                writes.put_job(id, state.id, lane, until, worker)
            else:
                writes.put_job(id, state.id, lane, job.due_at)
                writes.notify = True
        for number in queued:
            if (id := job_key(state.id, number)) not in self.dequeued:
                writes.drop_job(id)

    def _changes_key(self, old: State, state: State, job: Job) -> bool:
        """Whether a job now counts against another key of a limit."""
        limits = self._catalog.limits_for(state).get(job.place, ()) if old.fields is not state.fields else ()
        return any(key_of(limit, old, job) != key_of(limit, state, job) for limit in limits)


def _reindex(writes: Writes, old: State, state: State) -> None:
    former, present = set(old.lookups), set(state.lookups)
    for name, rank in former - present:
        writes.drop_lookup(name, rank, state)
    for name, rank in present - former:
        writes.add_lookup(name, rank, state)


def _exchange_values(writes: Writes, old: State, state: State) -> None:
    former, present = set(old.unique_values()), set(state.unique_values())
    for value in former - present:
        writes.release_value(value)
    for value in present - former:
        writes.take_value(value, state.id)


def _note_received(writes: Writes, turn: Turn) -> None:
    for value, messages in turn.received:
        writes.drop_unmatched(value)
        if value.field:
            writes.release_value(value)  # unless an instance still has it
        for one in messages:
            if one.idempotency_key and one.digest:
                writes.add_request(turn.state.id, one.idempotency_key, one.digest, value)
