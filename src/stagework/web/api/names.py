"""Puts the directory's names beside the ids in a reply."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from stagework.engine.application.names import Rename, in_fields, in_reason
from stagework.errors import Reason
from stagework.web.access import Access
from stagework.web.api import replies


def add_names(access: Access, reply: object) -> None:
    """Fill in `names`, in a reply and in the replies that it holds."""
    found: dict[str, str] = {}

    def note(id: str) -> str:
        if name := access.names.name(id):
            found[id] = name
        return id

    match reply:
        case replies.Instance():
            _note_instance(access, reply, note)
        case replies.Event():
            _note_event(access, reply, note)
        case replies.Task():
            add_names(access, reply.instance)
            _note_all(note, [reply.holder])
        case replies.Explanation():
            _note_explanation(reply, note)
        case replies.Problem():
            _note_all(note, [reply.why])
        case list():
            for item in reply:
                add_names(access, item)
            return
        case Struct():  # a page, or some other envelope
            add_names(access, list(astuple(reply)))
            return
        case _:
            return
    reply.names = found


def _note_all(note: Rename, mentions: Iterable[str | Reason | None]) -> None:
    for one in mentions:
        if isinstance(one, Reason):
            in_reason(one, note)
        elif one:
            note(one)


def _note_instance(access: Access, instance: replies.Instance, note: Rename) -> None:
    if graph := access.version(instance.version):
        in_fields(graph, instance.stage, instance.fields, note)
        for activity, values in instance.activity_fields.items():
            in_fields(graph, instance.stage, values, note, activity)


def _note_event(access: Access, event: replies.Event, note: Rename) -> None:
    if event.actor:
        event.actor.name = access.names.name(note(event.actor.id))
    holder = event.input.get("holder") if event.cause in ("claim", "release", "assign", "escalate") else None
    _note_all(note, [event.on_behalf_of, event.handed_over_from, holder, event.why])
    if graph := access.version(event.version):
        in_fields(graph, event.from_stage or event.to_stage or "", event.changes, note)


def _note_explanation(explanation: replies.Explanation, note: Rename) -> None:
    for task in explanation.tasks:
        _note_all(note, [*task.users, task.holder, task.given_to, task.received_from])
        _note_all(note, (id for part in task.parts for id in (part.person, part.holder)))
    for option in explanation.actions:
        _note_all(note, [*option.votes, option.why])
