"""The JSON API under /api."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stagework.definition.graph import Graph
from stagework.web.access import Access
from stagework.web.api import openapi
from stagework.web.api.endpoint import Endpoint
from stagework.web.api.everyday import acting, reading
from stagework.web.api.following import following, subscribing
from stagework.web.api.names import add_names
from stagework.web.api.operating import operating
from stagework.web.api.people import people
from stagework.web.api.replies import Problem
from stagework.web.api.reporting import reporting
from stagework.web.api.scheduling import scheduling
from stagework.web.faults import Fault
from stagework.web.threads import run_in_threadpool

ENDPOINTS = (*reading, *following, *acting, *people, *reporting, *operating, *subscribing, *scheduling)


def routes(workflows: Mapping[str, Graph]) -> list[Route]:
    document = cache(lambda: openapi.document(ENDPOINTS, workflows))

    def describe(request: Request) -> Response:
        own: dict[str, Any] = document() | {"servers": [{"url": request.scope["root_path"] or "/"}]}
        if request.state.login:  # in a mounted app, how to sign in is the application's business
            bearer = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
            own |= {"components": own["components"] | bearer, "security": [{"token": []}]}
        return Response(json.encode(own), media_type="application/json")

    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    return [*(_route(path, methods) for path, methods in by_path.items()), Route("/api/openapi.json", describe)]


def _route(path: str, methods: dict[str, Endpoint]) -> Route:
    async def respond(request: Request) -> Response:
        endpoint = methods["GET" if request.method == "HEAD" else request.method]
        return await run_in_threadpool(endpoint.respond, request, await request.body())

    slashes = re.sub(r"{(action|effect|person|subscription)}", r"{\1:path}", path)  # which such a name may hold
    return Route(f"/api{slashes}", respond, methods=[*methods])


def problem(fault: Fault, access: Access | None = None) -> Response:
    reply = Problem.of(fault)
    if access:
        add_names(access, reply)
    return Response(json.encode(reply), fault.status, media_type="application/problem+json")
