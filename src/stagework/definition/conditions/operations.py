"""Operators and functions over operands that are typed already: the shape of the result, and the tree that gives it."""

from functools import partial
from typing import Any

from stagework.definition.conditions import typed as t
from stagework.definition.conditions.comparisons import check_comparison, check_instant, fits, is_numeric_id, noun
from stagework.definition.conditions.counts import among_branch_groups
from stagework.definition.conditions.environment import DATE, DAYS, DECIMAL, DURATION, INTEGER, NUMBER
from stagework.definition.conditions.source import Source, Typed
from stagework.definition.declare.variables import ANY, BOOLEAN, DATETIME, STRING, list_of
from stagework.groq import nodes as n
from stagework.groq.operators import BINARY
from stagework.values.durations import DAY, SECOND, parse_duration
from stagework.values.shapes import Shape
from stagework.values.shapes.kinds.text import ID
from stagework.values.shapes.kinds.times import RFC_3339

EXTRA_FUNCTIONS = {"decimal": 1, "duration": 1}
"""What conditions add to GROQ, with the number of arguments."""

_NUMERIC = {"number", "decimal", "duration", "any"}
_TEXTUAL = {"string", "uuid", "date", "datetime", "time", "any"}
_WIDENINGS = {"datetime": "date", "decimal": "number", "duration": "number", "date": "", "time": "", "uuid": ""}
"""The families that are stored as text, each with another that it takes in."""
_RESULTS = {
    **dict.fromkeys(["count", "length"], INTEGER),
    **dict.fromkeys(["round", *t.DECIMAL_SUMMARIES], NUMBER),
    **dict.fromkeys(["defined", "references", "array::intersects", "string::startsWith"], BOOLEAN),
    **dict.fromkeys(["string", "lower", "upper", "string::lower", "string::upper", "array::join"], STRING),
    "string::split": list_of(STRING),
    "dateTime": DATETIME,
}


def common(values: list[Typed]) -> Shape:
    """What a value is, if it is any one of these. Choices and bounds are dropped, since another may stand in."""
    values = [value for value in values if not (isinstance(value.node, n.Literal) and value.node.value is None)]
    for family, looser in _WIDENINGS.items():
        if any(shape.family == family for _, shape in values) and all(
            shape.family in (family, looser, "any") or _is_text_of(family, node) for node, shape in values
        ):
            return Shape(family)
    families = {shape.family for _, shape in values}
    if len(families) != 1:
        return ANY
    first = values[0].shape
    if all(shape is first for _, shape in values) and (first is ID or first.family in ("object", "list")):
        return first
    return ANY if first.family in ("any", "object") else Shape(first.family)


def _is_text_of(family: str, node: n.Node) -> bool:
    return isinstance(node, n.Literal) and isinstance(node.value, str) and fits(family, node.value)


def in_zone(source: Source, tree: n.Node, shape: Shape, *, each: bool = False) -> n.Node:
    """The tree that gives, in place of a date, its first instant in the workflow's zone."""
    if source.env.zone is None or shape.family not in ("date", "string", "any"):
        return tree
    start = partial(t.day_start, source.env.zone)
    convert = t.each(start) if each else start
    return n.Literal(convert(tree.value)) if isinstance(tree, n.Literal) else n.Native(convert, (tree,))


def converted(source: Source, node: n.Node, family: str | None) -> n.Node:
    """The tree that gives the value of `node` in the form in which values of `family` compare."""
    tree, shape = source.of(node)
    if family == "decimal" and shape.family in ("number", "any"):
        # In `price * (1 - 0.07)` the inner sum is exact too, and a number has every digit that was written.
        if isinstance(node, n.Literal) and node.source:
            return n.Literal(t.as_decimal(node.source))
        if isinstance(tree, n.Arithmetic) and shape.family == "number" and isinstance(node, n.Arithmetic):
            sides = (source.of(node.left).shape.family, source.of(node.right).shape.family)
            if {*sides} <= {"number", "any"}:
                operands = converted(source, node.left, family), converted(source, node.right, family)
                return n.Native(t.DECIMAL_OPERATORS[node.op], operands)
    if family == "decimal" and shape.family == "duration":
        tree = n.Native(t.as_seconds, (tree,))
    if family not in t.CONVERSIONS:
        return tree
    if family == "datetime":
        tree = in_zone(source, tree, shape)
    convert = t.CONVERSIONS[family]
    return n.Literal(convert(tree.value)) if isinstance(tree, n.Literal) else n.Native(convert, (tree,))


def _deciding_family(source: Source, operands: list[n.Node], *others: Shape) -> str | None:
    shapes = [*(source.of(operand).shape for operand in operands), *others]
    families = {shape.family for shape in shapes} | ({"id"} if is_numeric_id(shapes) else set())
    if "date" in families:
        for operand in operands:  # a date against the text of a datetime
            constant = source.of(operand).node
            if isinstance(constant, n.Literal) and isinstance(constant.value, str) and "T" in constant.value:
                return "datetime"
    return next((family for family in t.CONVERSIONS if family in families), None)


