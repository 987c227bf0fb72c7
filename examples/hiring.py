"""Code screens a candidate, a manager decides, and the offer lapses if nobody does.

Try it: stagework run examples/hiring.py
"""

from dataclasses import dataclass, field
from datetime import timedelta

from stagework import Action, F, Field, Retry, Route, Stage, Timeout, Workflow

WANTED = {"python", "sql", "testing"}


@dataclass
class Candidate:
    name: str
    years: int = 5
    skills: list[str] = field(default_factory=list)
    score: int | None = None
    reason: str | None = None


def screen(candidate: Candidate) -> None:
    """A point for each year of experience, up to seven, and one for each skill that we want."""
    if candidate.years < 0:
        raise ValueError(f"{candidate.years} years of experience cannot be scored")
    candidate.score = min(candidate.years, 7) + len(WANTED & {skill.lower() for skill in candidate.skills})


hiring = Workflow(
    "hiring",
    data=Candidate,
    # A field with a default is the application's to give. With `input=True`, a form asks for it too.
    fields=[Field("years", title="Years of experience", input=True), Field("skills", input=True)],
    stages=[
        Stage(
            "screening",
            run=screen,
            retry=Retry(3),
            on_success=[Route("interview", when=F.score >= 5), Route("rejected", when=F.score < 5)],
            on_error="interview",  # a fault of ours must not cost anyone their chance
        ),
        Stage(
            "interview",
            roles=["manager"],
            actions=[
                Action("offer", to="hired"),
                Action("reject", to="rejected", accept=["reason"]),
            ],
            timers=[Timeout("expire", after=timedelta(days=14), to="rejected")],
        ),
        Stage("hired"),
        Stage("rejected"),
    ],
)
