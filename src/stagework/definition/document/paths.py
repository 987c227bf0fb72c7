"""Paths such as `stages[review].actions[approve]`, which say where in a document a problem is."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from stagework.definition.declare.classes import Declared

T = TypeVar("T")


def child(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def labelled(path: str, items: Iterable[T]) -> Iterator[tuple[str, T]]:
    """Each item with its path, which has the item's name if that tells it from those before it, else its index."""
    taken: set[str] = set()
    by_name = not path.endswith("transitions")  # their names are optional, and a path must not depend on spelling
    for index, item in enumerate(items):
        node = vars(item) if isinstance(item, Declared) else item
        name = node.get("name") if by_name and isinstance(node, (dict, Mapping)) else None
        if isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable() and name not in taken:
            taken.add(name)
            yield f"{path}[{name}]", item
        else:
            yield f"{path}[{index}]", item


def parts(node: Mapping[str, Any], key: str, path: str) -> Iterable[tuple[str, dict[str, Any]]]:
    """The nodes listed under `key`, each with its path."""
    return labelled(child(path, key), node[key]) if key in node else ()
