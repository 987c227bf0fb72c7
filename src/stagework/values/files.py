"""`File`, and the small JSON value that stands for one in fields, inputs and events.

That value names the content by its digest, so other content is another value. It gives no right to the content: an
instance can read only the files that it was given, as `core/fields/files.py` decides.
"""

import hashlib
import io
import os
import re
import threading
import unicodedata
import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

from pydantic_core import core_schema

from stagework.errors import InvalidInput

MAX_SIZE = 50 << 20
CHUNK = 256 << 10  # the most of a file that is in memory at once, and the size of a row in the database
MAX_NAME = 255  # bytes, which is what file systems take
MAX_SUFFIX = 20

is_digest = re.compile(r"[0-9a-f]{64}").fullmatch
_KEYS = {"_type", "name", "size", "sha256"}
_JOINERS = "\u200c\u200d"  # invisible, but part of Persian words and of emoji


def temporary_file() -> IO[bytes]:
    return SpooledTemporaryFile(CHUNK)


class Spool:
    """A file's content on its way to the database. It is measured as it is written, and only read after that."""

    def __init__(self) -> None:
        self.size, self.digest = 0, hashlib.sha256()
        self._file, self._reading = temporary_file(), threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > MAX_SIZE:
            self.close()
            raise InvalidInput(f"A file may have at most {MAX_SIZE >> 20} MB. Give a smaller one.", code="too-large")
        self.digest.update(chunk)
        self._file.write(chunk)

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, CHUNK):
            with self._reading:  # two calls may be storing the same file
                self._file.seek(offset)
                chunk = self._file.read(CHUNK)
            yield chunk


class File:
    """A file in a field. `content` is bytes, a `Path` or a binary stream, and is read at once.

    A file that comes back from an instance has no content with it. `open_file` reads that.
    """

    __slots__ = ("_name", "_sha256", "_size", "spool")

    def __init__(self, name: str, content: bytes | os.PathLike[str] | IO[bytes] | Spool) -> None:
        self._name = safe_name(name)
        spool = content if isinstance(content, Spool) else _spooled(content)
        self._size, self._sha256 = spool.size, spool.digest.hexdigest()
        self.spool: Spool | None = spool

    @property
    def name(self) -> str:
        return self._name

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return self._size

    @property
    def sha256(self) -> str:
        """The digest of the content, in hexadecimal."""
        return self._sha256

    @classmethod
    def from_value(cls, value: Any) -> "File":
        """The file that a stored value stands for. Raises `ValueError` if it is no such value."""
        if isinstance(value, File):
            return value
        if not is_file_value(value):
            raise ValueError("Expected a File")
        file = cls.__new__(cls)
        file._name, file._size, file._sha256, file.spool = value["name"], value["size"], value["sha256"], None
        return file

    def to_value(self) -> dict[str, Any]:
        return {"_type": "file", "name": self._name, "size": self._size, "sha256": self._sha256}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self.to_value() == other.to_value()

    def __hash__(self) -> int:
        return hash((self._name, self._sha256))

    def __repr__(self) -> str:
        return f"<File {self._name!r}, {self._size:,} bytes>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A handler in another process returns its file whole."""
        if self.spool:
            return File, (self._name, b"".join(self.spool.chunks()))
        return File.from_value, (self.to_value(),)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        as_json = core_schema.plain_serializer_function_ser_schema(cls.to_value, when_used="json")
        return core_schema.no_info_plain_validator_function(cls.from_value, serialization=as_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        return {"type": "object", "format": "file"}


def _spooled(content: object) -> Spool:
    if isinstance(content, os.PathLike):
        with Path(content).open("rb") as opened:
            return _spooled(opened)
    stream: Any = io.BytesIO(content) if isinstance(content, bytes | bytearray | memoryview) else content
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, "read"):
        raise InvalidInput(
            f"A file's content is bytes, a Path or a binary stream, not {type(content).__name__}. "
            "Encode text, or open the file with 'rb'."
        )
    spool = Spool()
    while chunk := stream.read(CHUNK):
        spool.write(chunk)
    return spool


def safe_name(given: object) -> str:
    """A name that is safe in a path, a header and a terminal: no directories, and nothing invisible."""
    last = re.split(r"[/\\]", given)[-1] if isinstance(given, str) else ""
    name = "".join(filter(_is_visible, last)).strip()
    if not name.strip(". "):
        raise InvalidInput("A file needs a name, as in File('invoice.pdf', content).")
    if len(name.encode()) <= MAX_NAME:
        return name
    suffix = Path(name).suffix[:MAX_SUFFIX]
    return name.encode()[: MAX_NAME - len(suffix.encode())].decode(errors="ignore").rstrip() + suffix.rstrip()


def _is_visible(character: str) -> bool:
    return character in _JOINERS or unicodedata.category(character) not in ("Cc", "Cf", "Cs", "Zl", "Zp")


def is_file_value(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() == _KEYS
        and value["_type"] == "file"
        and (type(value["name"]), type(value["size"]), type(value["sha256"])) == (str, int, str)
        and is_digest(value["sha256"]) is not None
    )
