"""What a command works with: its arguments sorted out, FILE and the database."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, Self

from stagework.cli.failures import UsageError
from stagework.cli.options import Option
from stagework.cli.source import Source, is_file, is_module
from stagework.cli.terminal import Terminal
from stagework.cli.values import data_word, is_value
from stagework.core import wording
from stagework.core.instance.actor import SYSTEM, Actor
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.reading.explanation import Explanation
from stagework.definition import Workflow
from stagework.definition.graph import Graph
from stagework.engine.application.names import Names
from stagework.engine.calls import directory
from stagework.engine.calls.arguments import is_id
from stagework.engine.location import Host, url_of
from stagework.engine.match import Match, Typed
from stagework.engine.views import Instance
from stagework.engines import Engine, blocking
from stagework.errors import NotAvailable, NotFound, StageworkError, StoreError, suggest
from stagework.store import open_database
from stagework.store.sqlite import SQLite

DEFAULT_DATABASE = "stagework.db"


@dataclass
class Session:
    terminal: Terminal
    file: Annotated[
        list[str] | None,
        Option("--file", "-f", metavar="FILE", help="FILE, as an option. Default: STAGEWORK_FILE."),
    ] = None
    db: Annotated[
        str | None,
        Option(
            "--db",
            metavar="URL",
            help="A URL or a SQLite file. Default: STAGEWORK_DB, that of an Engine in FILE, or stagework.db.",
        ),
    ] = None
    people: Annotated[
        str | None,
        Option(
            "--people",
            metavar="PATH",
            help="The directory, as CSV or YAML. Default: STAGEWORK_PEOPLE, or that in FILE.",
        ),
    ] = None
    tenant: Annotated[
        str | None,
        Option("--tenant", metavar="NAME", help="Reach only this tenant's instances, and start new ones in it."),
    ] = None
    json: Annotated[bool, Option("--json", help="Print one JSON value, for errors too.")] = False

    def __post_init__(self) -> None:
        self.files = list(self.file or ())
        self.values: list[str] = []  # the `name=value` arguments
        self.arguments: list[str] = []  # the others, apart from FILE
        self.may_create = False  # only a command that sets this makes a database, or upgrades one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, StageworkError) and "engine" in vars(self) and not self.json:
            error.message = self.names.sentence(wording.reason_of(error), error.message, for_console=False)
        for made in {"engine", "offline_engine"} & vars(self).keys():
            getattr(self, made).close()

    def read(self, words: list[str], usage: str, data: str | None) -> None:
        """Take FILE and the values from anywhere among the arguments, and keep the others in `arguments`.

        `usage` is as the help shows it: brackets mark what is optional, and dots what may be repeated.
        """
        slots = usage.split()
        names = [slot for slot in slots if "FILE" not in slot and "=" not in slot]
        needed = [name for name in names if not name.startswith("[")]
        # A last TEXT is never taken for FILE, even if it ends in .py.
        words, text = (words[:-1], words[-1:]) if slots[-1] == "TEXT" else (words, [])
        self.values = [word for word in words if "=" in usage and is_value(word)]
        self.files += [word for word in words if is_file(word) and word not in self.values]
        rest = [word for word in words if not is_file(word) and word not in self.values] + text
        default = os.environ.get("STAGEWORK_FILE")
        needs_file = slots[0].startswith("FILE")
        if rest and not self.files:
            # The first word is a module if there is a word too many. One like `shop.flows` needs less evidence.
            looks_like_module = "." in rest[0] or ":" in rest[0]
            spare = len(rest) > len(needed if looks_like_module else names)
            if (needs_file and not default) or (spare and is_module(rest[0])):
                self.files.append(rest.pop(0))
        if default and not self.files:
            self.files.append(default)
        if needs_file and not self.files:
            raise UsageError(
                f"Name the FILE that has the workflow: a .py file, a module or a document. Expected {usage}"
            )
        if usage == "FILE...":  # the other words are modules
            self.files, rest = self.files + rest, []
        if len(rest) < len(needed):
            raise UsageError(f"{needed[len(rest)]} is missing. Expected {usage}")
        if len(rest) > len(names) and not any("..." in name for name in names):
            raise UsageError(f"There is no place for {rest[len(names)]!r}. Expected {usage}")
        self.values += [] if data is None else [data_word(data)]
        self.arguments = rest

    @cached_property
    def source(self) -> Source:
        source = Source()
        for file in self.files:
            source.add(file)
        return source

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The engine's arguments. An Engine in FILE gives its own, but never its clock: here time is real."""
        theirs = self.source.engine.arguments if self.source.engine else {}
        default_url = os.environ.get("STAGEWORK_DB") or theirs.get("url", DEFAULT_DATABASE)
        url = default_url if self.db is None else self.db
        create = self.may_create and theirs.get("create_tables", True)
        people = self.people or os.environ.get("STAGEWORK_PEOPLE")
        return {
            **theirs,
            **({"people": _directory_in(people)} if people else {}),
            "url": url,
            "workflows": self.source.workflows.values(),
            "clock": None,
            "create_tables": create,
        }

    @cached_property
    def database(self) -> str:
        """The database's name, without a password."""
        return open_database(url_of(self.settings["url"])).label

    @cached_property
    def engine(self) -> Engine:
        if isinstance(location := self.settings["url"], Host):
            location.require_autocommit()
        database = open_database(url_of(location))
        if not self.may_create and isinstance(database, SQLite) and not database.path.exists():
            remedy = (
                "Name yours with --db or STAGEWORK_DB, or name the FILE that has your Engine. "
                "`stagework run` and `stagework start` make a new one."
            )
            raise StoreError(f"There is no database at {database.label}. {remedy}", code="no-database")
        engine = Engine(**self.settings)
        return engine if self.tenant is None else engine.tenant(self.tenant)

    @cached_property
    def offline_engine(self) -> Engine:
        """An engine for the calls that need no database."""
        return Engine(**self.settings)

    @cached_property
    def names(self) -> Names:
        """People's names. Whoever has the command line reaches every tenant."""
        search = partial(blocking(directory.search), self.offline_engine, tenant=ALL_TENANTS, limit=None)
        return Names(self.person, search)

    def person(self, id: str) -> Actor | None:
        return blocking(directory.person)(self.offline_engine, id)

    @cached_property
    def workflows(self) -> Mapping[str, Workflow[Any]]:
        """The workflows in FILE and those that they spawn, checked against each other. It needs no database."""
        return self.offline_engine.workflows

    def named_workflow(self, option: str | None) -> str | None:
        """A workflow is named as an argument, with --workflow, or as FILE:NAME."""
        names = {*self.arguments, *([option] if option else [])}
        if len(names) > 1:
            raise UsageError(f"Name one workflow, not {' and '.join(map(repr, sorted(names)))}.")
        return next(iter(names), self.source.named[0] if len(self.source.named) == 1 else None)

    def workflow(self, name: str | None) -> Workflow[Any]:
        """The workflow in FILE that has this name, or else its only one."""
        known = self.workflows
        choices = [name] if name else self.source.roots()
        if len(choices) > 1:
            raise UsageError(f"There are several workflows: {', '.join(choices)}. Name one after FILE.")
        if choices[0] not in known:
            raise NotFound(f"There is no workflow {name!r} in {' or '.join(self.files)}. {suggest(name, known)}")
        return known[choices[0]]

    def instance(self, word: str, workflow: str | None = None) -> Instance[Any]:
        """The instance that has this id, that was started with this key, or that `FIELD:VALUE` matches."""
        try:
            if is_id(word):
                return self.engine.get(word)
        except NotFound:
            pass  # a key can look like an id
        names = [workflow] if workflow else self.source.named or self.engine.stored_workflows()
        found = [instance for name in names if (instance := self.engine.find(name, word))]
        if not found and (match := self.match(word, workflow)):
            return self.engine.get(match)
        if len(found) > 1:
            where = " and ".join(instance.workflow for instance in found)
            raise UsageError(f"{where} each have the key {word!r}. Say which, with --workflow.")
        if not found:
            raise NotFound(
                f"No instance in {self.database} has the id or key {word[:60]!r}. `stagework list` shows them."
            )
        return found[0]

    def match(self, word: str, workflow: str | None = None) -> Match | None:
        """What a word such as `order_number:PO-7` or `key:ada` stands for. None if it is any other, or itself a key."""
        field, colon, value = word.partition(":")
        names = [workflow] if workflow else self.source.named or self.engine.stored_workflows()
        if not colon or any(self.engine.find(name, word) for name in names):
            return None
        fitting = [name for name in names if field == "key" or field in self.engine.graph(name).unique]
        if len(fitting) > 1:
            raise UsageError(f"{' and '.join(fitting)} each have {field!r}. Say which, with --workflow.")
        return Match(fitting[0], **{field: Typed(value)}) if fitting else None

    def explain(self, instance: Instance[Any] | str, person: Actor | None) -> Explanation:
        """An instance as it stands for a person, or for nobody. Whoever has the database may read every value."""
        return self.engine.explain(instance, person, actor=SYSTEM if person else None)

    def require_code(self, graph: Graph) -> None:
        """A move that went on to need code or records would leave an incident, so it is refused beforehand."""
        triggers = [one.place for stage in graph.stages.values() for one in stage.triggers if one.place]
        if graph.name not in self.engine.workflows and (triggers or graph.references):
            need = f"runs code in its trigger {triggers[0]!r}" if triggers else "reads the application's records"
            raise NotAvailable(f"Workflow {graph.name!r} {need}. Name the FILE that has it.", code="missing-code")

    def command_line(self, *words: str) -> str:
        """A command to copy, on the same FILE and database. A URL is left out if it could hold a password."""
        db = [] if self.db is None else ["--db", "URL" if re.search("@|password", self.db) else self.db]
        people = ["--people", self.people] if self.people else []
        tenant = [] if self.tenant is None else ["--tenant", self.tenant]
        return shlex.join(["stagework", words[0], *self.files, *words[1:], *db, *people, *tenant])


def _directory_in(path: str) -> list[Actor]:
    from stagework.cli.people_file import read_people  # most commands do without the readers of files

    return read_people(path)
