"""A condition's tree, with each operator swapped for one that also takes symbols.

Arrays, objects, filters and scopes are left to the evaluator. A function that has no counterpart here gives its real
result for constants, and `Unknown` for symbols.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Any

from stagework import groq
from stagework.definition.conditions import typed
from stagework.definition.conditions.inference import manager_by_id
from stagework.groq import nodes as n
from stagework.groq.closures import calculated
from stagework.groq.functions import FUNCTIONS
from stagework.groq.operators import BINARY, ORDERINGS, UNARY
from stagework.verify.conditions import arithmetic, logic
from stagework.verify.conditions.paths import NamesPeople
from stagework.verify.conditions.symbols import Outside, Scalar, Symbol, Unknown, leaves, person_number

Operator = Callable[..., Any]


def translate(tree: n.Node) -> Callable[[Any], Any]:
    """A function from variables to the tree's value. It must be called while a `Path` is being followed."""
    return groq.compile(_rewritten(tree))


def _comparisons(real: dict[str, Operator], *, decimals: bool) -> dict[str, Operator]:
    found: dict[str, Operator] = {
        op: partial(logic.compare, op, real=real[op], decimals=decimals) for op in ("==", "!=", *ORDERINGS)
    }
    return found | {"in": partial(logic.contains, equal=found["=="])}


_PLAIN = _comparisons(BINARY, decimals=False)
_DECIMAL = _comparisons(typed.DECIMAL_OPERATORS, decimals=True)
for _op in ("+", "-", "*", "/", "%", "**"):
    _PLAIN[_op] = partial(arithmetic.calculate, _op, real=partial(calculated, _op))
    _DECIMAL[_op] = partial(arithmetic.calculate, _op, real=typed.DECIMAL_OPERATORS[_op], decimals=True)


def _add_as_decimals(left: Any, right: Any) -> Any:
    return _DECIMAL["+"](left, _NATIVES[typed.as_decimal](right))


def _manager(manager_of: Operator, id: Any) -> Any:
    if isinstance(id, Scalar):
        raise NamesPeople(id.name)
    return Unknown(id.why) if isinstance(id, Unknown) else manager_by_id(manager_of, id)


def _real(name: str) -> Operator:
    function = FUNCTIONS[name].apply
    assert function
    return function


_NATIVES: dict[Operator, Operator] = {
    **{typed.DECIMAL_OPERATORS[op]: function for op, function in _DECIMAL.items()},
    **{real: partial(arithmetic.converted, family=family, real=real) for family, real in typed.CONVERSIONS.items()},
    typed.only_decimal: partial(arithmetic.converted, family="decimal", real=typed.only_decimal, only=True),
    typed.only_datetime: partial(arithmetic.converted, family="datetime", real=typed.only_datetime, only=True),
    typed.verdict: logic.verdict,
    typed.DECIMAL_SUMMARIES["math::sum"]: partial(
        arithmetic.total, real=typed.DECIMAL_SUMMARIES["math::sum"], add=_add_as_decimals, zero=Decimal(0)
    ),
    manager_by_id: _manager,
}
_CALLS: dict[str, Operator] = {
    "defined": logic.defined,
    "coalesce": logic.coalesce,
    "count": partial(arithmetic.count, real=_real("count"), of_text=False),
    "length": partial(arithmetic.count, real=_real("length"), of_text=True),
    "array::unique": partial(logic.unique, equal=_PLAIN["=="]),
    "array::compact": logic.compact,
    "array::intersects": partial(logic.intersects, equal=_PLAIN["=="]),
    "math::sum": partial(arithmetic.total, real=_real("math::sum"), add=_PLAIN["+"], zero=0),
}


def _rewritten(node: n.Node) -> n.Node:
    match node:
        case n.Everything():
            return _unknown("it queries `*`")
        case n.And(terms) | n.Or(terms):
            return _apply(logic.conjunction if isinstance(node, n.And) else logic.disjunction, *terms)
        case n.Unary("!", operand):
            return _apply(logic.negation, operand)
        case n.Unary(op, operand):
            return _apply(partial(arithmetic.signed, op=op, real=UNARY[op]), operand)
        case n.Compare("in", value, n.Range(low, high, inclusive)):
            return _apply(_within(_PLAIN, inclusive), value, low, high)
        case n.Compare(op, left, right) | n.Arithmetic(op, left, right):
            return _apply(_PLAIN.get(op) or _constants_only(BINARY[op], f"`{op}`"), left, right)
        case n.Call("select", cases):
            pairs = [(one.condition, one.value) if isinstance(one, n.Pair) else (n.Literal(True), one) for one in cases]
            return _apply(logic.select, *(part for pair in pairs for part in pair))
        case n.Call(name, arguments):
            if name not in _CALLS and (FUNCTIONS[name].reads or not FUNCTIONS[name].apply):
                return _unknown(f"it calls {name}()")
            return _apply(_CALLS.get(name) or _constants_only(_real(name), f"{name}()"), *arguments)
        case n.Native(function, arguments):
            return _apply(_counterpart(function), *arguments)
        case n.Traversal(base, steps):
            return _traversal(base, steps)
        case n.Filter(condition):
            return n.Filter(_apply(logic.is_true, condition))
        case n.Pair(condition, value):  # in an object
            return n.Pair(_apply(logic.is_true, condition), _rewritten(value))
        case n.Order(base):
            return _guarded(n.rebuild(node, _rewritten), [base], Symbol, "it sorts a list")
        case n.Array(parts) | n.Object(parts):
            spread = [part.value for part in parts if isinstance(part, n.Spread | n.Pair)]
            return _guarded(n.rebuild(node, _rewritten), spread, Unknown | Outside, "it spreads an untyped value")
    return n.rebuild(node, _rewritten)


