"""Refusals, waits and notes as values. This is the one file that checks their words."""

import pickle
import re
from pathlib import Path

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Cause,
    Engine,
    F,
    Field,
    Reason,
    Refused,
    Requirement,
    Route,
    Stage,
    StageworkError,
    Start,
    Timeout,
    Transition,
    Workflow,
)
from stagework.core import wording
from stagework.core.reading import redaction

DOCS = Path(__file__).parents[2] / "docs"
mia = Actor("mia")


def decline(fields):
    raise Refused("This customer is barred from ordering on credit.", code="finished")


actions = [
    Action("pay", to="closed", filter=F.amount < 5),
    Action("check", to="closed", exclude=F.owner),
    Action("sort", to=[Route("closed", when=F.amount < 5)]),
    Action("audit", to="closed", roles=["auditor", "owner"]),
    Action("call", run=decline),
    Action("agree", to="closed", quorum=2),
    Action("close", to="closed", undoable="1h"),
]
claims = Workflow(
    "claims",
    fields=[Field("amount", type=int, input=True), Field("owner", type=str, input=True)],
    start=Start(requirements=[Requirement("is-positive", query="$fields.amount > 0")]),
    stages=[
        Stage(
            "open",
            actions=actions,
            activities=[Activity("read", actions=[Action("tick", status="done")])],
            transitions=[Transition("closed", when=F.amount > 100)],
            timers=[Timeout("lapse", after="1d", to="closed")],
        ),
        Stage("closed"),
    ],
)


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [claims], clock=clock) as engine:
        yield engine


def refusal(call, *args):
    with pytest.raises(StageworkError) as raised:
        call(*args, actor=mia)
    return raised.value


def test_a_refusal_is_worded_for_a_programmer_and_for_the_console(engine, sqlite_url, clock):
    def words(call, *args):
        error = refusal(call, *args)
        return error.why.code, error.message, wording.for_console(error.why, error.message)

    id = engine.start(claims, {"amount": 9}).id
    engine.fire(id, "tick")
    assert words(engine.fire, id, "tick") == (
        "activity-closed",
        "Activity 'read' is already done. Only `reset_activity` opens it again.",
        "This task is already done.",
    )
    assert words(engine.fire, id, "pay") == (
        "filter-unmet",
        "'pay' is not allowed now (amount < 5: amount is 9).",
        "Not possible at present (amount < 5: amount is 9).",
    )
    assert words(engine.fire, id, "audit") == (
        "role-needed",
        "'audit' needs the role 'auditor' or 'owner', which 'mia' does not have.",
        "Only someone with the role auditor or owner can do this.",
    )
    assert words(engine.fire, id, "check")[::2] == ("excluded-unset", "Nobody can do this until owner is filled in.")
    assert words(engine.fire, id, "sort")[:2] == (
        "no-route",
        "No route of action 'sort' matches: to 'closed' (amount < 5: amount is 9). Add a last route without `when`.",
    )
    assert words(engine.undo, id)[::2] == ("nothing-to-undo", "That can no longer be undone.")
    with Engine(sqlite_url, clock=clock) as bare:
        assert words(bare.fire, id, "call")[0] == "code-missing"
    engine.fire(id, "close", actor=mia)
    clock.jump("2h")
    assert words(engine.undo, id)[::2] == ("undo-expired", "The time for undoing that has passed.")
    assert words(engine.fire, id, "close") == (
        "finished",
        "The instance is already completed; nothing more can be done. "
        "Latest move: action 'close' by 'mia' from 'open' to 'closed'.",
        "This case has already ended.",
    )


def test_the_console_has_words_of_its_own_for_whatever_it_can_show():
    """A programmer's words quote names as code, or speak of instances."""
    never_shown = """
        where-invalid actor-needed actor-with-role-needed claimant-needed no-stage-offers too-many-messages
        key-ambiguous no-match match-ambiguous tenant-needed too-many-unmatched
        """
    worded_by_the_pages = """
        too-many-groups file-not-found no-file-in-field instance-unknown
        worker rate-limit concurrency-limit limit retry late-step record task branches condition timer escalation
        """
    for_operators = "no-directory no-loader"
    technical = {
        code
        for code, one in wording.WORDINGS.items()
        if not one.console and re.search("`|!r}|:list}|[Ii]nstance", one.text.source.removesuffix(wording.LATEST_MOVE))
    }
    assert technical == set(f"{never_shown} {worded_by_the_pages} {for_operators}".split())


