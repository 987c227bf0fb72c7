"""Giving the people, the members and the symbols of a family their standard names, so that like families are equal."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stagework.core.instance.state import Decisions, State, Values
from stagework.definition.graph import FieldNode
from stagework.values.shapes import Shape
from stagework.verify.conditions.logic import as_flag
from stagework.verify.conditions.paths import NamesPeople, NotModelled, Path, current_path
from stagework.verify.conditions.rounding import Roundings
from stagework.verify.conditions.scales import stored_kind, stored_term
from stagework.verify.conditions.symbols import Flag, Scalar, Symbol, person, person_number
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.logic.terms import Term, Variable
from stagework.verify.model.bounds import LONGEST
from stagework.verify.model.inputs import Inputs, is_scalar, is_whole

ROOT = "#"  # the id of the instance that is started. Its children's begin with it
_OF_TASKS = [("visit", "managers"), ("visit", "holders"), ("visit", "handovers")]
Place = tuple[Hashable, ...]
Slots = dict[Hashable, Scalar | Flag]  # the symbol that stands in each place, in every situation


class ClosedIf(str):
    """The name of a field in an approval, which is for that field only where it held a value at the time."""

    region: Region

    def __eq__(self, other: object) -> bool:
        return self is other or (str.__eq__(self, other) is True and current_path().decide(self.region))

    __hash__ = str.__hash__

    @staticmethod
    def of(name: str, region: Region) -> "ClosedIf":
        made = ClosedIf(name)
        made.region = region
        return made


@dataclass(slots=True)
class _Held:
    """A field's symbol, on its way to becoming that field's variables."""

    value: Scalar | Flag
    shape: Shape
    may_be_unset: bool


class Renaming:
    def __init__(self, path: Path, inputs: Inputs, slots: Slots, members: list[State]) -> None:
        """`members` are in the order of their ids."""
        self._path, self._space, self._inputs, self._slots = path, path.space, inputs, slots
        self.people: dict[int, int] = {}  # new numbers, by old
        self.lasting: set[int] = set()  # the new numbers of those who are still known once the root's visit is over
        self.values: dict[Variable, Term | Region] = {}  # the new value of every variable of the situation
        self.closings: dict[Place, Region] = {}
        self._ids: dict[Any, str] = {}
        counts: dict[str, int] = {}
        for state in members:
            parent = self._ids[state.link.ancestors[-1]] if state.link else ""
            counts[parent] = counts.get(parent, -1) + 1
            self._ids[state.id] = f"{parent}/{counts[parent]:05}" if parent else ROOT

    def fields(self, nodes: dict[str, FieldNode], values: Values, wanted: Collection[str]) -> Values:
        """Constants become symbols too, or each value of a counter would be a situation of its own."""
        kept = {}
        for name, node in nodes.items() if values else ():
            value, shape = values.get(name), node.shape
            if name not in wanted or name not in self._inputs.usage.tracked:
                value = shape.empty()
            elif self._inputs.is_symbol(self._path, name, shape):
                value = self._as_symbol(node, value)
            elif shape.is_reference and value:
                value = {"id": name, "type": value["type"]}
            elif isinstance(value, list) and len(value) > self._inputs.longest(shape):
                remedy = f"Declare its `max` under `validation`, as {LONGEST} at most."
                raise NotModelled(f"The list {name!r} can grow beyond the length that is tried. {remedy}")
            kept[name] = value
        return kept

    def _as_symbol(self, node: FieldNode, value: Any) -> _Held | None:
        name, shape, usage = node.name, node.shape, self._inputs.usage
        if value is None and name in usage.definite:
            return None
        if shape.family == "boolean":
            value = as_flag(value)
        elif person_number(value) is not None and name in usage.read:
            raise NamesPeople(name)
        elif not isinstance(value, Scalar):
            kind = stored_kind(shape) if is_scalar(shape) else "opaque"
            if value is None or (kind == "opaque" and value in ([], {})):
                value = Scalar(kind, Term(), EVERYTHING)
            elif isinstance(value, Symbol) or kind == "opaque" or person_number(value) is not None:
                value = self._path.scalar(name, kind, NOTHING, whole=is_whole(shape))  # it is some value, at least
            else:
                value = Scalar(kind, stored_term(shape, value))
        is_optional = shape.nullable and not node.required and name not in usage.definite
        return _Held(value, shape, is_optional or value.null is not NOTHING)

    def state(self, state: State) -> State:
        id = self._ids[state.id]
        state.decisions = self._without_closings(state.decisions, id, 0)
        renamed: State = self._renamed(state, (id,))
        return renamed

    def _without_closings(self, known: Decisions | None, id: str, depth: int) -> Decisions | None:
        if known is None:
            return None
        made = []
        for position, one in enumerate(known.made):
            regions = {str(name): getattr(name, "region", EVERYTHING) for name in one.fields}
            for name, region in regions.items():
                if region.mentions:
                    place = id, depth, position, name
                    self.closings[place] = self._flag(place, name.rpartition(".")[2], region)
            made.append(replace(one, fields=tuple(name for name in regions if regions[name] is not NOTHING)))
        return Decisions(known.path, tuple(made), self._without_closings(known.before_undoable, id, depth + 1))

    def clocks(self, clocks: dict[Place, Term]) -> dict[Place, Term]:
        kept = {}
        for (id, *rest), term in clocks.items():
            if id in self._ids:
                variable = self._space.variable(place := (self._ids[id], *rest), "time", "real")
                self.values[variable], kept[place] = term, Term.of(variable)
        return kept

    def roundings(self) -> Roundings:
        """The results of the calculations that can be made again, since the situation holds their operands."""
        kept: Roundings = {}
        held = ((new, old.variable) for new, old in self.values.items() if isinstance(old, Term))
        names = {old: new for new, old in held if old} if self._path.roundings else {}
        for calculation, result in self._path.roundings.values():
            if again := calculation.renamed(names):
                if result not in names:
                    names[result] = self._space.variable(again.key, "?", "real")
                    self.values[names[result]] = Term.of(result)
                kept[again.key] = again, names[result]
        return kept

    def _renamed(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if kind is str or kind is int:
            if (number := person_number(value)) is not None:
                number = self.people.setdefault(number, len(self.people))
                if place[0] != ROOT or place[1:3] not in _OF_TASKS:
                    self.lasting.add(number)
                return kind(person(number))
            return self._ids.get(value, value)
        if kind is dict:
            renamed = [(self._renamed(key, place), member) for key, member in value.items()]
            return {key: self._renamed(member, (*place, key)) for key, member in renamed}
        if kind is list or kind is tuple:
            return kind([self._renamed(member, (*place, position)) for position, member in enumerate(value)])
        if kind is _Held:
            return self._slot(place, value.value, value.shape, value.may_be_unset)
        if isinstance(value, Scalar | Flag):
            return self._slot(place, value, getattr(value, "shape", None), value.null is not NOTHING)
        if not isinstance(value, Struct):
            return value
        changes = {}
        for name in value.__struct_fields__:
            member = getattr(value, name)
            is_plain = type(member) is int or not (member or isinstance(member, Symbol))
            if not is_plain and (new := self._renamed(member, (*place, name))) is not member:
                changes[name] = new
        return replace(value, **changes) if changes else value

    def _slot(self, place: Place, value: Scalar | Flag, shape: Shape | None, may_be_unset: bool) -> Scalar | Flag:
        name = next(step for step in reversed(place) if isinstance(step, str))
        null = self._flag((*place, None), name, value.null) if may_be_unset else NOTHING
        if isinstance(value, Flag):
            key: Hashable = place, may_be_unset
            is_true = self._flag(place, name, value.true)
            if self._slots.get(key) is value:
                variable = self._space.variable(place, name, "flag")
                self.values[variable] = Term.of(variable)
        else:
            whole = value.term.is_whole and (is_whole(shape) if shape else bool(value.term.factors))
            variable = self._space.variable(place, name, "integer" if whole else "real")
            self.values[variable], key = value.term, (variable, may_be_unset, value.kind, id(shape))
        if key not in self._slots:
            if isinstance(value, Flag):
                self._slots[key] = Flag(is_true - null, ~is_true - null)
            else:
                self._slots[key] = Scalar(value.kind, Term.of(variable), null, shape)
            self._slots[key].label = len(self._slots)
        return self._slots[key]

    def _flag(self, place: Place, name: str, value: Region) -> Region:
        variable = self._space.variable(place, name, "flag")
        source = value.axis.term.variable if value.mentions and value.parts == (NOTHING, EVERYTHING) else None
        self.values[variable] = Term.of(source) if source and source.sort == "flag" else value
        return self._space.flag(variable)


def with_closings(state: State, closings: dict[Place, Region]) -> State:
    """The state, with each field of an approval as a `ClosedIf` again."""

    def restored(known: Decisions | None, depth: int) -> Decisions | None:
        if known is None:
            return None
        made = []
        for position, one in enumerate(known.made):
            regions = [closings.get((state.id, depth, position, name), EVERYTHING) for name in one.fields]
            made.append(replace(one, fields=tuple(map(ClosedIf.of, one.fields, regions))))
        return Decisions(known.path, tuple(made), restored(known.before_undoable, depth + 1))

    return replace(state, decisions=restored(state.decisions, 0))
