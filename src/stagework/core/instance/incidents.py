"""An instance's incidents, by their kind: the code, the exception's type and the place."""

from typing import NamedTuple

from stagework.core.instance.state import Failure, State


class IncidentKind(NamedTuple):
    """What incidents are grouped by. As a filter, a part that is None admits any."""

    code: str | None = None
    error_type: str | None = None
    place: str | None = None

    @classmethod
    def of(cls, failure: Failure, place: str) -> "IncidentKind":
        return cls(failure.code.replace("\n", " "), failure.type.replace("\n", " "), place)

    def admits(self, other: "IncidentKind") -> bool:
        """What is not known of the other is taken to fit."""
        return all(None in (ours, theirs) or ours == theirs for ours, theirs in zip(self, other, strict=True))


def incidents_of(state: State) -> dict[IncidentKind, Failure]:
    """One failure of each kind, beginning with that of `open_incident`. The cascade's is at its stage's place."""
    failed = [(job.error, job.place) for job in state.jobs if job.due_at is None and job.error]
    if state.incident:
        failed.append((state.incident, f"{state.workflow}.{state.stage}"))
    shown = state.open_incident()
    failed.sort(key=lambda found: found[0] is not shown)
    return {IncidentKind.of(failure, place): failure for failure, place in failed}


def find_incident(state: State, wanted: IncidentKind) -> Failure | None:
    return next((failure for kind, failure in incidents_of(state).items() if wanted.admits(kind)), None)
