"""The view of a list that an address asks for: its words, filters, order and page. The inbox and Cases share it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import eq, ge, le
from typing import Any

from starlette.datastructures import QueryParams

from stagework.definition.declare.expressions import Expr, F
from stagework.definition.graph import FieldNode
from stagework.engine.application.names import holds_ids, is_person
from stagework.engine.views import Page
from stagework.errors import InvalidInput
from stagework.web.console.controls import Control
from stagework.web.console.page_request import PAGE_SIZE, PageRequest
from stagework.web.translation import _

COUNTED_PAGES = 4  # beyond which a list says "more than", since counting reads each entry
MOST_EARLIER = 20  # pages that an address remembers, for Previous
MOST_FILTERS = 8  # fields
_PLACE = ("after", "earlier", "page", "count")
_TESTS: dict[str, Callable[[Expr, Any], Expr]] = {"is": eq, "min": ge, "max": le}
_RANGES = ("number", "decimal", "date")


@dataclass(frozen=True, slots=True)
class Total:
    count: int
    is_exact: bool = True
    is_cut_short: bool = False  # a page ended early, so there may be more or none


class Listing:
    def __init__(self, page: PageRequest, step: str, query: QueryParams | None = None) -> None:
        self.page, self.step = page, step
        items = (page.request.query_params if query is None else query).multi_items()
        given = {name: value for name, value in items if value.strip()}
        # The form says which workflow its stage and fields were of. They mean nothing for another.
        if "of" in dict(items) and given.pop("of", None) != given.get("workflow"):
            given = {name: value for name, value in given.items() if name != "stage" and "." not in name}
        self.view = {name: value for name, value in given.items() if name not in _PLACE}
        self.find, self.sort = self.view.get("find", "").strip(), self.view.get("sort")
        self.workflow, self.stage = self.view.get("workflow"), self.view.get("stage")
        self.after, self.counts_all = given.get("after"), "count" in given
        self._earlier = [value for name, value in items if name == "earlier"]
        number = given.get("page", "")
        self.number = int(number) if number.isdecimal() and len(number) < 9 else 2 if self.after else 1
        graphs = page.access.workflows
        self.graph = graphs.get(self.workflow or (next(iter(graphs)) if len(graphs) == 1 else ""))
        self.filters_by_field = [list(self._controls(node)) for node in self._filtered_fields()]
        self.filters = [control for controls in self.filters_by_field for control in controls]
        self._conditions = [one for one in map(self._condition, self.filters) if one is not None]

    # What it asks of the engine.

    def where(self, *more: Expr) -> str | None:
        texts = [*(one.groq for one in (*self._conditions, *more)), self.view.get("where")]
        return " && ".join(f"({text})" for text in texts if text) or None

    def _filtered_fields(self) -> list[FieldNode]:
        if (graph := self.graph) is None:
            return []
        single = (node for node in self.page.access.readable_fields(graph).values() if not node.shape.is_list)
        return [
            node
            for node in single
            if node.shape.choices
            or node.shape.family in ("boolean", *_RANGES)
            or is_person(node.shape, holds_ids(graph, node))
        ][:MOST_FILTERS]

    def _controls(self, node: FieldNode) -> Iterator[Control]:
        page, is_id = self.page, self.graph is not None and holds_ids(self.graph, node)
        labels = {"is": node.title}
        if node.shape.family in _RANGES and not (node.shape.choices or is_id):
            labels = {"min": _("%(field)s from", field=node.title), "max": _("%(field)s up to", field=node.title)}
        for test, label in labels.items():
            control = Control(
                name=f"{test}.{node.name}",
                label=label,
                shape=node.shape,
                value=None,
                times=page.times,
                names=page.names if page.access.has_directory else None,
                holds_ids=is_id,
                no_answer=_("Any"),
            )
            control.widget = "select" if control.options else control.widget
            control.typed = [text] if (text := self.view.get(control.name)) else []
            yield control

    def _condition(self, control: Control) -> Expr | None:
        """A filter that cannot be read is left out, and its control says why."""
        if (value := control.read()) is None:
            return None
        test, _dot, name = control.name.partition(".")
        if control.shape.kind == "actor":
            return _TESTS[test](F[name]["id"], value["id"])
        return _TESTS[test](F[name], control.shape.rules.read(value))

    def total(self, shown: Page[Any], read: Callable[..., Page[Any]]) -> Total:
        """`read` takes the engine's `limit`, `after` and `total`."""
        if self.after is None and shown.next is None:
            return Total(len(shown))
        if self.counts_all:
            with suppress(InvalidInput):  # it took too long
                return Total(read(limit=1, total=True).total)
        if shown.next is not None and len(shown) < PAGE_SIZE:  # it ended early, and each further page may be as slow
            return Total(len(shown), is_exact=False, is_cut_short=True)
        part = read(limit=PAGE_SIZE) if self.after else shown
        counted = len(part)
        # A search goes a page at a time: for a longer read, the engine would first try to gather all its matches.
        for pages in [1] * (COUNTED_PAGES - 1) if self.view else [COUNTED_PAGES - 1]:
            if part.next is not None:
                part = read(limit=pages * PAGE_SIZE, after=part.next)
                counted += len(part)
                if part.next is not None and len(part) < pages * PAGE_SIZE:
                    return Total(counted, is_exact=False, is_cut_short=True)
        return Total(counted, part.next is None)

    # What its form offers.

    @property
    def orders(self) -> dict[str, str]:
        """Each `order_by`, and its label. Without a workflow, fields of one name are sorted together."""
        orders = {}
        for graph in [self.graph] if self.graph else self.page.graphs:
            for name, node in self.page.access.readable_fields(graph).items():
                shape = node.shape
                if shape.family in (*_RANGES, "datetime") and not holds_ids(graph, node):
                    is_time = shape.family in ("date", "datetime")
                    up = _("%(field)s, earliest first", field=node.title) if is_time else None
                    down = _("%(field)s, latest first", field=node.title) if is_time else None
                    orders[f"-{name}"] = down or _("%(field)s, highest first", field=node.title)
                    orders[name] = up or _("%(field)s, lowest first", field=node.title)
                elif self.graph and shape.kind == "string" and not holds_ids(graph, node):
                    orders[name] = _("%(field)s, A to Z", field=node.title)
        return orders

    @property
    def is_narrowed(self) -> bool:
        return bool(self.view.keys() - {"sort"})

    # Its addresses.

    def url(self, **changes: object) -> str:
        """The first page of this view, with some of its parameters changed."""
        return self.page.url(self.step, **(self.view | changes))

    def _page_url(self, number: int, cursors: list[str], **more: object) -> str:
        if not cursors:
            return self.url(**more)
        return self.url(page=number, after=cursors[-1], earlier=cursors[-MOST_EARLIER:-1], **more)

    @property
    def _cursors(self) -> list[str]:
        """The engine's pages lead only forward, so an address carries the cursors of the pages before it."""
        return [*self._earlier, self.after] if self.after else []

    @property
    def here(self) -> str:
        return self._page_url(self.number, self._cursors)

    @property
    def counting_url(self) -> str:
        return self._page_url(self.number, self._cursors, count="all")

    @property
    def previous_url(self) -> str | None:
        is_known = self.after and (self._earlier or self.number == 2)
        return self._page_url(self.number - 1, self._earlier) if is_known else None

    def next_url(self, cursor: str) -> str:
        return self._page_url(self.number + 1, [*self._cursors, cursor])

    @property
    def back(self) -> str | None:
        """This view's address, for the links of its rows, so that a decision leads back here."""
        return self.here if self.view or self.after else None
