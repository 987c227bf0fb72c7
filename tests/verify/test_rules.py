"""Rules that a run can break, and what it takes: people, handlers, edits, messages, undo, time and branches."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from stagework import (
    Action,
    Activity,
    Calendar,
    F,
    Field,
    Limit,
    Route,
    Rule,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.verify import verify

AMOUNT = Field("amount", type=int, required=True)
SMALL = Rule("small", holds=F.amount <= 100)
DONE = Stage("done")


def flow(*stages, fields=(AMOUNT,), **options):
    return Workflow("flow", fields=fields, stages=stages, **options)


def broken(workflow):
    """The story of the one rule that can be broken."""
    result = verify(workflow)
    assert not result.unknown
    [example] = result.broken.values()
    return " ".join(example.steps)


def assert_proved(workflow):
    result = verify(workflow)
    assert result.verdict == "proved", (result.unknown, result.dead, *map(str, result.examples))


def nothing(data):
    pass


def gate(to, **options):
    """It lets only small amounts go on."""
    return Stage("gate", actions=[Action("go", to=[Route(to, when=F.amount <= 100), Route("done")], **options)])


@dataclass
class Purchase:
    supplier: str
    amount: Decimal
    approvers: list[str]
    software: bool = False
    iban: str | None = None
    order_number: str | None = None
    reason: str | None = None


class SupplierBlocked(Exception):
    pass


def test_a_chain_of_one_approver_reaches_ordering_with_any_amount():
    def review(name):
        actions = [Action("accept", to="accepted", roles=name), Action("refuse", to="refused", roles=name)]
        return Workflow(name, stages=[Stage("review", actions=actions), Stage("accepted"), Stage("refused")])

    two_people = Rule("two-people", holds="$fields.amount <= 10000 || count($approvals.approve) >= 2")
    escalate = Timeout("escalate", after=Calendar("Europe/Berlin").days(2), assign=Var.assignee.manager)
    reject = Action("reject", to="rejected", accept="reason", require="reason")
    approve = Action("approve", to="ordering", quorum="all", in_order=True, exclude=[Var.starter, Var.acted.endorse])
    purchase = Workflow(
        "purchase",
        data=Purchase,
        zone="Europe/Berlin",
        fields=[Field("order_number", unique=True), Field("iban", visible=["finance"])],
        actions=[Action("cancel", to="cancelled", by=Var.starter)],
        stages=[
            Stage(
                "manager", by=Var.starter.manager, actions=[Action("endorse", to="reviews"), reject], timers=[escalate]
            ),
            Stage(
                "reviews",
                branches=[review("legal"), Spawn(review("security"), when=F.software)],
                on_success=[Route("rejected", when="count($branches[stage == 'refused']) > 0"), Route("board")],
            ),
            Stage("board", by=F.approvers, actions=[approve]),
            Stage(
                "ordering",
                run=nothing,
                writes=["order_number"],
                compensate=nothing,
                limit=Limit("erp", rate="5/s"),
                on_success="delivery",
                on_error=[Route("rejected", on=SupplierBlocked)],
                rules=[two_people],
            ),
            Stage("delivery", actions=[Action("delivered", to="done", roles="supplier")]),
            DONE,
            Stage("rejected"),
            Stage("cancelled", rollback=True),
        ],
    )
    result = verify(purchase)
    assert (result.verdict, result.stuck, result.dead, result.unknown) == ("refuted", {}, {}, {})
    instance = result.broken["two-people"].replay()
    assert instance.stage == "board"
    assert len(instance.data.approvers) == 1 and instance.data.amount > 10_000


def test_an_unset_field_falls_through_to_the_last_route():
    submit = Action("submit", to=[Route("done", when=F.amount > 100), Route("paid")])
    stages = Stage("draft", actions=[submit]), Stage("paid", rules=[SMALL]), DONE
    assert "starts it with no amount" in broken(flow(*stages, fields=[Field("amount", type=int)]))
    assert_proved(flow(*stages))


def test_a_handler_changes_what_it_may_write_and_nothing_else():
    def paying(**options):
        step = Stage("booking", run=nothing, on_success="paid", **options)
        return flow(gate("booking"), step, Stage("paid", rules=[SMALL]), DONE)

    assert "declares no `writes`, returns with amount = " in broken(paying())
    assert "amount" in broken(paying(writes=["amount"]))
    assert_proved(paying(writes=[]))


def test_an_actions_code_and_a_timers_are_handlers_too():
    wait = Stage("wait", actions=[Action("pay", to="paid")], timers=[Timeout("nudge", after="1d", run=nothing)])
    assert "nudge" in broken(flow(gate("wait"), wait, Stage("paid", rules=[SMALL]), DONE))
    broken(flow(gate("paid", run=nothing), Stage("paid", rules=[SMALL]), DONE))


def test_an_edit_gets_past_a_route_unless_an_approval_has_closed_the_field():
    def editable(**options):
        fields = [Field("amount", type=int, required=True, editable=True)]
        wait = Stage("wait", actions=[Action("pay", to="paid")])
        return flow(gate("wait", **options), wait, Stage("paid", rules=[SMALL]), DONE, fields=fields)

    assert "edits it" in broken(editable())
    assert_proved(editable(exclude=Var.starter))


def test_an_approval_does_not_close_a_field_that_was_unset():
    fields = [Field("amount", type=int, editable=True)]
    approve = Action("approve", to=[Route("done", when=F.amount > 100), Route("wait")], exclude=Var.starter)
    rule = Rule("small", holds="coalesce($fields.amount, 0) <= 100")
    rest = Stage("wait", actions=[Action("pay", to="paid")]), Stage("paid", rules=[rule]), DONE
    story = broken(flow(Stage("gate", actions=[approve]), *rest, fields=fields))
    assert "no amount" in story and "edits it" in story


def test_a_handler_that_changes_an_approved_field_overturns_the_approval():
    def paying(writes):
        fields = [Field(name, type=int, required=True) for name in ("amount", "other")] + [
            Field("note", type=str, input=False)
        ]
        return flow(
            Stage("board", actions=[Action("approve", to="booking", quorum=2)]),
            Stage("booking", run=nothing, writes=writes, on_success="paid"),
            Stage("paid", rules=[Rule("two", holds="count($approvals.approve) >= 2")]),
            fields=fields,
        )

    broken(paying(["amount", "other"]))
    assert_proved(paying(["note"]))


def test_a_stand_in_lets_the_starter_approve_unless_they_are_excluded():
    def approval(**options):
        rule = Rule("not-own", holds="!($starter.id in $acted.approve)")
        approve = Action("approve", to="paid", by="'ceo'", **options)
        cancel = Action("cancel", to="done", by=Var.starter)
        return flow(Stage("review", actions=[approve, cancel]), Stage("paid", rules=[rule]), DONE)

    broken(approval())
    assert_proved(approval(exclude=Var.starter))


def test_a_list_that_names_one_person_twice_has_one_approver():
    def board(counted):
        fields = [Field("approvers", type=list[str], required=True)]
        submit = Action("submit", to=[Route("board", when=f"count({counted}) >= 2"), Route("done")])
        return flow(
            Stage("draft", actions=[submit]),
            Stage("board", by=F.approvers, actions=[Action("approve", to="paid", quorum="all")]),
            Stage("paid", rules=[Rule("two", holds="count(array::unique($approvals.approve)) >= 2")]),
            DONE,
            fields=fields,
        )

    assert "approvers = [bob, bob]" in broken(board("$fields.approvers"))
    assert_proved(board("array::unique($fields.approvers)"))


def test_a_text_field_is_found_to_hold_a_person():
    fields = [Field("owner", type=str, required=True)]
    sign = Action("sign", to="signed", set={"signer": Var.actor.id})
    fields.append(Field("signer", type=str, input=False))
    rule = Rule("other", holds=F.signer != F.owner)
    assert "owner = " in broken(flow(Stage("open", actions=[sign]), Stage("signed", rules=[rule]), fields=fields))


def test_a_message_that_is_sent_early_comes_before_a_transition():
    passing = Stage("passing", actions=[Action("skip", to="paid")], transitions=[Transition("done", when=True)])
    first = Stage("first", actions=[Action("go", to="passing")])
    assert "sends 'skip' early" in broken(flow(first, passing, Stage("paid", rules=[SMALL]), DONE))
    assert "sends 'skip' early" in broken(flow(passing, Stage("paid", rules=[SMALL]), DONE))


def test_an_undo_can_bring_back_a_stage_with_a_fresh_activity():
    def signing(undoable):
        sign = Action("sign", status="done", set={"amount": F.amount + 1})
        close, once = Action("close", to="done", undoable=undoable), Rule("once", holds=F.amount <= 1)
        never = Transition("done", when=F.amount < 0)
        open = Stage(
            "open", activities=[Activity("one", actions=[sign])], actions=[close], transitions=[never], rules=[once]
        )
        return flow(open, DONE, fields=[Field("amount", type=int, initial_value=0, input=False)])

    assert "undoes" in broken(signing("1h"))
    assert not verify(signing(False)).broken


def test_a_timeout_skips_an_approval():
    def review(to):
        timers = [Timeout("expire", after="3d", to=to)]
        paid = Stage("paid", rules=[Rule("approved", holds="count($acted.approve) > 0")])
        actions = [Action("approve", to="paid", roles="boss"), Action("reject", to="done")]
        return flow(Stage("review", actions=actions, timers=timers), paid, DONE)

    assert "timeout 'expire'" in broken(review("paid"))
    assert_proved(review("done"))


@pytest.mark.parametrize(("limit", "holds"), [("5d", True), ("7d", False)])
def test_a_workflows_deadline_bounds_the_time_that_its_stages_take(limit, holds):
    stages = [Stage(name, timers=[Timeout("on", after="3d", to=to)]) for name, to in (("a", "b"), ("b", "late"))]
    late = Stage("late", rules=[Rule("never", holds=F.amount < 0)])
    result = verify(flow(*stages, late, DONE, timers=[Timeout("limit", after=limit, to="done")]))
    assert (not result.broken, result.unknown) == (holds, {})


def test_a_condition_on_the_time_comes_true_by_waiting():
    fields = [Field("due", type="datetime", required=True)]
    pay = Action("pay", to="paid", filter=Var.now < F.due)
    wait = Stage("wait", actions=[Action("pay", to="paid")])
    paid = Stage("paid", rules=[Rule("in-time", holds=Var.now < F.due)])
    expire = [Timeout("expire", field="due", to="done")]
    assert_proved(flow(Stage("open", actions=[pay], timers=expire), paid, DONE, fields=fields))
    go = Action("go", to="wait", filter=Var.now < F.due)
    assert "Time passes" in broken(flow(Stage("open", actions=[go], timers=expire), wait, paid, DONE, fields=fields))


def test_a_branchs_output_reaches_its_parent():
    def pricing(**bounds):
        quote = Action("quote", to="done", accept="price", require="price")
        price = Field("price", type=int, validation=bounds, input=False)
        child = Workflow("quote", fields=[price], stages=[Stage("open", actions=[quote]), DONE])
        asking = Stage("asking", branches=[Spawn(child, outputs={"amount": "price"})], on_success="paid")
        return flow(asking, Stage("paid", rules=[SMALL]))

    assert "In quote:" in broken(pricing(max=101))
    assert_proved(pricing(max=100))


def test_an_error_goes_by_its_kind():
    def booking(to):
        routes = [Route(to, on=SupplierBlocked), Route("done")]
        return flow(
            Stage("booking", run=nothing, writes=[], on_success="done", on_error=routes),
            Stage("paid", rules=[SMALL]),
            DONE,
        )

    assert "booking" in broken(booking("paid"))


def test_a_counter_is_followed_to_its_limit():
    def rounds(most):
        again = Action("again", to="open", set={"amount": F.amount + 1}, filter=F.amount < most)
        open = Stage("open", actions=[again, Action("close", to="done")], rules=[Rule("few", holds=F.amount <= 60)])
        return flow(open, DONE, fields=[Field("amount", type=int, initial_value=0, input=False)])

    assert broken(rounds(61)).count("performs 'again'") == 61
    assert_proved(rounds(60))


def test_a_role_that_a_filter_looks_at_can_be_held_or_not():
    pay = Action("pay", to="paid", filter="'boss' in $actor.roles || $fields.amount <= 100")
    broken(flow(Stage("open", actions=[pay]), Stage("paid", rules=[SMALL])))


def test_rows_are_tried_with_values_of_their_own():
    @dataclass
    class Line:
        price: Decimal
        note: str

    @dataclass
    class Order:
        lines: list[Line]

    def order(limit):
        go = Action("go", to=[Route("done", when=f"count($fields.lines[price > {limit}]) > 0"), Route("paid")])
        paid = Stage("paid", rules=[Rule("cheap", holds="count($fields.lines[price > 100]) == 0")])
        return Workflow("order", data=Order, stages=[Stage("open", actions=[go]), paid, DONE])

    assert "price = " in broken(order(100.5))
    assert_proved(order(100))


def test_a_branchs_approval_falls_when_its_parent_changes_the_field():
    def cleared(writes):
        clear = Action("clear", to="done", exclude=Var.starter)
        legal = Workflow("legal", fields=[AMOUNT], stages=[Stage("open", actions=[clear]), DONE])
        return flow(
            Stage("reviews", branches=[legal], on_success="booking"),
            Stage("booking", run=nothing, writes=writes, on_success="paid"),
            Stage("paid", rules=[Rule("cleared", holds="count($approvals.clear) == 1")]),
        )

    assert "booking" in broken(cleared(["amount"]))
    assert_proved(cleared([]))
