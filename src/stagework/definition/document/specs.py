"""The parts that the document's schema is made of.

A spec has four views of one place in a document: `read` takes any spelling to the normal one, `stored` leaves out of
that what does not change the meaning, `declared` gives it as the Python classes, and `schema` describes it to editors.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, TypeVar

from stagework.definition.declare.classes import Declared
from stagework.definition.declare.expressions import Expr
from stagework.definition.document.paths import child, labelled
from stagework.definition.document.problems import ProblemLog
from stagework.errors import suggest
from stagework.values.plain import BadValue, same, show

ABSENT: Any = object()
Json = dict[str, Any]
STRING_SCHEMA = {"type": "string"}

T = TypeVar("T")


class BadPart(Exception):
    """A value of the wrong shape for its place."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message, remedy)


def usable(what: str, read: Callable[[Any], T], value: Any) -> T:
    """The result of `read`, whose `ValueError` gives the remedy for a value that is not a usable `what`."""
    try:
        return read(value)
    except ValueError as error:
        raise BadPart(f"This is not a usable {what}.", str(error)) from None


def camel(key: str) -> str:
    first, *rest = key.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest) if first else key


def snake(key: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key)


def title_of(name: str) -> str:
    """The title of something that declares none: "Send back" for `send-back`."""
    words = re.sub(r"[-_\s]+|(?<=[a-z])([A-Z])(?=[a-z])", lambda gap: " " + (gap[1] or "").lower(), name).strip()
    return words[:1].upper() + words[1:] or name


def _shown(value: Any) -> str:
    return f"{type(value).__name__}(...)" if isinstance(value, Declared) else show(value)


def _unchanged(value: Any) -> Any:
    return value


@dataclass(kw_only=True)
class Spec:
    """The rules for one place in a document."""

    expand: Callable[[Any], Any] = _unchanged  # turns short forms into the full one
    short_forms: tuple[Json, ...] = ()  # their JSON Schemas
    placeholder: Any = ABSENT  # takes a faulty value's place, so that one fault does not look like several
    reads_null: bool = False  # else null means that the key is absent

    def read(self, value: Any, path: str, log: ProblemLog) -> Any:
        """The normal form of `value`. Faults are reported, and what is left of the value is still usable."""
        try:
            return self._read(self.expand(value), path, log)
        except BadPart as fault:
            log.add(path, *fault.args)
        except BadValue as fault:
            log.add(path, "This cannot be stored.", str(fault))
        return self.placeholder

    def stored(self, value: Any) -> Any:
        return value

    def declared(self, value: Any) -> Any:
        return value

    def schema(self, definitions: Json) -> Json:
        full = self._schema(definitions)
        return {"anyOf": [full, *self.short_forms]} if self.short_forms else full

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        raise NotImplementedError

    def _schema(self, definitions: Json) -> Json:
        raise NotImplementedError


@dataclass
class Scalar(Spec):
    """A value that is read whole, by `convert`. `store` gives its stored form."""

    convert: Callable[[Any], Any]
    json_schema: Json
    store: Callable[[Any], Any] = _unchanged

    def unstored(self) -> "Scalar":
        """The same spec, for a value that changes no meaning, and so makes no new version."""
        return replace(self, store=lambda _: ABSENT)

    def stored(self, value: Any) -> Any:
        return self.store(value)

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        return self.convert(value)

    def _schema(self, definitions: Json) -> Json:
        return self.json_schema


@dataclass
class ListOf(Spec):
    """A list whose members all follow one spec."""

    item: Spec
    if_empty: str = ""  # the remedy, when an empty list is a fault

    def stored(self, value: Any) -> Any:
        return [self.item.stored(item) for item in value]

    def declared(self, value: Any) -> Any:
        return [self.item.declared(item) for item in value]

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if isinstance(value, Declared):
            value = [value]
        if isinstance(value, str | bytes | Mapping | Expr) or not isinstance(value, Iterable):
            raise BadPart(f"Expected a list, not {show(value)}.", "Write [...], or begin each entry with '- ' in YAML.")
        given = sorted(value, key=str) if isinstance(value, Set) else list(value)
        if self.if_empty and not given:
            raise BadPart("The list is empty.", self.if_empty)
        items = (self.item.read(item, where, log) for where, item in labelled(path, given))
        return [item for item in items if item is not ABSENT]

    def _schema(self, definitions: Json) -> Json:
        return {"type": "array", "items": self.item.schema(definitions)} | ({"minItems": 1} if self.if_empty else {})


@dataclass
class MapOf(Spec):
    """A mapping whose keys are the user's own, and so keep their spelling."""

    item: Spec
    key: Callable[[Any], str]

    def stored(self, value: Any) -> Any:
        return {key: self.item.stored(value[key]) for key in sorted(value)}

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if not isinstance(value, Mapping):
            raise BadPart(f"Expected a mapping, not {show(value)}.", "Write {name: value}.")
        named = {self.key(key): item for key, item in value.items()}
        items = {key: self.item.read(item, child(path, key), log) for key, item in named.items()}
        return {key: item for key, item in items.items() if item is not ABSENT}

    def _schema(self, definitions: Json) -> Json:
        return {"type": "object", "additionalProperties": self.item.schema(definitions)}


