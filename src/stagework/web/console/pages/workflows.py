"""The workflows, and where their cases stand."""

from dataclasses import dataclass

from markupsafe import Markup
from starlette.responses import Response

from stagework.definition.graph import Graph
from stagework.diagrams import Overlay
from stagework.engine.views import StageStats
from stagework.web.console import drawings
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import KINDS, STATUSES, stage_title
from stagework.web.translation import _

Stats = dict[str, StageStats]


@dataclass(frozen=True, slots=True)
class StageRow:
    title: str
    kind: str
    link: str
    count: int | None  # figures are for operators, since they count cases that others may not see
    stay: str


def _stats(page: PageRequest, graph: Graph) -> Stats | None:
    return page.access.stats(graph.name) if page.access.is_operator else None


def _totals(stats: Stats | None) -> dict[str, int]:
    return {} if stats is None else {name: sum(getattr(one, name) for one in stats.values()) for name in STATUSES}


def listing(page: PageRequest) -> Response:
    return page.render("workflows.html", workflows=[(graph, _totals(_stats(page, graph))) for graph in page.graphs])


def show(page: PageRequest) -> Response:
    graph = page.access.graph(page.request.path_params["workflow"])
    stats = _stats(page, graph)
    by_stage = _by_present_name(page, graph, stats or {})
    gone = [name for name, own in by_stage.items() if name not in graph.stages and _totals(own)["running"]]
    rows = {name: _row(page, graph, name, by_stage.get(name, {})) for name in (*graph.stages, *gone)}
    overlays = {
        name: Overlay(count=row.count, note=row.stay and _("%(span)s on average", span=row.stay), link=row.link)
        for name, row in rows.items()
    }
    drawing = drawings.drawing(page, graph).svg(overlays=overlays)
    return page.render(
        "workflow.html",
        graph=graph,
        totals=_totals(stats),
        stuck=sum(group.count for group in page.access.incidents(graph.name)) if page.access.is_operator else 0,
        in_gone_stages=sum(rows[name].count or 0 for name in gone),
        rows=rows.values(),
        drawing=Markup(drawing),
    )


def _by_present_name(page: PageRequest, graph: Graph, stats: Stats) -> dict[str, Stats]:
    """A stage's figures are stored under each name that it has had."""
    names = {} if stats.keys() <= graph.stages.keys() else page.access.present_names(graph.name)
    found: dict[str, Stats] = {}
    for name, own in stats.items():
        found.setdefault(name if name in graph.stages else names.get(name, name), {})[name] = own
    return found


def _row(page: PageRequest, graph: Graph, name: str, stats: Stats) -> StageRow:
    node = graph.stages.get(name)
    status = "completed" if node and node.kind == "terminal" else "running"
    link = page.url("instances", workflow=graph.name, stage=name, status=status)
    if any(getattr(own, status) for stored, own in stats.items() if stored != name):  # a list knows only one name
        figure = "waiting" if status == "running" else status
        link = page.url("reports", "cases", workflow=graph.name, figure=figure, stage=name)
    stays = sum(own.stays for own in stats.values())
    seconds = sum(own.stays * (own.mean_seconds or 0) for own in stats.values())
    return StageRow(
        title=stage_title(graph, name),
        kind=_(KINDS[node.kind]) if node else _("Of an earlier version"),
        link=link,
        count=_totals(stats)[status] if page.access.is_operator else None,
        stay=page.times.span(seconds / stays) if stays and status == "running" else "",
    )
