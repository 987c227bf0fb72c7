"""Following every way through a piece of code, by running it once for each.

Where the code's course depends on a symbol, or on something that the outside world chooses, it asks its `Path`. Each
run repeats the answers of an earlier one up to some point, and takes the next answer there.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from stagework.verify.conditions.symbols import Flag, Kind, Scalar, following, person
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region, Space
from stagework.verify.logic.solver import Solver
from stagework.verify.logic.terms import Sort, Term, Variable

T = TypeVar("T")


class Abandoned(Exception):
    """Ends a run that cannot happen, or that another run stands for."""


class Impossible(Abandoned):
    """Ends a run in which an unknown has come out as it never does. A way to an end need not allow for that."""


class NotModelled(Exception):
    """Ends a run that the search cannot follow. Its message says why, and what to declare."""


class BeyondBounds(Exception):
    """Ends a run that leaves a bound which the proof states. Nothing is known of where it would lead."""


class NamesPeople(Exception):
    """The field or input of this name has turned out to hold people's ids, so the search must begin again."""


class IsPerson(Exception):
    """This constant has turned out to be a person's id, so the search must begin again."""


class Path:
    def __init__(self, explorer: "Explorer", answers: list[tuple[int, int]], people: int) -> None:
        self.explorer, self.space, self._solver = explorer, explorer.space, explorer.solver
        self.answers = answers  # at each fork: the way taken, and how many there are
        self.condition = EVERYTHING  # the values for which the run takes this course
        self.choices: list[int] = []  # the answers that were the outside world's to give
        self.people = people  # how many there are so far
        self.forgotten: frozenset[str] = frozenset()  # those whom nothing will tell from a newcomer
        self.inputs = 0  # the variables that the outside world chooses
        self.unknowns: dict[Variable, str] = {}  # and those that stand for what is not modelled, each with what it is
        self.products: list[tuple[Term, Term, Term]] = []  # terms that are the product of two others
        self.roundings: dict[Hashable, Any] = {}  # see `Roundings`
        self.wishes: list[Region] = []  # what makes an example read better, if it can be had
        self.doubts: list[str] = []  # the reasons why a real instance might not be able to take this course
        self.is_irregular = False  # it leaves what is assumed of an instance that is asked to reach an end
        self.broken: list[str] = []  # the names of the rules that were not true
        self.now = Term()
        self.closes_eagerly = False  # see `counts_as_empty`
        self.memory: dict[Hashable, Any] = {}  # answers that must be the same when they are asked for again
        self._position = 0
        self._serials: dict[str, int] = {}

    def _fork(self, ways: int) -> int:
        if self._position == len(self.answers):
            self.answers.append((0, ways))
        self._position += 1
        return self.answers[self._position - 1][0]

    def choose(self, options: Sequence[T]) -> T:
        """One of the options, as the outside world likes."""
        if not options:
            raise Abandoned
        if len(options) == 1:
            return options[0]
        self.choices.append(self._fork(len(options)))
        return options[self.choices[-1]]

    def either(self) -> bool:
        return self.choose((False, True))

    def decide(self, region: Region) -> bool:
        """Whether the values are in this region. From here on the path is only for those that agree."""
        if region is EVERYTHING or region is NOTHING:
            return region is EVERYTHING
        inside, outside = self.condition & region, self.condition - region
        if self._solver.is_empty(inside):
            return False
        if self._solver.is_empty(outside):
            return True
        is_inside = self._fork(2) == 0
        self.condition = inside if is_inside else outside
        return is_inside

    def assume(self, region: Region) -> None:
        self.condition &= region
        if self._solver.is_empty(self.condition):
            raise Abandoned

    def variable(self, name: str, sort: Sort, unknown: str | None = None) -> Variable:
        """A new variable: an input, or with `unknown` a value that nobody chooses but that is not modelled."""
        serial = self._serials[name] = self._serials.get(name, 0) + 1
        variable = self.space.variable((unknown is None, serial), name, sort)
        if unknown is None:
            self.inputs |= variable.bit
        else:
            self.unknowns[variable] = unknown
        return variable

    def region(self, name: str, unknown: str | None = None) -> Region:
        """Where a new flag is set."""
        return self.space.flag(self.variable(name, "flag", unknown))

    def flag(self, name: str, null: Region, unknown: str | None = None) -> Flag:
        value = self.region(name, unknown)
        return Flag(value - null, ~value - null)

    def scalar(self, name: str, kind: Kind, null: Region, *, whole: bool = False, unknown: str | None = None) -> Scalar:
        return Scalar(kind, Term.of(self.variable(name, "integer" if whole else "real", unknown)), null)

    def emptiness(self, value: Any) -> Region:
        """Where a field with this value counts as holding none."""
        if isinstance(value, Scalar) and value.kind == "text":
            return value.null | self.space.compare(value.term, "==", self.explorer.code(""))
        if isinstance(value, Scalar | Flag):
            return value.null
        return NOTHING

    def counts_as_empty(self, value: Any) -> bool:
        """An approval of twenty optional fields would fork a million ways, so this is put off wherever it can be.

        The approval then closes them all, and the next state notes for which values it does (see `ClosedIf`).
        """
        return self.closes_eagerly and self.decide(self.emptiness(value))

    def resolved(self, value: Any) -> Any:
        """None, or a value that is surely set."""
        if isinstance(value, Flag):
            return None if self.decide(value.null) else Flag(value.true, ~value.true)
        if isinstance(value, Scalar) and value.null is not NOTHING:
            return None if self.decide(value.null) else Scalar(value.kind, value.term, NOTHING, value.shape)
        return value

    def newcomer(self) -> str:
        """Someone who has had no part in the instance."""
        self.people += 1
        return person(self.people - 1)

    def anyone(self) -> str:
        """A newcomer, anyone who has had a part, or one of those whom the workflow names."""
        return self.choose([None, *self.everyone()]) or self.newcomer()

    def everyone(self) -> list[str]:
        return [id for id in map(person, range(self.people)) if id not in self.forgotten] + self.explorer.named


def current_path() -> Path:
    path: Path = following.get()
    return path


class Explorer:
    """What all the paths of one search share."""

    def __init__(self, space: Space, solver: Solver, people_fields: set[str], named: list[str]) -> None:
        self.space, self.solver = space, solver
        self.texts = {"": 1000}
        self.numbers: set[int | float] = set()  # the constants and bounds that a number may be held against
        self.named = named  # the constants that are people's ids
        self.people_fields = people_fields  # the names of the fields, inputs and attributes that hold them
        self.apart: set[str] = set()  # the ids of the people whom nothing compares with anyone
        self.assumptions: dict[str, None] = {}  # what the runs so far have taken for granted

    def every_way(self, run: Callable[[Path], T], people: int = 0) -> Iterator[T]:
        answers: list[tuple[int, int]] = []
        while True:
            self.space.pulse(0)
            path = Path(self, answers, people)
            token = following.set(path)
            try:
                results = [run(path)]
            except Abandoned:
                results = []
            finally:
                following.reset(token)
            yield from results
            while answers and answers[-1][0] + 1 == answers[-1][1]:
                answers.pop()
            if not answers:
                return
            answers[-1] = answers[-1][0] + 1, answers[-1][1]

    def code(self, text: str) -> Term:
        """The number that stands for a constant text. Every other number stands for a text of its own."""
        return Term(self.texts.setdefault(text, 1000 + 100 * len(self.texts)))

    def assume_that(self, sentence: str) -> None:
        self.assumptions[sentence] = None
