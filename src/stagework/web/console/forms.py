"""The three forms that are made from a workflow's definition: to start it, to act, and to edit."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from starlette.datastructures import FormData

from stagework.definition.graph import ActionNode, FieldNode, Graph, Input
from stagework.engine.application.names import holds_ids
from stagework.errors import InvalidInput
from stagework.values.nested_files import uploads_in, with_uploads
from stagework.web.console.controls import Control, sent, sent_files
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import sentence

PREFIX = "field."  # keeps a workflow's names apart from a form's own
FAULTY = "Some answers need another look."


@dataclass
class Form:
    controls: dict[str, Control]
    untouched: dict[str, str] = field(init=False)  # a mark of what each control shows at first, which comes back

    def __post_init__(self) -> None:
        self.untouched = {
            name: _mark((part.name, part.typed) for part in control.walk()) for name, control in self.controls.items()
        }

    @property
    def faults(self) -> list[Control]:
        return [part for control in self.controls.values() for part in control.walk() if part.error]

    @property
    def encoding(self) -> str:
        has_files = any(control.shape.holds_files for control in self.controls.values())
        return "multipart/form-data" if has_files else "application/x-www-form-urlencoded"

    def given(self, sent_back: FormData) -> dict[str, Any]:
        """What was filled in. An optional control that is left empty is left out, so it clears nothing."""
        values = {}
        for name, control in self.controls.items():
            value = control.read(sent_back) if self._is_touched(name, sent_back) else control.value
            values[name] = control.require(value) if control.required else value
        self._refuse_faults()
        return _with_content({name: value for name, value in values.items() if value is not None}, sent_back)

    def changes(self, sent_back: FormData) -> dict[str, Any]:
        """Only what this person changed, so that a second try does not put back what a colleague has since replaced."""
        changes = {}
        for name, control in self.controls.items():
            if self._is_touched(name, sent_back):
                value = control.read(sent_back)
                changes[name] = _emptied(control) if value is None else value
        self._refuse_faults()
        return _with_content(changes, sent_back)

    def covers(self, sent_back: FormData) -> bool:
        """Whether this form still has a control for everything that was sent."""
        return all(key.removeprefix("was.") in self.controls for key in sent_back if key.startswith("was."))

    def blame(self, error: InvalidInput) -> InvalidInput:
        """Put the engine's objections beside their controls. Gives what is left to say above the form."""
        for name in error.fields.keys() & self.controls.keys():
            self.controls[name].error = sentence(error.fields[name])
        return InvalidInput(FAULTY) if error.fields and error.fields.keys() <= self.controls.keys() else error

    def _is_touched(self, name: str, sent_back: FormData) -> bool:
        own = PREFIX + name
        keys = [key for key in sent_back if key == own or key.startswith((f"{own}.", f"{own}["))]
        if any(sent_files(sent_back, key) for key in keys):
            return True
        return sent_back.get(f"was.{name}") != _mark((key, sent(sent_back, key)) for key in keys)

    def _refuse_faults(self) -> None:
        if self.faults:
            raise InvalidInput(FAULTY)


def _with_content(values: dict[str, Any], sent_back: FormData) -> dict[str, Any]:
    """Controls give stored values, which only name their files."""
    return with_uploads(values, uploads_in([value for _, value in sent_back.multi_items()]))


def _mark(texts: Iterable[tuple[str, list[str]]]) -> str:
    filled = sorted((name, [text.splitlines() for text in typed]) for name, typed in texts if "".join(typed).strip())
    return sha256(json.dumps(filled).encode()).hexdigest()[:16]


def _emptied(control: Control) -> Any:
    if control.shape.family == "string" and not (control.required or control.shape.nullable or control.options):
        return ""
    if control.required or not control.shape.nullable:
        control.required = True
        return control.require(None)
    return control.shape.empty()


def _control(
    page: PageRequest, graph: Graph, node: FieldNode | Input, value: Any, required: bool, note: str = ""
) -> Control:
    return Control(
        name=PREFIX + node.name,
        label=node.title,
        shape=node.shape,
        value=value,
        times=page.times,
        names=page.names if page.access.has_directory else None,
        holds_ids=holds_ids(graph, node.field if isinstance(node, Input) else node),
        required=required,
        description=f"{node.description} {note}".strip(),
    )


def start_form(page: PageRequest, graph: Graph, nodes: Iterable[FieldNode]) -> Form:
    return Form({node.name: _control(page, graph, node, None, node.required) for node in nodes})


def action_form(page: PageRequest, graph: Graph, action: ActionNode, fields: Mapping[str, Any]) -> Form:
    """An input that is written to a field begins with that field's value."""
    controls = {}
    for name, one in action.inputs.items():
        value = fields.get(name) if one.field else None
        value = None if value == one.shape.empty() else value
        stays = "Left empty, it stays as it is." if value is not None and not one.required else ""
        controls[name] = _control(page, graph, one, value, one.required, stays)
    return Form(controls)


def edit_form(page: PageRequest, graph: Graph, nodes: Iterable[FieldNode], fields: Mapping[str, Any]) -> Form:
    def is_required(node: FieldNode) -> bool:
        return node.required or not (node.shape.nullable or node.shape.kind in ("string", "text"))

    return Form({node.name: _control(page, graph, node, fields.get(node.name), is_required(node)) for node in nodes})