@dataclass
class ObjectOf(Spec):
    """A mapping with known keys."""

    what: str
    keys: dict[str, Spec]
    classes: tuple[type[Declared], ...] = ()  # those that spell it in Python
    required: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # values, or functions of the node
    canonical: Callable[[Json], Json] = _unchanged  # picks one of the spellings that span several keys, for storing
    misplaced: Mapping[str, str] = field(default_factory=dict)  # remedies for keys that people expect here
    restrictions: tuple[str, ...] = ()  # the keys that say who may act or what must hold, which a null must not lift

    def stored(self, value: Any) -> Any:
        node = self.canonical(value)
        result = {}
        for key, item in node.items():
            item = self.keys[key].stored(item)
            adds_nothing = item is ABSENT or item in ([], {}, "") or same(item, self._default(node, key))
            if key in self.required or not adds_nothing:
                result[key] = item
        return result

    def declared(self, value: Any) -> Any:
        if not self.classes:
            return value
        cls: Any = self.classes[0]
        arguments = {
            "with_" if key == "with" else snake(key): self.keys[key].declared(item) for key, item in value.items()
        }
        return cls(**{name: item for name, item in arguments.items() if name in cls.__dataclass_fields__})

    def _default(self, node: Json, key: str) -> Any:
        if key == "title" and "name" in node:
            return title_of(node["name"])
        default = self.defaults.get(key, ABSENT)
        return default(node) if callable(default) else default

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if isinstance(value, self.classes):
            value = value.entries()
        if not isinstance(value, Mapping):
            spelling = f"{self.classes[0].__name__}(...), or " if self.classes else ""
            keys = ", ".join(self.required or list(self.keys)[:3])
            raise BadPart(f"Expected {self.what}, not {_shown(value)}.", f"Write {spelling}a mapping with: {keys}.")
        node = {}
        given = set()
        for written, item in value.items():
            key = self._key(written, value, path, log)
            if key is None or (item is None and not self.keys[key].reads_null):
                if key in self.restrictions:
                    remedy = "Give it a value, or remove the key."
                    log.add(child(path, key), "It is empty, and so would restrict nothing.", remedy)
                continue
            if key in given:
                log.add(child(path, key), f"{key!r} is given twice, in two spellings.", "Remove one.")
            given.add(key)
            if (result := self.keys[key].read(item, child(path, key), log)) is not ABSENT:
                node[key] = result
        for key in self.required:
            if key not in given:
                log.add(path, f"{self.what.capitalize()} needs {key!r}.", "Add it.")
            if key not in node and self.keys[key].placeholder is not ABSENT:
                node[key] = self.keys[key].placeholder
        return node if all(key in node for key in self.required) else self.placeholder

    def _key(self, written: Any, siblings: Mapping[Any, Any], path: str, log: ProblemLog) -> str | None:
        """The key that is meant. A misspelt one is reported and then read as meant, so that checking goes on."""
        if written in self.keys:
            return str(written)
        key = camel(written) if isinstance(written, str) else show(written)
        if key in self.keys:
            return key
        shown = snake if "_" in str(written) else _unchanged
        remedy = self.misplaced.get(key) or suggest(shown(key), map(shown, self.keys))
        where = child(path, key) if key.isprintable() and len(key) < 100 else path
        log.add(where, f"{self.what.capitalize()} has no key {show(written)}.", remedy)
        unused = [name for name in self.keys if name not in siblings and snake(name) not in siblings]
        meant = [] if key in self.misplaced else get_close_matches(key[:100], unused, n=1, cutoff=0.75)
        return meant[0] if meant else None

    def _schema(self, definitions: Json) -> Json:
        name = re.sub(r"\W", "-", self.what.split(" ", 1)[1])
        if name not in definitions:
            definitions[name] = {}  # nodes may contain themselves
            keys = {key: spec.schema(definitions) for key, spec in self.keys.items()}
            definitions[name] = {
                "type": "object",
                "properties": keys | {snake(key): schema for key, schema in keys.items()},
                "additionalProperties": False,
            }
            if required := [key for key in self.required if key == snake(key)]:
                definitions[name]["required"] = required
        return {"$ref": f"#/$defs/{name}"}


@dataclass
class OneOf(Spec):
    """One of several nodes, told apart by `type`."""

    what: str
    nodes: dict[str, ObjectOf]

    def stored(self, value: Any) -> Any:
        return self.nodes[value["type"]].stored(value)

    def declared(self, value: Any) -> Any:
        return self.nodes[value["type"]].declared(value)

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if not isinstance(value, Mapping):
            raise BadPart(f"Expected {self.what}, not {_shown(value)}.", f"Its types are: {', '.join(self.nodes)}.")
        tag = value.get("type")
        if not isinstance(tag, str) or camel(tag) not in self.nodes:
            message = "needs a 'type'" if tag is None else f"cannot be of type {show(tag)}"
            raise BadPart(f"{self.what.capitalize()} {message}.", suggest(tag, self.nodes))
        return self.nodes[camel(tag)].read({**value, "type": camel(tag)}, path, log)

    def _schema(self, definitions: Json) -> Json:
        return {"anyOf": [node.schema(definitions) for node in self.nodes.values()]}
