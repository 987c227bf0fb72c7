"""Routes and retries by the kind of error, and effects that fail."""

import pytest

from stagework import (
    Action,
    Activity,
    DefinitionError,
    Effect,
    Field,
    Retry,
    Route,
    Stage,
    Transition,
    Var,
    Workflow,
)
from stagework.testing import advance
from tests.sagas.kit import raises


class Blocked(Exception):
    pass


class Sanctioned(Blocked):
    pass


def ordering(errors, **stage):
    """Its handler raises each of the errors in turn, and then succeeds."""

    def order(_):
        if errors:
            raise errors.pop(0)

    targets = {route.to for route in stage.get("on_error", ())}
    why = Field("why", type=str, initial_value=Var.error.message)
    ends = [Stage(name, fields=[why]) for name in sorted(targets)]
    return Workflow("w", stages=[Stage("order", run=order, on_success="done", **stage), Stage("done"), *ends])


ROUTES = [
    Route("closed", on=Blocked, when=Var.error.message == "for good"),
    Route("rejected", on=Blocked | KeyError),
    Route("slow", when=Var.error.type == "TimeoutError"),
]


@pytest.mark.parametrize(
    ("error", "stage"),
    [
        (Blocked("for good"), "closed"),
        (Sanctioned("listed"), "rejected"),
        (TimeoutError("late"), "slow"),
        (ValueError(), "order"),
        (type("Blocked", (Exception,), {})(), "order"),
    ],
)
def test_the_first_route_that_fits_is_taken_and_else_it_is_an_incident(engine_of, error, stage):
    ended = engine_of(ordering([error], on_error=ROUTES)).start("w", inline=True)
    assert (ended.stage, bool(ended.incident)) == (stage, stage == "order")
    assert ended.fields.get("why", "") == str(error)


def test_documents_name_exceptions_and_a_plain_on_error_has_one_version(engine_of):
    workflow = ordering([], on_error=ROUTES, retry=[Retry(3, on=OSError), Retry(2)])
    document = workflow.to_dict()
    assert document["stages"][0]["onError"][1] == {"to": "rejected", "on": ["Blocked", "KeyError"]}
    loaded = Workflow.from_dict(document, {"w.order": raises(Sanctioned())})
    assert loaded.version == workflow.version == Workflow("w", stages=workflow.stages).version
    engine = engine_of(loaded)
    started = engine.start("w")
    advance(engine, "1m")
    assert engine.get(started.id).stage == "rejected"
    spellings = [("done", Retry(2)), ([Route("done")], [Retry(2)])]
    stages = [
        [Stage("a", run=True, on_success="done", on_error=to, retry=retry), Stage("done")] for to, retry in spellings
    ]
    assert len({Workflow("w", stages=one).version for one in stages}) == 1


@pytest.mark.parametrize(
    ("errors", "attempts", "stage"),
    [
        ([ConnectionError()] * 9, 4, "order"),
        ([Sanctioned()] * 9, 1, "order"),
        ([KeyError()] * 9, 1, "order"),
        ([ConnectionError()] * 3 + [OSError()], 4, "done"),
        ([ConnectionError(), OSError(), ConnectionError(), OSError()], 4, "order"),
    ],
)
def test_each_retry_policy_counts_its_own_failures(engine_of, clock, errors, attempts, stage):
    policies = [Retry(1, on=Blocked), Retry(4, on=ConnectionError), Retry(2, on=(OSError, Blocked))]
    engine = engine_of(ordering(list(errors), retry=policies))
    id = engine.start("w").id
    for _ in range(6):
        engine.run_due()
        clock.jump("1m")
    assert (sum(event.cause == "error" for event in engine.history(id)), engine.get(id).stage) == (attempts, stage)


@pytest.mark.parametrize(
    ("stage", "path", "remedy"),
    [
        ({"on_error": [Route("done", on=3)]}, "onError[0].on", "exception class"),
        ({"on_error": [Route("done"), Route("done", on=OSError)]}, "onError[0]", "Give it `when`"),
        ({"on_error": [Route("gone", on=OSError)]}, "onError[0]", "done"),
        ({"on_error": [Route("done", when=Var.error.typo == "x")]}, "onError[0].when", "type"),
        ({"on_success": [Route("done", on=OSError)]}, "onSuccess[0].on", "on_error"),
        ({"retry": [Retry(2), Retry(3, on=OSError)]}, "retry[0]", "put it last"),
        ({"retry": []}, "retry", "at least one"),
    ],
)
def test_a_definition_that_cannot_work_is_refused(stage, path, remedy):
    with pytest.raises(DefinitionError) as refusal:
        Workflow("w", stages=[Stage("a", run=True, **{"on_success": "done"} | stage), Stage("done")])
    [problem] = refusal.value.problems
    assert (problem.path, remedy in problem.remedy) == (f"stages[a].{path}", True)


def test_a_failed_effect_is_an_incident_even_after_the_end(engine_of, log):
    go = Action("go", to="done", effects=[Effect("mail", run=log.handler("mail"))])
    engine = engine_of(Workflow("w", stages=[Stage("open", actions=[go]), Stage("done")]))
    for mend, sent in (engine.retry, ["mail"]), (lambda id: engine.complete_effect(id, "mail", status="failed"), []):
        log.clear()
        log.during["mail"] = raises(ConnectionError())
        ended = engine.fire(engine.start("w"), "go", inline=True)
        assert (ended.status, ended.incident.type, ended.effects) == ("completed", "ConnectionError", [])
        mend(ended.id)
        engine.run_due()
        assert (log, engine.incidents()) == (sent, [])


def test_a_workflow_that_reads_the_status_deals_with_the_failure_and_a_reset_tries_again(engine_of, log):
    status = Var.effect_status.mail
    actions = [
        Action(
            "send", when=True, effects=[Effect("mail", run=log.handler("mail")), Effect("log", run=log.handler("log"))]
        ),
        Action("sent", when=status == "done", status="done"),
        Action("lost", when=status == "failed", status="failed"),
    ]
    telling = Stage("telling", activities=[Activity("tell", actions=actions)], transitions=[Transition("done")])
    engine = engine_of(Workflow("w", stages=[telling, Stage("done")]))
    log.during = {"mail": raises(ConnectionError()), "log": raises(OSError())}
    failed = engine.start("w", inline=True)
    assert failed.activities == {"tell": "failed"}
    assert [group.place for group in engine.incidents()] == ["w.log"]
    assert engine.reset_activity(failed.id, "tell").activities == {"tell": "active"}
    engine.run_due()
    assert (engine.get(failed.id).stage, sorted(log), engine.incidents()) == ("done", ["log", "mail"], [])
