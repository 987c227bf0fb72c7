"""Which files an instance may hold.

A file's stored value is plain JSON, which anyone can write. So an event may name a file only if its content came in
this turn, or the instance holds it already, or the instance is starting as a child of one that does, or a branch gives
it as an output. A caller may name it only if they could open it, or else they could copy a hidden file into a field
that they see.
"""

from typing import Any

from stagework.core import reasons
from stagework.core.instance.facts import HeldFiles, History
from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Values
from stagework.core.instance.turn import Turn
from stagework.errors import InvalidInput, suggest
from stagework.values.files import File, is_file_value
from stagework.values.nested_files import files_in, uploads_in

FileRef = str | File | Values  # a field's name, or one file's value


def receive_files(turn: Turn, *values: Any) -> None:
    """Note the content that comes with these values. It is kept only if an event of the turn names it."""
    if turn.program.has_files:
        turn.uploads = {**turn.uploads, **uploads_in(values)}


def receive_from_caller(turn: Turn, *values: Any) -> None:
    """Receive a caller's files. One that is hidden from them is refused just as one that the instance lacks."""
    if not turn.program.has_files:
        return
    receive_files(turn, *values)
    named = [file for file in files_in(values) if file.sha256 not in turn.uploads]
    if named and (hidden := turn.field_rule.hidden(turn.actor, turn.before)):
        state = turn.before
        scopes = [state.fields, state.visit.fields, *(work.fields for work in state.visit.activities.values())]
        if named := _not_shown(named, scopes, hidden):  # a field may have held them earlier
            earlier = [event.changes() for event in turn.facts.ask(History(state.id, state.seq))]
            if named := _not_shown(named, earlier, hidden):
                raise reasons.FILE_NOT_HELD(name=named[0].name)


def _not_shown(files: list[File], scopes: list[Values], hidden: Hidden) -> list[File]:
    """The files, among these, that are at most in hidden fields."""
    shown = [value for scope in scopes for path, value in scope.items() if path.rpartition(".")[2] not in hidden]
    digests = {file.sha256 for file in files_in(shown)}
    return [file for file in files if file.sha256 not in digests]


def require_held(turn: Turn, first: int = 0) -> None:
    """Refuse a file that the instance has no right to, in the turn's events from this position on."""
    named = [file for event in turn.events[first:] for file in _named_by(event)]
    if not named:
        return
    state, at_hand, inherited = turn.state, {**turn.uploads, **_from_branches(turn)}, _inherited(turn)
    for file in named:
        if file.sha256 in at_hand:
            size = at_hand[file.sha256].size
        else:
            holder = state.link.ancestors[-1] if state.link and file.sha256 in inherited else state.id
            size = turn.facts.ask(HeldFiles(holder)).get(file.sha256)
        if file.size != size:
            raise reasons.FILE_NOT_HELD(name=file.name)


def gained_files(turn: Turn) -> dict[str, File]:
    """The files that a finished turn gives its instance, by digest. A relative's have no content with them."""
    if not turn.program.has_files:
        return {}
    named = [file for event in turn.events for file in _named_by(event)]
    uploaded = {file.sha256: turn.uploads[file.sha256] for file in named if file.sha256 in turn.uploads}
    return _inherited(turn) | _from_branches(turn) | uploaded


def _from_branches(turn: Turn) -> dict[str, File]:
    return {file.sha256: file for event in turn.events if event.cause == Cause.OUTPUT for file in _named_by(event)}


def _inherited(turn: Turn) -> dict[str, File]:
    if turn.state.link and turn.events and turn.events[0].cause == Cause.START:
        return {file.sha256: file for file in _named_by(turn.events[0])}
    return {}


def _named_by(event: StoredEvent) -> list[File]:
    arrived = event.arrival and (event.arrival.fields, [work.fields for work in event.arrival.activities.values()])
    return list(files_in((event.input, event.changes(), event.fields, arrived)))


def file_meant(fields: Values, file: FileRef) -> File:
    """The file that a caller of `open_file` names."""
    if isinstance(file, File) or is_file_value(file):
        return File.from_value(file)
    if not isinstance(file, str):
        raise InvalidInput(f"Give a field's name or one file's value, not {type(file).__name__}.")
    if is_file_value(fields.get(file)):
        return File.from_value(fields[file])
    with_files = [name for name, value in fields.items() if any(files_in(value))]
    if file in with_files:
        raise InvalidInput(f"The field {file!r} may hold several files. Give the value of one.")
    raise reasons.NO_FILE_IN_FIELD(field=file[:100], hint=suggest(file, with_files) if with_files else "")
