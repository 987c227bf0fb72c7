"""The closures that expressions compile to.

Each takes the query's variables and the row that `@` stands for. The commonest shapes have closures of their own,
because in Python the calls are most of the cost.
"""

from collections.abc import Callable, Sequence
from typing import Any

from stagework.groq.operators import ARITHMETIC, BINARY, ORDERINGS
from stagework.groq.values import COMPARABLE, LARGEST, NUMBERS

Run = Callable[[Any, Any], Any]


class Frame(dict[Any, Any]):
    """Stands in for the variables when one evaluation has things to keep: outer rows by depth, and subqueries."""

    __slots__ = ("variables",)

    def __init__(self, variables: Any) -> None:
        self.variables = variables

    def __missing__(self, name: str) -> Any:
        value = self[name] = self.variables[name]
        return value


def once(run: Run, outer_rows: Sequence[int]) -> Run:
    """Evaluates `run` again only when the row at one of these depths is another."""

    def kept(frame: Frame, row: Any) -> Any:
        if entry := frame.get(run):
            for depth, seen in entry[1]:
                if frame[depth] is not seen:
                    break
            else:
                return entry[0]
        value = run(frame, row)
        frame[run] = value, [(depth, frame[depth]) for depth in outer_rows]
        return value

    return kept


def read_variable(key: str | int, names: Sequence[str]) -> Run:
    """`$key.a.b`."""
    if not names:
        return lambda variables, row: variables[key]
    first, rest = names[0], names[1:]
    if not rest:
        return lambda variables, row: value.get(first) if isinstance(value := variables[key], dict) else None

    def read(variables: Any, row: Any) -> Any:
        value = variables[key]
        for name in names:
            if not isinstance(value, dict):
                return None
            value = value.get(name)
        return value

    return read


def read_row(names: Sequence[str]) -> Run:
    """`@.a.b`."""
    if len(names) == 1:
        first = names[0]
        return lambda variables, row: row.get(first) if isinstance(row, dict) else None

    def read(variables: Any, row: Any) -> Any:
        for name in names:
            if not isinstance(row, dict):
                return None
            row = row.get(name)
        return row

    return read


def apply(function: Callable[..., Any], args: Sequence[Run]) -> Run:
    """A function of its arguments' values."""
    if len(args) == 1:
        (only,) = args
        return lambda variables, row: function(only(variables, row))
    if len(args) == 2:
        left, right = args
        return lambda variables, row: function(left(variables, row), right(variables, row))
    return lambda variables, row: function(*[arg(variables, row) for arg in args])


def arithmetic(op: str, left: Run, right: Run, known: Any) -> Run:
    """`left op right`, or null if a double cannot hold it. `known` is the right operand, if that is a constant."""
    of_numbers, of_others = ARITHMETIC[op]

    def calculate(variables: Any, row: Any) -> Any:
        first, second = left(variables, row), known or right(variables, row)
        if type(first) in NUMBERS and type(second) in NUMBERS:
            try:
                result = of_numbers(first, second)
            except (ArithmeticError, ValueError):
                return None
            return result if abs(result) <= LARGEST else None
        return of_others(first, second) if of_others else None

    return calculate


def calculated(op: str, left: Any, right: Any) -> Any:
    """The same arithmetic, on values that are at hand."""
    return arithmetic(op, lambda variables, row: left, lambda variables, row: right, None)(None, None)


def against_constant(op: str, left: Run, right: Any) -> Run:
    """A comparison whose right operand is known."""
    if op in ("==", "!=") and (right is None or type(right) is bool):
        if op == "==":
            return lambda variables, row: left(variables, row) is right
        return lambda variables, row: left(variables, row) is not right
    if kinds := COMPARABLE.get(type(right)):
        if op == "==":
            return lambda variables, row: (value := left(variables, row)) == right and type(value) in kinds
        if op == "!=":
            return lambda variables, row: (value := left(variables, row)) != right or type(value) not in kinds
        if holds := ORDERINGS.get(op):
            return lambda variables, row: holds(value, right) if type(value := left(variables, row)) in kinds else None
    function = BINARY[op]
    return lambda variables, row: function(left(variables, row), right)


def junction(terms: Sequence[Run], decisive: bool) -> Run:
    """`||`, in which true is decisive, or `&&`, in which false is. Later terms are not read once one has decided."""
    neutral = not decisive
    if len(terms) == 2:
        first, second = terms

        def decide_pair(variables: Any, row: Any) -> Any:
            if (left := first(variables, row)) is decisive or (right := second(variables, row)) is decisive:
                return decisive
            return neutral if left is right is neutral else None

        return decide_pair

    def decide(variables: Any, row: Any) -> Any:
        result: bool | None = neutral
        for term in terms:
            value = term(variables, row)
            if value is not neutral:
                if value is decisive:
                    return decisive
                result = None
        return result

    return decide


def coalesce(args: Sequence[Run]) -> Run:
    """The first value that is not null."""

    def first(variables: Any, row: Any) -> Any:
        for arg in args:
            if (value := arg(variables, row)) is not None:
                return value
        return None

    return first


def select(cases: Sequence[tuple[Run, Run]]) -> Run:
    """The value of the first case whose condition is true."""

    def choose(variables: Any, row: Any) -> Any:
        for condition, value in cases:
            if condition(variables, row) is True:
                return value(variables, row)
        return None

    return choose


def array(items: Sequence[tuple[bool, Run]]) -> Run:
    """`[a, ...b]`. Each item comes with whether it is spread."""

    def build(variables: Any, row: Any) -> list[Any]:
        result = []
        for spread, item in items:
            value = item(variables, row)
            if not spread:
                result.append(value)
            elif isinstance(value, list):
                result += value
        return result

    return build


def object_(entries: Sequence[tuple[str | None, Run]]) -> Run:
    """`{"a": 1, ...b}`. An entry without a key is spread."""

    def build(variables: Any, row: Any) -> dict[str, Any]:
        result = {}
        for key, entry in entries:
            value = entry(variables, row)
            if key is not None:
                result[key] = value
            elif isinstance(value, dict):
                result |= value
        return result

    return build
