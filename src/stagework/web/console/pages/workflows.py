"""The workflows, where their cases stand, and starting one."""

from dataclasses import dataclass

from markupsafe import Markup
from starlette.responses import Response

from stagework.definition.graph import Graph
from stagework.diagrams import Overlay
from stagework.engine.views import StageStats
from stagework.errors import Forbidden, InvalidInput, StageworkError
from stagework.web.console.case import Case, setback
from stagework.web.console.exchange import Exchange
from stagework.web.console.forms import Form, start_form
from stagework.web.console.times import span
from stagework.web.console.wording import KINDS, STATUSES, stage_title

UNUSED = StageStats(0, 0, 0, 0, None)


@dataclass(frozen=True, slots=True)
class StageRow:
    title: str
    kind: str
    link: str
    count: int | None  # figures are for operators, since they count cases that others may not see
    stay: str


def _stats(x: Exchange, graph: Graph) -> dict[str, StageStats] | None:
    return x.access.stats(graph.name) if x.access.is_operator else None


def _totals(stats: dict[str, StageStats] | None) -> dict[str, int]:
    return {} if stats is None else {name: sum(getattr(one, name) for one in stats.values()) for name in STATUSES}


def listing(x: Exchange) -> Response:
    graphs = sorted(x.access.workflows.values(), key=lambda graph: graph.title.casefold())
    return x.render("workflows.html", workflows=[(graph, _totals(_stats(x, graph))) for graph in graphs])


def show(x: Exchange) -> Response:
    graph = x.access.graph(x.request.path_params["workflow"])
    stats = _stats(x, graph)
    left_behind = [name for name, one in (stats or {}).items() if one.running and name not in graph.stages]
    rows = {name: _row(x, graph, name, stats) for name in (*graph.stages, *left_behind)}
    overlays = {
        name: Overlay(count=row.count, note=row.stay and f"{row.stay} on average", link=row.link)
        for name, row in rows.items()
    }
    return x.render(
        "workflow.html",
        graph=graph,
        totals=_totals(stats),
        stuck=sum(group.count for group in x.access.incidents(graph.name)) if x.access.is_operator else 0,
        rows=rows.values(),
        drawing=Markup(x.access.drawing(graph).svg(overlays=overlays)),
    )


def _row(x: Exchange, graph: Graph, name: str, stats: dict[str, StageStats] | None) -> StageRow:
    node, own = graph.stages.get(name), (stats or {}).get(name, UNUSED)
    status = "completed" if node and node.kind == "terminal" else "running"
    return StageRow(
        title=stage_title(graph, name),
        kind=KINDS[node.kind] if node else "Of an earlier version",
        link=x.url("instances", workflow=graph.name, stage=name, status=status),
        count=None if stats is None else getattr(own, status),
        stay="" if own.mean_seconds is None or status == "completed" else span(own.mean_seconds),
    )


def _start_form(x: Exchange) -> tuple[Graph, Form]:
    graph = x.access.graph(x.request.path_params["workflow"])
    if not x.access.may_start(graph.name):
        raise Forbidden(f"You may not start “{graph.title}”.")
    return graph, start_form(x.access.start_inputs(graph.name).values(), x.times)


def show_start(x: Exchange) -> Response:
    graph, form = _start_form(x)
    return x.render("start.html", graph=graph, form=form, setback=None)


def start(x: Exchange) -> Response:
    graph, form = _start_form(x)
    try:
        # A data class has no default for an input, so even one that may be unset has to be named.
        unset = {name: None for name, node in x.access.start_inputs(graph.name).items() if node.seed is None}
        started = x.access.start(graph.name, unset | form.given(x.form), idempotency_key=x.needed("once"))
    except StageworkError as error:
        why = setback(form.blame(error) if isinstance(error, InvalidInput) else error)
        return x.render("start.html", why.status, graph=graph, form=form, setback=why)
    is_visible = Case.if_visible(x, started.id)
    return x.redirect("instances", started.id, done=started.id) if is_visible else x.redirect()
