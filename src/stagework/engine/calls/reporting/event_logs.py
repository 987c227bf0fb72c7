"""Writing the instances of a selection to an event log."""

from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import State
from stagework.engine.calls.reporting.selection import Selection, histories
from stagework.engine.commit.unit import Unit
from stagework.reports.event_logs import Arrival, CsvLog, XesLog, is_entry


async def write_log(selection: Selection, unit: Unit, log: CsvLog | XesLog, states: list[State]) -> int:
    """Write these instances to the log. Returns how many it wrote."""
    writer = _Writer(selection, log)
    async for state, events in histories(unit, states):
        for event in events:
            writer.add(state, event)
    writer.end_instance()
    return writer.written


class _Writer:
    """Turns events into a log's entries. An entry is held back until the next one tells how long its stay lasted."""

    def __init__(self, selection: Selection, log: CsvLog | XesLog) -> None:
        self._selection, self._log = selection, log
        self._held: Arrival | None = None
        self._is_stay = False  # whether the held entry began one
        self.written = 0

    def add(self, state: State, event: StoredEvent) -> None:
        if event.seq == 1:
            self.end_instance()
            self._log.begin(state, self._selection.search.fields_seen(state))
            self.written += 1
        if self._held and event.cause == Cause.ABORT:
            self._held = self._held._replace(left_at=event.at)
        if is_entry(event):
            if self._held:
                self._log.add(Arrival(self._held.stage, self._held.event, event.at if self._is_stay else None))
            stage = self._selection.extent.versions.stage(event.version, event.to_stage or "")
            self._held, self._is_stay = Arrival(stage.name, event, None), not stage.is_terminal

    def end_instance(self) -> None:
        if self._held:
            self._log.add(self._held)
            self._log.end()
        self._held = None
