"""Lists of cases, and finding one by what its page calls it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

from starlette.responses import Response

from stagework.core.search.words import NAMING
from stagework.engine.calls.arguments import is_id
from stagework.engine.views import Instance, Page
from stagework.errors import InvalidInput
from stagework.web.console.case import Case
from stagework.web.console.listing import Listing, Total
from stagework.web.console.page_request import PAGE_SIZE, PageRequest

OLDEST = "+"  # as the order. No field has such a name
_END_OF_ID = re.compile("[0-9a-f]{6}")  # as in "Expense claim 3fa09c", the name of a case with no other


def _read(listing: Listing, **paging: Any) -> Page[Instance[Any]]:
    access, view = listing.page.access, listing.view
    return access.list_instances(
        listing.workflow,
        stage=listing.stage,
        status=cast(Any, view.get("status")),  # the engine checks it
        incident="incident" in view,
        error_type=view.get("error_type"),
        place=view.get("place"),
        parent=view.get("parent"),
        involving=access.actor if "mine" in view else None,
        where=listing.where(),
        text=listing.find,
        order_by=None if listing.sort == OLDEST else listing.sort,
        newest_first=listing.sort is None,
        **paging,
    )


def listing(page: PageRequest) -> Response:
    listing = Listing(page, "instances")
    is_new_search = listing.find and not listing.after
    exact = list(_with_key(page, listing.find)) if is_new_search else []
    if len(exact) == 1:
        return page.redirect("instances", exact[0].id)
    # The engine's running counts answer for an operator, as long as no filter needs to read a case.
    is_tallied = page.access.is_operator and listing.view.keys() <= {"workflow", "stage", "status", "sort"}
    listed = _read(listing, limit=PAGE_SIZE, after=listing.after, total=is_tallied)
    total = Total(listed.total) if is_tallied else listing.total(listed, partial(_read, listing))
    if is_new_search and not listed and listing.view.keys() <= {"find", "sort", "workflow"}:
        listed = Page(_with_name(page, listing.find))
        total = Total(len(listed))
    return page.render(
        "instances.html",
        listing=listing,
        cases=[Case(page, instance) for instance in listed],
        more=listed.next,
        total=total,
        parent=Case.if_visible(page, listing.view.get("parent")),
        oldest=OLDEST,
    )


def _with_key(page: PageRequest, wanted: str) -> Iterator[Instance[Any]]:
    """The cases with just this id or key."""
    if is_id(wanted) and (case := Case.if_visible(page, wanted)):
        yield case.instance
    else:
        yield from filter(None, (page.access.find(name, wanted) for name in page.access.workflows))


def _with_name(page: PageRequest, wanted: str) -> Iterator[Instance[Any]]:
    """The cases whose name is not made of words that are indexed: it is their subject, or the end of their id."""
    read, graphs = partial(page.access.list_instances, newest_first=True), page.access.workflows.values()
    label, _space, end = wanted.rpartition(" ")
    types = {kind for graph in graphs if graph.subject for kind in graph.fields[graph.subject].shape.types}
    with suppress(InvalidInput):  # it can be no reference, or the search took too long
        for kind in sorted(types or filter(None, [label.lower().replace(" ", "-")])):
            yield from read(subject={"type": kind, "id": end}, limit=PAGE_SIZE)
        # No index has the end of an id, so only the workflows whose cases may lack a name are read.
        for graph in graphs if _END_OF_ID.fullmatch(end) else ():
            is_always_named = any(node.required for name, node in graph.fields.items() if name in NAMING)
            if label.casefold() == graph.title.casefold() or not (label or is_always_named):
                yield from read(graph.name, where=f'$self match "*{end}"', limit=1)
