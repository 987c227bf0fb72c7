"""Applicants compete for one job, on deadlines of their own, with a webhook, undo and a bulk call.

The waits are seconds long, so that it can be watched: stagework run examples/applicant_tracking.py
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from random import randint

from stagework import Action, Actor, Context, Engine, F, Instance, NotAvailable, Retry, Route, Stage, Timeout, Workflow

BUREAU = Actor("bureau", roles=["bureau"], kind="agent")


@dataclass
class Applicant:
    name: str
    pitch: str
    score: int | None = None
    offence: str | None = None
    lead_free_at: datetime | None = None
    lead_score: int | None = None


def screen(applicant: Applicant) -> None:
    if not any(letter.isalpha() for letter in applicant.pitch):
        raise ValueError("The pitch has no words in it.")
    applicant.score = randint(1, 10)  # a handler is never replayed, so it may use chance


def ask_bureau(applicant: Applicant, ctx: Context) -> None:
    """The bureau has not called back, so we ask it. Here it never knows of an offence."""
    book_lead(applicant, ctx)


def book_lead(applicant: Applicant, ctx: Context) -> None:
    applicant.lead_free_at = ctx.now + timedelta(seconds=randint(4, 10))


def interview(applicant: Applicant) -> None:
    applicant.lead_score = randint(1, 10)


applicant_tracking = Workflow(
    "applicant-tracking",
    data=Applicant,
    actions=[Action("slot_taken", to="rejected", roles="director")],
    stages=[
        Stage("hr_screen", timers=[Timeout("hr_responds", after="5s", to="hr_decision")]),
        Stage(
            "hr_decision",
            run=screen,
            on_success=[Route("background_check", when=F.score >= 4), Route("rejected", when=F.score < 4)],
            on_error="rejected",
        ),
        Stage(
            "background_check",
            roles="bureau",
            actions=[
                Action("clear", to="lead_interview", run=book_lead, undoable="30m"),
                Action("flag", to="lead_interview", run=book_lead, undoable="30m", accept=["offence"]),
            ],
            timers=[Timeout("bureau_silent", after="90s", to="bureau_result")],
        ),
        Stage(
            "bureau_result",
            run=ask_bureau,
            retry=Retry(3, delay="2s", backoff=1),
            on_success="lead_interview",
            on_error="lead_decision",
        ),
        Stage("lead_interview", timers=[Timeout("lead_responds", field="lead_free_at", to="lead_decision")]),
        Stage(
            "lead_decision",
            run=interview,
            on_success=[Route("final_approval", when=F.lead_score >= 4), Route("rejected", when=F.lead_score < 4)],
            on_error="rejected",
        ),
        Stage(
            "final_approval",
            roles="director",
            actions=[Action("offer", to="hired", undoable="30m"), Action("veto", to="rejected", undoable="30m")],
            timers=[Timeout("no_objection", after="45s", to="hired")],
        ),
        Stage("hired"),
        Stage("rejected"),
    ],
)


def hire(engine: Engine, applicant: Instance[Applicant] | str, director: Actor) -> Instance[Applicant]:
    """Make the offer, and turn down everyone who is still in the running."""
    hired = engine.fire(applicant, "offer", actor=director)
    others = [other.id for other in engine.list(applicant_tracking, status="running")]
    engine.fire_many(others, "slot_taken", actor=director)
    return hired


def bureau_replied(engine: Engine, reference: str, offence: str | None = None) -> str:
    """The bureau's webhook, once its signature is checked. `reference` is the instance's key."""
    applicant = engine.find(applicant_tracking, reference)
    if applicant is None:
        return "unknown"
    try:
        engine.fire(applicant.id, *(("flag", {"offence": offence}) if offence else ("clear",)), actor=BUREAU)
    except NotAvailable:
        return "not expected"
    return "recorded"
