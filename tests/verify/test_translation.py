"""The translation of conditions against the evaluator: for any values, nulls included, the two give the same."""

import random
from fractions import Fraction

import pytest

from stagework import Action, Field, Stage, Workflow
from stagework.definition.conditions import Environment, compile_condition, truthy
from stagework.verify.conditions import logic
from stagework.verify.conditions.paths import Explorer
from stagework.verify.conditions.scales import stored_kind, stored_term
from stagework.verify.conditions.symbols import Flag, Scalar
from stagework.verify.conditions.translation import translate
from stagework.verify.logic.projection import Projector, substituted
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Space, intersection, union
from stagework.verify.logic.solver import Solver
from stagework.verify.logic.terms import Term

VALUES = {
    "i": ("integer", [-1, 0, 1, 2, 3]),
    "n": ("number", [-0.5, 0, 1, 2.5]),
    "d": ("decimal", ["0", "0.10", "1", "2.5"]),
    "b": ("boolean", [True, False]),
    "c": ("boolean", [True, False]),
    "s": ("string", ["", "x", "y"]),
    "t": ("string", ["", "x", "z"]),
    "day": ("date", ["2029-12-31", "2030-01-02"]),
    "at": ("datetime", ["2030-01-02T00:00:00Z", "2030-01-02T01:00:00+02:00"]),
    "span": ("duration", ["PT0S", "PT1H", "P2D"]),
}
FIELDS = [Field(name, type=kind) for name, (kind, _) in VALUES.items()]
STAGES = [Stage("open", actions=[Action("go", to="done")]), Stage("done")]
SHAPES = {name: node.shape for name, node in Workflow("w", fields=FIELDS, stages=STAGES).graph.fields.items()}
ORDER = ["==", "!=", "<", "<=", ">", ">="]

# Each form lists the sorts of its parts in braces.
FORMS = {
    "N": ["$fields.i", "$fields.n", "$fields.d", "1", "2.5", "0", "null", "({N} + {N})", "({N} - {N})", "({N} * 2)",
          "({N} / 4)", "-({N})", "coalesce({N}, {N})", "select({B} => {N}, {N})", "count(array::unique([{S}, {S}]))",
          "count([{N}, {N}][@ > 1])", "math::sum([$fields.i, $fields.n])", "count(array::compact([{S}, {N}]))"],
    "S": ["$fields.s", "$fields.t", "'x'", "''", "null", "coalesce({S}, {S})"],
    "T": ["$fields.day", "$fields.at", "dateTime('2030-01-01T23:00:00Z')", "($fields.at + $fields.span)",
          "($fields.day + duration('2d'))", "'2030-01-02'"],
    "B": ["$fields.b", "$fields.c", "true", "null", "!({B})", "({B} && {B})", "({B} || {B})", "defined({N})",
          "defined({B})", "({N} {O} {N})", "({N} {O} {N})", "({S} == {S})", "({S} != {S})", "({B} {O} {B})",
          "({T} {O} {T})", "({N} in [{N}, {N}])", "({S} in [{S}, {S}])", "({N} in {N}..{N})", "({N} in {N}...{N})",
          "select({B} => {B})", "coalesce({B}, {B})", "array::intersects([{S}], [{S}, {S}])", "({N} == {S})",
          "($fields.span {O} duration('1h'))", "($fields.at - $fields.day {O} $fields.span)"],
    "O": ORDER,
}  # fmt: skip


def expression(dice, sort, depth):
    forms = [form for form in FORMS[sort] if depth or "{" not in form]
    first, *rest = dice.choice(forms).split("{")
    return first + "".join(expression(dice, part[0], depth - 1) + part[2:] for part in rest)


def test_a_translated_condition_agrees_with_the_evaluator():
    dice, compared = random.Random(1), 0
    for _ in range(500):
        text = expression(dice, dice.choice("BBBBNS"), 3)
        condition = compile_condition(text, Environment(SHAPES, frozenset({"fields"}), {}, lints=False), "", [])
        explorer = Explorer(Space(), Solver(), set(), [])
        space, run = explorer.space, translate(condition.tree)
        nulls = {name: space.variable("null", name, "flag") for name in VALUES}
        sorts = {"boolean": "flag", "integer": "integer", "date": "integer"}
        held = {name: space.variable("value", name, sorts.get(kind, "real")) for name, (kind, _) in VALUES.items()}

        def outcome(path, run=run, space=space, nulls=nulls, held=held):
            fields = {}
            for name, shape in SHAPES.items():
                null = space.flag(nulls[name])
                if shape.family == "boolean":
                    fields[name] = Flag(space.flag(held[name]) - null, ~space.flag(held[name]) - null)
                else:
                    fields[name] = Scalar(stored_kind(shape), Term.of(held[name]), null)
            value = run({"fields": fields, "stage": None})
            return logic.truth(value), logic.nullness(value), path.condition, path

        ways = list(explorer.every_way(outcome))
        for _ in range(8):
            stored = {name: dice.choice([None, *values]) for name, (_, values) in VALUES.items()}

            def point(path, stored=stored, nulls=nulls, held=held):
                values = {nulls[name]: Term(int(value is None)) for name, value in stored.items()}
                for name, value in stored.items():
                    is_plain = value is None or isinstance(value, bool)
                    values[held[name]] = Term(int(bool(value))) if is_plain else stored_term(SHAPES[name], value)
                return values

            [values] = explorer.every_way(point)
            real = condition.evaluate({"fields": stored})
            # What is unknown stays a variable. The real outcome must be among those that it allows.
            agreeing = union(
                substituted(course & (true if truthy(real) else ~true) & (null if real is None else ~null), values)
                for true, null, course, _ in ways
            )
            is_exact = not any(path.unknowns for *_, path in ways)
            assert agreeing is EVERYTHING if is_exact else agreeing is not NOTHING, (text, stored, real)
            compared += is_exact
    assert compared > 3000


@pytest.mark.parametrize("sort", ["real", "integer"])
def test_a_projection_is_what_z3_says_it_is(sort):
    dice, space, solver = random.Random(2), Space(), Solver()
    x, y, z = (space.variable(None, name, sort) for name in "xyz")

    def comparison():
        factors = {one: dice.choice([1, 1, -1, 2, -3]) for one in dice.sample([x, y, z], dice.randint(1, 2))}
        return space.compare(
            Term(0, factors), dice.choice(["==", "<", "<=", ">"]), Term(Fraction(dice.randint(-6, 6), 2))
        )

    for _ in range(40):
        region = union(intersection(comparison() for _ in range(3)) for _ in range(2))
        small, large = (Projector(space, at_most=at_most).without(region, x.bit) for at_most in (True, False))
        for _ in range(4):
            point = {one: Term(dice.randint(-3, 3)) for one in (y, z)}
            exists = not solver.is_empty(
                region & intersection(space.compare(Term.of(one), "==", at) for one, at in point.items())
            )
            least, most = (substituted(one, point) is EVERYTHING for one in (small, large))
            assert least <= exists <= most and (least == most or sort == "integer")
