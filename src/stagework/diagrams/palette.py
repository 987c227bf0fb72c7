"""The colours of all formats. Text has a contrast of at least 4.5 to 1, and no kind is told by its colour alone."""

from dataclasses import dataclass

from stagework.diagrams.picture import ArrowKind, BoxKind

PAPER = "#ffffff"
INK = "#1e293b"
QUIET = "#526075"
RULE = "#cbd5e1"
ACCENT = "#1d4ed8"
TRAFFIC = "#7f93b2"
HEAT = ("#ffffff", "#fff4e5", "#ffe2bd", "#ffc98f", "#ffa561")  # from the least time to the most


@dataclass(frozen=True, slots=True)
class Look:
    name: str  # in the legend
    line: str
    text: str
    fill: str = PAPER
    dashes: str | None = None


BOXES: dict[BoxKind, Look] = {
    "automatic": Look("Automatic", "#7ba3d6", "#2b5c9e", "#eef4fc"),
    "manual": Look("Manual", "#d9ad5b", "#8a5a08", "#fef7e7"),
    "wait": Look("Wait", "#a490d4", "#63479f", "#f5f2fc", "6 3"),
    "terminal": Look("End", "#8896a8", "#475569", "#f1f5f9"),
    "anywhere": Look("Any open stage", "#8896a8", QUIET, PAPER, "2 4"),
    "start": Look("Start", INK, INK, INK),
}

ARROWS: dict[ArrowKind, Look] = {
    "flow": Look("By itself", "#7c8ba1", "#334155"),
    "action": Look("Action", "#475569", INK),
    "timeout": Look("Deadline", "#8f76c9", "#63479f", dashes="6 4"),
    "error": Look("Error", "#d0706b", "#ab3a35", dashes="2 4"),
}
