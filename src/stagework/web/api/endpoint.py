"""An endpoint is a plain function. Its annotations say how its request is read, and how it is documented."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, get_type_hints
from urllib.parse import quote

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response

from stagework.core import reasons
from stagework.engine.calls.matching import no_match, unseen_as_unmatched
from stagework.engine.match import Match
from stagework.errors import Conflict, InvalidInput, NotFound
from stagework.web.access import Access, How
from stagework.web.api import bodies, replies
from stagework.web.api.names import add_names
from stagework.web.api.parsing import WITH_VALUES, place_of_values, read_body, read_multipart, read_query
from stagework.web.faults import Fault, fault_of

Function = TypeVar("Function", bound=Callable[..., Any])
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

MAX_KEY = 255
OPERATORS = "Operating"  # the heading of the endpoints that need that role


@dataclass
class Endpoint:
    """`function` takes `access` and the path's parts, and by name any of `query`, `body`, `how`, `idempotency_key`
    and `last_event_id`.

    `how` is the body's reason with the Idempotency-Key and If-Match headers, as keywords for the engine.
    """

    method: Method
    path: str
    function: Callable[..., Any]
    tag: str
    status: int
    hints: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.hints = get_type_hints(self.function)

    @property
    def takes_files(self) -> bool:
        """Whether its body has values for fields or inputs."""
        return not WITH_VALUES.isdisjoint(getattr(self.hints.get("body"), "__struct_fields__", ()))

    def keywords(
        self, query: object, body: object, key: str | None, expect: str | None, last_event_id: str | None = None
    ) -> dict[str, Any]:
        """The parts of a request that the function takes."""
        how = How(reason=getattr(body, "reason", None), expect=expect, idempotency_key=key)
        offered = {"query": query, "body": body, "how": how, "idempotency_key": key, "last_event_id": last_event_id}
        return {name: part for name, part in offered.items() if name in self.hints}

    def respond(self, request: Request, content: bytes) -> Response:
        access, headers, hints = request.state.access, request.headers, self.hints
        if self.tag == OPERATORS:
            access.require_operator("This call")
        given: dict[str, Any] = dict(request.path_params)
        match, query_string = None, request.scope["query_string"]
        if given.get("id") == "match":
            match, query_string = _match_in(query_string)
        query = read_query(query_string, hints.get("query", bodies.NoQuery))
        kind = hints.get("body", bodies.Strict)
        if request.state.parts is not None and self.takes_files:
            body = read_multipart(request.state.parts, kind)
        else:
            body = read_body(content, headers.get("content-type", ""), kind)
        key, expect = _key(headers.get("idempotency-key")), _expected(headers.get("if-match"))
        if expect and self.method != "GET" and "how" not in hints:  # ignoring a condition is worse than refusing it
            raise Fault(400, "invalid-header", "This call cannot be made conditional. Leave out If-Match.")
        keywords = self.keywords(query, body, key, expect, headers.get("last-event-id"))
        if match:
            given["id"] = access.matched(match, key) or match
            if given["id"] is match and hints["id"] is str:  # only `send` can wait for an instance
                raise no_match(match)
        try:
            with unseen_as_unmatched(match, str(given["id"])) if match else nullcontext():
                result = self.function(access, **given, **keywords)
        except Conflict as error:
            if error.code == "conflict" and expect and not _is_current(access, given["id"], expect):
                raise replace(fault_of(error, for_operator=access.is_operator), status=412) from None
            raise
        except InvalidInput as error:
            if not (error.why and error.why.code == reasons.INPUTS_MISSING.code):
                raise
            fault = fault_of(error, for_operator=access.is_operator)  # an input may be called `reason`, as a member is
            raise replace(fault, detail=f"{fault.detail} {place_of_values(kind)}".strip()) from None
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=self.status)
        if access.has_directory:
            add_names(access, result)
        response = Response(json.encode(result), self.status, media_type="application/json")
        if isinstance(result, replies.Instance | replies.Explanation):
            response.headers["etag"] = f'"{result.etag}"'
        if self.status == 201 and isinstance(result, replies.Instance):
            response.headers["location"] = f"{quote(request.scope['root_path'])}/api/instances/{result.id}"
        return response


def _match_in(query_string: bytes) -> tuple[Match, bytes]:
    """The `Match` that a query string gives, and the rest of that string."""
    parts = query_string.split(b"&")
    own = [part for part in parts if part.partition(b"=")[0] in (b"workflow", b"field", b"value")]
    match = read_query(b"&".join(own), bodies.MatchQuery).as_match()
    return match, b"&".join(part for part in parts if part not in own)


def _is_current(access: Access, id: str, etag: str) -> bool:
    """Tells a failed precondition from another conflict, such as a task that is already claimed."""
    try:
        return access.get(id).etag == etag
    except NotFound:
        return False


def _key(header: str | None) -> str | None:
    if header is not None and not 0 < len(header) <= MAX_KEY:
        raise Fault(400, "invalid-header", f"An Idempotency-Key has 1 to {MAX_KEY} characters.")
    return header


def _expected(header: str | None) -> str | None:
    """A proxy that compresses a reply marks its ETag as weak, though it still names the same revision."""
    if header is None or header == "*":
        return None
    return header.removeprefix("W/").strip('"') or '""'  # an empty one matches nothing


class Group(list[Endpoint]):
    """Endpoints under one heading."""

    def __init__(self, tag: str) -> None:
        self.tag = tag

    def __call__(self, method: Method, path: str, status: int = 200) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self.append(Endpoint(method, path, function, self.tag, status))
            return function

        return add
