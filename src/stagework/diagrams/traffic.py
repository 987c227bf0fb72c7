"""A picture of what happened: the stages that were used, and the moves between them, weighted by their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

from stagework.definition.graph import Graph
from stagework.diagrams.picture import START, Arrow, Box, Caption, Picture, printable


@dataclass(frozen=True, slots=True)
class Flow:
    source: str | None  # None for the starts
    target: str
    count: int
    label: str  # the count, as the reader writes it
    link: str | None = None


def traffic_picture(graph: Graph, titles: Mapping[str, str], flows: Sequence[Flow]) -> Picture:
    """A picture of the flows between the stages in `titles`, which may include some that the graph no longer has."""
    index = {name: number for number, name in enumerate(titles, START + 1)}
    boxes = [Box("start", None, "Start")]
    for name, title in titles.items():
        boxes.append(Box(graph.stages[name].kind if name in graph.stages else "wait", name, printable(title)))
    most = max((flow.count for flow in flows), default=1)
    # The layout follows each box's first arrow downwards, so the busiest path becomes the spine.
    ordered = sorted(flows, key=lambda flow: (index.get(flow.source or "", START), -flow.count))
    arrows = [
        Arrow(
            index.get(flow.source or "", START),
            index[flow.target],
            "action",
            (Caption(printable(flow.label)),),
            weight=sqrt(flow.count / most),  # so that a small flow can still be told from a tiny one
            link=flow.link,
        )
        for flow in ordered
    ]
    return Picture(printable(graph.title), "down", tuple(boxes), tuple(arrows))
