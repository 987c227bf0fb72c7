"""The JSON API under /api."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from stagework.definition.graph import Graph
from stagework.web.faults import Fault


def routes(workflows: Mapping[str, Graph]) -> list[Route]:
    return []


def problem(fault: Fault) -> Response:
    body = {"title": fault.title, "status": fault.status, "code": fault.code, "detail": fault.detail}
    return JSONResponse(body, fault.status, media_type="application/problem+json")
