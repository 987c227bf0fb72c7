"""Checks the fields that are declared `indexed`. That is no part of the stored document, so the graph does not say."""

from stagework.definition.document.paths import parts
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import Json
from stagework.definition.document.walk import owners_of
from stagework.definition.graph import Graph

MAX_INDEXED = 32


def indexed_fields(document: Json, graph: Graph, log: ProblemLog) -> tuple[str, ...]:
    """The names of the workflow's indexed fields. An index anywhere else is reported."""
    for _, owner_path, owner in owners_of(document):
        for path, node in parts(owner, "fields", owner_path):
            if node.get("indexed") and owner is not document:
                log.add(f"{path}.indexed", "Only the workflow's own fields are searched.", "Move the field there.")
    indexed = {node["name"]: path for path, node in parts(document, "fields", "") if node.get("indexed")}
    for name, path in indexed.items():
        if not graph.fields[name].shape.has_order:
            remedy = "Keep the text, number or time that you search for in a field of its own, and index that."
            log.add(f"{path}.indexed", "Only a single value of a known type can be indexed.", remedy)
    if len(indexed) > MAX_INDEXED:
        log.add("fields", f"More than {MAX_INDEXED} fields are indexed.", "Index those that narrow a search most.")
    return tuple(indexed)
