"""What is asked of Z3: whether a region has a point, and values that take a run through a series of regions."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import z3

from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.logic.terms import Number, Term, Variable, exact

Formula = Any  # Z3 has no type annotations
_MILLISECONDS = 5_000  # for one question
_EFFORT = 300_000  # in Z3's own steps, which unlike time do not depend on the machine
_DIGITS = (0, 2, 6, 15, 40)  # after the point, in the order in which they are tried


class Undecided(Exception):
    """The solver gave up."""


class Solver:
    """A Z3 solver with a context of its own, so that searches can run in several threads."""

    def __init__(self) -> None:
        self._empty: dict[Region, bool] = {}

    @cached_property
    def context(self) -> Any:
        return z3.Context()

    @cached_property
    def _solver(self) -> Any:
        solver = z3.SimpleSolver(ctx=self.context)
        solver.set(timeout=_MILLISECONDS)
        return solver

    @cached_property
    def _free(self) -> "Frame":
        return Frame(self, "")

    def is_empty(self, region: Region) -> bool:
        if not region.relates:
            return region is NOTHING
        if (found := self._empty.get(region)) is None:
            if (answer := self._solver.check(self._free.formula(region))) == z3.unknown:
                raise Undecided
            found = self._empty[region] = answer == z3.unsat
        return found

    def solve(self, facts: Iterable[Formula], frames: Sequence["Frame"], wishes: Iterable[Formula] = ()) -> Any:
        """A model of the facts, or None. Its numbers are finite decimals, and it grants the wishes that it can."""
        solver = z3.Solver(ctx=self.context)
        solver.set(timeout=_MILLISECONDS)
        solver.add(*facts)
        reals = [value for frame in frames for value in frame.chosen if value.is_real()]
        for digits in _DIGITS:
            granted = [z3.IsInt(value * 10**digits) for value in reals]
            # Z3 can search without end for whole numbers that do not exist, so it soon goes on to more digits.
            solver.set(rlimit=0 if digits in _DIGITS[-2:] else _EFFORT)
            if solver.check(*granted) == z3.sat:
                model = solver.model()
                for wish in wishes:
                    if z3.is_true(model.eval(wish, model_completion=True)):
                        granted.append(wish)
                    elif solver.check(*granted, wish) == z3.sat:
                        model = solver.model()
                        granted.append(wish)
                return model
        return None


class Frame:
    """The variables at one point of a run, as Z3's terms. One that has not been given a value is free."""

    def __init__(self, solver: Solver, name: str, values: dict[Variable, Formula] | None = None) -> None:
        self.context, self.name = solver.context, name
        self.values = values or {}
        self.chosen: list[Formula] = []  # the free ones
        self._formulas = {EVERYTHING: z3.BoolVal(True, self.context), NOTHING: z3.BoolVal(False, self.context)}

    def value(self, variable: Variable) -> Formula:
        if variable not in self.values:
            make: Callable[..., Formula] = z3.Real if variable.sort == "real" else z3.Int
            self.values[variable] = make(f"{self.name}/{variable.number}", self.context)
            self.chosen.append(self.values[variable])
        return self.values[variable]

    def term(self, term: Term) -> Formula:
        parts = [self.value(one) if by == 1 else self._number(by) * self.value(one) for one, by in term.factors.items()]
        if term.constant or not parts:
            parts.append(self._number(term.constant))
        return sum(parts[1:], parts[0])

    def formula(self, region: Region) -> Formula:
        if region not in self._formulas:
            along, formula = self.term(region.axis.term), self.formula(region.parts[-1])
            for (limit, is_included), part in zip(region.cuts[::-1], region.parts[-2::-1], strict=True):
                is_below = along <= self._number(limit) if is_included else along < self._number(limit)
                formula = z3.If(is_below, self.formula(part), formula, self.context)
            self._formulas[region] = formula
        return self._formulas[region]

    def assigned(self, value: Term | Region) -> Formula:
        """What a variable holds once it is given this value."""
        return self.term(value) if isinstance(value, Term) else z3.If(self.formula(value), 1, 0, self.context)

    def product(self, result: Term, left: Term, right: Term) -> Formula:
        return self.term(result) == self.term(left) * self.term(right)

    def number_in(self, model: Any, term: Term) -> Number:
        value = model.eval(self.term(term), model_completion=True)
        if z3.is_algebraic_value(value):
            value = value.approx(20)
        return exact(Fraction(value.as_string()))

    def holds_in(self, model: Any, region: Region) -> bool:
        return bool(z3.is_true(model.eval(self.formula(region), model_completion=True)))

    def _number(self, number: Number) -> Formula:
        return z3.IntVal(number, self.context) if isinstance(number, int) else z3.RealVal(str(number), self.context)
