"""Giving a series of arcs real values, people and times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from stagework.core.instance.actor import Actor
from stagework.values.shapes import Shape
from stagework.verify.conditions import scales
from stagework.verify.conditions.symbols import Flag, Outside, Scalar, Unknown, Unread, person_number
from stagework.verify.logic.regions import Region
from stagework.verify.logic.solver import Formula, Frame
from stagework.verify.logic.terms import Number, Term
from stagework.verify.model.arcs import Arc
from stagework.verify.model.model import Model
from stagework.verify.model.run import Call
from stagework.verify.model.samples import sample

_NAMES = ("ann", "bob", "cem", "dia", "eli", "fay", "gus", "hal", "ida", "jon", "kim", "lea", "max", "nia", "oli")
_TRIES = 4  # to find numbers that a float can have


@dataclass(frozen=True)
class Script:
    """All that a `Replay` is given."""

    calls: tuple[Call, ...]
    begins: datetime
    roles: tuple[str, ...]  # that everyone in the directory has


def script_for(model: Model, arcs: Sequence[Arc], goal: Region, *, is_strict: bool = False) -> Script | None:
    """`goal` holds after the last arc. None if no real values take them all, as when a product is not what it was.

    With `is_strict`, also if the engine would round a result otherwise than the values that were found have it.
    """
    solver = model.explorer.solver
    frames, facts, wishes = [Frame(solver, "0")], [], []
    for number, arc in enumerate(arcs, 1):
        frame, change = frames[-1], arc.change
        facts += [frame.formula(change.guard), *(frame.product(*product) for product in arc.products)]
        wishes += [frame.formula(wish) for wish in arc.wishes if wish.mentions]
        values = {variable: frame.assigned(value) for variable, value in change.values.items()}
        kept = {variable: value for variable, value in frame.values.items() if variable.bit & change.kept}
        frames.append(Frame(solver, str(number), kept | values))
    facts.append(frames[-1].formula(goal))
    for _ in range(_TRIES):
        if (solution := solver.solve(facts, frames, wishes)) is None:
            return None
        real, calls = _RealValues(model, solution), []
        try:
            for arc, frame in zip(arcs, frames, strict=False):
                calls += real.calls(arc, frame)
            begins = scales.moment(frames[0].number_in(solution, arcs[0].now))
        except OverflowError:  # a time beyond the year 9999
            return None
        if real.objections:
            facts += real.objections
        elif not is_strict or all(map(partial(_rounds_truly, solution), arcs, frames)):
            return Script(tuple(calls), begins, tuple(model.callers.all_roles))
        else:
            return None
    return None


def _rounds_truly(solution: Any, arc: Arc, frame: Frame) -> bool:
    return all(
        one.gives(*(frame.number_in(solution, term) for term in (one.left, one.right, Term.of(result))))
        for one, result in arc.roundings.values()
    )


class _RealValues:
    def __init__(self, model: Model, solution: Any) -> None:
        self._solution, self._explorer = solution, model.explorer
        self._texts: dict[Number, str] = {code: text for text, code in model.explorer.texts.items()}
        self._variants: dict[tuple[str, Number], int] = {}
        self._names: dict[int, str] = {}  # by their numbers in the present step
        self._count = 0
        self.objections: list[Formula] = []  # each rules out a number that was found, and that no float has
        people = (node.shape for node in model.usage.fields if node.name in model.explorer.people_fields)
        self._families = {part.family for shape in people for part in shape.walk()}

    def calls(self, arc: Arc, frame: Frame) -> list[Call]:
        self._arc, self._frame = arc, frame
        for call in arc.calls:  # whoever acts is named before those whom they name
            self._value(call.keywords.get("actor"))
        calls = [Call(one.method, self._value(one.args), self._value(one.keywords)) for one in arc.calls]
        self._names = {new: self._name(old) for old, new in arc.people.items()}
        return calls

    def _name(self, number: int) -> str:
        while number not in self._names:
            self._count += 1
            name = _NAMES[self._count - 1] if self._count <= len(_NAMES) else f"person-{self._count}"
            if "uuid" in self._families:
                name = str(UUID(int=self._count, version=4))
            elif "number" in self._families:
                name = str(self._count)
            if name not in self._explorer.texts and name not in self._explorer.named:
                self._names[number] = name
        return self._names[number]

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._value, value))
        if isinstance(value, Actor):
            attributes = self._value(self._arc.memory.get(("attributes", value.id)))
            return Actor(self._value(value.id), value.roles, attributes=attributes, kind=value.kind)
        if (number := person_number(value)) is not None:
            return type(value)(self._name(number))
        if isinstance(value, Outside):
            return self._outside(value)
        if isinstance(value, Unread | Unknown):
            return sample(value.shape) if value.shape else []
        if isinstance(value, Scalar | Flag) and self._frame.holds_in(self._solution, value.null):
            return None
        if isinstance(value, Flag):
            return self._frame.holds_in(self._solution, value.true)
        return self._scalar(value) if isinstance(value, Scalar) else value

    def _outside(self, value: Outside) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for (*parents, name), member in sorted(value.read.items(), key=lambda pair: -len(pair[0])):
            holder = made
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder.setdefault(name, self._value(member))
        return made

    def _scalar(self, value: Scalar) -> Any:
        number = self._frame.number_in(self._solution, value.term)
        if value.kind == "number" and (nearest := scales.number_of(scales.value_of("number", number))) != number:
            other = scales.number_of(math.nextafter(nearest, math.inf if number > nearest else -math.inf))
            gap = self._explorer.space.between(value.term, (min(nearest, other), True), (max(nearest, other), False))
            self.objections.append(self._frame.formula(~gap))
        if value.kind not in ("text", "opaque"):
            return scales.value_of(value.kind, number)
        if value.kind == "text" and number in self._texts:
            return self._texts[number]
        variant = self._variants.setdefault((value.kind, number), len(self._variants))
        made = sample(value.shape or Shape("string"), variant)
        return self._texts.setdefault(number, made) if value.kind == "text" else made
