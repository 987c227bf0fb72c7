"""Who acted in a branch is known to its parent, and the other way round."""

import pytest

from stagework import (
    SYSTEM,
    Action,
    Actor,
    DefinitionError,
    Engine,
    F,
    Field,
    Forbidden,
    Rule,
    Spawn,
    Stage,
    StageworkError,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.store.queries import instances
from stagework.verify import verify

ANN, LEA, MAX, SUE = map(Actor, ["ann", "lea", "max", "sue"])


def review(name="legal", action="clear", **options):
    stages = [Stage("open", actions=[Action(action, to="cleared", **options)]), Stage("cleared")]
    return Workflow(name, fields=[Field("amount", type=int), Field("barred", type=list[str])], stages=stages)


def parent(*branches, join="all", **signing):
    return Workflow(
        "purchase",
        fields=[Field("amount", type=int, editable=True)],
        stages=[
            Stage("manager", actions=[Action("endorse", to="reviews", by="'max'")]),
            Stage("reviews", branches=list(branches), join=join, on_success="board"),
            Stage("board", actions=[Action("sign", to="signed", **signing), Action("back", to="manager")]),
            Stage("signed"),
        ],
    )


def in_review(engine, actor=MAX):
    return engine.fire(engine.start("purchase", {"amount": 1}, actor=ANN), "endorse", actor=actor).id


def act(engine, actor, workflow="legal", action="clear"):
    [child] = engine.list(workflow, status="running")
    return engine.fire(child, action, actor=actor)


def may_sign(engine, id, actor):
    return engine.explain(id, actor).actions[0].allowed


def test_a_reviewer_is_barred_from_the_board_until_the_purchase_goes_back(make_engine):
    engine = make_engine(parent(review(), exclude=Var.acted.clear))
    id = in_review(engine)
    act(engine, LEA)
    with pytest.raises(Forbidden):
        engine.fire(id, "sign", actor=LEA)
    engine.fire(id, "back", actor=ANN)
    engine.fire(id, "endorse", actor=MAX)
    act(engine, SUE)
    assert not may_sign(engine, id, SUE)
    assert engine.fire(id, "sign", actor=LEA).stage == "signed"


def test_a_branch_of_a_branch_reports_too():
    middle = Workflow("middle", stages=[Stage("open", branches=[review()], on_success="done"), Stage("done")])
    with Engine("sqlite://", [parent(middle, exclude=Var.acted.clear)]) as engine:
        id = in_review(engine)
        act(engine, LEA)
        assert (may_sign(engine, id, LEA), may_sign(engine, id, SUE)) == (False, True)


def test_a_vote_in_a_branch_that_was_cut_short_bars_but_does_not_approve():
    options = {"exclude": Var.acted.clear, "filter": "count($approvals.clear) == 1"}
    with Engine("sqlite://", [parent(review(), review("security", quorum=2), join=1, **options)]) as engine:
        id = in_review(engine)
        act(engine, SUE, "security")
        act(engine, LEA)
        assert [may_sign(engine, id, one) for one in (SUE, LEA, ANN)] == [False, False, True]


@pytest.mark.parametrize("changed_in", ["reviews", "board"])
def test_a_branchs_approval_falls_when_the_parents_value_changes(changed_in):
    with Engine("sqlite://", [parent(review(covers=["amount"]), filter="count($approvals.clear) == 1")]) as engine:
        id = in_review(engine)
        if changed_in == "board":
            act(engine, LEA)
            assert may_sign(engine, id, ANN)
        engine.edit(id, {"amount": 2}, actor=SYSTEM)
        if changed_in == "reviews":
            act(engine, LEA)
        assert not may_sign(engine, id, ANN)


def test_an_action_of_the_same_name_bars_but_makes_up_no_numbers():
    options = {"exclude": Var.acted.sign, "filter": "count($approvals.sign) == 0"}
    with Engine("sqlite://", [parent(review(action="sign"), **options)]) as engine:
        id = in_review(engine)
        act(engine, LEA, action="sign")
        assert (may_sign(engine, id, LEA), may_sign(engine, id, ANN)) == (False, True)


def test_a_decision_that_the_parent_has_taken_over_cannot_be_undone():
    with Engine("sqlite://", [parent(review(undoable=True), review("security"), exclude=Var.acted.clear)]) as engine:
        in_review(engine)
        cleared = act(engine, LEA)
        with pytest.raises(StageworkError) as refused:
            engine.undo(cleared, actor=LEA)
        assert refused.value.why.code == "undo-overtaken"


def test_a_branch_bars_the_parents_approver_and_their_stand_in():
    branch = Spawn(review(exclude=F.barred), with_={"barred": Var.acted.endorse})
    with Engine("sqlite://", [parent(branch)]) as engine:
        engine.delegate(MAX, to=SUE)
        in_review(engine, SUE)
        for barred in MAX, SUE:
            with pytest.raises(Forbidden):
                act(engine, barred)
        assert act(engine, LEA).stage == "cleared"


def nested(branch):
    return Workflow("middle", stages=[Stage("open", branches=[branch], on_success="done"), Stage("done")])


@pytest.mark.parametrize("wrap", [lambda branch: branch, nested], ids=["branch", "branch of a branch"])
def test_a_vote_in_a_branch_that_is_still_running_bars_in_the_parent(make_engine, wrap):
    detached = Spawn(wrap(review("security", quorum=2)), on_exit="detach")
    engine = make_engine(parent(review(), detached, join=1, exclude=Var.acted.clear))
    id = in_review(engine)
    act(engine, LEA)
    act(engine, SUE, "security")
    assert [task.actions for task in engine.inbox(SUE) if task.id == id] == [("back",)]
    with pytest.raises(Forbidden):
        engine.fire(id, "sign", actor=SUE)
    assert engine.fire(id, "sign", actor=MAX).stage == "signed"


def test_a_vote_in_the_parent_stops_counting_once_its_voter_acts_in_a_branch(engine_of):
    detached = Spawn(review("security", quorum=2), on_exit="detach")
    engine = engine_of(parent(review(), detached, join=1, exclude=Var.acted.clear, quorum=2))
    id = in_review(engine)
    act(engine, LEA)
    engine.fire(id, "sign", actor=SUE)
    act(engine, SUE, "security")
    assert engine.fire(id, "sign", actor=MAX).stage == "board"


@pytest.mark.parametrize("wrap", [lambda branch: branch, nested], ids=["sibling", "sibling's branch"])
@pytest.mark.parametrize("quorum", [None, 2], ids=["ended", "running"])
def test_an_action_that_bars_its_own_name_bars_across_branches(engine_of, wrap, quorum):
    legal = review(action="endorse", exclude=Var.acted.endorse)
    engine = engine_of(parent(legal, wrap(review("security", "endorse", quorum=quorum))))
    in_review(engine)
    act(engine, LEA, "security", "endorse")
    for barred in LEA, MAX:  # who endorsed in the parent
        with pytest.raises(Forbidden):
            act(engine, barred, action="endorse")
    assert act(engine, SUE, action="endorse").stage == "cleared"


def test_branches_that_bar_each_other_begin_afresh_when_the_parent_goes_back(engine_of):
    engine = engine_of(parent(review(exclude=Var.acted.clear), review("security")))
    id = in_review(engine)
    for _ in range(2):
        act(engine, LEA)
        act(engine, SUE, "security")
        engine.fire(id, "back", actor=ANN)
        assert engine.fire(id, "endorse", actor=MAX).stage == "reviews"


def test_two_levels_of_one_name_are_kept_apart_within_each_row(engine_of):
    first = Stage("first", actions=[Action("clear", to="second")])
    second = Stage("second", actions=[Action("clear", to="done", quorum=2, exclude=Var.acted.clear)])
    row = Workflow("row", stages=[first, second, Stage("done")])
    engine = engine_of(parent(Spawn(row, for_each="[1, 2]")))
    id = in_review(engine)
    for child in engine.list(row):
        engine.fire(child.id, "clear", actor=LEA)
        assert not engine.explain(child.id, LEA).actions[0].allowed
        for voter in MAX, SUE:
            engine.fire(child.id, "clear", actor=voter)
    assert engine.get(id).stage == "board"


def test_a_vote_stops_counting_once_its_voter_acts_in_a_sibling_branch(engine_of):
    engine = engine_of(parent(review(exclude=Var.acted.clear, quorum=2), review("security")))
    in_review(engine)
    act(engine, LEA)
    act(engine, LEA, "security")
    assert act(engine, SUE).stage == "open"
    assert act(engine, MAX).stage == "cleared"


def test_a_barred_vote_does_not_carry_a_quorum_that_has_shrunk(make_engine):
    detached = Spawn(review("security", quorum=2), on_exit="detach")
    engine = make_engine(parent(review(), detached, join=1, exclude=Var.acted.clear, by="['sue', 'max']", quorum="all"))
    id = in_review(engine)
    act(engine, LEA)
    engine.fire(id, "sign", actor=SUE)
    act(engine, SUE, "security")
    assert (engine.get(id).stage, engine.explain(id).actions[0].votes) == ("board", ())
    assert engine.history(id)[-1].why.code == "hold-lapsed"
    assert engine.fire(id, "sign", actor=MAX).stage == "signed"


def test_whoever_acted_in_a_branch_stays_barred_when_the_one_above_it_ends(engine_of):
    joining = Stage("open", branches=[review(), review("security", quorum=2)], join=1, on_success="done")
    engine = engine_of(parent(Workflow("middle", stages=[joining, Stage("done")]), exclude=Var.acted.clear))
    id = in_review(engine)
    act(engine, SUE, "security")
    act(engine, LEA)
    assert [may_sign(engine, id, one) for one in (SUE, LEA, MAX)] == [False, False, True]


def test_a_vote_in_a_branch_of_a_branch_moves_the_parent_at_once(engine_of):
    early = Transition("done", when="count($acted.clear) == 1")
    watching = Stage("open", branches=[nested(review(quorum=2))], on_success="done", transitions=[early])
    engine = engine_of(Workflow("purchase", stages=[watching, Stage("done")]))
    id = engine.start("purchase").id
    act(engine, LEA)
    assert engine.get(id).stage == "done"


def beside_security(engine_of, others=0, wrap=lambda branch: branch, **options):
    """An engine with a legal review that bars whoever clears security, and that review's id."""
    rows = Spawn(review("other"), for_each=str(list(range(others))))
    security = review("security", undoable=True)
    engine = engine_of(parent(wrap(review(exclude=Var.acted.clear, **options)), security, rows))
    in_review(engine)
    return engine, engine.list("legal")[0].id


@pytest.mark.parametrize("others", [0, 20])
@pytest.mark.parametrize("wrap", [lambda branch: branch, nested], ids=["sibling", "sibling's branch"])
def test_a_chain_passes_over_someone_for_as_long_as_a_sibling_branch_bars_them(make_engine, others, wrap):
    def asked():
        return [one.id for one in (LEA, SUE) if engine.inbox(one, workflow="legal")]

    engine, _ = beside_security(make_engine, others, wrap, by="['lea', 'sue']", in_order=True)
    cleared = act(engine, LEA, "security")
    assert asked() == ["sue"]
    engine.undo(cleared, actor=LEA)
    assert asked() == ["lea"]


@pytest.mark.parametrize("others", [0, 20])
def test_a_claim_lapses_when_its_holder_acts_in_a_sibling_branch(engine_of, others):
    engine, legal = beside_security(engine_of, others)
    engine.claim(legal, actor=LEA)
    act(engine, LEA, "security")
    assert act(engine, SUE).stage == "cleared"


def test_a_branch_goes_on_or_has_an_incident_when_a_sibling_bars_the_last_whom_it_asks(engine_of):
    engine, legal = beside_security(engine_of, by="['lea', 'sue']", quorum="all")
    act(engine, SUE)
    act(engine, LEA, "security")
    assert engine.get(legal).stage == "cleared"

    engine, legal = beside_security(engine_of, by="'lea'")
    act(engine, LEA, "security")
    assert engine.get(legal).incident.code == "nobody-can-act"


def test_a_branch_that_is_overdue_expires_before_a_sibling_makes_its_votes_enough(engine_of, clock):
    clear = Action("clear", to="cleared", by="['lea', 'sue']", quorum="all", exclude=Var.acted.clear)
    waiting = Stage("open", actions=[clear], timers=[Timeout("late", after="1d", to="expired")])
    legal = Workflow("legal", stages=[waiting, Stage("cleared"), Stage("expired")])
    engine = engine_of(parent(legal, review("security")))
    in_review(engine)
    act(engine, SUE)
    clock.jump("2d")
    act(engine, LEA, "security")
    assert engine.list("legal")[0].stage == "expired"


def test_a_detached_branch_asks_someone_again_when_the_parent_goes_back(engine_of):
    detached = Spawn(review(exclude=Var.acted.clear, by="['lea', 'sue']"), on_exit="detach")
    engine = engine_of(parent(detached, review("security"), join=1))
    id = in_review(engine)
    act(engine, LEA, "security")
    assert not engine.inbox(LEA, workflow="legal")
    engine.fire(id, "back", actor=ANN)
    assert engine.inbox(LEA, workflow="legal")


def test_a_proof_follows_a_detached_branch_past_its_stage():
    branches = [review(action="pass"), Spawn(review("security"), on_exit="detach")]
    nobody = "count($acted.clear) == 0"
    stages = [
        Stage("reviews", branches=branches, join=1, on_success="board"),
        Stage("board", actions=[Action("sign", to="paying", filter=nobody), Action("drop", to="dropped")]),
        Stage("paying", actions=[Action("pay", to="paid"), Action("drop", to="dropped")]),
        Stage("paid", rules=[Rule("nobody", holds=nobody)]),
        Stage("dropped"),
    ]
    assert list(verify(Workflow("purchase", stages=stages)).broken) == ["nobody"]


def test_a_parent_reads_only_branches_that_have_something_to_report(engine_of, monkeypatch):
    rows = Spawn(review(), for_each="[1, 2, 3]")
    early = Transition("done", when="count($acted.clear) == 2")
    watching = Stage("open", branches=[rows], on_success="done", transitions=[early])
    engine = engine_of(Workflow("purchase", stages=[watching, Stage("done")]))
    id = engine.start("purchase").id
    first, second, _ = engine.list("legal")
    with monkeypatch.context() as patch:
        patch.setattr(instances, "children", None)
        engine.fire(first, "clear", actor=LEA)
    engine.fire(second, "clear", actor=SUE)
    assert engine.get(id).stage == "done"


def test_a_proof_does_not_guess_at_branches_that_bar_each_other():
    result = verify(parent(review(exclude=Var.acted.clear), review("security")))
    assert result.verdict == "unknown" and "other branches" in str(result.unknown)


def test_a_misspelt_action_is_refused():
    with pytest.raises(DefinitionError, match=r"(?s)claer.*clear"):
        Engine("sqlite://", [parent(review(), exclude=Var.acted.claer)])


@pytest.mark.parametrize(("exclude", "broken"), [(Var.acted.clear, []), (None, ["apart"])])
def test_a_proof_knows_who_acted_in_a_branch(exclude, broken):
    leg = Workflow("leg", stages=[Stage("open", actions=[Action("clear", to="done", roles="legal")]), Stage("done")])
    apart = Rule("apart", holds="!($acted.sign[0] in $acted.clear)")
    stages = [
        Stage("reviews", branches=[leg], on_success="board"),
        Stage("board", actions=[Action("sign", to="signed", roles="board", exclude=exclude)]),
        Stage("signed", rules=[apart]),
    ]
    result = verify(Workflow("contract", stages=stages))
    assert (list(result.broken), result.unknown) == (broken, {})
