"""Variables, and sums of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

Number = int | Fraction
Sort = Literal["real", "integer", "flag"]  # a flag is an integer of which only `>= 1` is ever asked


def exact(number: Number) -> Number:
    """A whole number as an int, with which Python calculates far faster."""
    return number.numerator if number.denominator == 1 else number


@dataclass(frozen=True, eq=False, slots=True)
class Variable:
    name: str  # of the field or the input that it is a part of
    sort: Sort
    number: int
    bit: int  # a set of variables is an int, with one bit for each
    group: int  # the variables of one name are kept together in a diagram, which keeps it small


class Term:
    """A constant, plus some variables that each have a factor."""

    __slots__ = ("constant", "factors")

    def __init__(self, constant: Number = 0, factors: Mapping[Variable, Number] | None = None) -> None:
        self.constant = constant
        self.factors = factors or {}

    @staticmethod
    def of(variable: Variable) -> "Term":
        return Term(0, {variable: 1})

    def __add__(self, other: "Term") -> "Term":
        factors = dict(self.factors)
        for variable, factor in other.factors.items():
            factors[variable] = factors.get(variable, 0) + factor
        return Term(exact(self.constant + other.constant), {one: by for one, by in factors.items() if by})

    def __sub__(self, other: "Term") -> "Term":
        return self + other * -1

    def __mul__(self, by: Number) -> "Term":
        factors = {variable: exact(factor * by) for variable, factor in self.factors.items()} if by else {}
        return Term(exact(self.constant * by), factors)

    @property
    def variable(self) -> Variable | None:
        """The variable, if the term is nothing more."""
        if self.constant or len(self.factors) != 1:
            return None
        [(variable, factor)] = self.factors.items()
        return variable if factor == 1 else None

    @property
    def mentions(self) -> int:
        return sum(variable.bit for variable in self.factors)

    @property
    def is_whole(self) -> bool:
        """Whether the term is a whole number, whatever its variables are."""
        return self.constant.denominator == 1 and all(
            variable.sort != "real" and factor.denominator == 1 for variable, factor in self.factors.items()
        )

    @property
    def key(self) -> tuple[object, ...]:
        """Equal terms have equal keys."""
        return self.constant, frozenset(self.factors.items())
