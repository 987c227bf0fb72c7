"""The three forms that are made from a workflow's definition: to start it, to act, and to edit."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import FormData

from stagework.definition.graph import ActionNode, FieldNode, Graph, Input
from stagework.engine.application.names import holds_ids
from stagework.errors import Conflict, InvalidInput, StageworkError
from stagework.values.nested_files import uploads_in, with_uploads
from stagework.values.plain import BadValue
from stagework.web.console import merging
from stagework.web.console.controls import Control
from stagework.web.console.page_request import PageRequest
from stagework.web.translation import N_, _

PREFIX = "field."  # keeps a workflow's names apart from a form's own
FAULTY = N_("Some answers need another look.")


@dataclass
class Form:
    controls: dict[str, Control]
    marks: dict[str, str] = field(init=False)  # of what each control shows at first, which come back with the form

    def __post_init__(self) -> None:
        self.marks = {
            name: json.dumps(merging.marks(control), separators=(",", ":")) for name, control in self.controls.items()
        }

    @property
    def faults(self) -> list[Control]:
        return [part for control in self.controls.values() for part in control.walk() if part.error or part.collision]

    @property
    def encoding(self) -> str:
        has_files = any(control.shape.holds_files for control in self.controls.values())
        return "multipart/form-data" if has_files else "application/x-www-form-urlencoded"

    def fill(self, sent_back: FormData) -> None:
        for name, control in self.controls.items():
            was = merging.read_marks(next(iter(merging.sent(sent_back, f"was.{name}")), None), control)
            merging.fill(control, sent_back, was)

    def given(self, sent_back: FormData, *, clears: bool = False) -> dict[str, Any]:
        """What was filled in. An empty optional control is left out. With `clears`, one that was emptied is not."""
        self.fill(sent_back)
        values = {}
        for name, control in self.controls.items():
            is_touched = control.is_touched
            value = control.read() if is_touched else control.value
            if value is None and clears and is_touched:
                values[name] = _emptied(control)
            elif (value := control.require(value) if control.required else value) is not None:
                values[name] = value
        self._refuse_faults()
        return _with_content(values, sent_back)

    def changes(self, sent_back: FormData) -> dict[str, Any]:
        """The fields that this person changed, with what a colleague has changed in their other parts."""
        self.fill(sent_back)
        changes = {}
        for name, control in self.controls.items():
            if control.is_touched:
                value = control.read()
                changes[name] = _emptied(control) if value is None else value
        self._refuse_faults()
        return _with_content(changes, sent_back)

    def covers(self, sent_back: FormData) -> bool:
        """Whether this form still has a control for everything that was sent."""
        return all(key.removeprefix("was.") in self.controls for key in sent_back if key.startswith("was."))

    def blame(self, error: StageworkError) -> StageworkError:
        """Put the engine's objections beside their controls. Gives what is left to say above the form."""
        if not isinstance(error, InvalidInput):
            return error
        for name in error.faults.keys() & self.controls.keys():
            self.controls[name].blame(error.faults[name])
        return InvalidInput(_(FAULTY)) if error.faults and error.faults.keys() <= self.controls.keys() else error

    def _refuse_faults(self) -> None:
        if any(part.collision for part in self.faults):
            raise Conflict(_("Someone else changed the same details while you had them open."))
        if self.faults:
            raise InvalidInput(_(FAULTY))


def _with_content(values: dict[str, Any], sent_back: FormData) -> dict[str, Any]:
    """Controls give stored values, which only name their files."""
    return with_uploads(values, uploads_in([value for _name, value in sent_back.multi_items()]))


def _emptied(control: Control) -> Any:
    if control.shape.family == "string" and not (control.required or control.shape.nullable or control.options):
        return ""
    if control.required or not control.shape.nullable:
        control.required = True
        return control.require(None)
    return control.shape.empty()


def _control(
    page: PageRequest, graph: Graph, node: FieldNode | Input, value: Any, note: str = "", **own: Any
) -> Control:
    return Control(
        name=PREFIX + node.name,
        label=node.title,
        shape=node.shape,
        value=value,
        times=page.times,
        names=page.names if page.access.has_directory else None,
        holds_ids=holds_ids(graph, node.field if isinstance(node, Input) else node),
        description=f"{node.description} {note}".strip(),
        **own,
    )


def _cannot_be_empty(node: FieldNode) -> bool:
    return node.required or not (node.shape.nullable or node.shape.rules.is_free_text)


def _default(node: FieldNode) -> Any:
    """A field's initial value, if that is the same for every case."""
    if node.seed and not (node.seed.variables or node.lenient):
        with suppress(BadValue):
            return node.shape.check(node.seed.evaluate({}))
    return None


def start_form(page: PageRequest, graph: Graph, nodes: Iterable[FieldNode]) -> Form:
    controls = {}
    for node in nodes:
        default = _default(node)
        required = node.required if default is None else _cannot_be_empty(node)
        has_default = default is None and node.seed is not None and not required
        controls[node.name] = _control(page, graph, node, default, required=required, has_default=has_default)
    return Form(controls)


def action_form(page: PageRequest, graph: Graph, action: ActionNode, fields: Mapping[str, Any]) -> Form:
    """An input that is written to a field begins with that field's value."""
    controls = {}
    for name, one in action.inputs.items():
        value = fields.get(name) if one.field else None
        value = None if value == one.shape.empty() else value
        stays = _("Left empty, it stays as it is.") if value is not None and not one.required else ""
        controls[name] = _control(page, graph, one, value, stays, required=one.required)
    return Form(controls)


def edit_form(page: PageRequest, graph: Graph, nodes: Iterable[FieldNode], fields: Mapping[str, Any]) -> Form:
    return Form(
        {
            node.name: _control(page, graph, node, fields.get(node.name), required=_cannot_be_empty(node))
            for node in nodes
        }
    )
