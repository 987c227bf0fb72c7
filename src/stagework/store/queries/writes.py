"""Changes to many rows of many tables, gathered so that they reach the database together."""

from collections import defaultdict
from operator import add

from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import State, Storage, UniqueValue
from stagework.core.instance.tenants import labels_written
from stagework.core.search.indexes import index_id, terms_in
from stagework.store import batches, rows
from stagework.store.batches import Batch, Row
from stagework.store.queries import feed
from stagework.store.queries.confinement import labelled
from stagework.store.queries.guards import lock_for_guards
from stagework.store.queries.keys import matched_scope, of_tenant, unique_name
from stagework.store.queries.search_indexes import Coverage, coverage_text
from stagework.store.transaction import Transaction

# Where two batches may touch one key, this order decides. It also keeps the number of distinct statements small.
_ORDER = (
    batches.ADD_INSTANCES,
    batches.UPDATE_INSTANCES,
    batches.PUT_BULK,
    batches.DROP_BULK,
    batches.ADD_EVENTS,
    batches.ADD_ERASURES,
    batches.ADD_TO_FEED,
    batches.DROP_JOBS,
    batches.PUT_JOBS,
    batches.LEASE_JOBS,
    batches.REROUTE_JOBS,
    batches.DROP_LOOKUPS,
    batches.ADD_LOOKUPS,
    batches.DROP_SEARCH_VALUES,
    batches.PUT_SEARCH_VALUES,
    batches.DROP_SEARCH_TERMS,
    batches.ADD_SEARCH_TERMS,
    batches.DROP_COVERAGE,
    batches.ADD_COVERAGE,
    batches.ADD_KEYS,
    batches.PUT_KEYS,
    batches.DROP_KEYS,
    batches.DROP_UNMATCHED,
    batches.ADD_TALLIES,
)

_Bucket = tuple[str | None, str, str, str]  # a tenant, a workflow, a stage and a status
_Move = tuple[str | None, str, str, str, str, str]  # the same, and then the stage and the status that follow


