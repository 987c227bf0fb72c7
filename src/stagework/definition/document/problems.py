"""Collects a definition's problems."""

from collections.abc import Collection
from typing import Any

from stagework.errors import Problem, suggest

_FEW_NAMES = 40
_COMPARISONS = 20_000


class ProblemLog:
    """What one reading of a definition has found: its problems, and what one part of it tells about another.

    Without `lints`, only what has no meaning at all is a problem. Unless `tolerant`, a warning is a problem too.
    """

    def __init__(self, *, lints: bool = True, tolerant: bool = False) -> None:
        self.lints = lints
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = [] if tolerant or not lints else self.problems
        self.predicates: Collection[Any] = ()  # the names of the document's own variables
        self.children: dict[str, Any] = {}  # the workflows that spawns name as objects, by path
        self.exceptions: dict[str, tuple[type, ...]] = {}  # those in `retry` and `on_error`, by their owner's path
        self._comparisons = _COMPARISONS

    def add(self, path: str, message: str, remedy: str) -> None:
        self.problems.append(Problem(path or "workflow", message, remedy))

    def note_exceptions(self, owner: str, classes: tuple[type, ...]) -> None:
        self.exceptions[owner] = (*self.exceptions.get(owner, ()), *classes)

    def lint(self, path: str, message: str, remedy: str) -> None:
        """A mistake that still has a meaning. It refuses a new definition, and never one that is already stored."""
        if self.lints:
            self.add(path, message, remedy)

    def warn(self, path: str, message: str, remedy: str) -> None:
        """A mistake that Sanity's engine leaves to run time. Its documents load as they are: there it is a finding."""
        self.warnings.append(Problem(path, message, remedy))

    def unknown(self, path: str, what: str, name: str, known: Collection[str]) -> None:
        """Reports a name that nothing declares. Searches of long lists are rationed, or many typos take minutes."""
        if len(known) > _FEW_NAMES:
            self._comparisons -= len(known)
        affordable = len(known) <= _FEW_NAMES or self._comparisons >= 0
        remedy = suggest(name, known) if known and affordable else "Declare it, or correct the name."
        self.add(path, f"There is no {what} {name!r}.", remedy)
