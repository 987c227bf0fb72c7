"""A report as its page shows it: charts, a diagram, and for every figure a link to its cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from babel import dates, numbers
from markupsafe import Markup
from msgspec import to_builtins

from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.diagrams import Drawing, Flow, Overlay, traffic_picture
from stagework.engine.application.names import holds_ids, is_person
from stagework.engine.display.headings import clipped, words
from stagework.reports import Band, Interval, Report
from stagework.reports.deadlines import deadline_names
from stagework.web.console.charts import Bar, Chart, Column
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import stage_title
from stagework.web.translation import _

MOST_FLOWS = 40  # arrows in the diagram; more would bury the busy ones

_SKELETONS = {"hour": "Hm", "day": "MMMd", "week": "MMMd", "month": "yMMM", "year": "y"}
_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"), (1, "second"))


def length(page: PageRequest, seconds: float) -> str:
    """A band's bound, which is a whole number of some unit."""
    unit = next((unit for size, unit in _UNITS if seconds >= size), "second")
    return dates.format_timedelta(timedelta(seconds=seconds), cast(Any, unit), float("inf"), locale=page.language)


def band_words(page: PageRequest, at_least: float | None, under: float | None) -> str:
    if not at_least:
        return _("under %(length)s", length=length(page, under)) if under else ""
    if under is None:
        return _("%(length)s or more", length=length(page, at_least))
    return _("%(low)s to %(high)s", low=length(page, at_least), high=length(page, under))


def group_title(page: PageRequest, graph: Graph, field: str, value: object) -> str:
    node = graph.fields[field]
    if value is not None and is_person(node.shape, holds_ids(graph, node)):
        return page.names(str(value))
    text = str(value) if value is not None and node.shape.family == "object" else None
    return clipped(text or words(node.shape, to_builtins(value), page.times), 80) or _("not set")


@dataclass(frozen=True, slots=True)
class ReportView:
    page: PageRequest
    graph: Graph
    report: Report
    query: dict[str, str | None]  # what the report is of, as the links to its cases repeat it

    def link(self, figure: str, **narrowing: object) -> str:
        return self.page.url("reports", "cases", **{**self.query, "figure": figure, **narrowing})

    def title(self, stage: str) -> str:
        return stage_title(self.graph, stage)

    def deadline_title(self, name: str) -> str:
        return deadline_names(self.graph).get(name) or title_of(name)

    def percent(self, part: float, whole: float) -> str:
        """A share as a percentage, which is never 0 or 100 unless it is just that."""
        share = part / whole if whole else 0
        sign, share = ("<", 0.01) if 0 < share < 0.01 else (">", 0.99) if 0.99 < share < 1 else ("", share)
        return sign + numbers.format_percent(share, locale=self.page.times.locale)

    @property
    def met(self) -> int:
        return sum(deadline.met for deadline in self.report.deadlines.values())

    @property
    def missed(self) -> int:
        return sum(deadline.missed for deadline in self.report.deadlines.values())

    @property
    def total_seconds(self) -> float:
        return sum(stage.total_seconds for stage in self.report.stages.values())

    @property
    def slowest(self) -> str | None:
        """The stage in which the most time was spent."""
        stages = self.report.stages
        return max(stages, key=lambda name: stages[name].total_seconds) if self.total_seconds else None

    # The charts.

    @property
    def timeline(self) -> Chart:
        return Chart([self._column(interval) for interval in self.report.timeline])

    def _column(self, interval: Interval) -> Column:
        times, granularity = self.page.times, self.report.granularity
        label = dates.format_skeleton(_SKELETONS[granularity], interval.since, times.zone, locale=times.locale)
        when = _("Week of %(day)s", day=label) if granularity == "week" else label
        within = {"since": interval.since.isoformat(), "until": interval.until.isoformat()}
        started = _("%(when)s: %(count)s started", when=when, count=times.number(interval.started))
        ended = _("%(when)s: %(count)s ended", when=when, count=times.number(interval.finished))
        bars = [
            Bar(interval.started, self.link("started", **within), started),
            Bar(interval.finished, self.link("finished", **within), ended),
        ]
        return Column(label, bars)

    @property
    def cycle_times(self) -> list[tuple[str, Bar]]:
        return self._spread("finished", [self.report.duration.spread])

    @property
    def ages(self) -> list[tuple[str, Bar]]:
        return self._spread("waiting", (stage.ages for stage in self.report.stages.values()))

    def _spread(self, figure: str, spreads: Iterable[Sequence[Band]]) -> list[tuple[str, Bar]]:
        """A bar for each band, from the first that has a case to the last."""
        bands = [(same[0], sum(band.count for band in same)) for same in zip(*spreads, strict=True)]
        used = [position for position, (_band, count) in enumerate(bands) if count]
        rows = []
        for band, count in bands[used[0] : used[-1] + 1] if used else ():
            label = band_words(self.page, band.at_least, band.under)
            link = self.link(figure, at_least=band.at_least or None, under=band.under)
            rows.append((label, Bar(count, link, f"{label}: {self.page.times.number(count)}")))
        return rows

    # The diagram.

    @property
    def is_diagram_partial(self) -> bool:
        return len(self.report.moves) > MOST_FLOWS

    @property
    def diagram(self) -> Markup | None:
        report, number = self.report, self.page.times.number
        flows = [
            Flow(source, to, count, number(count), self.link("moves", stage=source, to=to))
            for (source, to), count in self._drawn_moves().items()
        ]
        if report.started:
            flows.append(Flow(None, self.graph.initial, report.started, number(report.started), self.link("started")))
        joined = {name for flow in flows for name in (flow.source, flow.target)}
        is_whole = not self.is_diagram_partial
        shown = [
            name
            for name, stage in report.stages.items()
            if name in joined or (is_whole and (stage.waiting or stage.stays))
        ]
        if not flows:
            return None
        picture = traffic_picture(self.graph, {name: self.title(name) for name in shown}, flows)
        return Markup(Drawing(picture).svg(overlays={name: self._overlay(name) for name in shown}, legend=False))

    def _drawn_moves(self) -> dict[tuple[str, str], int]:
        """The busiest moves that hang together from the start, and the busiest way into the slowest stage."""
        left, reached, slowest = dict(self.report.moves.most_common()), {self.graph.initial}, self.slowest
        drawn: dict[tuple[str, str], int] = {}
        while left and len(drawn) < MOST_FLOWS:
            move = next((move for move in left if move[0] in reached), next(iter(left)))
            drawn[move] = left.pop(move)
            reached.update(move)
        ways_in = [] if slowest in reached else [move for move in left if move[1] == slowest]
        return drawn | {move: left[move] for move in ways_in[:1]}

    def _overlay(self, name: str) -> Overlay:
        stage, most = self.report.stages[name], max(one.total_seconds for one in self.report.stages.values())
        if stage.p50_seconds is None:
            link = self.link("waiting" if stage.waiting else "finished", stage=name)
            return Overlay(count=stage.waiting or None, link=link, heat=0)
        return Overlay(
            count=stage.waiting or None,
            note=_("Typically %(span)s", span=self.page.times.span(stage.p50_seconds)),
            link=self.link("stays", stage=name),
            heat=stage.total_seconds / most if most else 0,
        )
