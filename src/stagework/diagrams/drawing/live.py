"""What a console lays over a diagram: figures for each stage, and the path of one instance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stagework.diagrams.picture import START, Picture, printable
from stagework.errors import InvalidInput

_LINK = re.compile(r"(?:https?://|[^:/?#\x00-\x20]*(?:[/?#]|\Z))[^\x00-\x1f]*", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Overlay:
    """What a live view adds to a stage: a badge, a line of text, and where a click leads."""

    count: int | None = None
    note: str = ""
    link: str | None = None
    heat: float | None = None  # from 0 to 1: it shades the stage, in place of the colour of its kind

    def __post_init__(self) -> None:
        if self.link is not None and not _LINK.fullmatch(self.link):
            raise InvalidInput(f"A stage cannot link to {printable(self.link)!r}. Give a path, or an http(s) address.")


@dataclass(frozen=True, slots=True)
class Trail:
    """Where an instance is, and its moves so far: `(from_stage, to_stage, cause)`, as its events have them.

    A move that no edge explains, such as an undo, marks its stages and no arrow. Unknown stages are ignored.
    """

    current: str
    moves: Sequence[tuple[str | None, str, str]] = ()


def followed(picture: Picture, trail: Trail) -> tuple[set[int], set[int]]:
    """The boxes and the arrows of a trail."""
    index = {box.stage: n for n, box in enumerate(picture.boxes) if box.stage is not None}
    arrows = {(arrow.source, arrow.target, arrow.kind): n for n, arrow in enumerate(picture.arrows)}
    anywhere = next((n for n, box in enumerate(picture.boxes) if box.kind == "anywhere"), None)
    kinds = {"success": "flow", "transition": "flow", "action": "action", "timeout": "timeout", "error": "error"}
    names = {trail.current, *(name for move in trail.moves for name in move[:2])}
    taken = {arrows[key] for key in arrows if key[0] == START}
    for source, target, cause in trail.moves:
        for start in index.get(source or ""), anywhere:
            if (key := (start, index.get(target), kinds.get(cause))) in arrows:
                taken.add(arrows[key])
                break
    return {START, *(index[name] for name in names if name in index)}, taken
