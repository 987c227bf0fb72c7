"""A workflow's indexes, and what each holds of an instance.

Every workflow has the index `WORDS`. Each indexed field has one more, named for the field and its family, so that a
field whose type changes gets a new index.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256

from stagework.core.instance.state import State
from stagework.core.search.terms import field_term
from stagework.core.search.words import short_texts, words_of
from stagework.definition.graph import FieldNode, Graph

WORDS = "words"
MAX_WORD = 40  # characters of a word that the index keeps


def index_name(field: FieldNode) -> str:
    return f"{field.name}:{field.shape.family}"


def declared_indexes(graph: Graph, indexed_fields: Iterable[str]) -> frozenset[str]:
    return frozenset({WORDS, *(index_name(graph.fields[name]) for name in indexed_fields)})


@lru_cache(maxsize=4096)
def index_id(workflow: str, name: str, label: str) -> int:
    """The number under which an index is stored for a tenant's label. Every entry repeats it, so it is short."""
    return int.from_bytes(sha256(f"{name} {label} {workflow}".encode()).digest()[:8]) >> 1


def indexed_value(graph: Graph, state: State, name: str) -> str:
    """All that an index holds of an instance: its field's term, or each " word:field" in order."""
    if name == WORDS:
        texts = short_texts(graph, state.key, state.fields)
        return "".join(sorted({f" {word[:MAX_WORD]}:{field}" for field, text in texts for word in words_of(text)}))
    field, _, family = name.partition(":")
    return field_term(state.fields.get(field), family)


def terms_in(value: str | None) -> set[str]:
    """The terms under which an instance with this indexed value is found. Only words begin with a space."""
    if not value:
        return set()
    return set(value.split()) if value[0] == " " else {value}
