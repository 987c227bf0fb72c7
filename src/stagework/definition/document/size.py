"""The bounds on a document's size and depth, whether it comes from a file, a dict or a call."""

from typing import Any

from stagework.definition.declare.classes import Declared
from stagework.errors import Problem
from stagework.values.plain import MAX_DEPTH

MAX_SIZE = 16 * 2**20
MAX_NESTING = MAX_DEPTH + 32  # a literal as deep as is allowed, at the deepest place in a document

TOO_BIG = f"The document is larger than {MAX_SIZE // 2**20} MiB, counting each alias in full.", "Make it smaller."
TOO_DEEP = f"The document nests more than {MAX_NESTING} levels deep, or contains itself.", "Flatten it."


class Unreadable(Exception):
    """A document that is not worth reading any further."""

    def __init__(self, message: str, remedy: str, line: int | None = None) -> None:
        super().__init__(message)
        self.problem = Problem("document" if line is None else f"line {line}", message, remedy)


def check_size(document: Any) -> None:
    """Refuses a document that is too big or too deep. Shared parts count each time, but are measured only once."""
    measured: dict[int, tuple[int, int]] = {}

    def measure(value: Any, depth: int) -> tuple[int, int]:
        if not isinstance(value, (dict, list, tuple, Declared)):
            return 8 + (len(value) if isinstance(value, str) else 0), 0
        if id(value) not in measured and depth <= MAX_NESTING:
            node = value.entries() if isinstance(value, Declared) else value
            members = [*node, *node.values()] if isinstance(node, dict) else node
            sizes, heights = zip((8, 0), *[measure(member, depth + 1) for member in members], strict=True)
            measured[id(value)] = sum(sizes), 1 + max(heights)
        if depth > MAX_NESTING or depth + measured[id(value)][1] > MAX_NESTING:
            raise Unreadable(*TOO_DEEP)
        return measured[id(value)]

    if measure(document, 0)[0] > MAX_SIZE:
        raise Unreadable(*TOO_BIG)
