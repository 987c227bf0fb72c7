"""Finding the files inside a value, and exchanging them with their stored values."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from types import NoneType
from typing import Any

from stagework.values.files import File, is_file_value
from stagework.values.plain import deeper, entries, members

Uploads = Mapping[str, File]  # files that have their content with them, by digest

_SIMPLE = frozenset({str, int, float, bool, NoneType, Decimal})  # most of a large value, and passed over at once


def files_in(value: Any) -> Iterator[File]:
    """Each file in a value, whether it is there as an object or as a stored value."""
    waiting, seen = [value], set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, File) or is_file_value(part):
            yield File.from_value(part)
        elif id(part) not in seen:  # unchecked input may contain itself
            seen.add(id(part))
            for inner in reversed(part.values() if type(part) is dict else _parts(part)):
                if type(inner) not in _SIMPLE:
                    waiting.append(inner)


def _parts(value: Any) -> list[Any]:
    if getattr(type(value), "__pydantic_root_model__", False):
        return [value.root]
    named = entries(value)
    return (members(value) or []) if named is None else list(named.values())


def uploads_in(value: Any) -> dict[str, File]:
    return {file.sha256: file for file in files_in(value) if file.spool}


def without_files(value: Any) -> Any:
    """A value with each `File` in it replaced by its stored value. One that has none is not copied."""
    return _exchanged(value, File.to_value) if any(files_in(value)) else value


def with_uploads(values: dict[str, Any], uploads: Uploads) -> dict[str, Any]:
    """Stored values in which each of these files has its content again."""

    def with_content(file: File) -> Any:
        upload = uploads.get(file.sha256)
        return File(file.name, upload.spool) if upload and upload.spool else file.to_value()

    return {name: _exchanged(value, with_content) for name, value in values.items()} if uploads else values


def _exchanged(value: Any, exchange: Callable[[File], Any], depth: int = 0) -> Any:
    if isinstance(value, File) or is_file_value(value):
        return exchange(File.from_value(value))
    if not any(files_in(value)):
        return value
    if (named := entries(value)) is not None:
        return {key: _exchanged(part, exchange, deeper(depth)) for key, part in named.items()}
    return [_exchanged(member, exchange, deeper(depth)) for member in members(value) or ()] or value
