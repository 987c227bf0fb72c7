"""What a search asks for, and the one test of whether an instance matches and where it then stands."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from stagework.core import reasons
from stagework.core.instance.state import State, Values
from stagework.core.people.decisions import starter
from stagework.core.search.indexes import WORDS, index_name
from stagework.core.search.spans import Requirement, Requirements, word_requirement
from stagework.core.search.terms import NO_VALUE, field_term
from stagework.core.search.where import compile_where
from stagework.core.search.words import short_texts, words_of
from stagework.definition.conditions import Condition, truthy
from stagework.definition.declare.expressions import Expr
from stagework.definition.graph import FieldNode, Graph
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, state_of
from stagework.engine.visibility.viewer import Viewer
from stagework.errors import InvalidInput, suggest
from stagework.store import queries
from stagework.values.durations import iso

Where = str | Expr
Position = tuple[str, str]  # the term by which an instance is ordered, if any, and its id

MAX_TEXT = 500  # characters to search for
REQUEST_SECONDS = 5.0  # after which a request's search is refused

_BESIDE_FIELDS = frozenset({"fields", "stage", "definition", "self", "now"})
_CURSOR = re.compile(r"(?:((?:[0-9a-f]{2})*)_)?([0-9a-f]{24})")


class Search:
    """One call's criteria. Before it can test an instance, it must be prepared."""

    def __init__(
        self,
        runtime: Runtime,
        viewer: Viewer,
        workflow: str | None,
        where: Where | None = None,
        text: str | None = None,
        order_by: str | None = None,
        *,
        newest_first: bool = False,
    ) -> None:
        if not isinstance(where, Where | None):
            raise InvalidInput(f"`where` takes a condition, such as F.amount > 100, not {type(where).__name__}.")
        if not isinstance(text, str | None) or len(text or "") > MAX_TEXT:
            raise InvalidInput(f"`text` takes the words to look for, in at most {MAX_TEXT} characters.")
        if order_by is not None and not (isinstance(order_by, str) and order_by.removeprefix("-")):
            raise InvalidInput("`order_by` takes a field's name, as in 'amount', or '-amount' for the greatest first.")
        if order_by and newest_first:
            raise InvalidInput("A list has one order. Give `order_by` or `newest_first`, not both.")
        self.workflow = workflow
        self._where = where.groq if isinstance(where, Expr) else where
        self._words = list(dict.fromkeys(words_of(text))) if text and text.strip() else None
        self.order_by = order_by and order_by.removeprefix("-")
        self.descending = order_by.startswith("-") if order_by else newest_first
        self.is_plain = where is None and self._words is None and order_by is None  # every instance matches
        self.graphs: dict[str, Graph] = {}  # of the workflows whose instances can match
        self._viewer, self._programs = viewer, runtime.catalog.programs
        self._from_request, self._deadline = runtime.viewing.bounds_pages, time.monotonic() + REQUEST_SECONDS
        self._reads_context = viewer.is_operator and not self._from_request
        self._conditions: dict[str, Condition] = {}
        self._starters: dict[str, Values | None] = {}  # of the instances in hand, if a condition reads them
        self._is_prepared, self._now = self.is_plain, ""

    async def prepare(self, unit: Unit) -> None:
        """Compile the criteria for each workflow. Its older versions are read with the types of the present one."""
        if self._is_prepared:
            return
        catalog, transaction = unit.runtime.catalog, unit.transaction
        names = (
            [self.workflow] if self.workflow else [*catalog.current, *await queries.definitions.workflows(transaction)]
        )
        self.graphs = {name: (await catalog.stored(transaction, name, None)).graph for name in names}
        if self._where is not None:
            self._compile(self._where)
        if any("now" in condition.variables for condition in self._conditions.values()):
            self._now = iso(await unit.runtime.now(transaction))
        if self.order_by and self.graphs and not any(map(self.order_field, self.graphs)):
            fields = [field for graph in self.graphs.values() for field in graph.fields.values()]
            sortable = dict.fromkeys(field.name for field in fields if field.shape.has_order)
            raise reasons.ORDER_INVALID(field=self.order_by[:100], hint=suggest(self.order_by[:100], sortable))
        self._is_prepared = True

    def _compile(self, text: str) -> None:
        """A workflow that the condition does not fit is left out. If it fits none, the nearest miss is reported."""
        faults = []
        for name, graph in list(self.graphs.items()):
            condition, problems = compile_where(
                text, graph, from_request=self._from_request, with_context=self._reads_context
            )
            if problems:
                faults.append((len(condition.fields - graph.fields.keys()), problems[0]))
                del self.graphs[name]
            else:
                self._conditions[name] = condition
        if faults and not self.graphs:
            _, problem = min(faults, key=lambda fault: fault[0])
            raise reasons.WHERE_INVALID(fault=f"{problem.message} {problem.remedy}".strip())

    def for_counting(self) -> "Search":
        """The same criteria without their order, and with time of their own."""
        search = copy(self)
        search._deadline = time.monotonic() + REQUEST_SECONDS
        search.order_by = None
        search.is_plain = self._where is None and self._words is None
        return search

    # Testing an instance.

    async def read_starters(self, unit: Unit, states: Iterable[State]) -> None:
        """Before `position` is asked of these. Those of an earlier release have their starters only in the history."""
        if any("starter" in condition.variables for condition in self._conditions.values()):
            readable = (state for state in states if state.version in unit.programs)
            self._starters = {state.id: await unit.consider(state, starter) for state in readable}

    def fields_seen(self, state: State) -> Values:
        """The fields that the reader sees. Conditions, words and the order read no others."""
        hidden = self._viewer.hidden(state)
        return {name: value for name, value in state.fields.items() if name not in hidden} if hidden else state.fields

    def position(self, state: State) -> Position | None:
        """Where an instance stands in the results, or None if it does not match."""
        if self.is_plain:
            return "", state.id
        self.check_time()
        if state.workflow not in self.graphs:
            return None
        fields = self.fields_seen(state)
        if self._conditions and not self._meets_condition(state, fields):
            return None
        if self._words is not None and not self._has_words(state, fields, self._words):
            return None
        return self._order_term(state.workflow, fields), state.id

    def needs_only_fields(self, workflow: str, also: FieldNode | None) -> bool:
        """Whether an instance's id, stage and fields are enough to test `where`, and `also` to show one field."""
        hidden, condition = self._viewer.hidden_anywhere(workflow), self._conditions.get(workflow)
        if condition and (hidden or not condition.variables <= _BESIDE_FIELDS):
            return False
        return also is None or also.name not in hidden

    def check_time(self) -> None:
        if self._from_request and time.monotonic() > self._deadline:
            raise reasons.SEARCH_TOO_SLOW(seconds=round(REQUEST_SECONDS))

    def _meets_condition(self, state: State, fields: Values) -> bool:
        variables = {
            "fields": fields,
            "stage": state.stage,
            "definition": state.workflow,
            "self": state.id,
            "parent": state.link and state.link.ancestors[-1],
            "starter": self._starters.get(state.id),
            "now": self._now,
            "context": state.context if self._reads_context else None,
        }
        condition = self._conditions[state.workflow]
        value = condition.evaluate(variables)
        # Where a boolean is declared, an older version's text or number is not true, as it is not in the index.
        return value is True if condition.shape.family == "boolean" else truthy(value)

    def _has_words(self, state: State, fields: Values, beginnings: list[str]) -> bool:
        program = self._programs.get(state.version)
        texts = short_texts(program.graph if program else self.graphs[state.workflow], state.key, fields)
        words = " " + " ".join(words_of(" ".join([text for _, text in texts])))
        return bool(beginnings) and all(f" {beginning}" in words for beginning in beginnings)

    # The order.

    @property
    def no_value(self) -> str:
        """The term of an instance that has no value to be ordered by. It comes last in either direction."""
        return NO_VALUE if self.order_by and not self.descending else ""

    def order_field(self, workflow: str) -> FieldNode | None:
        field = self.graphs[workflow].fields.get(self.order_by or "")
        return field if field and field.shape.has_order else None

    def _order_term(self, workflow: str, fields: Values) -> str:
        field = self.order_field(workflow) if workflow in self.graphs else None
        term = field_term(fields.get(field.name), field.shape.family) if field else NO_VALUE
        return self.no_value if term == NO_VALUE else term

    def cursor(self, position: Position) -> str:
        """The cursor for a position.

        It holds the position itself, so it stays good whatever becomes of the instance.
        """
        term, id = position
        return f"{term.encode().hex()}_{id}" if self.order_by else id

    def position_after(self, after: Instance[Any] | str | None) -> Position | None:
        if after is None:
            return None
        if isinstance(after, Instance):
            return self._order_term(after.workflow, self.fields_seen(state_of(after))), after.id
        found = _CURSOR.fullmatch(str(after))
        if found and (found[1] is None) == (self.order_by is None):
            with suppress(UnicodeDecodeError):
                if "\0" not in (term := bytes.fromhex(found[1] or "").decode()):
                    return term, found[2]
        raise InvalidInput("`after` takes the `next` of the page before, from a call with the same order.")

    # What the indexes can do for it.

    def indexed_fields(self, workflow: str, indexes: frozenset[str]) -> dict[str, FieldNode]:
        """The fields whose index, among these, may narrow or order this search. An index knows nothing of hiding."""
        fields, hidden = self.graphs[workflow].fields, self._viewer.hidden_anywhere(workflow)
        return {name: node for name, node in fields.items() if index_name(node) in indexes and name not in hidden}

    def requirements(self, workflow: str, indexes: frozenset[str]) -> list[Requirement]:
        """What every match has in these indexes."""
        found: list[Requirement] = []
        if condition := self._conditions.get(workflow):
            found += Requirements(self.indexed_fields(workflow, indexes), self._now).of(condition.tree)
        if self._words is not None and WORDS in indexes:
            found += map(word_requirement, sorted(self._words, key=len, reverse=True)) if self._words else [[]]
        return found
