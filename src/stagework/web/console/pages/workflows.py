"""The workflows, where their cases stand, and starting one."""

from dataclasses import dataclass

from markupsafe import Markup
from starlette.responses import Response

from stagework.definition.graph import Graph
from stagework.diagrams import Overlay
from stagework.engine.display.times import span
from stagework.engine.views import StageStats
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import KINDS, STATUSES, stage_title

UNUSED = StageStats(0, 0, 0, 0, None)


@dataclass(frozen=True, slots=True)
class StageRow:
    title: str
    kind: str
    link: str
    count: int | None  # figures are for operators, since they count cases that others may not see
    stay: str


def _stats(page: PageRequest, graph: Graph) -> dict[str, StageStats] | None:
    return page.access.stats(graph.name) if page.access.is_operator else None


def _totals(stats: dict[str, StageStats] | None) -> dict[str, int]:
    return {} if stats is None else {name: sum(getattr(one, name) for one in stats.values()) for name in STATUSES}


def listing(page: PageRequest) -> Response:
    graphs = sorted(page.access.workflows.values(), key=lambda graph: graph.title.casefold())
    return page.render("workflows.html", workflows=[(graph, _totals(_stats(page, graph))) for graph in graphs])


def show(page: PageRequest) -> Response:
    graph = page.access.graph(page.request.path_params["workflow"])
    stats = _stats(page, graph)
    left_behind = [name for name, one in (stats or {}).items() if one.running and name not in graph.stages]
    rows = {name: _row(page, graph, name, stats) for name in (*graph.stages, *left_behind)}
    overlays = {
        name: Overlay(count=row.count, note=row.stay and f"{row.stay} on average", link=row.link)
        for name, row in rows.items()
    }
    return page.render(
        "workflow.html",
        graph=graph,
        totals=_totals(stats),
        stuck=sum(group.count for group in page.access.incidents(graph.name)) if page.access.is_operator else 0,
        rows=rows.values(),
        drawing=Markup(page.access.drawing(graph).svg(overlays=overlays)),
    )


def _row(page: PageRequest, graph: Graph, name: str, stats: dict[str, StageStats] | None) -> StageRow:
    node, own = graph.stages.get(name), (stats or {}).get(name, UNUSED)
    status = "completed" if node and node.kind == "terminal" else "running"
    return StageRow(
        title=stage_title(graph, name),
        kind=KINDS[node.kind] if node else "Of an earlier version",
        link=page.url("instances", workflow=graph.name, stage=name, status=status),
        count=None if stats is None else getattr(own, status),
        stay="" if own.mean_seconds is None or status == "completed" else span(own.mean_seconds),
    )
