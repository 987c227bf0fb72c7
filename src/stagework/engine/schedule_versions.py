"""Whose schedule is in force, when processes with different code share a database.

The version that was stored last decides. An older one takes a schedule back only after a rollback, which nobody
announces. It is told from a deploy that is under way by this: no live worker has newer code, and the older process
either started after the newer version was in force, or is a worker that has been without such company for a while.
"""

import time
from collections.abc import Collection
from typing import NamedTuple

from msgspec import json

from stagework.core.timing import schedules
from stagework.core.timing.schedules import ScheduleState
from stagework.definition.graph import Timing
from stagework.engine.catalog import Catalog
from stagework.engine.upkeep_views import WorkerDescription
from stagework.store import queries
from stagework.store.queries.schedules import StoredSchedule
from stagework.store.transaction import Transaction
from stagework.values.durations import SECOND

ROLLED_BACK_AFTER = 300  # seconds


class ScheduleChange(NamedTuple):
    """A stored schedule that this process's code replaces, or one that is not stored yet."""

    workflow: str
    tenant: str | None
    replaces: str | None  # the version that is in force


class ScheduleVersions:
    """One engine's view of the stored schedules."""

    def __init__(self, catalog: Catalog) -> None:
        self._graphs = {name: program.graph for name, program in catalog.current.items()}
        self.declared: dict[tuple[str, str | None], Timing] = {
            (name, tenant): graph.schedule.timing
            for name, graph in self._graphs.items()
            if graph.schedule
            for tenant in graph.schedule.tenants
        }
        self._found_at_start: dict[tuple[str, str | None], str] | None = None  # the versions then in force
        self._alone_since: dict[str, float] = {}  # by workflow, since when no live worker has had newer code

    def concerns(self, stored: list[StoredSchedule]) -> bool:
        """Whether this code has a schedule, or lacks one that is stored for its workflows."""
        return bool(self.declared) or any(one.timing and one.workflow in self._graphs for one, _ in stored)

    async def changes(
        self,
        transaction: Transaction,
        stored: list[StoredSchedule],
        *,
        now: int = 0,
        serving: Collection[str] = (),
        is_worker: bool = False,
    ) -> list[ScheduleChange]:
        """What to store. Our versions must be stored. Only a process that is `serving` a workflow can be a rollback."""
        rows = {(one.state.workflow, one.state.tenant): one for one in stored if one.state.workflow in self._graphs}
        if self._found_at_start is None:
            self._found_at_start = {key: one.state.version for key, one in rows.items()}
        found = [ScheduleChange(*key, None) for key in self.declared if key not in rows]
        newer: dict[str, list[str]] = {}
        alone: dict[str, float | None] = {}
        for key, row in rows.items():
            name, state, ours = key[0], row.state, self.declared.get(key)
            if state.version == self._graphs[name].version or not (ours or state.timing):
                continue
            if name not in newer:
                newer[name] = await self._newer_versions(transaction, name)
            if state.version not in newer[name]:
                found.append(ScheduleChange(*key, state.version))
            elif name in serving and ours != state.timing:
                if name not in alone:
                    alone[name] = await self._time_alone(transaction, name, newer[name], now)
                if (seconds := alone[name]) is not None and self._is_rollback(row, now, seconds if is_worker else 0):
                    found.append(ScheduleChange(*key, state.version))
        if is_worker:
            self._alone_since = {name: at for name, at in self._alone_since.items() if alone.get(name) is not None}
        return sorted(found, key=lambda one: (one.workflow, one.tenant or ""))  # the order in which all lock them

    async def _newer_versions(self, transaction: Transaction, workflow: str) -> list[str]:
        versions, ours = await queries.definitions.versions(transaction, workflow), self._graphs[workflow].version
        return versions[versions.index(ours) + 1 :] if ours in versions else []

    async def _time_alone(self, transaction: Transaction, workflow: str, newer: list[str], now: int) -> float | None:
        """For how many seconds no live worker has been seen with newer code. None if one has it."""
        workers = (
            json.decode(one.about, type=WorkerDescription) for one in await queries.workers.live(transaction, now)
        )
        if any(worker.versions.get(workflow) in newer for worker in workers):
            return None
        return time.monotonic() - self._alone_since.setdefault(workflow, time.monotonic())

    def _is_rollback(self, row: StoredSchedule, now: int, alone: float) -> bool:
        state, is_long = row.state, alone >= ROLLED_BACK_AFTER
        if (key := (state.workflow, state.tenant)) in self.declared:
            return is_long or (self._found_at_start or {}).get(key) == state.version
        # To remove a schedule drops what is waiting, so that takes proof that nobody starts it any more.
        due = schedules.due_at(state, row.is_running)
        return is_long and due is not None and now - due >= ROLLED_BACK_AFTER * SECOND

    async def store(self, transaction: Transaction, changes: list[ScheduleChange], now: int) -> None:
        for workflow, tenant, replaces in changes:
            version, timing = self._graphs[workflow].version, self.declared.get((workflow, tenant))
            if replaces is None:
                await queries.schedules.add(transaction, ScheduleState(workflow, tenant, version, timing, now, now))
            elif (row := await queries.schedules.lock(transaction, workflow, tenant)) and row.state.version == replaces:
                await queries.schedules.save(transaction, schedules.redefined(row.state, version, timing, now))
                # If the newer code then takes it again, it is still there, and this was no rollback.
                (self._found_at_start or {}).pop((workflow, tenant), None)
                self._alone_since.pop(workflow, None)
