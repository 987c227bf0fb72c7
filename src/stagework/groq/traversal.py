"""The steps of traversals and selectors, and the rules by which a traversal's steps combine."""

from collections.abc import Callable, Sequence
from typing import Any

from stagework.groq import nodes as n
from stagework.groq.closures import Frame, Run
from stagework.groq.diff import Place, objects_in, places_in
from stagework.groq.values import ORDERED, whole

Step = Callable[[Any, Any, Any], Any]
"""Takes the value so far (in a selector, a list of places), the variables, and the row of the enclosing scope."""


def combine(steps: Sequence[tuple[n.Node, Step]]) -> Step:
    """One step for a whole traversal. How a step joins those after it depends on their kinds alone, never on data."""
    later: list[Step] = []  # last first
    takes_array = gives_array = False
    for node, step in reversed(steps):
        if isinstance(node, n.Each | n.Filter | n.Slice):
            if later and not takes_array:
                later = [(_flat_map if gives_array else _map)(chain(later[::-1]))]
                gives_array = True
            gives_array = gives_array or not later
            takes_array = True
        elif isinstance(node, n.Projection):
            step = _map(step) if takes_array else step
        else:
            takes_array = isinstance(node, n.Element)
        if step is not each or not later:  # what follows `[]` checks for an array itself
            later.append(step)
    return chain(later[::-1])


def chain(steps: Sequence[Step]) -> Step:
    """Each step on the result of the one before."""
    if len(steps) == 1:
        return steps[0]

    def in_turn(value: Any, variables: Any, row: Any) -> Any:
        for step in steps:
            value = step(value, variables, row)
        return value

    return in_turn


def _map(step: Step) -> Step:
    def mapped(array: Any, variables: Any, row: Any) -> list[Any] | None:
        if not isinstance(array, list):
            return None
        result = []
        for member in array:
            result.append(step(member, variables, row))
        return result

    return mapped


def _flat_map(step: Step) -> Step:
    def flattened(array: Any, variables: Any, row: Any) -> list[Any] | None:
        if not isinstance(array, list):
            return None
        result = []
        for member in array:
            value = step(member, variables, row)
            result += value if isinstance(value, list) else [value]
        return result

    return flattened


def keeping_row(step: Step, depth: int) -> Step:
    """Leaves the present row where `^` finds it from inside the step."""

    def keep(value: Any, frame: Frame, row: Any) -> Any:
        frame[depth] = row
        return step(value, frame, row)

    return keep


def each(value: Any, variables: Any, row: Any) -> list[Any] | None:
    """`[]`."""
    return value if isinstance(value, list) else None


def attribute(name: str) -> Step:
    """`.name`."""
    return lambda value, variables, row: value.get(name) if isinstance(value, dict) else None


def element(index: int) -> Step:
    """`[index]`."""
    shortest = index + 1 if index >= 0 else -index
    return lambda value, variables, row: value[index] if isinstance(value, list) and len(value) >= shortest else None


def slice_(low: Run, high: Run, inclusive: bool) -> Step:
    """`[low..high]`."""

    def cut(array: Any, variables: Any, row: Any) -> list[Any] | None:
        first, last = whole(low(variables, row)), whole(high(variables, row))
        if not isinstance(array, list) or first is None or last is None:
            return None
        stop = (last + len(array) if last < 0 else last) + inclusive
        return array[first : max(stop, 0)]

    return cut


def filter_(condition: Run) -> Step:
    """`[condition]`."""

    def keep(array: Any, variables: Any, row: Any) -> list[Any] | None:
        if not isinstance(array, list):
            return None
        result = []
        for member in array:
            if condition(variables, member) is True:
                result.append(member)
        return result

    return keep


def projection(shape: Run) -> Step:
    """`{…}`."""
    return lambda value, variables, row: shape(variables, value) if isinstance(value, dict) else None


def dereference(value: Any, frame: Frame, row: Any) -> Any:
    """`->`, through an index of the dataset that is built at most once in an evaluation."""
    if not isinstance(value, dict) or type(value.get("_ref")) is not str:
        return None
    if "->" not in frame:
        documents = [document for document in reversed(frame["*"] or ()) if isinstance(document, dict)]
        frame["->"] = {document["_id"]: document for document in documents if type(document.get("_id")) is str}
    return frame["->"].get(value["_ref"])


def order(keys: Sequence[tuple[Run, bool]]) -> Step:
    """`| order(…)`. Each key comes with whether it descends."""

    def sort(array: Any, variables: Any, row: Any) -> list[Any] | None:
        if not isinstance(array, list):
            return None
        for key, descending in reversed(keys):  # sorts are stable, so the first key goes last
            ranks = []
            for member in array:
                value = key(variables, member)
                ranks.append((ORDERED[type(value)], value) if type(value) in ORDERED else (len(ORDERED), 0))
            array = [array[index] for index in sorted(range(len(array)), key=ranks.__getitem__, reverse=descending)]
        return list(array)

    return sort


def select_attribute(name: str) -> Step:
    """`.name` in a selector. It selects an absent attribute too, since setting one is a change."""
    return lambda places, variables, row: [
        ((*path, name), value.get(name) if isinstance(value, dict) else None) for path, value in places
    ]


def select_members(condition: Run) -> Step:
    """`[]` or `[condition]` in a selector."""

    def select(places: list[Place], variables: Any, row: Any) -> list[Place]:
        members = [member for path, value in places if isinstance(value, list) for member in places_in(path, value)]
        return [(path, value) for path, value in members if condition(variables, value) is True]

    return select


def select_anywhere(condition: Run) -> Step:
    """`anywhere(condition)`."""

    def select(places: list[Place], variables: Any, row: Any) -> list[Place]:
        objects = {path: value for place in places for path, value in objects_in(*place)}
        return [(path, value) for path, value in objects.items() if condition(variables, value) is True]

    return select


def select_union(selectors: Sequence[Step]) -> Step:
    """`(a, b)`. A place is kept once, or `(a, a).(a, a)…` would double at every step."""

    def select(places: list[Place], variables: Any, row: Any) -> list[Place]:
        found = {}
        for selector in selectors:
            found.update(selector(places, variables, row))
        return list(found.items())

    return select
