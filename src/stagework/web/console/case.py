"""An instance as its pages show it. To the people who use the console, it is a case."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from stagework.core.explanation import Explanation
from stagework.definition.graph import Graph
from stagework.engine.views import Event, Instance
from stagework.errors import InvalidInput, NotFound, StageworkError
from stagework.web.console import timeline, values, wording
from stagework.web.console.exchange import Exchange
from stagework.web.console.timeline import Entry
from stagework.web.faults import fault_of

RECENT = 30  # events
JUST_NOW = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Setback:
    """Why a form did nothing. If the case had changed meanwhile, `change` is the latest change."""

    status: int
    text: str
    change: Entry | None = None


class Case:
    """It reads only what a page asks of it, so a row in a list costs no query."""

    def __init__(self, x: Exchange, instance: Instance[Any]) -> None:
        self.x, self.instance, self.id = x, instance, instance.id
        self.graph: Graph = x.access.graph(instance)
        self.stage = self.graph.stages[instance.stage]
        self.heading = values.heading(self.graph, instance, x.times)

    @classmethod
    def asked_for(cls, x: Exchange) -> "Case":
        case = cls(x, x.access.get(x.request.path_params["id"]))
        return cls(x, x.access.get(case.id)) if case.is_moving else case

    @classmethod
    def if_visible(cls, x: Exchange, id: str | None) -> "Case | None":
        try:
            return cls(x, x.access.get(id)) if id else None
        except NotFound:
            return None

    @cached_property
    def explanation(self) -> Explanation:
        return self.x.access.explain(self.id)

    @property
    def is_moving(self) -> bool:
        """What could be done now is not about what is stored: a deadline has passed, and no worker has said so yet."""
        return self.explanation.etag != self.instance.etag

    @property
    def needs_me(self) -> bool:
        """Whether a task is open to the reader. An action that the whole workflow offers is no task."""
        me, everywhere = self.x.access.actor.id, self.graph.actions.keys() - self.stage.actions
        own = [one for one in self.explanation.actions if one.activity or one.name not in everywhere]
        return not self.is_moving and any(one.allowed and me not in one.votes for one in own)

    def fields(self, activity: str | None) -> dict[str, Any]:
        return self.instance.fields | self.instance.activity_fields.get(activity or "", {})

    @cached_property
    def details(self) -> list[tuple[str, values.Shown]]:
        return values.details(self.graph, self.instance, self.x.times)

    @cached_property
    def events(self) -> list[Event]:
        return self.x.access.history(self.id, limit=RECENT, newest_first=True)

    @cached_property
    def recent(self) -> list[Entry]:
        return list(timeline.entries(self.graph, self.instance.stage, self.events, self.x.times))

    @property
    def my_deed(self) -> Entry | None:
        """What this person has just done. It is read from the history, so no link can make a page claim anything."""
        me, since = self.x.access.actor.id, self.x.times.now - JUST_NOW
        return next((entry for entry in self.recent if entry.who == me and entry.at >= since), None)

    def setback(self, error: StageworkError) -> Setback:
        """The page comes back with a new etag, so it must tell of a change even if the form had other faults too."""
        plain = setback(error)
        if error.code != "key-conflict" and self.x.sent("etag") not in (None, self.instance.etag):
            pairs = zip(self.events, self.recent, strict=True)
            changes = (entry for event, entry in pairs if event.to_stage or event.changes or event.cause == "abort")
            return Setback(
                409, "This case changed while you had it open. Please look at it again.", next(changes, None)
            )
        return plain


def setback(error: StageworkError) -> Setback:
    """A failure of the server is no setback: it goes on to the error page."""
    fault = fault_of(error)
    if fault.status >= 500:
        raise fault from error
    if error.code == "key-conflict":
        return Setback(fault.status, "You had already sent this form, and that first answer stands.")
    text = error.message if isinstance(error, InvalidInput) else wording.plainly(error.message, error.code)
    return Setback(fault.status, text)