def compare(source: Source, node: n.Compare, tree: n.Compare) -> Typed:
    op, left, right = node.op, node.left, node.right
    if op == "match":
        return Typed(tree, BOOLEAN)
    if isinstance(right, n.Range):
        check_comparison(source, node, ">=", left, right.low, False)
        check_comparison(source, node, "<=" if right.inclusive else "<", left, right.high, False)
        family = _deciding_family(source, [left, right.low, right.high])
        value, low, high = (converted(source, operand, family) for operand in (left, right.low, right.high))
        if family == "decimal":
            return Typed(n.Native(partial(t.decimal_within, inclusive=right.inclusive), (value, low, high)), BOOLEAN)
        return Typed(n.Compare(op, value, n.Range(low, high, right.inclusive)), BOOLEAN)
    if op == "in":
        family, second = _members(source, node)
    else:
        check_comparison(source, node, op, left, right, False)
        family = _deciding_family(source, [left, right])
        second = converted(source, right, family)
    first = converted(source, left, family)
    if family == "decimal":
        return Typed(n.Native(t.DECIMAL_OPERATORS[op], (first, second)), BOOLEAN)
    if op != "in" and all(_may_be_an_instant(*source.of(side)) for side in (left, right)):
        holds = partial(t.compare_untyped, holds=BINARY[op])
        return Typed(n.Native(holds, (first, second)), BOOLEAN)
    return Typed(n.Compare(op, first, second), BOOLEAN)


def _may_be_an_instant(node: n.Node, shape: Shape) -> bool:
    if isinstance(node, n.Literal):
        return isinstance(node.value, str) and bool(RFC_3339.fullmatch(node.value))
    return shape.family == "any"


def _members(source: Source, node: n.Compare) -> tuple[str | None, n.Node]:
    """The right side of `in`, converted to the family that decides the comparison."""
    left, right = node.left, node.right
    if isinstance(right, n.Array) and not any(isinstance(item, n.Spread) for item in right.items):
        for item in right.items:
            check_comparison(source, item, "==", left, item, False)
        family = _deciding_family(source, [left, *right.items])
        return family, n.Array(tuple(converted(source, item, family) for item in right.items))
    tree, shape = source.of(right)
    tree = among_branch_groups(tree) or tree
    if shape.is_list:
        check_comparison(source, node, "==", left, right, True)
    elif shape.family != "any":
        remedy = "To look for a word in text, use match." if shape.family == "string" else "Write == for one value."
        source.report(right, f"`in` needs a list, and {source.quote(right)} is {noun(shape)}.", remedy)
    family = _deciding_family(source, [left], shape.member)
    if family == "datetime":
        tree = in_zone(source, tree, shape.member, each=True)
    return family, n.Native(t.each(t.CONVERSIONS[family]), (tree,)) if family else tree


def arithmetic(source: Source, node: n.Arithmetic, tree: n.Arithmetic) -> Typed:
    op, shapes = node.op, (source.of(node.left).shape, source.of(node.right).shape)
    first, second = (shape.family for shape in shapes)
    families = {first, second}
    if op in "+-" and families & {"date", "datetime"} and (moved := _calendar(source, node, first, second)):
        return moved
    if families <= _NUMERIC:
        if "duration" in families:
            left, right = (converted(source, side, "duration") for side in (node.left, node.right))
            is_span = second != "duration" or op != "/"
            span = DAYS if op in "+-" and any(shape is DAYS for shape in shapes) else DURATION
            return Typed(n.Arithmetic(op, left, right), span if is_span else NUMBER)
        if "decimal" in families:
            operands = tuple(converted(source, side, "decimal") for side in (node.left, node.right))
            return Typed(n.Native(t.DECIMAL_OPERATORS[op], operands), DECIMAL)
        return Typed(tree, ANY if families == {"any"} and op == "+" else NUMBER)
    if op == "+" and families <= _TEXTUAL and families & {"string", "any"}:
        return Typed(tree, STRING)
    if op == "+" and (families <= {"list", "any"} or families <= {"object", "any"}):
        member = common([Typed(tree, shape.member) for shape in shapes])
        return Typed(tree, list_of(member) if "list" in families else ANY)
    cause = f"{op} does not apply to {noun(shapes[0])} and {noun(shapes[1])}"
    remedy = "Wrap text in dateTime(…) to move it in time, or a number in string(…) to join it to text."
    source.report(node, f"{source.quote(node)} is always null: {cause}.", remedy)
    return Typed(tree, ANY)


