"""Loads FILE: a Python file, a module or a document, with `:name` to pick one thing from it."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from stagework.cli.failures import LoadError
from stagework.definition import Workflow
from stagework.engine.base import BaseEngine
from stagework.errors import DefinitionError, suggest

_FILE = re.compile(r"(.+\.(?:py|json|ya?ml))(?::([^/\\]+))?", re.I | re.S)
_MODULE = re.compile(r"((?!\d)\w+(?:\.(?!\d)\w+)*)(?::((?!\d)[\w-]+))?")


def is_file(word: str) -> bool:
    return _FILE.fullmatch(word) is not None


def is_module(word: str) -> bool:
    """Whether the word could name a module of the user's. Nothing is run to find out."""
    found = _MODULE.fullmatch(word)
    _import_from(Path.cwd())
    top = found[1].partition(".")[0] if found else None
    return top is not None and top not in sys.stdlib_module_names and _origin(top) is not None


@dataclass
class Source:
    """What the files hold."""

    workflows: dict[str, Workflow[Any]] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)  # the workflows that were picked with `:name`
    engine: BaseEngine | None = None
    modules: list[ModuleType] = field(default_factory=list)

    def add(self, reference: str) -> None:
        found = _FILE.fullmatch(reference) or _MODULE.fullmatch(reference)
        if found is None:
            raise LoadError(f"{reference!r} is not a .py, .yaml or .json file, nor the name of a module.")
        place, name = found.groups()
        if is_file(place) and not place.lower().endswith(".py"):
            with _users_code(place):
                self._take(place, {"": Workflow.load(place)}, name)
        else:
            self.modules.append(_imported(place))
            self._take(place, vars(self.modules[-1]), name)

    def _take(self, place: str, members: dict[str, Any], name: str | None) -> None:
        """Add the workflows and the engine among a file's variables. `name` picks one of them."""
        picked = _picked(place, members, name) if name else None
        engines = _instances_of([picked], BaseEngine) or _instances_of(members.values(), BaseEngine)
        if len(engines) > 1:
            first = next(variable for variable, value in members.items() if value is engines[0])
            raise LoadError(f"{place} has several engines. Name one, as in {place}:{first}.")
        self.engine = engines[0] if engines else self.engine
        chosen = _instances_of([picked], Workflow)
        preferred = {one.name: one for engine in engines for one in engine.workflows.values()}
        preferred |= {one.name: one for one in chosen}
        others = [one for one in _instances_of(members.values(), Workflow) if one.name not in preferred]
        if isinstance(picked, BaseEngine):
            others = []
        elif chosen:  # the rest are there only to be spawned
            others = list({one.name: one for one in others}.values())
        if not preferred and not others:
            raise LoadError(f"{place} has no workflow. Give one to a variable at the top of the file.")
        for workflow in (*preferred.values(), *others):
            if self.workflows.setdefault(workflow.name, workflow).version != workflow.version:
                remedy = f"Name the variable that holds the one you mean, as in {place}:NAME."
                raise LoadError(f"Two different workflows are called {workflow.name!r}. {remedy}")
        self.named += [one.name for one in chosen]

    def roots(self) -> list[str]:
        """The workflows that the user could mean: those that were named, else those that no other spawns."""
        spawned = {spawn.workflow for one in self.workflows.values() for spawn in one.graph.all_spawns()}
        return self.named or [name for name in self.workflows if name not in spawned] or list(self.workflows)

    def function(self, reference: str) -> Any:
        """A function in FILE, or `module:function`."""
        place, _, name = reference.rpartition(":")
        modules = [_imported(place)] if place else self.modules
        members = {variable: value for module in modules for variable, value in vars(module).items()}
        if not callable(members.get(name)):
            known = [one for one, value in members.items() if callable(value)]
            raise LoadError(f"{place or 'FILE'} has no function {name!r}. {suggest(name, known)}")
        return members[name]


def _instances_of(values: Iterable[Any], kind: Any) -> list[Any]:
    """The values of a class, in lists too. It asks `type`, since `isinstance` wakes a framework's lazy objects."""
    flat = (one for value in values for one in (value if type(value) in (list, tuple) else [value]))
    return list({id(one): one for one in flat if issubclass(type(one), kind)}.values())


def _picked(place: str, members: dict[str, Any], name: str) -> Any:
    """What `FILE:name` means: a variable, the result of a function, or else the workflow of that name."""
    value, kinds = members.get(name), (Workflow, BaseEngine)
    by_name = {one.name: one for one in _instances_of(members.values(), Workflow)}
    if name in by_name and not _instances_of([value], kinds):
        return by_name[name]
    if callable(value):
        with _users_code(f"{place}:{name}"):
            value = value()
    if not _instances_of([value], kinds):
        known = [variable for variable, one in members.items() if variable and _instances_of([one], kinds)]
        raise LoadError(f"{place} has no workflow or engine called {name!r}. {suggest(name, {*known, *by_name})}")
    return value


@contextmanager
def _users_code(place: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the result
            _set_up_django()
            yield
    except DefinitionError:
        raise
    except SystemExit as error:
        raise LoadError(f'{place} exits while it loads. Put that code under `if __name__ == "__main__":`.') from error
    except Exception as error:
        raise LoadError(f"Loading {place} raised {type(error).__name__}: {error}") from error


def _set_up_django() -> None:
    """Set Django up if the user has it, since a module that imports models cannot load before that."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and _origin("django") and not import_module("django.apps").apps.ready:
        _import_from(Path.cwd())
        import_module("django").setup()


def _import_from(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    invalidate_caches()


def _origin(name: str) -> str | None:
    """Where a top-level module is; "" for one without a file."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            return spec.origin or ""
    return None


def _imported(place: str) -> ModuleType:
    """Import a module or a file.

    A file gets its own name where that is free, so that its neighbours and other processes see the same module.
    """
    if not is_file(place):
        if not is_module(place):
            raise LoadError(f"There is no file or module {place!r}. {_nearest(Path(place))}")
        with _users_code(place):
            return import_module(place)
    path = Path(place).resolve()
    if not path.is_file():
        raise LoadError(f"There is no file {place!r}. {_nearest(Path(place))}")
    top = path
    while (top.parent / "__init__.py").is_file() and top.parent != top:
        top = top.parent
    parts = [part for part in path.relative_to(top.parent).with_suffix("").parts if part != "__init__"]
    is_free = parts[0] not in sys.stdlib_module_names and not any("." in part for part in parts)
    _import_from(Path.cwd())
    _import_from(top.parent)
    origin = _origin(parts[0])
    with _users_code(place):
        if is_free and origin and Path(origin).resolve() in (top, top / "__init__.py"):
            return import_module(".".join(parts))
        loader = SourceFileLoader(f"_stagework_file_{path.stem.replace('.', '_')}", str(path))
        module = sys.modules[loader.name] = module_from_spec(ModuleSpec(loader.name, loader, origin=loader.path))
        module.__file__ = loader.path
        loader.exec_module(module)
        return module


def _nearest(path: Path) -> str:
    beside = sorted(str(one) for one in path.parent.glob("*") if is_file(one.name))
    return suggest(str(path), beside) if beside else "Check the path."