def test_a_withheld_parameter_leaves_a_whole_sentence(engine):
    full = refusal(engine.start, claims, {"amount": 0})
    shown = redaction.error(full)
    assert full.message.endswith("is not met (amount > 0: amount is 0).")
    assert shown.message == "Workflow 'claims' cannot start: requirement 'is-positive' is not met."
    assert wording.for_console(shown.why, shown.message) == "It cannot start, because “Is positive” is not met."
    assert shown.why == Reason(
        "start-requirement-unmet", {"workflow": "claims", "doing": "start", "requirement": "is-positive"}
    )


def test_an_applications_own_refusal_has_no_reason_and_keeps_its_words(engine):
    error = refusal(engine.fire, engine.start(claims, {"amount": 9}), "call")
    assert error.why is None
    assert (
        wording.for_console(None, redaction.error(error).message) == "This customer is barred from ordering on credit."
    )


def test_a_parameter_is_never_read_as_a_template(engine):
    error = refusal(engine.fire, engine.start(claims, {"amount": 9}), "<{hint}> {0}")
    assert error.why.params["action"] == "<{hint}> {0}"
    assert error.message.startswith("This stage does not offer '<{hint}> {0}'.")


def test_a_refusal_keeps_its_reason_across_processes(engine):
    error = refusal(engine.fire, engine.start(claims, {"amount": 9}), "audit")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.code, copy.why, str(copy)) == (type(error), error.code, error.why, str(error))


def test_options_and_waits_carry_their_reasons(engine):
    id = engine.start(claims, {"amount": 9}).id
    explanation = engine.explain(id, mia)
    for option in explanation.actions:
        assert option.why == (None if option.allowed else refusal(engine.fire, id, option.name).why)
    assert [wait.code for wait in explanation.waits] == ["task", "task", "condition", "timer"]
    assert explanation.waiting_for[1:] == (
        "anyone to act on 'Read'.",
        "a condition, to go to 'closed' (amount > 100: amount is 9).",
        "2030-01-02 00:00:00 UTC, when 'lapse' moves it to 'closed'.",
    )


def test_notes_and_errors_are_stored_with_their_reasons(make_engine):
    routes = [Route("end", when=F.amount > 5)]
    stages = [Stage("work", run=lambda fields: None, on_success=routes, on_error="end"), Stage("end")]
    job = Workflow("job", fields=[Field("amount", type=int, initial_value=1)], stages=stages)
    engine = make_engine(claims, job)
    id = engine.fire(engine.start(claims, {"amount": 9}), "agree", actor=mia).id
    vote = engine.history(id)[-1]
    assert (vote.note, vote.why) == ("1 of 2 votes.", Reason("vote-counted", {"votes": 1, "quorum": 2}))
    assert vote.cause is Cause.VOTE
    assert (vote.cause, f"{vote.cause}", repr([vote.cause])) == ("vote", "vote", "['vote']")

    id = engine.start(job).id
    engine.run_due()
    assert engine.history(id)[-1].error.why.code == "no-route"


def test_a_reason_that_cannot_be_worded_without_what_it_withholds_is_rejected():
    with pytest.raises(ValueError, match="secret"):
        wording.Wording("leaky", "It is {secret}.", withheld=["secret"])
    with pytest.raises(ValueError, match="role-needed"):
        wording.Wording("role-needed", "Again.")


def test_the_docs_list_every_cause_and_only_reasons_that_exist():
    def first_column(page):
        cells = re.findall(r"^\| (`.*?) \|", (DOCS / page).read_text(), re.MULTILINE)
        return set(re.findall(r"`(.*?)`", " ".join(cells)))

    assert set(Cause) <= first_column("history.md")
    assert first_column("reasons.md") <= wording.WORDINGS.keys()
