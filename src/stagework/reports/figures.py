"""From a figure of a report back to the instances that it counts."""

from dataclasses import dataclass
from typing import Literal, get_args

from stagework.errors import InvalidInput, NotFound, suggest
from stagework.reports.counting import Extent
from stagework.reports.deadlines import deadline_names
from stagework.reports.trails import Trail, Versions
from stagework.values.durations import SECOND

FigureName = Literal["started", "finished", "completed", "aborted", "stays", "waiting", "moves", "met", "missed"]

_LENGTH = ("at_least", "under")
_NARROWED_BY: dict[str, tuple[str, ...]] = {
    "started": (),
    **dict.fromkeys(("finished", "completed", "aborted", "stays", "waiting"), ("stage", *_LENGTH)),
    "moves": ("stage", "to"),
    **dict.fromkeys(("met", "missed"), ("deadline",)),
}


@dataclass(frozen=True)
class Figure:
    name: FigureName
    stage: str | None = None
    to: str | None = None
    deadline: str | None = None
    at_least: float | None = None  # seconds
    under: float | None = None

    def __post_init__(self) -> None:
        if self.name not in (names := get_args(FigureName)):
            raise InvalidInput(f"A report has no figure {str(self.name)[:100]!r}. {suggest(str(self.name), names)}")
        for option, value in vars(self).items():
            if value is not None and option not in ("name", *_NARROWED_BY[self.name]):
                raise InvalidInput(f"`{option}` does not apply to the figure {self.name!r}. Leave it out.")
            if option in _LENGTH and not isinstance(value, int | float | None):
                raise InvalidInput(f"`{option}` takes a number of seconds, not {type(value).__name__}.")

    def require_known(self, versions: Versions) -> None:
        """A misspelt name must not pass for an empty result."""
        graphs = versions.graphs.values()
        stages = [versions.stage(graph.version, stage).name for graph in graphs for stage in graph.stages]
        deadlines = [name for graph in graphs for name in deadline_names(graph)]
        named = (self.stage, "stage", stages), (self.to, "stage", stages), (self.deadline, "deadline", deadlines)
        for name, kind, known in named:
            if name is not None and name not in known:
                hint = suggest(str(name), dict.fromkeys(known))
                raise NotFound(f"Workflow {versions.present.name!r} has no {kind} {str(name)[:100]!r}. {hint}")

    def counts(self, trail: Trail, extent: Extent) -> bool:
        """Whether the instance is in this figure, once or more."""
        in_period, versions = extent.period.has, extent.versions
        match self.name:
            case "started":
                return in_period(trail.started_at)
            case "finished" | "completed" | "aborted":
                has_ended = self.name in ("finished", trail.status) and in_period(trail.ended_at)
                return (
                    has_ended
                    and self._is_in_stage(trail, versions)
                    and self._has_length(trail.started_at, trail.ended_at)
                )
            case "waiting":
                is_there = trail.ended_at is None and self._is_in_stage(trail, versions)
                return is_there and self._has_length(trail.entered_at, extent.now)
            case "stays":
                stays = (stay for stay in versions.stays(trail) if self.stage in (None, stay.stage.name))
                return any(in_period(stay.until) and self._has_length(stay.since, stay.until) for stay in stays)
            case "moves":
                moves = (move for move, at in zip(trail.moves, trail.times, strict=True) if in_period(at))
                return any(self.stage in (None, move.source.name) and self.to in (None, move.to) for move in moves)
            case "met" | "missed":
                results = (one for one in trail.deadlines if self.deadline in (None, one.name))
                return any(one.is_met == (self.name == "met") and in_period(one.at) for one in results)

    def _is_in_stage(self, trail: Trail, versions: Versions) -> bool:
        return self.stage is None or self.stage == versions.stage(trail.version, trail.stage).name

    def _has_length(self, since: int, until: int | None) -> bool:
        seconds = max((until or 0) - since, 0) / SECOND
        return seconds >= (self.at_least or 0) and (self.under is None or seconds < self.under)
