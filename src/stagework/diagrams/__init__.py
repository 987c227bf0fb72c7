"""A workflow as a diagram. `picture` decides what is shown; each format only draws that."""

from collections.abc import Callable, Iterable
from typing import Literal

from stagework.definition.graph import Graph
from stagework.diagrams.dot import dot
from stagework.diagrams.drawing.live import Overlay, Trail
from stagework.diagrams.drawing.svg import Drawing, svg
from stagework.diagrams.mermaid import mermaid
from stagework.diagrams.picture import Direction, Words
from stagework.diagrams.traffic import Flow, traffic_picture
from stagework.errors import InvalidInput, suggest

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "Direction",
    "Drawing",
    "Flow",
    "Format",
    "Overlay",
    "Trail",
    "diagram",
    "svg",
    "traffic_picture",
]

Format = Literal["mermaid", "dot", "svg"]
_WRITERS: dict[Format, Callable[..., str]] = {"mermaid": mermaid, "dot": dot, "svg": svg}
FORMATS = tuple(_WRITERS)
SUFFIXES: dict[str, Format] = {
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".md": "mermaid",
    ".dot": "dot",
    ".gv": "dot",
    ".svg": "svg",
}


def diagram(
    graph: Graph,
    format: Format = "mermaid",
    *,
    direction: Direction = "down",
    trail: Trail | None = None,
    children: Iterable[Graph] = (),
) -> str:
    """The source of a diagram, which is the same every time. SVG needs the `svg` extra.

    A workflow that it starts has its own title if it is among `children`, and otherwise one made from its name.
    """
    if format not in FORMATS:
        raise InvalidInput(f"There is no diagram format {format!r}. {suggest(format, FORMATS)}")
    return _WRITERS[format](graph, direction=direction, trail=trail, words=Words(children=tuple(children)))
