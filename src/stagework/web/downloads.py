"""A file as a response. A browser saves it, and never shows or runs it."""

import re
from collections.abc import Iterator
from mimetypes import MimeTypes
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import quote

from starlette.responses import StreamingResponse

from stagework.values.files import CHUNK, File

_TYPES = MimeTypes().types_map[True]  # Python's own table, which is the same on every machine
_is_inert = re.compile(r"image/(png|jpeg|gif|webp|tiff)|text/(plain|csv)|application/(pdf|zip)").fullmatch


class Download(StreamingResponse):
    def __init__(self, file: File, stream: IO[bytes]) -> None:
        in_ascii = re.sub(r"[^A-Za-z0-9 ._()-]", "_", file.name)
        headers = {
            "content-type": _media_type(file.name),
            "content-length": str(file.size),
            "content-disposition": f"attachment; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(file.name, safe='')}",
            "content-security-policy": "default-src 'none'; sandbox",
            "etag": f'"{file.sha256}"',
        }
        super().__init__(_chunks(stream), headers=headers)


def _media_type(name: str) -> str:
    """What an uploader says of the type is not kept. A type that can hold a script is never given."""
    guess = _TYPES.get(PurePosixPath(name).suffix.lower(), "")
    return guess if _is_inert(guess) else "application/octet-stream"


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(CHUNK):
            yield chunk
