"""Finding the people whom a text names, so that a task goes to their inboxes, and can be handed on in their name."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stagework import groq
from stagework.definition.conditions.operations import EXTRA_FUNCTIONS
from stagework.groq import nodes as n

_NAMING = ("fields", "starter", "acted", "approvals", "context")  # the variables that do not depend on the caller
_PASSING_ON = ("select", "coalesce", "array::unique", "array::compact")  # functions that give back an argument


class Naming(NamedTuple):
    """A filter that holds only for certain people, as two texts."""

    people: str  # gives them
    in_their_name: str  # the filter, with `$inNameOf` for the actor's id wherever that is compared with one of them


class _Comparison(NamedTuple):
    actor_id: n.Node
    people: n.Node


def naming(text: str) -> Naming | None:
    """The people whom a filter names.

    None unless `$actor.id` must equal, or be in, some value of the instance for the filter to hold.
    """
    if "$actor" not in text or not (comparisons := _necessary(groq.parse(text, functions=EXTRA_FUNCTIONS))):
        return None
    people = dict.fromkeys(text[one.people.start : one.people.end] for one in comparisons)
    for actor_id, _ in sorted(comparisons, key=lambda one: -one.actor_id.start):
        text = f"{text[: actor_id.start]}$inNameOf{text[actor_id.end :]}"
    return Naming(f"[{', '.join(people)}]", text)


def _necessary(node: n.Node) -> list[_Comparison]:
    """Comparisons of the actor's id, one of which must hold if the node does."""
    match node:
        case n.And(terms):
            return next(filter(None, map(_necessary, terms)), [])
        case n.Or(terms):
            found = [_necessary(term) for term in terms]
            return [one for some in found for one in some] if all(found) else []
        case n.Call("select", (n.Pair(_, value),)):  # how `F` writes a comparison
            return _necessary(value)
        case n.Compare("==" | "in", left, right) if _is_actor_id(left) and _names_people(right):
            return [_Comparison(left, right)]
        case n.Compare("==", left, right) if _is_actor_id(right) and _names_people(left):
            return [_Comparison(right, left)]
    return []


def _is_actor_id(node: n.Node) -> bool:
    match node:
        case n.Traversal(n.Variable("actor"), (n.Attribute("id"),)):
            return True
    return False


def _names_people(node: n.Node) -> bool:
    match node:
        case n.Traversal(n.Variable(name), steps):
            return name in _NAMING and all(isinstance(step, n.Attribute | n.Each | n.Element) for step in steps)
        case n.Array(items):
            return all(map(_names_people, items))
    return isinstance(node, n.Literal)


class People(NamedTuple):
    """Where some people come from."""

    fields: frozenset[str]
    has_starter: bool  # the starter in person, and not their manager


def people_given(text: str) -> People:
    """The people whom an expression gives. A field that only chooses among them is not one of their sources."""
    return _people(_given(groq.parse(text, functions=EXTRA_FUNCTIONS)))


def people_compared(text: str) -> People:
    """The people with whom a filter compares the actor, whether to allow them or to bar them."""
    others = []
    for node in n.walk(groq.parse(text, functions=EXTRA_FUNCTIONS)):
        match node:
            case n.Compare("==" | "!=" | "in", left, right) if _is_actor_id(left) or _is_actor_id(right):
                others += [*_given(left), *_given(right)]
    return _people(others)


def _people(values: Iterable[n.Node]) -> People:
    fields, has_starter = set(), False
    for value in values:
        match value:
            case n.Traversal(n.Variable("fields"), (n.Attribute(name), *_)):
                fields.add(name)
            case n.Variable("starter") | n.Traversal(n.Variable("starter"), (n.Attribute("id"),)):
                has_starter = True
    return People(frozenset(fields), has_starter)


def _given(node: n.Node) -> Iterator[n.Node]:
    """The reads whose values an expression passes on."""
    parts: tuple[n.Node, ...] | list[n.Node] = ()
    match node:
        case n.Traversal() | n.Variable():
            yield node
        case n.Pair(_, value):
            parts = [value]
        case n.Call(name, arguments) if name in _PASSING_ON:
            parts = arguments
        case n.Array() | n.Arithmetic():
            parts = list(n.children(node))
    for part in parts:
        yield from _given(part)
