"""What a transaction has decided and not yet written. The rows follow from comparing states."""

from collections import defaultdict
from collections.abc import Callable

from stagework.core.lookups import key
from stagework.core.outcomes import job_key
from stagework.core.state import Job, State
from stagework.core.turn import Turn
from stagework.store import batches, rows
from stagework.store.batches import Batch, Row
from stagework.store.dialects import Writes
from stagework.store.transaction import Transaction

ALONE = "#alone"  # the lane of jobs that a worker has died holding
SOON = 5_000_000  # a later wake-up is found by polling in time

Lease = tuple[int, str]  # its end, and the worker
Taker = Callable[[State, Job], Lease | None]


def lane_of(job: Job) -> str:
    return job.place + ALONE if job.losses else job.place


class Ledger:
    def __init__(self, states: dict[str, State]) -> None:
        """`states` are the workspace's own. Sealing notes in each how it is stored, for whatever changes it next."""
        self._states = states
        self.changed: dict[str, State | None] = {}  # as stored
        self.dequeued: set[str] = set()  # jobs whose rows this transaction has deleted
        self.keys: list[Row] = []
        self._sealed: list[tuple[Writes, bool]] = []
        self._events: list[Row] = []
        self._took_part: set[Row] = set()
        self._tallies: dict[tuple[str, str, str], list[int]] = defaultdict(lambda: [0, 0, 0])

    def supersede(self, before: State) -> None:
        """Note that a changed copy has taken this state's place."""
        self.changed.setdefault(before.id, before if before.stage else None)

    def add(self, turn: Turn) -> None:
        state = turn.state
        self.supersede(turn.before)
        for event in turn.events:
            self._events.append(rows.event_row(state.id, event))
            if event.actor and event.actor["kind"] != "system":
                self._took_part.add((key("actor", event.actor["id"]), 0, state.id))
        for stage, spent in turn.stays:
            tally = self._tallies[state.workflow, stage, "running"]
            tally[1] += 1
            tally[2] += spent // 1000

    async def write(self, transaction: Transaction) -> None:
        sealed, self._sealed = self._sealed, []
        for writes, notify in sealed:
            await transaction.write(writes, notify)

    def seal(self, now: int, take: Taker | None = None) -> None:
        """Turn what is decided into rows. `take` may lease a new job to the worker whose commit creates it."""
        if not (self.changed or self.keys):
            return
        writes: dict[Batch, list[Row]] = {batch: [] for batch in ORDER}
        notify = False
        for id, stored in self.changed.items():
            state = self._states[id]
            fields, bulk = rows.stored_fields(state, stored)
            if bulk:
                writes[batches.PUT_BULK].append((state.id, bulk))
            elif stored and stored.bulky and not state.bulky:
                writes[batches.DROP_BULK].append((state.id,))
            if stored is None:
                writes[batches.ADD_INSTANCES].append(rows.new_row(state, fields))
            else:
                state.serial = stored.serial + 1
                writes[batches.UPDATE_INSTANCES].append(rows.changed_row(state, fields))
            if stored is None or stored.stage != state.stage or stored.status != state.status:
                self._tallies[state.workflow, state.stage, state.status][0] += 1
                if stored:
                    self._tallies[state.workflow, stored.stage, stored.status][0] -= 1
            old = stored or _NOTHING
            if old.jobs is not state.jobs:
                notify |= self._requeue(writes, old, state, take)
            if old.lookups != state.lookups:
                was, are = set(old.lookups), set(state.lookups)
                writes[batches.DROP_LOOKUPS] += [(*entry, state.id) for entry in was - are]
                writes[batches.ADD_LOOKUPS] += [(*entry, state.id) for entry in are - was]
            notify |= state.wake_at is not None and state.wake_at != old.wake_at and state.wake_at < now + SOON
        writes[batches.ADD_EVENTS] = self._events
        writes[batches.ADD_LOOKUPS] += self._took_part
        writes[batches.ADD_KEYS] = self.keys
        writes[batches.ADD_TALLIES] = [(*bucket, *tally) for bucket, tally in self._tallies.items() if any(tally)]
        self.changed, self.keys, self._events, self._took_part = {}, [], [], set()
        self._tallies.clear()
        self._sealed.append((list(writes.items()), notify))

    def _requeue(self, writes: dict[Batch, list[Row]], old: State, state: State, take: Taker | None) -> bool:
        """Returns whether there is a new job for any worker to claim."""
        queued = {job.number: job for job in old.jobs if job.due_at is not None}
        unclaimed = False
        for job in state.jobs:
            if job.due_at is None or (earlier := queued.pop(job.number, None)) is job:
                continue
            id = job_key(state.id, job.number)
            if earlier and earlier.due_at == job.due_at and id not in self.dequeued:
                writes[batches.REROUTE_JOBS].append((lane_of(job), id))  # a migration: its holder keeps it
                continue
            lease = take(state, job) if take else None
            writes[batches.PUT_JOBS].append((id, state.id, lane_of(job), *(lease or (job.due_at, None))))
            self.dequeued.discard(id)
            unclaimed |= lease is None
        for number in queued:
            if (id := job_key(state.id, number)) not in self.dequeued:
                writes[batches.DROP_JOBS].append((id,))
        return unclaimed


_NOTHING = State()
ORDER = (
    batches.ADD_INSTANCES,
    batches.UPDATE_INSTANCES,
    batches.PUT_BULK,
    batches.DROP_BULK,
    batches.ADD_EVENTS,
    batches.DROP_JOBS,
    batches.PUT_JOBS,
    batches.REROUTE_JOBS,
    batches.DROP_LOOKUPS,
    batches.ADD_LOOKUPS,
    batches.ADD_KEYS,
    batches.ADD_TALLIES,
)
