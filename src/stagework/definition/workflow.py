"""`Workflow`, and the one path that every spelling takes: read, bind, store, lower, check."""

import copy
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from stagework.definition.compile import lower
from stagework.definition.compile.checks import check
from stagework.definition.compile.findings import find_suspects
from stagework.definition.compile.four_eyes import approved_as_copies
from stagework.definition.compile.hidden_fields import exposures
from stagework.definition.compile.indexes import indexed_fields
from stagework.definition.compile.spawns import check_spawn, spawns_of
from stagework.definition.declare.classes import (
    Action,
    Defined,
    Every,
    Field,
    Names,
    Node,
    Rule,
    Schedule,
    Stage,
    Start,
    Timeout,
    When,
)
from stagework.definition.document.binding import bind_data, bind_handlers, same_handler
from stagework.definition.document.files import DocumentFile
from stagework.definition.document.numbers import resolve_numbers
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.schema import STAGE, WORKFLOW
from stagework.definition.document.size import Unreadable, check_size
from stagework.definition.document.specs import ABSENT, Json
from stagework.definition.document.walk import handler_keys
from stagework.definition.graph import Graph
from stagework.errors import DefinitionError, Problem
from stagework.values.data import DataClass

Data = TypeVar("Data", default=dict[str, Any])
Handlers = Mapping[str, Callable[..., Any]]


