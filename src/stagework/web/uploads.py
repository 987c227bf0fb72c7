"""A multipart/form-data body, read as a stream. Each file goes to a temporary one, before the database is touched."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from stagework.errors import InvalidInput
from stagework.values.files import MAX_SIZE, File, Spool
from stagework.web.faults import Fault
from stagework.web.threads import run_in_threadpool

Parts = list[tuple[str, str | File]]  # each with its name

MAX_UPLOAD = 4 * MAX_SIZE  # bytes of files in one request
MAX_FILES = 100
MAX_PARTS = 10_000


def is_multipart(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "multipart/form-data"


async def read_parts(content_type: str, body: AsyncIterator[bytes], max_text: int, cleanup: ExitStack) -> Parts:
    """`max_text` bounds all that is kept in memory. Closing `cleanup` deletes the temporary files."""
    reader = _Reader(max_text, cleanup)
    try:
        parser = reader.parser(parse_options_header(content_type)[1].get(b"boundary", b""))
        async for chunk in body:
            await run_in_threadpool(parser.write, chunk)
    except (FormParserError, UnicodeError):
        raise _unreadable() from None
    if not reader.is_complete:
        raise _unreadable()
    return reader.parts


def _unreadable() -> Fault:
    return Fault(400, "invalid-form", "The body is not whole multipart/form-data with UTF-8 text. Send it again.")


class _Reader:
    """Takes the parser's events. Starlette's own reader has no limit on a file, and would make a second copy of it."""

    def __init__(self, max_text: int, cleanup: ExitStack) -> None:
        self.parts: Parts = []
        self.is_complete = False
        self._room, self._cleanup = max_text, cleanup
        self._file_count = self._part_count = 0
        # Of the present part:
        self._header, self._text = bytearray(), bytearray()
        self._options: dict[bytes, bytes] = {}
        self._spool: Spool | None = None

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_text,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_content,
                "on_part_data": self._add_content,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _counted(self, data: bytes) -> bytes:
        self._room -= len(data)
        if self._room < 0:
            raise Fault(413, "too-large", "The request has too much besides its files. Send less.")
        return data

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += self._counted(data[start:end])

    def _add_to_text(self, data: bytes, start: int, end: int) -> None:
        self._text += self._counted(data[start:end])

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, self._options = parse_options_header(bytes(self._text))
        self._header, self._text = bytearray(), bytearray()

    def _begin_content(self) -> None:
        self._part_count += 1
        if self._options.get(b"filename"):  # a browser sends an empty one for a control that has no file
            self._file_count += 1
            self._spool = Spool()
            self._cleanup.callback(self._spool.close)
        if self._file_count > MAX_FILES or self._part_count > MAX_PARTS:
            raise Fault(413, "too-large", f"A request may have {MAX_FILES} files and {MAX_PARTS:,} parts. Send fewer.")

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        if self._spool is None:
            return self._add_to_text(data, start, end)
        try:
            return self._spool.write(data[start:end])
        except InvalidInput as error:
            raise Fault(413, error.code, error.message) from None

    def _end_part(self) -> None:
        options, spool = self._options, self._spool
        value = File(options[b"filename"].decode(errors="replace"), spool) if spool else self._text.decode()
        self.parts.append((options.get(b"name", b"").decode(), value))
        self._options, self._spool, self._text = {}, None, bytearray()

    def _end(self) -> None:
        self.is_complete = True