class Writes:
    """Rows that are encoded and not yet sent. It needs no transaction until `send`. No row may be changed twice."""

    def __init__(self) -> None:
        self.notify = False  # whether workers should hear that there is work
        self._rows: defaultdict[Batch, list[Row]] = defaultdict(list)
        self._events = self._rows[batches.ADD_EVENTS]
        self._tallies: defaultdict[_Bucket, list[int]] = defaultdict(lambda: [0, 0, 0])  # instances, stays and ms
        self._moves: defaultdict[_Move, int] = defaultdict(int)  # counted apart, since a batch's moves are much alike
        self._erasures: list[Row] = []  # they begin as the rows of events do
        self._holders: dict[UniqueValue, str | None] = {}  # one instance may take a value that another gives up
        self._guarding: list[State] = []  # the instances whose guards come into force, or change

    def put_instance(self, state: State, stored: State | None) -> None:
        """Insert an instance, or update it from `stored`, and count it. It notes in `state` how that is stored."""
        if stored and stored.fields is state.fields:
            fields, state.storage = None, Storage(stored.storage.write_count + 1, stored.storage.bulky)
        else:
            fields, bulk, state.storage = rows.stored_fields(state, stored)
            if bulk:
                self._rows[batches.PUT_BULK].append((state.id, bulk))
            elif stored and stored.storage.bulky and not state.storage.bulky:
                self._rows[batches.DROP_BULK].append((state.id,))
        if state.visit.guards and (stored is None or _guards_of(stored) != _guards_of(state)):
            self._guarding.append(state)
        if stored is None:
            self._rows[batches.ADD_INSTANCES].append(rows.new_row(state, fields))
            self.count(state, 1)
            return
        self._rows[batches.UPDATE_INSTANCES].append(rows.changed_row(state, fields))
        self._moves[state.tenant, state.workflow, stored.stage, stored.status, state.stage, state.status] += 1

    def count(self, state: State, change: int) -> None:
        """Change the number of instances in this one's stage and status."""
        self._tallies[state.tenant, state.workflow, state.stage, state.status][0] += change

    def add_stay(self, state: State, stage: str, micros: int) -> None:
        """Count a visit to a stage that has ended."""
        tally = self._tallies[state.tenant, state.workflow, stage, "running"]
        tally[1] += 1
        tally[2] += micros // 1000

    def add_event(self, instance: str, event: StoredEvent) -> None:
        self._events.append(rows.event_row(instance, event))

    def add_erasure(self, state: State, event: StoredEvent) -> None:
        """Leave an event in the feed for an instance whose history is gone."""
        self._rows[batches.ADD_ERASURES].append(feed.erasure_row(state, event))
        self._erasures.append((state.id, event.seq, event.at))

    def put_job(self, id: str, instance: str, lane: str, due_at: int, worker: str | None = None) -> None:
        """Queue a job, in place of any with its id. With `worker`, `due_at` is the end of that worker's lease."""
        self._rows[batches.PUT_JOBS].append((id, instance, lane, due_at, worker))

    def lease_job(self, id: str, until: int, worker: str | None) -> None:
        """Give a job to a worker until then. With no worker, the job is put off until then."""
        self._rows[batches.LEASE_JOBS].append((until, worker, id))

    def reroute_job(self, id: str, lane: str) -> None:
        """Move a job to another lane. Its holder keeps it."""
        self._rows[batches.REROUTE_JOBS].append((lane, id))

    def drop_job(self, id: str) -> None:
        self._rows[batches.DROP_JOBS].append((id,))

    def add_lookup(self, key: str, rank: int, state: State) -> None:
        """An entry that exists already stays as it is."""
        for label in labels_written(state.tenant):
            self._rows[batches.ADD_LOOKUPS].append((labelled(key, label), rank, state.id))

    def drop_lookup(self, key: str, rank: int, state: State) -> None:
        for label in labels_written(state.tenant):
            self._rows[batches.DROP_LOOKUPS].append((labelled(key, label), rank, state.id))

    def mark_changed(self, state: State) -> None:
        """Note that the search indexes no longer say what is true of an instance."""
        for label in labels_written(state.tenant):
            self._rows[batches.ADD_COVERAGE].append((labelled(state.workflow, label), "", state.id))

    def change_coverage(self, state: State, old: set[Coverage], new: set[Coverage]) -> None:
        keys = [labelled(state.workflow, label) for label in labels_written(state.tenant)]
        for batch, coverages in (batches.DROP_COVERAGE, old - new), (batches.ADD_COVERAGE, new - old):
            self._rows[batch] += [(key, coverage_text(one), state.id) for key in keys for one in coverages]

    def change_indexed(self, state: State, name: str, old: str | None, new: str | None) -> None:
        """Replace what a search index holds of an instance. None is nothing."""
        if new == old:
            return
        id, former, present = state.id, terms_in(old), terms_in(new)
        for label in labels_written(state.tenant):
            index = index_id(state.workflow, name, label)
            if new is None:
                self._rows[batches.DROP_SEARCH_VALUES].append((index, id))
            else:
                self._rows[batches.PUT_SEARCH_VALUES].append((index, id, new))
            self._rows[batches.DROP_SEARCH_TERMS] += [(index, term, id) for term in former - present]
            self._rows[batches.ADD_SEARCH_TERMS] += [(index, term, id) for term in present - former]

    def add_request(self, instance: str, key: str, digest: str, match: UniqueValue | None = None) -> None:
        """Note that an idempotency key was used on an instance, for the call with this digest.

        If the call found the instance by a `match`, its repeat must find it too, though the value may have moved on.
        """
        self._rows[batches.ADD_KEYS].append((instance, key, instance, digest))
        if match:
            self._rows[batches.ADD_KEYS].append(
                (*of_tenant((matched_scope(match), key), match.tenant), instance, digest)
            )

    def take_value(self, value: UniqueValue, instance: str) -> None:
        self._holders[value] = instance

    def release_value(self, value: UniqueValue) -> None:
        self._holders.setdefault(value, None)

    def drop_unmatched(self, value: UniqueValue) -> None:
        """Delete the messages that waited for a value."""
        self._rows[batches.DROP_UNMATCHED].append((value.digest,))

    async def send(self, transaction: Transaction) -> None:
        if self._guarding:
            await lock_for_guards(transaction, self._guarding)
        gathered = self._rows
        gathered[batches.ADD_TO_FEED] = feed.new_rows(self._events + self._erasures)
        for value, holder in self._holders.items():
            if holder:
                gathered[batches.PUT_KEYS].append((*unique_name(value), holder, None))
            else:
                gathered[batches.DROP_KEYS].append(unique_name(value))
        database = transaction.database
        gathered[batches.ADD_TALLIES] = self._tally_rows(database.tally_slot())
        database.queue_heads.note_jobs(row[2:4] for row in gathered.get(batches.PUT_JOBS, ()))
        await transaction.write([(batch, gathered[batch]) for batch in filter(gathered.get, _ORDER)], self.notify)

    def _tally_rows(self, slot: int) -> list[Row]:
        """One row for each bucket and label. Several tenants' tallies add up under the label that they share."""
        for (tenant, workflow, stage, status, next_stage, next_status), count in self._moves.items():
            self._tallies[tenant, workflow, stage, status][0] -= count
            self._tallies[tenant, workflow, next_stage, next_status][0] += count
        totals: dict[tuple[str, ...], list[int]] = {}
        for (tenant, *place), tally in self._tallies.items():
            for label in labels_written(tenant):
                earlier = totals.get(bucket := (label, *place))
                totals[bucket] = [*map(add, earlier, tally)] if earlier else tally
        return [(*bucket, *tally, slot) for bucket, tally in totals.items() if any(tally)]


def _guards_of(state: State) -> tuple[object, ...]:
    """All that decides what an instance's guards deny."""
    return state.version, state.stage, state.visit.guards
