"""One text under analysis: its tree, what has been learnt of each node, and where faults are reported."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stagework.definition.conditions.environment import Environment
from stagework.errors import Problem
from stagework.groq import nodes as n
from stagework.groq.errors import caret
from stagework.values.shapes import Shape


class Typed(NamedTuple):
    node: n.Node  # what is compiled in place of the parsed node
    shape: Shape


@dataclass(slots=True)
class Source:
    text: str
    tree: n.Node
    env: Environment
    path: str
    problems: list[Problem]
    within: str = ""  # the name of the predicate whose body this is
    predicates: dict[str, "Source"] = field(default_factory=dict)  # those that the text reads
    typed: dict[int, Typed] = field(default_factory=dict)  # by the identity of the parsed node

    def of(self, node: n.Node) -> Typed:
        return self.typed[id(node)]

    def quote(self, node: n.Node) -> str:
        return one_line(self.text[node.start : node.end], 60)

    def report(self, node: n.Node, message: str, remedy: str) -> None:
        if self.env.lints:
            self.problems.append(problem(self.path, self.within, self.text, node.start, message, remedy))

    def warn(self, node: n.Node, message: str, remedy: str) -> None:
        found = self.problems if self.env.warnings is None else self.env.warnings
        found.append(problem(self.path, self.within, self.text, node.start, message, remedy))


def problem(path: str, within: str, text: str, position: int, message: str, remedy: str = "") -> Problem:
    """A fault, followed by the text with a caret under the place."""
    message = f"In the predicate ${within}: {message}" if within else message
    place = f"\n{caret(text, position)}"
    return Problem(path, message, remedy + place) if remedy else Problem(path, message + place)


def one_line(text: str, limit: int) -> str:
    """Text that is safe to print, and no longer than `limit`."""
    text = " ".join(text.split())
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return text if text.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in text)
