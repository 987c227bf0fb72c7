"""Reads the file of `--people`: a directory as CSV, YAML or JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from stagework.cli.rows import Fields, Row, Spelling
from stagework.cli.rows.header import Column
from stagework.cli.rows.row import require_decoded
from stagework.cli.rows.table import NotATable, table_rows
from stagework.cli.values import opened, split_names
from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.engine.application.directory import folded
from stagework.errors import InvalidInput, suggest
from stagework.values.plain import BadValue, show
from stagework.values.shapes import Shape

_ESCAPE = re.compile(r"(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")
_TEXT = Shape("string")
_SHAPES = {
    **dict.fromkeys(("id", "name", "first_name", "last_name", "email", "manager", "tenant"), _TEXT),
    "roles": Shape("list", item=_TEXT),
    "active": Shape("boolean"),
    "attributes": Shape("map"),
}
_ALIASES = {
    "id": ("user id", "employee id", "username", "login"),
    "name": ("full name", "display name"),
    "first_name": ("given name",),
    "last_name": ("surname", "family name"),
    "email": ("mail", "email address"),
    "manager": ("manager id", "reports to", "line manager", "supervisor"),
    "roles": ("role", "groups", "group"),
    "active": ("is active", "enabled"),
}


class _PeopleFields(Fields):
    """An export from a staff system has many columns besides ours, which are left out."""

    def columns(self, headings: Sequence[str]) -> dict[int, Column]:
        ours = {column.path[0] for heading in headings if (column := self.column(heading))}
        others = [heading for heading in headings if heading and self._is_spare(heading, headings)]
        for heading in others:
            if close := get_close_matches(heading.casefold(), self.shapes.keys() - ours, n=1, cutoff=0.8):
                raise InvalidInput(f"{show(heading)} looks like a slip for {close[0]!r}. Rename it, or remove it.")
        return Fields.columns(replace(self, ignored=others), headings)

    def _is_spare(self, heading: str, headings: Sequence[str]) -> bool:
        """An alias gives way to the name itself, as `username` does to `id`."""
        column, by_name = self.column(heading), replace(self, aliases={})
        return column is None or (not by_name.column(heading) and column in map(by_name.column, headings))


_FIELDS = _PeopleFields(_SHAPES, {alias: {name} for name, some in _ALIASES.items() for alias in some}, ["id"], [])


def read_people(path: str) -> list[Actor]:
    """Everyone in the file who is active. Any fault refuses the whole file, since it decides who may act."""
    try:
        with opened(path) as file:
            suffix = Path(path).suffix.lower()
            if suffix not in (".yaml", ".yml", ".json"):
                return _people(list(table_rows(file, _FIELDS, Spelling())))
            require_decoded(text := file.read(), "The file")
            return _people(list(_document_rows(_json_as_yaml(text) if suffix == ".json" else text)))
    except InvalidInput as error:
        message = error.message
        if error.code == "wrong-encoding":  # its usual remedy is an option of `start`
            message = "It is not UTF-8 text. Save it as UTF-8, which a spreadsheet calls CSV UTF-8."
        elif isinstance(error, NotATable):  # `start` takes JSON under any name, and we do not
            message = "It is not CSV with a header such as id,name,manager. YAML or JSON needs its usual suffix."
        raise InvalidInput(f"--people {path}: {message}", code=error.code) from None


def _people(rows: list[Row]) -> list[Actor]:
    people: dict[str, Actor] = {}
    lines: dict[str, int] = {}
    inactive = set()
    for row in rows:
        if isinstance(row.values, InvalidInput):
            raise _at(row.number, row.values.message, row.values.code)
        person = _person(row.number, row.values)
        if person.id in people:
            repeat = f"The id {person.id!r} is on line {lines[person.id]} too."
            raise _at(row.number, f"{repeat} List each person once, with all their roles.", "person-repeated")
        people[person.id], lines[person.id] = person, row.number
        if row.values.get("active") is False:
            inactive.add(person.id)
    if not people:
        raise InvalidInput("It lists nobody. Give each person a row or an entry, with an `id`.")
    by_name: dict[str, set[str]] = {}
    for person in people.values():
        for known_as in filter(None, (person.name, person.email)):
            by_name.setdefault(folded(known_as), set()).add(person.id)
    return [_with_manager(one, lines[id], people, by_name) for id, one in people.items() if id not in inactive]


def _person(line: int, values: dict[str, Any]) -> Actor:
    if not values.get("id"):
        raise _at(line, "This person has no id. Give them one.")
    name = values.get("name") or " ".join(filter(None, map(values.get, ("first_name", "last_name"))))
    others: dict[str, Any] = {key: values.get(key) for key in ("attributes", "email", "manager", "tenant")}
    if others["tenant"] == "*":
        others["tenant"] = ALL_TENANTS
    try:
        return Actor(values["id"], values.get("roles", ()), name=name, **others)
    except InvalidInput as error:
        raise _at(line, error.message) from None


def _with_manager(person: Actor, line: int, people: dict[str, Actor], by_name: dict[str, set[str]]) -> Actor:
    """A manager may be given by their whole name or their address, if that fits one person."""
    given = person.manager
    if given is None or given in people:
        return person
    fitting = sorted(by_name.get(folded(given), ()))
    if len(fitting) == 1:
        return replace(person, manager=fitting[0])
    fault = f"could be {' or '.join(map(repr, fitting))}. Give the id." if fitting else "is not in the file."
    remedy = "" if fitting else f" Add them, or leave it empty. {suggest(given, people)}"
    raise _at(line, f"The manager of {person.id!r}, {show(given)}, {fault}{remedy}", "manager-unknown")


def _at(line: int, message: str, code: str | None = None) -> InvalidInput:
    return InvalidInput(f"Line {line}: {message}", code=code)


def _json_as_yaml(text: str) -> str:
    """JSON escapes a character such as 𠮷 as two halves, which YAML would keep apart."""
    return _ESCAPE.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)


def _document_rows(text: str) -> Iterator[Row]:
    """A list of people, or a mapping from their ids, either of them perhaps under the key `people`.

    It is read as nodes, since an id such as 007 must stay as it is written.
    """
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root and root.id == "mapping" and [key.value for key, _ in root.value] == ["people"]:
            root = root.value[0][1]
        if root is None or root.id == "scalar":
            return
        for id, entry in root.value if root.id == "mapping" else [(None, entry) for entry in root.value]:
            line = (id or entry).start_mark.line + 1
            yield Row("line", line, 0, ({"id": _text(id)} if id else {}) | _entry(yaml, entry))
    except (YAMLError, ValueError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        message = f"This is not valid YAML or JSON: {problem}. Indent with spaces, and check the quotes."
        raise (_at(mark.line + 1, message) if mark else InvalidInput(message)) from None


def _entry(yaml: Any, node: Any) -> dict[str, Any]:
    """One person's values. A bare id will do."""
    if node.id != "mapping":
        return {"id": id} if (id := _text(node)) else {}
    values: dict[str, Any] = {}
    yaml.constructor.flatten_mapping(node)  # takes in `<<: *anchor`, ahead of the entry's own keys
    merged = len(getattr(node, "merge", None) or ())
    own = set()
    for position, (key, value) in enumerate(node.value):
        line, name = key.start_mark.line + 1, _FIELDS.name(_text(key) or "", _SHAPES)
        if name is None:
            raise _at(line, f"A person has no {show(key.value)}. {suggest(key.value, _SHAPES)}")
        if name in own:
            raise _at(line, f"{name!r} is given twice. Remove one, or begin the next person with a dash.")
        own |= {name} if position >= merged else set()
        values[name] = _value(yaml, name, value)
    return values


def _value(yaml: Any, name: str, node: Any) -> Any:
    if name == "roles":
        return [*filter(None, map(_text, node.value))] if node.id == "sequence" else split_names([_text(node) or ""])
    if name not in ("attributes", "active"):
        return _text(node)
    try:
        if name == "active":
            return _SHAPES[name].parse(text) if (text := _text(node)) else None
        return _SHAPES[name].check(yaml.constructor.construct_document(node))
    except BadValue as fault:
        raise _at(node.start_mark.line + 1, f"{name}: {fault}") from None


def _text(node: Any) -> str | None:
    if node.id != "scalar":
        raise _at(node.start_mark.line + 1, "One value belongs here, and not a list or a mapping.")
    return None if str(node.tag).endswith(":null") else str(node.value).strip() or None