class Workflow(Defined, Generic[Data]):
    """A checked and compiled definition. Making one raises a `DefinitionError` that lists every fault."""

    version: str  # the hash of what it means: handlers' names, the order of keys and spelling make no difference
    graph: Graph
    handlers: dict[str, Callable[..., Any]]  # by place, former places too
    retried: dict[str, tuple[type, ...]]  # by place, the classes in `Retry.on` and `Route.on`
    data_class: DataClass | None
    indexed: tuple[str, ...]  # the names of the fields that have an index
    children: tuple["Workflow[Any]", ...]  # those that its spawns were given as objects

    def __init__(
        self,
        name: str,
        *,
        stages: Iterable[Stage | Node],
        data: type[Data] | None = None,
        fields: Sequence[Field | Node] | None = None,
        initial_stage: str | None = None,
        actions: Sequence[Action | Node] | None = None,
        rules: Sequence[Rule | Node] | None = None,
        timers: Sequence[Timeout | Every | Node] | None = None,
        zone: str | tzinfo | None = None,
        schedule: Schedule | Node | str | None = None,
        predicates: Mapping[str, When] | None = None,
        role_aliases: Mapping[str, Names] | None = None,
        start: Start | Node | None = None,
        on_null: Literal["skip", "hold"] | None = None,
        title: str | None = None,
        description: str | None = None,
        lifecycle: Literal["standalone", "child"] | None = None,
        groups: Sequence[Node] | None = None,
        semantics: Any = None,
        runtime: Any = None,
    ) -> None:
        document = {
            "name": name,
            "title": title,
            "description": description,
            "lifecycle": lifecycle,
            "data": data,
            "fields": list(fields) if isinstance(fields, Iterator) else fields,  # it is read twice
            "predicates": predicates,
            "roleAliases": role_aliases,
            "start": start,
            "onNull": on_null,
            "initialStage": initial_stage,
            "stages": stages,
            "actions": actions,
            "timers": timers,
            "zone": zone,
            "schedule": schedule,
            "rules": rules,
            "groups": groups,
            "semantics": semantics,
            "runtime": runtime,
        }
        self._define({key: part for key, part in document.items() if part is not None}, {}, tolerant=False)

    @classmethod
    def from_dict(
        cls, document: Mapping[str, Any], handlers: Handlers | None = None, *, data: type[Any] | None = None
    ) -> "Workflow[Any]":
        """Reads a document. It may name code to import, so it must be as trusted as the application's own."""
        workflow: Workflow[Any] = cls.__new__(cls)
        workflow._define(document, handlers or {}, data)
        return workflow

    @classmethod
    def load(
        cls, path: str | PathLike[str], handlers: Handlers | None = None, *, data: type[Any] | None = None
    ) -> "Workflow[Any]":
        """Reads a JSON or YAML file. It may name code to import, such as a module in its own folder."""
        file = DocumentFile(Path(path))
        workflow: Workflow[Any] = cls.__new__(cls)
        try:
            workflow._define(file.document, handlers or {}, data, Path(path).resolve().parent)
        except DefinitionError as error:
            raise DefinitionError(file.located(error.problems), str(path)) from None
        if file.problems:
            raise DefinitionError(file.problems, str(path))
        workflow._locate = file.located
        return workflow

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The stages as declared, in their normal spelling: conditions are GROQ text, and targets are routes."""
        document = self.to_dict()
        for found, key in handler_keys(document):
            if found.place in self.handlers:
                found.node[key] = self.handlers[found.place]
        return tuple(map(STAGE.declared, document["stages"]))

    def to_dict(self) -> dict[str, Any]:
        """The workflow as a document of JSON values, which `from_dict` reads back as the same version."""
        return copy.deepcopy(self._document)

    def findings(self) -> list[Problem]:
        """What is legal but suspect."""
        suspects = find_suspects(self._document, self.graph, self.handlers)
        children = {child.name: child.graph for child in self.children}
        copied = dict.fromkeys((*exposures(self.graph, children), *approved_as_copies(self.graph, children)))
        return self._locate([*self._warnings, *suspects, *copied])

    def __repr__(self) -> str:
        return f"<Workflow {self.name} {self.version}>"

    def _define(
        self,
        given: Any,
        handlers: Handlers,
        data: type[Any] | None = None,
        folder: Path | None = None,
        *,
        tolerant: bool = True,
    ) -> None:
        """Reads, binds, compiles and checks `given`. `folder` is that of its file, if it comes from one."""
        try:
            check_size(given)
        except Unreadable as error:
            raise DefinitionError([error.problem]) from None
        log = ProblemLog(tolerant=tolerant)
        document = _read(given, log)
        if data is not None:
            document["data"] = data
        has_class = "data" in document
        self.data_class = bind_data(document, folder, log)
        if has_class and self.data_class is None:  # every use of its fields would look like one more fault
            _raise_if_faulty(log, document)
        _default_inputs(given.get("fields"), document)
        if folder:  # only a file has numbers as they were written
            resolve_numbers(document, log)
        self.handlers = bind_handlers(document, handlers, folder, log)
        self.retried = {found.place: log.exceptions.get(found.path, ()) for found, _ in handler_keys(document)}
        self.graph = _compile(document, log)
        check(document, self.graph, log)
        self.indexed = indexed_fields(document, self.graph, log)
        for path, spawn in spawns_of(self.graph):
            if child := log.children.get(f"{path}.definition"):
                check_spawn(spawn, child.graph, path, log)
        _raise_if_faulty(log, document)
        self.name, self.version = self.graph.name, self.graph.version
        self.children = tuple(dict.fromkeys(log.children.values()))
        self._document, self._warnings = document, dict.fromkeys(log.warnings)
        self._locate: Callable[[list[Problem]], list[Problem]] = list


def differing_code(workflow: Workflow[Any], other: Workflow[Any]) -> str | None:
    """Names a piece of code that `workflow` has and `other` does not share. Code is no part of a version."""
    if workflow.data_class and workflow.data_class.cls is not (other.data_class and other.data_class.cls):
        return "data class"
    for place, handler in workflow.handlers.items():
        if not same_handler(handler, other.handlers.get(place)):
            return f"handler at {place!r}"
    return None


def compile_stored(document: str) -> Graph:
    """Compiles `Graph.document` again. Nothing is imported, and no rule made since it was stored can refuse it."""
    log = ProblemLog(lints=False)
    read = _read(json.loads(document), log)
    graph = _compile(read, log, document)
    _raise_if_faulty(log, read)
    return graph


def _read(given: Any, log: ProblemLog) -> Json:
    if isinstance(given, Mapping) and isinstance(given.get("predicates"), Mapping):
        log.predicates = given["predicates"]
    document: Json = WORKFLOW.read(given, "", log)
    if document is ABSENT:
        raise DefinitionError(log.problems)
    return document


def _default_inputs(declared: Any, document: Json) -> None:
    """The application's code may give a `Field(...)` that does not say otherwise; a document's field must say so."""
    listed = declared if isinstance(declared, Collection) else [declared]
    undecided = {str(field.name) for field in listed if isinstance(field, Field) and field.input is None}
    for node in document.get("fields", ()):
        if node["name"] in undecided and node.get("initialValue") != {"type": "input"}:
            node["input"] = node.get("required") or node.get("input", "application")


def _compile(document: Json, log: ProblemLog, text: str | None = None) -> Graph:
    """The graph is lowered from the very text that is stored, so that every process gets the same one."""
    text = text or json.dumps(WORKFLOW.stored(document), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return lower(json.loads(text), sha256(text.encode()).hexdigest()[:12], text, log)


def _raise_if_faulty(log: ProblemLog, document: Json) -> None:
    if log.problems:
        raise DefinitionError(list(dict.fromkeys(log.problems)), f"The workflow {document['name']!r}")
