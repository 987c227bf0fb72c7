"""What differs between two values, for the `diff` and `delta` functions."""

from collections.abc import Iterable, Iterator
from typing import Any

from stagework.groq.operators import equal

KeyPath = tuple[str | int, ...]
Place = tuple[KeyPath, Any]
"""The way to a value, and that value."""


def places_in(path: KeyPath, value: Any) -> list[Place]:
    """The members of an array or an object."""
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [((*path, key), member) for key, member in members]


def objects_in(path: KeyPath, value: Any) -> Iterator[Place]:
    """Every object in a value, at any depth, the value itself included."""
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            yield path, value
        pending += places_in(path, value)


def _changes(before: Any, after: Any) -> Iterator[KeyPath]:
    """The deepest paths that differ. An array whose length differs has changed as a whole."""
    pending: list[tuple[KeyPath, Any, Any]] = [((), before, after)]
    while pending:
        path, old, new = pending.pop()
        if old is new:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            pending += [((*path, key), old.get(key), new.get(key)) for key in old.keys() | new.keys()]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pending += [((*path, index), old[index], new[index]) for index in range(len(old))]
        elif not equal(old, new):
            yield path


def _prefixes(path: KeyPath) -> Iterator[KeyPath]:
    return (path[:length] for length in range(len(path) + 1))


def changed_any(before: Any, after: Any, selected: Iterable[Place]) -> bool:
    """Whether a selected place holds a change, or has a value inside something that changed as a whole."""
    changes = set(_changes(before, after))
    holders = {prefix for path in changes for prefix in _prefixes(path)}
    return any(
        path in holders or (value is not None and not changes.isdisjoint(_prefixes(path))) for path, value in selected
    )


def changed_only(before: Any, after: Any, selected: Iterable[Place]) -> bool:
    """Whether every change is at, or inside, a selected place."""
    allowed = {path for path, _ in selected}
    return all(not allowed.isdisjoint(_prefixes(path)) for path in _changes(before, after))
