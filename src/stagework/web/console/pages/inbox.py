"""What waits for the reader, and going from one task to the next."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.datastructures import URL, QueryParams
from starlette.responses import Response

from stagework.definition.declare.variables import Var
from stagework.definition.graph import ActionNode
from stagework.engine.views import Page, Task
from stagework.web.console.case import Case
from stagework.web.console.listing import Listing
from stagework.web.console.memory import Confirmation
from stagework.web.console.page_request import PAGE_SIZE, PageRequest
from stagework.web.translation import N_, _

BANDS = {
    "overdue": N_("Overdue"),
    "soon": N_("Due within a day"),
    "later": N_("Due later"),
    "undated": N_("No deadline"),
}


@dataclass(frozen=True, slots=True)
class Row:
    task: Task
    case: Case

    @property
    def actions(self) -> list[ActionNode]:
        return [self.case.graph.action(self.task.stage, self.task.activity, name) for name in self.task.actions]

    @property
    def can_be_held(self) -> bool:
        """A vote is nobody's alone, and whoever is barred from the main action must not keep it from the others."""
        stage, activity = self.case.stage, self.task.activity
        offered = [one for one in (stage.activities[activity] if activity else stage).actions.values() if not one.when]
        barred = any(one.exclude and one.name not in self.task.actions for one in offered[:1])
        return not (barred or any(one.quorum for one in offered))

    @property
    def pick(self) -> str:
        """What its check box sends: the task, and the state of the case that the row shows."""
        task = self.task
        return json.dumps(
            [task.id, task.stage, task.activity, task.instance.etag, task.actions, self.case.heading.name]
        )


def _read(listing: Listing, **paging: Any) -> Page[Task]:
    # As a condition, the workflow also lets the engine start from its cases, which may be far fewer than the inbox's.
    tests = (Var.definition, listing.workflow), (Var.stage, listing.stage)
    where = listing.where(*(variable == value for variable, value in tests if value))
    return listing.page.access.inbox(workflow=listing.workflow, text=listing.find, where=where, **paging)


def _tasks(listing: Listing) -> Page[Task]:
    return _read(listing, order_by=listing.sort, limit=PAGE_SIZE, after=listing.after)


def show(page: PageRequest) -> Response:
    listing = Listing(page, "")
    tasks = _tasks(listing)
    rows = [Row(task, Case(page, task.instance)) for task in tasks]
    bands: dict[str | None, list[Row]] = {}
    for row in rows:
        band = page.times.urgency(row.task.due_at) if row.task.due_at else "undated"
        bands.setdefault(None if listing.sort else band, []).append(row)
    return page.render(
        "inbox.html",
        listing=listing,
        total=listing.total(tasks, partial(_read, listing, order_by=listing.sort)),
        more=tasks.next,
        rows=rows,
        bands=bands,
        names=BANDS,
        actions={action.name: action.title for row in rows for action in row.actions},
    )


def _listing_at(page: PageRequest, address: str | None) -> Listing:
    url = URL(address or "")
    return Listing(page, "", QueryParams(url.query if url.path == page.url() else ""))


def following(page: PageRequest, id: str | None, activity: str | None) -> str | None:
    """The address of the task after this one, in the view of the inbox from which the reader came.

    If the search for it has not finished, it is the address of the page that says so.
    """
    listing = _listing_at(page, page.back)
    tasks = _tasks(listing)
    places: list[tuple[str | None, str | None]] = [(task.id, task.activity) for task in tasks]
    rest = (
        tasks[places.index((id, activity)) + 1 :]
        if (id, activity) in places
        else [one for one in tasks if one.id != id]
    )
    if not rest and tasks.next:
        listing = _listing_at(page, listing.next_url(tasks.next))
        rest = tasks = _tasks(listing)
    if not rest:
        return listing.here if tasks.next else None
    return page.url("instances", rest[0].id, "task", activity=rest[0].activity, back=listing.back, then="next")


def open_next(page: PageRequest) -> Response:
    """The first task, or the one after the case in `skip`."""
    if address := following(page, page.asked("skip"), page.asked("activity")):
        return page.go(address)
    return page.go(page.back or page.url(), Confirmation(_("There is no further task in this list.")))
