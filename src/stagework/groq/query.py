"""Running a query on its own, from text to JSON."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from stagework.errors import InvalidInput, suggest
from stagework.groq import nodes
from stagework.groq.compiler import compile
from stagework.groq.errors import GroqSyntaxError
from stagework.groq.functions import CHANGE, FUNCTIONS
from stagework.groq.parser import parse
from stagework.groq.values import from_python, to_json


def evaluate(
    query: str,
    params: Mapping[str, Any] | None = None,
    documents: Iterable[Any] | None = None,
    *,
    before: Mapping[str, Any] | None = None,
    after: Mapping[str, Any] | None = None,
    identity: str = "anonymous",
) -> Any:
    """The result of a GROQ query, as JSON values that share nothing with the arguments.

    `params` gives the `$names` and `documents` gives `*`. With `before` or `after`, the query may use the `delta`
    functions. Raises `GroqSyntaxError` for a fault in the query, and `InvalidInput` for a value that GROQ cannot hold.
    """
    if isinstance(documents, Mapping | str):
        raise InvalidInput(f"documents is a {type(documents).__name__}. Pass a list of documents.")
    values = {name: from_python(value, f"${name}") for name, value in (params or {}).items()}
    tree = parse(query, params=values)
    reads_dataset = False
    for node in nodes.walk(tree):
        match node:
            case nodes.Variable(name) if name not in values:
                remedy = suggest(name, map(str, values)) if values else "Give it in params."
                raise GroqSyntaxError(f"There is no parameter ${name[:60]}. {remedy}", query, node.start)
            case nodes.Call(name) if before is None and after is None and set(FUNCTIONS[name].reads) & set(CHANGE):
                raise GroqSyntaxError(f"{name}() needs a change. Give before= or after=.", query, node.start)
            case nodes.Everything() | nodes.Dereference():
                reads_dataset = True
    values |= {
        "*": _dataset(documents or ()) if reads_dataset else [],
        "@": None,
        "before()": from_python(before, "before"),
        "after()": from_python(after, "after"),
        "identity()": identity,
        "now()": datetime.now(UTC),
    }
    return to_json(compile(tree)(values))


def _dataset(documents: Iterable[Any]) -> list[Any]:
    """In order of `_id`, as the official test suite expects, unless some document has none."""
    dataset = [from_python(document, "A document") for document in documents]
    if all(isinstance(document, dict) and type(document.get("_id")) is str for document in dataset):
        dataset.sort(key=itemgetter("_id"))
    return dataset
