"""An outage is triaged by code, reported on every 90 seconds, and escalated if it lasts eight minutes.

Try it: stagework run examples/incident_response.py
"""

from dataclasses import dataclass
from typing import Literal

from stagework import Action, Every, Stage, Timeout, Workflow


@dataclass
class Outage:
    title: str
    description: str = ""
    severity: Literal["low", "high"] | None = None
    updates_sent: int = 0


def classify(outage: Outage) -> None:
    words = f"{outage.title} {outage.description}".lower().split()
    if not words:
        raise ValueError("The report says nothing.")
    outage.severity = "high" if {"down", "lost", "breach"} & set(words) else "low"


async def send_update(outage: Outage) -> None:
    """A handler may be async, in any engine."""
    outage.updates_sent += 1


resolve = Action("resolve", to="resolved", roles="responder", undoable="1h")

incident_response = Workflow(
    "incident-response",
    data=Outage,
    stages=[
        Stage("triaging", run=classify, on_success="investigating", on_error="triage_failed"),
        Stage(
            "investigating",
            actions=[Action("escalate", to="escalated", roles="responder", undoable="1h"), resolve],
            timers=[
                Every("status_update", interval="90s", run=send_update),
                Timeout("auto_escalate", after="8m", to="escalated"),
            ],
        ),
        Stage("escalated", actions=[resolve]),
        Stage("resolved"),
        Stage("triage_failed"),
    ],
)
