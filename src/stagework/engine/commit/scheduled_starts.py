"""The commit that starts a schedule's instances."""

from stagework.core import commands
from stagework.core.fields.inputs import starting_context, starting_fields
from stagework.core.instance.actor import Actor
from stagework.core.timing import schedules
from stagework.core.timing.schedules import ScheduleState
from stagework.engine.commit.idempotency import Key
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import Work
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.ids import new_ids
from stagework.values.durations import from_micros


class ScheduledStarts(Work):
    """One commit that holds a schedule's row, starts instances for it, and stores how far it has got."""

    def __init__(self, runtime: Runtime, workflow: str) -> None:
        self._runtime, self._program = runtime, runtime.catalog.current[workflow]
        self._requests = Requests([])
        self.state: ScheduleState | None = None  # to be stored

    async def _prepare(
        self,
        unit: Unit,
        tenant: str | None,
        instants: tuple[int, ...],
        actor: Actor | None = None,
        key: Key | None = None,
    ) -> str:
        """Prepare a start for each instant, and return the id of the last.

        They are of this process's version, and have that version's data.
        """
        graph, requests = self._program.graph, []
        assert graph.schedule
        for id, at in zip(new_ids(len(instants)), instants, strict=True):
            fields = starting_fields(self._program, graph.schedule.data)
            context = starting_context({"scheduled_at": from_micros(at)})
            start = commands.Start(graph.version, fields, context, tenant=tenant, instance=id, actor=actor)
            requests.append(Request(start, key))
        self._requests = Requests(requests)
        await self._requests.lock(unit)
        return requests[-1].command.instance

    async def decide(self, unit: Unit) -> None:
        if self.state:
            await self._requests.decide(unit)

    async def before_commit(self, unit: Unit) -> None:
        if self.state:
            await queries.schedules.save(unit.transaction, self.state)


class DueStarts(ScheduledStarts):
    """The next few instants that are due. A schedule that another worker holds is left to that one."""

    def __init__(self, runtime: Runtime, workflow: str, tenant: str | None, most: int) -> None:
        super().__init__(runtime, workflow)
        self._tenant, self._most = tenant, most
        self.instants: tuple[int, ...] = ()

    async def lock(self, unit: Unit) -> bool:
        self.state, self.instants = None, ()
        row = await queries.schedules.lock(unit.transaction, self._program.graph.name, self._tenant, wait=False)
        await unit.tell_time()
        if row and (due := schedules.due_at(*row)) is not None and due <= unit.now:
            state = schedules.counted(row.state, unit.now)
            self.instants = schedules.next_batch(state, self._most)
            self.state = schedules.started(state, self.instants, await self._prepare(unit, self._tenant, self.instants))
        return True
