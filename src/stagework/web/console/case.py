"""An instance as its pages show it. To the people who use the console, it is a case."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from stagework.core.explanation import Explanation
from stagework.core.history import Cause
from stagework.definition.graph import Graph
from stagework.engine.display.headings import heading
from stagework.engine.views import Event, Instance
from stagework.errors import NotFound, StageworkError
from stagework.web.console import timeline, values
from stagework.web.console.page_request import PageRequest
from stagework.web.console.timeline import Entry
from stagework.web.faults import fault_of

RECENT = 30  # events
JUST_NOW = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class FormError:
    """Why a form did nothing. If the case had changed meanwhile, `change` is the latest change."""

    status: int
    text: str
    change: Entry | None = None


class Case:
    """An instance for one reader. Its explanation and events are read on demand, so a row in a list costs no query."""

    def __init__(self, page: PageRequest, instance: Instance[Any]) -> None:
        self.page, self.instance, self.id = page, instance, instance.id
        self.graph: Graph = page.access.graph(instance)
        self.stage = self.graph.stages[instance.stage]
        self.heading = heading(self.graph, instance, page.times, page.names)

    @classmethod
    def asked_for(cls, page: PageRequest) -> "Case":
        case = cls(page, page.access.get(page.request.path_params["id"]))
        return cls(page, page.access.get(case.id)) if case.is_moving else case

    @classmethod
    def if_visible(cls, page: PageRequest, id: str | None) -> "Case | None":
        try:
            return cls(page, page.access.get(id)) if id else None
        except NotFound:
            return None

    @cached_property
    def explanation(self) -> Explanation:
        return self.page.access.explain(self.id)

    @property
    def is_moving(self) -> bool:
        """Whether a deadline has passed that no worker has applied yet, which puts the explanation ahead of it."""
        return self.explanation.etag != self.instance.etag

    @property
    def needs_me(self) -> bool:
        """Whether a task is open to the reader. An action that the whole workflow offers is no task."""
        me, everywhere = self.page.access.actor.id, self.graph.actions.keys() - self.stage.actions
        own = [one for one in self.explanation.actions if one.activity or one.name not in everywhere]
        return not self.is_moving and any(one.allowed and me not in one.votes for one in own)

    def fields(self, activity: str | None) -> dict[str, Any]:
        return self.instance.fields | self.instance.activity_fields.get(activity or "", {})

    @cached_property
    def details(self) -> list[tuple[str, values.Shown]]:
        return values.details(self.graph, self.instance, self.page.times, self.page.names)

    @cached_property
    def events(self) -> list[Event]:
        return self.page.access.history(self.id, limit=RECENT, newest_first=True)

    @cached_property
    def recent(self) -> list[Entry]:
        return list(timeline.entries(self.graph, self.instance.stage, self.events, self.page.times, self.page.names))

    @property
    def own_latest(self) -> Entry | None:
        """What this person has just done. It is read from the history, so no link can make a page claim anything."""
        me, since = self.page.access.actor.id, self.page.times.now - JUST_NOW
        return next((entry for entry in self.recent if entry.actor == me and entry.at >= since), None)

    def form_error(self, error: StageworkError) -> FormError:
        """Why a form did nothing. The page comes back with a new etag, so a change outranks the form's other faults."""
        refusal = form_error(self.page, error)
        if error.code != "key-conflict" and self.page.sent("etag") not in (None, self.instance.etag):
            pairs = zip(self.events, self.recent, strict=True)
            changes = (entry for event, entry in pairs if event.to_stage or event.changes or event.cause == Cause.ABORT)
            return FormError(
                409, "This case changed while you had it open. Please look at it again.", next(changes, None)
            )
        return refusal


def form_error(page: PageRequest, error: StageworkError) -> FormError:
    """What to say above a refused form. A failure of the server goes on to the error page instead."""
    fault = fault_of(error, for_operator=page.access.is_operator)
    if fault.status >= 500:
        raise fault from error
    return FormError(fault.status, page.names.sentence(fault.why, fault.detail))
