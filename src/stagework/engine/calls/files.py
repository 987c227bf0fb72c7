"""Opening an instance's files."""

from typing import IO, Any

from stagework.core import reasons
from stagework.core.fields.files import FileRef, file_meant
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State, Values
from stagework.engine.calls import reading
from stagework.engine.calls.arguments import Target, id_of
from stagework.engine.commit.unit import open_unit
from stagework.engine.file_content import read_content
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, state_of
from stagework.engine.visibility.seeing import require_visible
from stagework.engine.visibility.viewer import viewer_of
from stagework.store import queries
from stagework.values.files import File, is_digest
from stagework.values.nested_files import files_in


async def open_file(
    runtime: Runtime, instance: Target, file: FileRef, *, actor: Actor | None = None, connection: Any = None
) -> IO[bytes]:
    """A binary stream of the file in a field, or of one whose value or digest is anywhere in the instance's history.

    With a snapshot, a field's name means the file that the snapshot shows.
    """
    _, stream = await find_and_open(runtime, instance, file, actor=actor, connection=connection)
    return stream


async def find_and_open(
    runtime: Runtime, instance: Target, file: FileRef, *, actor: Actor | None = None, connection: Any = None
) -> tuple[File, IO[bytes]]:
    id, viewer = id_of(instance), viewer_of(runtime, actor)
    present = await require_visible(runtime, viewer, id, connection)
    state = state_of(viewer.shown(instance if isinstance(instance, Instance) else present, state_of(present)))
    fields = _all_fields(state)
    if isinstance(file, str) and is_digest(file):
        digest, named = file, _with_digest(fields, file)
    else:
        named = file_meant(fields, file)
        digest = named.sha256
    if viewer.hidden(state_of(present)) and not _with_digest(fields, digest):
        named = await _in_history(runtime, id, digest, actor, connection)
        if named is None:  # it is at most in a hidden field
            raise reasons.FILE_NOT_FOUND().about(id, state.stage)
    async with open_unit(runtime, connection, write=False) as unit:
        if (held := await queries.files.held(unit.transaction, id, digest)) is None:
            raise reasons.FILE_NOT_FOUND().about(id, state.stage)
        return named or held, await read_content(unit.transaction, state_of(present).root, held)


def _with_digest(value: Any, digest: str) -> File | None:
    return next((file for file in files_in(value) if file.sha256 == digest), None)


async def _in_history(runtime: Runtime, id: str, digest: str, actor: Actor | None, connection: Any) -> File | None:
    """The file with this digest, if the actor can read of it in the instance's history."""
    after: str | None = "0"
    while after:
        page = await reading.history(runtime, id, after=after, limit=reading.CHUNK, actor=actor, connection=connection)
        if file := _with_digest([(event.input, event.changes) for event in page], digest):
            return file
        after = page.next
    return None


def _all_fields(state: State) -> Values:
    """The fields of an instance and of its activities.

    An activity's field is named `activity.field`, as in an event.
    """
    activities = state.visit.activities.items()
    return state.visible() | {f"{name}.{key}": one for name, work in activities for key, one in work.fields.items()}