def _calendar(source: Source, node: n.Arithmetic, first: str, second: str) -> Typed | None:
    """The difference of two moments, or a moment moved by a duration. None if the node is neither."""
    if node.op == "-" and source.env.zone and {first, second} in ({"date"}, {"date", "string"}):
        # Dates are whole days apart, whatever the clocks do between them.
        days = (n.Native(t.as_datetime, (source.of(side).node,)) for side in (node.left, node.right))
        return Typed(n.Arithmetic("-", *days), DAYS)
    if node.op == "-" and {first, second} <= {"date", "datetime", "string"}:
        left, right = (converted(source, side, "datetime") for side in (node.left, node.right))
        return Typed(n.Arithmetic("-", left, right), NUMBER if "datetime" in (first, second) else DAYS)
    moment, span, kind, other = node.left, node.right, first, second
    if first not in ("date", "datetime"):
        moment, span, kind, other = node.right, node.left, second, first
    if node.op == "-" and other == "any":  # which may turn out to be a moment or a duration
        left, right = (converted(source, side, "datetime") for side in (node.left, node.right))
        return Typed(n.Arithmetic("-", left, right), ANY)
    if other not in _NUMERIC or (node.op == "-" and moment is node.right):
        return None
    seconds = converted(source, span, "duration")
    if kind == "datetime":
        return Typed(n.Arithmetic(node.op, converted(source, moment, "datetime"), seconds), DATETIME)
    if _is_part_of_a_day(seconds, other):
        remedy = 'Write duration("3d") or timedelta(days=3). For an instant, start from dateTime(date).'
        source.report(span, f"A date moves by a duration of whole days, which {source.quote(span)} is not.", remedy)
    shift = partial(t.shift_date, sign=-1 if node.op == "-" else 1)
    return Typed(n.Native(shift, (source.of(moment).node, seconds)), DATE)


def _is_part_of_a_day(seconds: n.Node, family: str) -> bool:
    if isinstance(seconds, n.Literal) and seconds.value is not None:
        return bool(seconds.value % (DAY // SECOND))
    return family in ("number", "decimal")


def sign(source: Source, node: n.Unary, tree: n.Unary) -> Typed:
    operand, shape = source.of(node.operand)
    if shape.family not in _NUMERIC:
        source.report(node, f"{source.quote(node)} is always null: its operand is {noun(shape)}.", "Remove the sign.")
    if shape.family == "decimal":
        operands = n.Literal(t.as_decimal(0)), converted(source, node.operand, "decimal")
        return Typed(n.Native(t.DECIMAL_OPERATORS[node.op], operands), DECIMAL)
    if shape.family != "duration":
        return Typed(tree, NUMBER)
    if isinstance(operand, n.Literal) and operand.value is not None and node.op == "-":
        return Typed(n.Literal(-operand.value), shape)
    return Typed(n.Unary(node.op, converted(source, node.operand, "duration")), shape if shape is DAYS else DURATION)


def call(source: Source, node: n.Call, tree: n.Call) -> Typed:
    name = node.name
    if name in ("coalesce", "select"):
        return Typed(tree, common([source.of(arg.value if isinstance(arg, n.Pair) else arg) for arg in node.args]))
    if not node.args:
        return Typed(tree, ANY)
    argument, shape = source.of(node.args[0])
    constant: Any = argument.value if isinstance(argument, n.Literal) else None
    if name == "duration":
        return Typed(_duration(source, node, constant), DURATION)
    if name == "decimal":
        exact = converted(source, node.args[0], "decimal")
        if t.only_decimal(constant) is not None:
            return Typed(exact, DECIMAL)
        if isinstance(argument, n.Literal):
            source.report(node, f"{source.quote(node)} is not a number.", 'Write one as decimal("19.99").')
        return Typed(n.Native(t.only_decimal, (exact,)), DECIMAL)
    if name == "dateTime":
        argument = in_zone(source, argument, shape)
        if isinstance(argument, n.Literal) and (moment := t.only_datetime(argument.value)):
            return Typed(n.Literal(moment), DATETIME)
        if isinstance(constant, str):
            check_instant(source, node, constant)
        return Typed(n.Native(t.only_datetime, (argument,)), DATETIME)
    if shape.family == "decimal" and name in ("round", "string"):
        exact_form = Typed(n.Native(t.decimal_round, tree.args), DECIMAL)
        return exact_form if name == "round" else Typed(n.Native(t.decimal_text, tree.args), STRING)
    if name in t.DECIMAL_SUMMARIES and shape.is_list and shape.member.family == "decimal":
        return Typed(n.Native(t.DECIMAL_SUMMARIES[name], tree.args), DECIMAL)
    if name in t.DECIMAL_SUMMARIES and shape.is_list and shape.member.family == "duration":
        return Typed(n.Call(name, (n.Native(t.each(t.as_seconds), tree.args),)), DURATION)
    if name in ("array::compact", "array::unique") and shape.is_list:
        return Typed(tree, list_of(shape.member))
    return Typed(tree, _RESULTS.get(name, ANY))


def _duration(source: Source, node: n.Call, text: Any) -> n.Literal:
    try:
        micros = parse_duration(text, signed=True)
    except ValueError as error:
        source.report(node, 'duration() takes constant text, such as "3d".', str(error) if text is not None else "")
        return n.Literal(0)
    return n.Literal(micros / SECOND if micros % SECOND else micros // SECOND)
