"""People's names in place of their ids, and the other way round, for one page, reply or command."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

from stagework.core import reasons, wording
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import RecordsUnavailable
from stagework.core.reading.explanation import task_audience
from stagework.definition.graph import FieldNode, Graph
from stagework.engine.application.directory import folded
from stagework.errors import InvalidInput, Reason
from stagework.values.shapes import Shape

log = logging.getLogger("stagework")

MOST_FOUND = 20
MOST_NAMED = 1_000  # look-ups for one page, beyond which people show as ids
PEOPLE_PARAMS = ("actor", "holder", "person", "people", "users")  # the parameters of reasons that hold ids
_LABEL = re.compile(r".+ \((.+)\)")

Rename = Callable[[str], str]


class Names:
    """Called with an id, it gives the name. Each person is looked up once.

    Someone who has left, or has no name, shows as their id. So does everyone, once the directory has failed.
    """

    def __init__(
        self,
        get: Callable[[str], Actor | None],
        search: Callable[[str], list[Actor]],
        translate: Callable[[str], str] = str,
        title: Callable[[str, str], str | None] | None = None,
    ) -> None:
        self._title = title
        self._titles: dict[tuple[str, str], str | None] = {}
        self._get, self.search, self._translate = get, search, translate
        self._found: dict[str, Actor | None] = {}
        self._has_failed = False

    def __call__(self, id: str) -> str:
        return self.name(id) or id

    def name(self, id: str) -> str | None:
        if id not in self._found and not self._has_failed and len(self._found) < MOST_NAMED:
            try:
                self._found[id] = self._get(id)
            except RecordsUnavailable as error:
                self._has_failed = True  # or a directory that times out would do so for every name
                log.warning("The directory failed with %s, so ids stand for names.", type(error.__cause__).__name__)
        return found.name if (found := self._found.get(id)) else None

    def record(self, kind: str, id: str) -> str | None:
        """What the application's framework calls one of its records. A fault there costs only the title."""
        if self._title and (kind, id) not in self._titles:
            try:
                self._titles[kind, id] = self._title(kind, id)
            except Exception as error:
                self._titles[kind, id] = None
                log.warning("The title of a %r record failed with %s.", kind, type(error).__name__)
        return self._titles.get((kind, id))

    def label(self, id: str) -> str:
        """A name with its id, which `id_of` reads back."""
        return f"{name} ({id})" if (name := self.name(id)) else id

    def id_of(self, text: str) -> str:
        """The id of the person whom someone has typed: by id, by label, or by their whole name or address.

        Text that fits nobody stays as it is, for the engine to judge. A part of a name is never taken for a person.
        """
        text = text.strip()
        if self._get(text):
            return text
        if (label := _LABEL.fullmatch(text)) and self._get(label[1]):
            return label[1]
        found = self.search(text)
        exact = [one for one in found if folded(text) in (folded(one.name or ""), folded(one.email or ""))]
        if len(exact) == 1:
            return exact[0].id
        if exact:
            choices = ", ".join(f"{one.name} ({one.id})" for one in exact)
            raise InvalidInput(f"Several people go by “{text}”. Choose one of {choices}.", code="person-ambiguous")
        return text

    def sentence(self, why: Reason | None, written: str, *, for_console: bool = True) -> str:
        """A reason in words, with names. A message with no reason, as an application's, stays `written`."""
        if why is None or not wording.is_known(why):
            return written
        named = in_reason(why, self)
        plain = written if named == why else wording.message(named)
        return wording.for_console(named, plain, self._translate) if for_console else plain


def in_reason(why: Reason, rename: Rename) -> Reason:
    """A reason with each person's id replaced."""
    params = dict(why.params)
    for name in ("to",) if why.code == reasons.NOT_ESCALATED.code else PEOPLE_PARAMS:
        if isinstance(ids := params.get(name), list):
            params[name] = [rename(id) for id in ids]
        elif isinstance(ids, str):
            params[name] = rename(ids)
    if why.code == reasons.WAIT_TASK.code and params.get("users"):
        params["who"] = task_audience(params["users"], params["roles"])
    return Reason(why.code, params, why.public)


def in_fields(
    graph: Graph, stage: str, values: Mapping[str, Any], rename: Rename, activity: str | None = None
) -> dict[str, Any]:
    """Fields with each person's id replaced. One of an activity may be called `activity.field`."""
    nodes, renamed = graph.visible_fields(stage, activity), dict(values)
    for path, value in values.items():
        owner, _, name = path.rpartition(".")
        if node := (graph.visible_fields(stage, owner) if owner else nodes).get(name):
            renamed[path] = in_value(node.shape, value, rename, holds_ids(graph, node))
    return renamed


def holds_ids(graph: Graph, node: FieldNode | None) -> bool:
    """Whether a field's plain text or numbers are people's ids, which shows in `by` or `exclude` reading it."""
    return node is not None and node.name in graph.people_fields


def is_person(shape: Shape, is_id: bool = False) -> bool:
    """Whether a value of this shape, or each member of it, is one person."""
    return not shape.single.choices and (shape.single.rules.is_person or is_id)


def in_value(shape: Shape, value: Any, rename: Rename, is_id: bool = False) -> Any:
    """A value with each person's id replaced, at any depth."""
    if not (value and (is_id or isinstance(value, list | dict)) and _has_people(shape, is_id)):
        return value
    if isinstance(value, list):
        return [in_value(shape.member, one, rename, is_id) for one in value]
    if not isinstance(value, dict):
        return value if not is_id or (name := rename(str(value))) == str(value) else name
    if is_person(shape):
        return value | {"id": rename(str(value["id"]))} if "id" in value else value
    return {key: in_value(shape.fields.get(key) or shape.member, one, rename) for key, one in value.items()}


def _has_people(shape: Shape, is_id: bool = False) -> bool:
    if is_person(shape, is_id) or (shape.item and _has_people(shape.item)):
        return True
    return any(map(_has_people, shape.fields.values()))