def _apply(function: Operator, *arguments: n.Node) -> n.Node:
    """The compiler calls a function of constants at once, when no path is being followed. A variable stops that."""
    return n.Native(lambda _, *values: function(*values), (n.Variable("stage"), *map(_rewritten, arguments)))


def _unknown(why: str) -> n.Node:
    return _apply(partial(Unknown, why))


def _within(operators: dict[str, Operator], inclusive: bool) -> Operator:
    return partial(logic.within, above=operators[">="], below=operators["<=" if inclusive else "<"])


def _traversal(base: n.Node, steps: tuple[n.Node, ...]) -> n.Node:
    names = tuple(step.name for step in takewhile(_is_attribute, steps) if isinstance(step, n.Attribute))
    start, later = n.Traversal(base, steps[: len(names)]) if names else base, steps[len(names) :]
    if not later:
        return _apply(partial(logic.attribute, names=names), base)
    if any(isinstance(step, n.Dereference) for step in later):
        return _unknown("it follows a reference with `->`")
    whole = n.Traversal(_rewritten(start), tuple(map(_rewritten, later)))
    limits = [step.range for step in later if isinstance(step, n.Slice)]
    ends = [end for limit in limits for end in (limit.low, limit.high)]
    checked = _guarded(whole, ends, Symbol, "it slices a list by a computed position")
    return _guarded(checked, [start], Unknown | Outside, "it looks inside an untyped value")


def _is_attribute(step: n.Node) -> bool:
    return isinstance(step, n.Attribute)


def _guarded(rewritten: n.Node, inputs: list[n.Node], kinds: Any, why: str) -> n.Node:
    """The evaluator takes a symbol for null where it wants a list. So the result is unknown if an input holds one."""

    def result(value: Any, *given: Any) -> Any:
        found = [leaf for leaf in leaves(list(given)) if isinstance(leaf, kinds)]
        return Unknown(getattr(found[0], "why", why)) if found else value

    return n.Native(result, (rewritten, *map(_rewritten, inputs))) if inputs else rewritten


def _counterpart(function: Operator) -> Operator:
    if isinstance(function, partial):
        keywords = function.keywords
        if function.func is typed.decimal_within:
            return _within(_DECIMAL, keywords["inclusive"])
        if function.func is typed.shift_date:
            return partial(arithmetic.shift_date, sign=keywords["sign"], real=function)
        if function.func is typed.day_start:
            return partial(arithmetic.day_start, real=function)
        if function.func is typed.convert_members:
            return partial(_members, convert=_counterpart(function.args[0]))
        if function.func is typed.compare_untyped:
            op = next(op for op, real in BINARY.items() if real is keywords["holds"])
            return partial(_untyped, op=op, real=function)
    return _NATIVES.get(function) or _constants_only(function, "a function")


def _members(members: Any, *, convert: Operator) -> Any:
    return list(map(convert, members)) if isinstance(members, list) else members


def _untyped(left: Any, right: Any, *, op: str, real: Operator) -> Any:
    """Two texts compare as instants if both name one, which is not known of a symbol."""
    texts = [value for value in (left, right) if type(value) is str or getattr(value, "kind", "") == "text"]
    if len(texts) == 2 and any(isinstance(value, Symbol) for value in texts):
        return logic.unknown_flag("it compares two values of no declared type. Declare their types")
    return logic.compare(op, left, right, real=real)


def _constants_only(real: Operator, what: str) -> Operator:
    def apply(*values: Any) -> Any:
        if any(isinstance(leaf, Symbol) or person_number(leaf) is not None for leaf in leaves(list(values))):
            return Unknown(f"it uses {what}. Have a handler store the result in a field, and test that")
        return real(*values)

    return apply
