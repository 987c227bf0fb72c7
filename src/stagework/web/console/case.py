"""An instance as its pages show it. To the people who use the console, it is a case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from starlette.responses import Response

from stagework.core import reasons
from stagework.core.instance.history import Cause
from stagework.core.reading.explanation import Explanation, OpenTask
from stagework.definition.graph import Graph
from stagework.engine.display.headings import clipped, heading
from stagework.engine.views import Event, Instance, state_of
from stagework.errors import NotFound, StageworkError
from stagework.web.console import timeline, values, wording
from stagework.web.console.memory import SEEN_COOKIE, Confirmation, Seen
from stagework.web.console.page_request import PageRequest
from stagework.web.console.timeline import TimelineEntry
from stagework.web.faults import fault_of
from stagework.web.translation import _

LATEST = 300  # events, which are all that a page reads of a history
YEAR = 365 * 86_400


@dataclass(frozen=True, slots=True)
class FormError:
    """Why a form did nothing. If the case had changed meanwhile, `changes` says how."""

    status: int
    text: str
    changes: list[TimelineEntry] = field(default_factory=list)


class Case:
    """An instance for one reader. Its explanation and events are read on demand, so a row in a list costs no query."""

    def __init__(self, page: PageRequest, instance: Instance[Any]) -> None:
        self.page, self.instance, self.id = page, instance, instance.id
        self.graph: Graph = page.access.graph(instance)
        self.stage = self.graph.stages[instance.stage]
        self.heading = heading(self.graph, instance, page.times, page.names)
        self.seq = state_of(instance).seq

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

    def url(self, *steps: str, **query: object) -> str:
        """The address of one of the case's pages, which remembers the list from which the reader came."""
        return self.page.url("instances", self.id, *steps, **(self.page.origin | query))

    def render(self, template: str, /, form_error: FormError | None = None, **more: Any) -> Response:
        """One of the case's pages, after which the reader has seen all that has happened so far."""
        page = self.page
        response = page.render(
            template, form_error.status if form_error else 200, case=self, form_error=form_error, **more
        )
        if not page.is_refresh:
            page.set_cookie(response, SEEN_COOKIE, self._seen.with_case(self.id, self.seq), YEAR)
        return response

    @cached_property
    def explanation(self) -> Explanation:
        return self.page.access.explain(self.id)

    @property
    def other_tenant(self) -> str | None:
        """Its tenant, unless that is the reader's own."""
        return None if self.instance.tenant == self.page.access.actor.tenant else self.instance.tenant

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

    @cached_property
    def split_vote(self) -> OpenTask | None:
        """The task on whose votes it is stuck. An incident's details are for operators, so this reads the votes."""
        incident, tasks = self.instance.incident, self.explanation.tasks
        if not (incident and incident.code == reasons.NOBODY_CAN_ACT.code):
            return None
        for task in tasks:
            sides = [one for one in self.explanation.actions if one.activity == task.activity and one.votes]
            if len(sides) > 1 and (wording.all_voted(task) if task.parts else len(tasks) == 1):
                return task
        return None

    def fields(self, activity: str | None) -> dict[str, Any]:
        return self.instance.fields | self.instance.activity_fields.get(activity or "", {})

    @cached_property
    def details(self) -> list[tuple[str, values.Shown]]:
        return values.details(self.graph, self.instance, self.page.times, self.page.names)

    @cached_property
    def hidden_titles(self) -> list[str]:
        """Whoever decides should know that there is more to the case than they see."""
        nodes = self.graph.visible_fields(self.stage.name)
        return [node.title for name, node in nodes.items() if name in self.instance.hidden_fields]

    @cached_property
    def events(self) -> list[Event]:
        """The latest, newest first, up to the one that the page's snapshot has."""
        return self.page.access.history(self.id, after=self.seq + 1, limit=LATEST, newest_first=True)

    def entries(self, wanted: Sequence[Event]) -> list[TimelineEntry]:
        """Some of its `events`, in words."""
        return timeline.entries(self.page, self.graph, self.stage.name, self.events, wanted)

    def _is_own(self, event: Event) -> bool:
        return event.actor is not None and event.actor.id == self.page.access.actor.id

    @cached_property
    def _seen(self) -> Seen:
        return Seen(self.page.request.cookies.get(SEEN_COOKIE, ""), self.page.access.actor)

    @cached_property
    def last_seen(self) -> int:
        """How far the reader had got. A browser that does not know goes by when they last acted."""
        known = self.page.refreshed_since if self.page.is_refresh else self._seen.get(self.id)
        return known or next((event.seq for event in self.events if self._is_own(event)), self.seq)

    @cached_property
    def news(self) -> list[TimelineEntry]:
        """What others have done, or has happened, since the reader last looked."""
        return self.entries([event for event in self.events if event.seq > self.last_seen and not self._is_own(event)])

    @property
    def undoable_move(self) -> TimelineEntry | None:
        undo = state_of(self.instance).undo if self.explanation.undo_to and not self.is_moving else None
        return next(iter(self.entries([event for event in self.events if undo and event.seq == undo.seq])), None)

    def confirmation(self, since: int) -> Confirmation:
        """What the reader's form did to it. `since` is the latest event that the form's page showed."""
        own = self.entries([event for event in self.events if event.seq > since and self._is_own(event)])
        entry = next((entry for entry in own if entry.actor), None)
        if entry is None:
            return Confirmation(_("Nothing needed to be done."), case=self.id)
        if self.instance.status != "running":
            state = _("%(case)s has ended in %(stage)s.", case=self.heading.name, stage=self.stage.title)
        elif any(event.to_stage for event in self.events if event.seq >= entry.seq):
            state = _("%(case)s is now in %(stage)s.", case=self.heading.name, stage=self.stage.title)
        else:
            state = _("%(case)s is still in %(stage)s.", case=self.heading.name, stage=self.stage.title)
        can_undo = (move := self.undoable_move) is not None and move.seq == entry.seq
        headline = _("You %(did)s.", did=clipped(entry.what, 200))
        detail = clipped(f"{state} {entry.note or ''}", 400)
        return Confirmation(headline, detail, self.id, self.instance.etag if can_undo else None)

    def form_error(self, error: StageworkError) -> FormError:
        """Why a form did nothing. The page comes back with a new etag, so a change outranks the form's other faults."""
        refusal = form_error(self.page, error)
        if error.code == "key-conflict" or self.page.sent("etag") in (None, self.instance.etag):
            return refusal
        since = (event for event in self.events if event.seq > self.page.sent_seq)
        changes = [event for event in since if event.to_stage or event.changes or event.cause == Cause.ABORT]
        return FormError(
            409, _("This case changed while you had it open. Please look at it again."), self.entries(changes)
        )


def confirmation(page: PageRequest, case: Case | None) -> Confirmation:
    """`case` is None if the reader no longer sees it."""
    return case.confirmation(page.sent_seq) if case else Confirmation(_("That is done."))


def form_error(page: PageRequest, error: StageworkError) -> FormError:
    """What to say above a refused form. A failure of the server goes on to the error page instead."""
    fault = fault_of(error, for_operator=page.access.is_operator)
    if fault.status >= 500:
        raise fault from error
    return FormError(fault.status, page.names.sentence(fault.why, fault.detail))
