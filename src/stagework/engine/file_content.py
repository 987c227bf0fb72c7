"""Reading a file's content, for a caller or a handler.

It is copied to a temporary file, a chunk at a time. So the stream holds no connection however slowly it is read, and
is the same under both engines.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

from stagework.core import reasons
from stagework.core.instance.state import State
from stagework.engine.runtime import Runtime, complete
from stagework.store import queries
from stagework.store.transaction import Transaction
from stagework.values.files import File, temporary_file
from stagework.values.nested_files import Uploads


async def read_content(transaction: Transaction, root: str, file: File) -> IO[bytes]:
    with _filling(file) as stream:
        async for chunk in queries.files.chunks(transaction, root, file):
            stream.write(chunk)
    return stream


@contextmanager
def _filling(file: File) -> Iterator[IO[bytes]]:
    """An empty stream, which is rewound once it has the whole file."""
    stream = temporary_file()
    try:
        yield stream
        if stream.tell() != file.size:
            raise reasons.FILE_NOT_FOUND()
    except BaseException:
        stream.close()
        raise
    stream.seek(0)


def open_for_handler(runtime: Runtime, state: State, uploads: Uploads, connection: Any, file: File) -> IO[bytes]:
    """Open a file for a handler.

    It blocks. `uploads` came with the call that is running the handler, so the database lacks them.
    """
    upload = uploads.get(file.sha256, file)
    if upload.spool:
        with _filling(file) as stream:
            for chunk in upload.spool.chunks():
                stream.write(chunk)
        return stream

    async def read() -> IO[bytes]:
        blocking = replace(runtime, awaits=False)
        async with await blocking.transaction(None if runtime.awaits else connection, write=False) as transaction:
            return await read_content(transaction, state.root, file)

    return complete(read())
