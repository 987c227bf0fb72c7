"""What is accepted, inferred and refused about stages and the edges between them."""

from itertools import repeat

import pytest

from stagework.definition import (
    Action,
    Activity,
    Effect,
    Every,
    F,
    Field,
    Guard,
    Op,
    Param,
    Retry,
    Route,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from tests.definition.faults import END, around, fault, problems_of, work

SCORE = [Field("score", type="number")]
GO = Action("go", to="end")
EXPIRE = Timeout("expire", after="14d", to="end")
REMIND = Timeout("remind", after="1d", run=work)
TASK = Activity("task", actions=[Action("finish", status="done")])
ON = Transition("end")


@pytest.mark.parametrize(
    ("stage", "kind"),
    [
        (Stage("s", run=work, on_success="end"), "automatic"),
        (Stage("s", run=work, on_success="end", timers=[EXPIRE]), "automatic"),
        (Stage("s", actions=[GO]), "manual"),
        (Stage("s", actions=[Action("note")], timers=[EXPIRE]), "manual"),
        (Stage("s", activities=[TASK], transitions=[ON]), "manual"),
        (
            Stage("s", activities=[{"name": "a", "actions": [{"name": "x", "status": "done"}]}], transitions=ON),
            "manual",
        ),
        (
            Stage("s", activities=[Activity("a", actions=[Action("x", when=True, status="done")])], transitions=ON),
            "wait",
        ),
        (Stage("s", timers=[EXPIRE, REMIND]), "wait"),
        (Stage("s", transitions=[ON]), "wait"),
    ],
)
def test_a_kind_follows_from_the_shape(stage, kind):
    flow = around(stage)
    assert stage.kind == flow.stages[0].kind == flow.graph.stages["s"].kind == kind
    assert END.kind == flow.stages[1].kind == flow.graph.stages["end"].kind == "terminal"


def test_the_workflows_own_actions_leave_a_terminal_stage_terminal_and_reach_others():
    flow = around(Stage("s", actions=[GO]), Stage("cancelled"), actions=[Action("cancel", to="cancelled")])
    assert [stage.kind for stage in flow.stages] == ["manual", "terminal", "terminal"]


def test_the_initial_stage_is_the_first_that_is_not_terminal():
    assert Workflow("flow", stages=[END, Stage("s", actions=[GO])]).graph.initial == "s"


def test_a_mark_or_a_name_overrides_the_initial_stage():
    def stages(mark):
        actions = [GO, Action("redo", to="intake")]
        return Stage("intake", run=work, on_success="review"), Stage("review", initial=mark, actions=actions)

    marked, named = around(*stages(True)), around(*stages(None), initial_stage="review")
    assert marked.graph.initial == "review"
    assert marked.version == named.version != around(*stages(None)).version


def test_a_stage_before_the_marked_one_still_needs_an_edge():
    text = fault(around, Stage("intake", run=work, on_success="review"), Stage("review", initial=True, actions=[GO]))
    assert text.startswith("stages[intake]: The stage is unreachable")


def test_only_one_stage_is_initial():
    first = Stage("a", initial=True, actions=[Action("next", to="b")])
    assert "Both 'a' and 'b'" in fault(around, first, Stage("b", initial=True, actions=[GO]))
    assert "Did you mean 'review'?" in fault(around, Stage("review", actions=[GO]), initial_stage="reveiw")


def test_a_workflow_needs_a_stage_to_start_in():
    assert "Every stage is terminal" in fault(Workflow, "flow", stages=[END])
    assert "at least one stage" in fault(Workflow, "flow", stages=[])
    assert Workflow("flow", stages=[END], initial_stage="end").graph.initial == "end"


def test_a_typo_in_a_target_does_not_make_a_silent_end():
    problems = problems_of(around, Stage("s", actions=[GO, Action("ok", to="aproved")]), Stage("approved"))
    assert [(problem.path, problem.remedy[:24]) for problem in problems] == [
        ("stages[s].actions[ok].to[0]", "Did you mean 'approved'?"),
        ("stages[approved]", "Lead an action, transiti"),
    ]


def test_routes_keep_their_order_and_may_lead_back():
    routes = [Route("try", when=F.score < 3), Route("first", when=F.score == 3), Route("end")]
    flow = around(
        Stage("first", actions=[Action("go", to="try")]), Stage("try", run=work, on_success=routes), fields=SCORE
    )
    edges = flow.graph.stages["try"].on_success
    assert [(edge.cause, edge.to, edge.when is None) for edge in edges] == [
        ("success", "try", False),
        ("success", "first", False),
        ("success", "end", True),
    ]


@pytest.mark.parametrize("escape", [{"on_error": "end"}, {"timers": [EXPIRE]}])
def test_routes_that_all_have_conditions_need_another_way_out(escape):
    routes = [Route("end", when=F.score >= 5), Route("end", when=F.score < 5)]
    assert around(Stage("s", run=work, on_success=routes, **escape), fields=SCORE).graph.stages["s"].edges
    assert "would be stuck" in fault(around, Stage("s", run=work, on_success=routes, timers=[REMIND]), fields=SCORE)


def test_an_actions_routes_need_no_fallback_and_a_name_may_be_shared():
    routed = Action("complete", to=[Route("b", when=F.score > 1)], roles="agent")
    flow = around(Stage("a", actions=[routed]), Stage("b", actions=[Action("complete", to="end")]), fields=SCORE)
    assert [flow.graph.stages[name].actions["complete"].routes[0].to for name in "ab"] == ["b", "end"]


def test_a_transition_waits_for_the_activities_and_is_named_after_its_target():
    edges = [ON, Transition("end", when=True), Transition("end", when="defined($fields.score)", name="late")]
    flow = around(Stage("s", activities=[TASK], transitions=edges), fields=SCORE)
    assert [(edge.name, edge.when.text) for edge in flow.graph.stages["s"].transitions] == [
        ("to-end", "$allActivitiesDone"),
        ("to-end-2", "true"),
        ("late", "defined($fields.score)"),
    ]


def in_task(*actions):
    return {"activities": [Activity("task", actions=[Action("finish", status="done"), *actions])], "transitions": [ON]}


AUTOMATIC = {"run": work, "on_success": "end"}
HIGH = Route("end", when=F.score > 5)


@pytest.mark.parametrize(
    ("stage", "path", "says"),
    [
        ({**AUTOMATIC, "on_success": [Route("end"), HIGH]}, ".onSuccess[0]", "shadows those after"),
        ({**AUTOMATIC, "on_success": [Route("end"), Route("end")]}, ".onSuccess[0]", "Only the last route"),
        ({**AUTOMATIC, "on_success": [Route("end", when=True), HIGH]}, ".onSuccess[0]", "unconditional"),
        ({"actions": [Action("go", to=[Route("end"), HIGH])]}, ".actions[go].to[0]", "unconditional"),
        ({"run": work, "on_error": "end"}, "", "needs `on_success`"),
        ({**AUTOMATIC, "on_error": "ned"}, ".onError", "Did you mean 'end'?"),
        ({**AUTOMATIC, "actions": [GO]}, ".actions", "cannot have `actions`"),
        ({**AUTOMATIC, "activities": [TASK]}, ".activities", "cannot have `activities`"),
        ({**AUTOMATIC, "transitions": [ON]}, ".transitions", "cannot have `transitions`"),
        ({**AUTOMATIC, "concurrency": 0}, ".concurrency", "from 1 to"),
        ({"actions": [GO], "on_success": "end"}, ".onSuccess", "has no `run`"),
        ({"actions": [GO], "on_error": "end"}, ".onError", "has no `run`"),
        ({"actions": [GO], "retry": Retry(3)}, ".retry", "has no `run`"),
        ({"timers": [EXPIRE], "on_success": "end"}, ".onSuccess", "has no `run`"),
        ({"timers": [EXPIRE], "on_error": "end"}, ".onError", "has no `run`"),
        ({"timers": [REMIND]}, ".timers", "A wait stage needs a way out"),
        ({"timers": [Every("poll", interval="1h", run=work)]}, ".timers", "A wait stage needs a way out"),
        ({"activities": [TASK]}, ".activities", "a terminal stage has no activities"),
        ({"actions": [Action("note")]}, ".actions", "No action leads anywhere"),
        ({"terminal": True, "actions": [GO]}, ".actions", "marked terminal"),
        ({"terminal": True, "timers": [EXPIRE]}, ".timers", "marked terminal"),
        ({"terminal": True, "transitions": [ON]}, ".transitions", "marked terminal"),
        ({"terminal": True, "run": work}, ".run", "marked terminal"),
        ({"actions": [GO], "transitions": [ON]}, ".transitions[0]", "would skip its actions"),
        ({"actions": [GO, GO]}, ".actions[1]", "Two actions are named 'go'"),
        ({"timers": [EXPIRE, EXPIRE]}, ".timers[1]", "Two timers"),
        ({"activities": [TASK, TASK], "transitions": [ON]}, ".activities[1]", "Two activities"),
        ({"actions": [GO], "fields": SCORE * 2}, ".fields[1]", "Two fields"),
        ({"actions": [GO], "guards": [Guard("g", types="post")] * 2}, ".guards[1]", "Two guards"),
        ({"actions": [GO], "was": "end"}, ".was", "one stage only"),
        ({"transitions": [{"to": "end", "ops": []}]}, ".transitions[0].ops", "A transition only moves"),
        ({"transitions": [{"to": "end", "effects": []}]}, ".transitions[0].effects", "A transition only moves"),
        ({"transitions": [Transition("end", when="$actor.id == 'a'")]}, ".transitions[0].when", "$actor"),
        ({"transitions": [Transition("end", when=F.scroe > 1)]}, ".transitions[0].when", "score"),
        ({"transitions": [Route("end")]}, ".transitions[0]", "Write Transition(...)"),
        ({"activities": [Activity("idle", actions=[Action("x")])], "transitions": ON}, ".activities[idle]", "finish"),
        ({"actions": [Action("go", to="end", status="done")]}, ".actions[go].status", "in no activity"),
        ({"actions": [Action("go", to="end", when=True)]}, ".actions[go].when", "write `filter`"),
        (in_task(Action("x", to="end")), ".activities[task].actions[x].to", "does not move"),
        (in_task(Action("x", status="don")), ".activities[task].actions[x].status", "Did you mean 'done'?"),
        (
            in_task(Action("x", when=True, params=[Param("p", type=str)])),
            ".activities[task].actions[x].params",
            "caller",
        ),
        (in_task(Action("x", when=True, quorum=2)), ".activities[task].actions[x].quorum", "no caller"),
        (in_task(Action("x", when="$assigned")), ".activities[task].actions[x].when", "$assigned"),
        (in_task(Action("x", roles=[])), ".activities[task].actions[x].roles", "at least one role"),
        (in_task(Action("x", group="g")), ".activities[task].actions[x].group", "no group 'g'"),
        (
            in_task(Action("x", ops=[Op.status("done", activity="tsak")])),
            ".activities[task].actions[x].ops[0].activity",
            "Did you mean 'task'?",
        ),
        (
            {"actions": [Action("go", to="end", run=work)], "timers": [Timeout("go", after="1d", run=work)]},
            ".actions[go]",
            "both be found at 'flow.s.go'",
        ),
        (
            {"actions": [Action(name, to="end", effects=[Effect("mail")]) for name in "ab"]},
            ".actions[b].effects[mail]",
            "Two effects",
        ),
    ],
)
def test_a_faulty_stage_is_refused_once_with_its_path(stage, path, says):
    before = Stage("before", actions=[GO, Action("next", to="s")])
    text = fault(around, before, Stage("s", **stage), fields=SCORE)
    assert text.startswith(f"stages[s]{path}: "), text
    assert says in text


@pytest.mark.parametrize(
    ("timer", "says"),
    [
        (Timeout("t", to="end"), "no deadline"),
        (Timeout("t", after=F.score, to="end"), "Give a number its unit"),
        (Timeout("t", after="$stage", to="end"), "cannot read $stage"),
        (Timeout("t", after="1d", to="end", paused_in="end"), "cannot be paused"),
        (Timeout("t", after="1d", to="end", run=work), "at most one of `to`, `run` and `assign`"),
        (Timeout("t", after="1d", to="end", retry=Retry(2)), "runs no code"),
        (Timeout("t", after=14, to="end"), "'14d'"),
        (Timeout("t", after="-1d", to="end"), "before the stage is entered"),
        (Timeout("t", field="score", to="end"), "Name a date or datetime field"),
        (Timeout("t", field=F.deu, to="end"), "Did you mean 'due'?"),
        (Timeout("t", field=F.score + 1, after="1d", to="end"), "Name one field"),
        (Timeout("t", after="1d", run=work, retry=Retry(0)), "attempts"),
        (Every("t", interval="1d"), "needs 'run'"),
        (Every("t", run=work), "either `interval` or `cron`"),
        (Every("t", run=work, cron="0 9 * * *"), "without a time zone"),
        (Every("t", run=work, cron="0 9 * * *", zone="Europe/Berln"), "Europe/Berlin"),
        (Every("t", run=work, cron="0 9 * * *", zone=F.score), "Name a string field"),
        (Every("t", run=work, interval="1d", zone="UTC"), "goes with `cron`"),
        (Every("t", run=work, interval="2d", until="48h"), "stop before it first fires"),
        (Every("t", run=work, interval="1d", max_fires=0), "from 1 to"),
    ],
)
def test_a_faulty_timer_is_refused(timer, says):
    fields = [*SCORE, Field("due", type="datetime")]
    assert says in fault(around, Stage("s", actions=[GO], timers=[timer]), fields=fields)


def test_a_loop_that_only_looks_as_if_it_waits_is_refused():
    loop = Stage("a", transitions=[Transition("b")]), Stage("b", transitions=[Transition("a", when=True), ON])
    assert "a → b → a never waits" in fault(around, *loop)


def test_an_activity_may_be_finished_from_elsewhere_in_its_stage():
    waive = Action("waive", ops=[Op.status("skipped", activity="idle")])
    flow = around(Stage("s", actions=[waive], activities=[Activity("idle")], transitions=[ON]))
    assert flow.graph.stages["s"].actions["waive"].ops[0].activity == "idle"


def test_faults_of_every_kind_come_together():
    document = {
        "name": "flow",
        "fields": [{"name": "n", "type": "numbr"}],
        "stages": [
            {"name": "a", "transtions": [{"to": "b", "when": "$fields.m > 1"}], "roles": []},
            {"name": "b", "run": lambda: None, "onSuccess": "nowhere"},
            {"name": "c"},
        ],
    }
    assert sorted(problem.path for problem in problems_of(Workflow.from_dict, document)) == [
        "fields[n].type",
        "stages[a].roles",
        "stages[a].transitions[0].when",
        "stages[a].transtions",
        "stages[b].onSuccess[0]",
        "stages[b].run",
        "stages[c]",
    ]


def chain(count, to="s{}"):
    return [{"name": f"s{n}", "actions": [{"name": "go", "to": to.format(n + 1)}]} for n in range(count - 1)] + [
        {"name": f"s{count - 1}"}
    ]


def test_ten_thousand_stages_are_the_limit():
    assert len(Workflow("long", stages=chain(10_000)).graph.stages) == 10_000
    assert "the limit is 10,000" in fault(Workflow, "long", stages=chain(10_001))
    assert "the limit is 10,000" in fault(Workflow, "endless", stages=repeat(END))


def test_a_typo_in_every_stage_of_a_long_workflow_is_reported_and_the_first_get_suggestions():
    typos = [p for p in problems_of(Workflow, "long", stages=chain(2_000, "s_{}")) if "There is no stage" in p.message]
    assert len(typos) == 1_999
    assert typos[0].remedy == "Did you mean 's1'?"
