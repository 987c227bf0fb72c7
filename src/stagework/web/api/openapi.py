"""The OpenAPI 3.1 document: the endpoints, and for each workflow its own typed start and actions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from msgspec.json import schema_components

from stagework.core.reading.input_schemas import Json, actions_by_name, input_schema, not_null, params_schema
from stagework.definition.graph import Graph
from stagework.values.shapes import KINDS
from stagework.web.access import start_inputs
from stagework.web.api import bodies, everyday, replies
from stagework.web.api.endpoint import MAX_KEY, OPERATORS, Endpoint
from stagework.web.api.following import EventStream
from stagework.web.downloads import Download

REFERENCE = "#/components/schemas/"
KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a repeat of this call a no-op.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY},
}
TENANT_HEADER = {
    "name": "Stagework-Tenant",
    "in": "header",
    "description": "Confines the call to one tenant, for a caller who reaches all. It is percent-encoded.",
    "schema": {"type": "string", "minLength": 1},
}
MATCH_HEADER = {
    "name": "If-Match",
    "in": "header",
    "description": "The call applies only if the instance still has this ETag.",
    "schema": {"type": "string"},
}
RESUME_HEADER = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "Stands in for `after`. A browser sends it when it connects again.",
    "schema": {"type": "string"},
}
BINARY = {"type": "string", "format": "binary"}
JSON_PART = "The usual JSON, without the files."
WITH_FILES = (
    "With files, send multipart/form-data: this JSON as the part `body`, and each file as a part that is named for "
    "its place in it, such as `changes.invoice` or `params.receipts[]`."
)
ERRORS = {
    400: "The JSON, the query string or a header cannot be read.",
    401: "The caller is not signed in.",
    403: "The caller may not do this.",
    404: "It does not exist, or the caller may not see it.",
    422: "An input has the wrong name, type or size.",
    503: "The database cannot be used now.",
}
WRITE_ERRORS = {
    409: "The instance does not allow it now, or a key was used for something else.",
    412: "The instance has changed since it had the ETag in If-Match.",
    413: "The body is too large.",
    415: "The body is not JSON.",
}


def document(endpoints: Sequence[Endpoint], workflows: Mapping[str, Graph]) -> Json:
    kinds = {one.hints[part] for one in endpoints for part in ("query", "body", "return") if part in one.hints}
    ordered = sorted({*kinds, bodies.MatchQuery, replies.Problem} - {Download, EventStream}, key=repr)
    found, components = schema_components(ordered, ref_template=REFERENCE + "{name}")
    writer = _Writer(dict(zip(ordered, found, strict=True)), components)
    by_function = {one.function: one for one in endpoints}
    start_any = by_function[everyday.start_any]
    starts = [writer.start(start_any, graph) for graph in workflows.values()]
    typed = {"oneOf": starts, "required": ["workflow"]} if starts else None
    operations: list[tuple[str, str, Json]] = [
        (one.path, one.method, writer.operation(one, body=typed if one is start_any else None)) for one in endpoints
    ]
    for graph in workflows.values():
        operations += writer.typed(graph, by_function)
    paths: Json = {}
    taken: set[str] = set()
    for path, method, operation in operations:
        while operation["operationId"] in taken:  # as for the actions `send-back` and `send_back`
            operation["operationId"] += "_"
        taken.add(operation["operationId"])
        paths.setdefault(f"/api{path}", {})[method.lower()] = operation
    queries = {one.hints["query"].__name__ for one in endpoints if "query" in one.hints}
    problem = {"application/problem+json": {"schema": writer.schemas[replies.Problem]}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Stagework", "version": version("stagework")},
        "paths": paths,
        "components": {
            "schemas": {name: schema for name, schema in components.items() if name not in queries},
            "responses": {
                f"Error{status}": {"description": text, "content": problem}
                for status, text in (ERRORS | WRITE_ERRORS).items()
            },
        },
    }


class _Writer:
    def __init__(self, schemas: dict[Any, Json], components: Json) -> None:
        self.schemas, self._components = schemas, components

    def operation(self, endpoint: Endpoint, fixed: Sequence[str] = (), body: Json | None = None) -> Json:
        """`fixed` names the parts of the path that are filled in, and `body` replaces the usual schema."""
        hints, summary = endpoint.hints, endpoint.function.__doc__
        operation: Json = {
            "operationId": endpoint.function.__name__,
            "summary": summary,
            "tags": [endpoint.tag],
            "parameters": [one for one in self._parameters(endpoint) if one["name"] not in fixed],
            "responses": {str(endpoint.status): self._success(endpoint)}
            | {
                str(status): {"$ref": f"#/components/responses/Error{status}"}
                for status in (ERRORS if endpoint.method == "GET" else ERRORS | WRITE_ERRORS)
            },
        }
        if endpoint.tag == OPERATORS:
            operation["description"] = "Needs the operator role."
        if "body" in hints:
            operation["requestBody"] = {
                "required": bool((body or self._full(hints["body"])).get("required")),
                "content": {"application/json": {"schema": body or self.schemas[hints["body"]]}},
            }
        if endpoint.takes_files and (files := dict(_file_parts(body or {}))):
            form = {"type": "object", "properties": {"body": {"type": "string", "description": JSON_PART}, **files}}
            operation["requestBody"]["content"]["multipart/form-data"] = {"schema": form}
        elif endpoint.takes_files and body is None:
            operation["requestBody"]["description"] = WITH_FILES
        return operation

    def _parameters(self, endpoint: Endpoint) -> Iterator[Json]:
        hints = endpoint.hints
        for name in re.findall(r"{(\w+)}", endpoint.path):
            schema = {"type": "string", "pattern": "^([0-9a-f]{24}|match)$" if name == "id" else r"^[^\u0000-\u001f]+$"}
            yield {"name": name, "in": "path", "required": True, "schema": schema}
        if "{id}" in endpoint.path:
            for name, schema in self._full(bodies.MatchQuery)["properties"].items():
                yield {"name": name, "in": "query", "required": False, "schema": schema}
        query = self._full(hints["query"]) if "query" in hints else {}
        for name, schema in query.get("properties", {}).items():
            yield {"name": name, "in": "query", "required": name in query["required"], "schema": not_null(schema)}
        if "how" in hints or "idempotency_key" in hints:
            yield KEY_HEADER
        if "how" in hints:
            yield MATCH_HEADER
        if "last_event_id" in hints:
            yield RESUME_HEADER
        yield TENANT_HEADER

    def _success(self, endpoint: Endpoint) -> Json:
        kind = endpoint.hints["return"]
        response: Json = {"description": "Done."}
        if kind is Download:
            response["content"] = {"*/*": {"schema": BINARY}}
        elif kind is EventStream:
            response["content"] = {EventStream.media_type: {}}
        elif kind is not type(None):
            response["content"] = {"application/json": {"schema": self.schemas[kind]}}
        if kind in (replies.Instance, replies.Explanation):
            response["headers"] = {"ETag": {"required": True, "schema": {"type": "string"}}}
        return response

    def _full(self, kind: type) -> Json:
        return dict(self._components[self.schemas[kind]["$ref"].removeprefix(REFERENCE)])

    def _body(self, endpoint: Endpoint, name: str, schema: Json, is_required: bool) -> Json:
        """The endpoint's usual body, with one of its members typed."""
        usual = self._full(endpoint.hints["body"])
        del usual["title"]
        return usual | {"properties": usual["properties"] | {name: schema}, "required": [name] * is_required}

    def start(self, endpoint: Endpoint, graph: Graph) -> Json:
        data = input_schema(start_inputs(graph).values())
        body = self._body(endpoint, "data", data, bool(data["required"]))
        if "workflow" in body["properties"]:
            body["properties"]["workflow"] = {"type": "string", "const": graph.name}
            body["required"].append("workflow")
        return body

    def typed(self, graph: Graph, endpoints: Mapping[Any, Endpoint]) -> Iterator[tuple[str, str, Json]]:
        def filled(endpoint: Endpoint, body: Json, about: Json, **parts: str) -> tuple[str, str, Json]:
            parts["workflow"] = graph.name
            path = re.sub(r"{(\w+)}", lambda m: quote(parts[m[1]], "") if m[1] in parts else m[0], endpoint.path)
            name = re.sub(r"\W", "_", f"{graph.name}_{parts.get('action', endpoint.function.__name__)}")
            operation = self.operation(endpoint, [*parts], body) | about | {"operationId": name, "tags": [graph.title]}
            return path, endpoint.method, operation

        start, many, fire = (endpoints[one] for one in (everyday.start, everyday.start_many, everyday.fire_in))
        one = self.start(start, graph)
        yield filled(start, one, {"description": graph.description})
        rows = self._full(many.hints["body"])["properties"]["instances"]
        of_row = {name: schema for name, schema in one["properties"].items() if name != "priority"}
        rows = rows | {"items": one | {"properties": of_row}}
        yield filled(many, self._body(many, "instances", rows, True), {})
        for name, actions in actions_by_name(graph).items():
            body = self._body(fire, "params", *params_schema(actions))
            yield filled(fire, body, {"summary": actions[0].title, "description": actions[0].description}, action=name)


def _file_parts(schema: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """The name and the schema of a part, for each file and each list of files in a body."""
    if _is_file(schema):
        yield path, BINARY
    elif _is_file(not_null(schema.get("items", {}))):
        yield f"{path}[]", {"type": "array", "items": BINARY}
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _file_parts(option, path)
    for name, member in schema.get("properties", {}).items():
        yield from _file_parts(member, f"{path}.{name}" if path else name)


def _is_file(schema: Json) -> bool:
    return bool(schema.get("properties") == KINDS["file"].schema["properties"])
