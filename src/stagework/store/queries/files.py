"""The files of instances. A family keeps each content once, and its lock guards these rows too."""

from base64 import b64encode
from collections.abc import AsyncIterator

from stagework.core.instance.state import State
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction
from stagework.values.files import CHUNK, File

_HELD = Query("select name, size from {t}files where instance = :instance and sha256 = :sha256")


async def held(transaction: Transaction, instance: str, sha256: str) -> File | None:
    """An instance's file with this digest, under the name that it first had there."""
    for name, size in await transaction.query(_HELD, instance=instance, sha256=sha256):
        return File.from_value({"_type": "file", "name": name, "size": size, "sha256": sha256})
    return None


_SIZES = Query("select sha256, size from {t}files where instance = :instance")


async def sizes(transaction: Transaction, instance: str) -> dict[str, int]:
    """Of each of an instance's files, by its digest."""
    return dict(await transaction.query(_SIZES, instance=instance))


_IN_FAMILY = Query("select 1 from {t}files where root = :root and sha256 = :sha256 limit 1")
_ADD = Query("""
    insert into {t}files (instance, sha256, root, name, size) values (:instance, :sha256, :root, :name, :size)
    on conflict do nothing
    """)
_ADD_CHUNK = Query(
    sqlite="insert into {t}file_chunks (root, sha256, number, content) values (:root, :sha256, :number, :content)",
    postgresql="""
    insert into {t}file_chunks (root, sha256, number, content)
    values (:root, :sha256, :number, decode(cast(:content as text), 'base64'))
    """,
)


async def add(transaction: Transaction, state: State, file: File) -> None:
    """Give an instance a file. The content is written a chunk at a time, unless its family has it."""
    where = {"root": state.root, "sha256": file.sha256}
    if file.spool and not await transaction.query(_IN_FAMILY, **where):
        takes_bytes = transaction.database.dialect.name == "sqlite"  # our PostgreSQL parameters all travel as text
        for number, chunk in enumerate(file.spool.chunks()):
            content = chunk if takes_bytes else b64encode(chunk).decode()
            await transaction.query(_ADD_CHUNK, **where, number=number, content=content)
    await transaction.query(_ADD, **where, instance=state.id, name=file.name, size=file.size)


_CHUNK = Query("select content from {t}file_chunks where root = :root and sha256 = :sha256 and number = :number")


async def chunks(transaction: Transaction, root: str, file: File) -> AsyncIterator[bytes]:
    """A file's content. Some is missing if the file is erased meanwhile."""
    for number in range((file.size + CHUNK - 1) // CHUNK):
        for content in await transaction.column(_CHUNK, root=root, sha256=file.sha256, number=number):
            yield bytes(content)


_DELETE = Query("delete from {t}files where instance {in ids} returning root, sha256")
_DELETE_CONTENT = Query("""
    delete from {t}file_chunks where root = :root and sha256 = :sha256
    and not exists (select 1 from {t}files where root = :root and sha256 = :sha256)
    """)


async def delete(transaction: Transaction, ids: list[str]) -> None:
    """Take these instances' files from them, and delete the content that no relative holds."""
    for root, sha256 in set(await transaction.query(_DELETE, ids=ids)):
        await transaction.query(_DELETE_CONTENT, root=root, sha256=sha256)
