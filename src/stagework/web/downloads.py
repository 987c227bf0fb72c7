"""A file as a response. A browser saves it, and never shows or runs it."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from hashlib import file_digest
from io import TextIOWrapper
from mimetypes import MimeTypes
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, NamedTuple, TextIO
from urllib.parse import quote

from starlette.responses import StreamingResponse

from stagework.values.files import CHUNK, File
from stagework.web.threads import run_in_threadpool

_TYPES = MimeTypes().types_map[True]  # Python's own table, which is the same on every machine
_is_inert = re.compile(r"image/(png|jpeg|gif|webp|tiff)|text/(plain|csv)|application/(pdf|zip)").fullmatch


class Download(StreamingResponse):
    def __init__(self, file: "File | _Export", stream: IO[bytes]) -> None:
        in_ascii = re.sub(r"[^A-Za-z0-9 ._()-]", "_", file.name)
        headers = {
            "content-type": _media_type(file.name),
            "content-length": str(file.size),
            "content-disposition": f"attachment; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(file.name, safe='')}",
            "content-security-policy": "default-src 'none'; sandbox",
            "etag": f'"{file.sha256}"',
        }
        super().__init__(_chunks(stream), headers=headers)


class _Export(NamedTuple):
    name: str
    size: int
    sha256: str


def exported(name: str, write: Callable[[TextIO], object]) -> Download:
    """The text is written to a temporary file first, so that an error is still a reply and never half a download."""
    with ExitStack() as on_error:
        stream = on_error.enter_context(TemporaryFile())
        text = TextIOWrapper(stream, encoding="utf-8", newline="\n")
        write(text)
        text.detach()
        size = stream.tell()
        stream.seek(0)
        export = _Export(name, size, file_digest(stream, "sha256").hexdigest())
        stream.seek(0)
        on_error.pop_all()
    return Download(export, stream)


def _media_type(name: str) -> str:
    """What an uploader says of the type is not kept. A type that can hold a script is never given."""
    guess = _TYPES.get(PurePosixPath(name).suffix.lower(), "")
    return guess if _is_inert(guess) else "application/octet-stream"


async def _chunks(stream: IO[bytes]) -> AsyncIterator[bytes]:
    with stream:
        while chunk := await run_in_threadpool(stream.read, CHUNK):
            yield chunk
