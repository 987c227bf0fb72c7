"""An example of each control-flow pattern that docs/comparisons.md says Stagework can express, by its number."""

import pytest

from stagework import Action, Activity, Engine, F, Field, NotAvailable, Op, Route, Spawn, Stage, Transition, Workflow


def step(name, to):
    return Stage(name, actions=[Action(name, to=to)])


def task(name):
    return Workflow(name, stages=[step(name, "end"), Stage("end")])


def work(name, after=(), **options):
    """An activity that can be done once none of those in `after` is active."""
    ready = f"count($activities[name in {list(after)} && status == 'active']) == 0"
    return Activity(name, actions=[Action(name, status="done", filter=ready)], **options)


a, b, c = task("a"), task("b"), task("c")
then = step("next", "end")


class Case:
    """The instance that was started last, with its children."""

    engine = None

    def start(self, *stages, data=None, **options):
        self.close()
        workflow = Workflow("case", stages=[*stages, Stage("end")], **options)
        self.engine = Engine(":memory:", [workflow])
        self.id = self.engine.start(workflow, data).id

    def play(self, actions=""):
        """Perform these actions, and return the names of those that are then open."""
        for name in actions.split():
            self.engine.fire(next(id for offered, id in self.open_actions() if offered == name), name)
        return " ".join(sorted(name for name, _ in self.open_actions()))

    def open_actions(self):
        running = sorted(one.id for one in self.engine.list(status="running"))
        return [(action.name, id) for id in running for action in self.engine.explain(id).actions if action.allowed]

    def close(self):
        if self.engine:
            self.engine.close()


@pytest.fixture
def case():
    case = Case()
    yield case
    case.close()


def test_1_sequence(case):
    """One task follows another."""
    case.start(step("a", to="b"), step("b", to="end"))
    assert [case.play(), case.play("a"), case.play("b")] == ["a", "b", ""]


def test_2_parallel_split_and_3_synchronization(case):
    """Branches run side by side, and the next task waits for all of them."""
    case.start(Stage("both", branches=[a, b], on_success="next"), then)
    assert [case.play(), case.play("b"), case.play("a")] == ["a b", "a", "next"]


def test_4_exclusive_choice_and_5_simple_merge(case):
    """The data picks one path, and the paths meet again without waiting for each other."""
    choose = Stage("choose", transitions=[Transition("a", when=F.amount > 100), Transition("b", when=True)])
    for amount, chosen in (500, "a"), (5, "b"):
        case.start(
            choose,
            step("a", "next"),
            step("b", "next"),
            then,
            fields=[Field("amount", type=int)],
            data={"amount": amount},
        )
        assert [case.play(), case.play(chosen)] == [chosen, "next"]


def test_6_multi_choice_and_7_structured_synchronizing_merge(case):
    """The data picks several paths, and the merge waits for just those."""
    some = [Spawn(a, when=F.amount > 10), Spawn(b, when=F.amount > 100), Spawn(c, when=F.amount > 1000)]
    case.start(
        Stage("some", branches=some, on_success="next"), then, fields=[Field("amount", type=int)], data={"amount": 500}
    )
    assert [case.play(), case.play("a"), case.play("b")] == ["a b", "b", "next"]


def test_9_structured_discriminator(case):
    """The first branch to end starts the next task. The others go on, and their ends start nothing."""
    case.start(Stage("race", branches=[a, b], join=1, on_exit="detach", on_success="next"), then)
    assert [case.play("b"), case.play("next"), case.play("a")] == ["a next", "a", ""]


def test_29_cancelling_discriminator(case):
    """The first branch to end starts the next task, and the others are cancelled."""
    case.start(Stage("race", branches=[a, b], join=1, on_success="next"), then)
    assert [case.play(), case.play("b")] == ["a b", "next"]


def test_30_structured_partial_join(case):
    """The next task starts when two of three branches have ended. The third goes on."""
    case.start(Stage("most", branches=[a, b, c], join=2, on_exit="detach", on_success="next"), then)
    assert [case.play("a"), case.play("c"), case.play("next"), case.play("b")] == ["b c", "b next", "b", ""]


def test_32_cancelling_partial_join(case):
    """The same, but the third is cancelled."""
    case.start(Stage("most", branches=[a, b, c], join=2, on_success="next"), then)
    assert [case.play("a"), case.play("c")] == ["b c", "next"]


def test_28_blocking_discriminator_and_31_blocking_partial_join(case):
    """These are patterns 9 and 30, but a second round may not begin until every branch of the first has ended.

    They are composed, with a stage that holds the case back.
    """
    gate = Stage("gate", transitions=[Transition("round", when="count($subworkflows[status == 'active']) == 0")])
    again = Stage("again", actions=[Action("again", to="gate"), Action("stop", to="end")])
    for join, first, late in (1, "a", "b c"), (2, "a b", "c"):
        case.start(gate, Stage("round", branches=[a, b, c], join=join, on_exit="detach", on_success="again"), again)
        assert [case.play(f"{first} again"), case.play(late)] == [late, "a b c"]


def test_33_generalised_and_join(case):
    """Each path may arrive many times, and the next task runs once for each full set of arrivals.

    It is composed, with a field that counts the sets that have been used.
    """
    arrived = "count($subworkflows[definition == '{}' && status == 'done']) > $fields.used"
    twice = [Spawn(a, for_each=[1, 2]), Spawn(b, for_each=[1, 2])]
    case.start(
        Stage("split", branches=twice, join=1, on_exit="detach", on_success="pair"),
        Stage(
            "pair",
            transitions=[
                Transition("end", when=F.used == 2),
                Transition("next", when=f"{arrived.format('a')} && {arrived.format('b')}"),
            ],
        ),
        Stage("next", actions=[Action("next", set={"used": F.used + 1}, to="pair")]),
        fields=[Field("used", type=int, initial_value=0)],
    )
    assert [case.play("a a"), case.play("b"), case.play("next"), case.play("b"), case.play("next")] == [
        "b b",
        "b next",
        "b",
        "next",
        "",
    ]


def test_37_local_synchronizing_merge(case):
    """A merge waits for those of its paths that were chosen, in a graph that need not be nested.

    Here `d` follows `a` and `b`, and `e` follows `b` and `c`. It is composed: an activity that was not chosen is
    skipped, and a merge waits until none of its inputs is active.
    """
    graph = [work("a"), work("b", filter=F.with_b), work("c"), work("d", after="ab"), work("e", after="bc")]
    merging = Stage("graph", activities=graph, transitions=[Transition("end")])
    case.start(merging, fields=[Field("with_b", type=bool)], data={"with_b": True})
    assert [case.play("a"), case.play("b"), case.play("c")] == ["b c", "c d", "d e"]
    case.start(merging, fields=[Field("with_b", type=bool)], data={"with_b": False})
    assert [case.play(), case.play("a")] == ["a c", "c d"]


def test_12_multiple_instances_without_synchronization(case):
    """An action starts several instances of a task, and the case does not wait for them."""
    case.start(Stage("new", actions=[Action("go", spawn=Spawn(a, for_each=[1, 2]), to="next")]), then)
    assert [case.play("go"), case.play("next")] == ["a a next", "a a"]


def test_13_multiple_instances_with_a_number_known_at_design_time(case):
    case.start(Stage("each", branches=[Spawn(a, for_each=[1, 2, 3])], on_success="next"), then)
    assert [case.play(), case.play("a a"), case.play("a")] == ["a a a", "a", "next"]


def test_14_multiple_instances_with_a_number_known_at_run_time(case):
    each = Stage("each", branches=[Spawn(a, for_each=F.items)], on_success="next")
    case.start(each, then, fields=[Field("items", type=list[str])], data={"items": ["pen", "ink"]})
    assert [case.play(), case.play("a"), case.play("a")] == ["a a", "a", "next"]


def test_15_multiple_instances_with_a_number_that_is_not_known_in_advance(case):
    """More instances can be added until the last has ended.

    It is composed from an action that spawns and a transition that counts.
    """
    add = Action("add", spawn=Spawn(a, for_each="[count($subworkflows)]"))
    all_ended = "count($subworkflows) > 0 && count($subworkflows[status == 'active']) == 0"
    case.start(Stage("each", actions=[add], transitions=[Transition("next", when=all_ended)]), then)
    assert [case.play("add add"), case.play("a add"), case.play("a a")] == ["a a add", "a a add", "next"]


def test_34_static_partial_join(case):
    """The next task starts when two of three instances have ended, and the third goes on."""
    case.start(
        Stage("each", branches=[Spawn(a, for_each=[1, 2, 3])], join=2, on_exit="detach", on_success="next"), then
    )
    assert [case.play("a"), case.play("a"), case.play("next a")] == ["a a", "a next", ""]


def test_35_cancelling_partial_join(case):
    case.start(Stage("each", branches=[Spawn(a, for_each=[1, 2, 3])], join=2, on_success="next"), then)
    assert [case.play("a"), case.play("a")] == ["a a", "next"]


def test_36_dynamic_partial_join(case):
    """Instances can be added until someone closes the list, and a condition says when enough have ended.

    It is composed as pattern 15 is.
    """
    add = Action("add", spawn=Spawn(a, for_each="[count($subworkflows)]"), filter=~F.closed)
    close = Action("close", set={"closed": True}, filter=~F.closed)
    enough = Transition("next", when="count($subworkflows[status == 'done']) >= 2")
    each = Stage("each", actions=[add, close], transitions=[enough])
    case.start(each, then, fields=[Field("closed", type=bool, initial_value=False)])
    assert [case.play("add a add add"), case.play("close"), case.play("a")] == ["a a add close", "a a", "a next"]


def test_16_deferred_choice(case):
    """Whoever acts first picks the path, and the other is withdrawn."""
    case.start(
        Stage("open", actions=[Action("left", to="a"), Action("right", to="b")]), step("a", "end"), step("b", "end")
    )
    assert [case.play(), case.play("right")] == ["left right", "b"]


def test_17_interleaved_parallel_routing_and_40_interleaved_routing(case):
    """Each task runs once, in any order, and never two at a time.

    Pattern 17 adds a partial order, here that `c` follows `a`. They are composed: an instance is in one stage at a
    time, and fields remember what has been done.
    """

    def interleave(c_needs):
        picks = [Action(f"pick-{name}", to=name, filter=F[name].is_null(), set={name: True}) for name in "ab"]
        picks += [Action("pick-c", to="c", filter=F.c.is_null() & c_needs, set={"c": True})]
        picking = Stage("picking", actions=picks, transitions=[Transition("end", when=F.a & F.b & F.c)])
        case.start(
            picking, *(step(name, "picking") for name in "abc"), fields=[Field(name, type=bool) for name in "abc"]
        )

    interleave(c_needs=True)
    assert [case.play(), case.play("pick-c"), case.play("c")] == ["pick-a pick-b pick-c", "c", "pick-a pick-b"]
    interleave(c_needs=F.a)
    assert [case.play(), case.play("pick-a a"), case.play("pick-c c pick-b b")] == [
        "pick-a pick-b",
        "pick-b pick-c",
        "",
    ]


def test_18_milestone(case):
    """A task is open only while another path is at a certain point."""
    order = Workflow("order", stages=[step("pay", "pack"), step("pack", "ship"), step("ship", "end"), Stage("end")])
    amend = Action("amend", filter="count($branches[stage == 'pack']) > 0")
    case.start(Stage("open", branches=[order], actions=[amend], on_success="end"))
    assert [case.play(), case.play("pay"), case.play("pack")] == ["pay", "amend pack", "ship"]


def test_39_critical_section(case):
    """Two parallel paths each have a section, and only one path can be inside at a time.

    It is composed from activities, and a field that names the one inside. Branches cannot share such a field, since
    each has its own copy.
    """

    def path(name):
        enter = Action(f"enter-{name}", filter=F.inside.is_null(), set={"inside": name})
        leave = Action(f"leave-{name}", filter=F.inside == name, set={"inside": None}, status="done")
        return Activity(name, actions=[enter, leave])

    case.start(
        Stage("both", activities=[path("a"), path("b")], transitions=[Transition("end")]),
        fields=[Field("inside", type=str)],
    )
    assert [case.play(), case.play("enter-b"), case.play("leave-b")] == ["enter-a enter-b", "leave-b", "enter-a"]


def test_19_cancel_task(case):
    """One task is withdrawn, and the rest of the case goes on."""
    optional = Activity("a", actions=[Action("a", status="done"), Action("cancel-a", status="skipped")])
    case.start(Stage("both", activities=[optional, work("b")], transitions=[Transition("next")]), then)
    assert [case.play("cancel-a"), case.play("b")] == ["b", "next"]


def test_20_cancel_case(case):
    case.start(Stage("both", branches=[a, b], on_success="end"))
    assert (case.engine.abort(case.id).status, case.play()) == ("aborted", "")


def test_25_cancel_region(case):
    """A set of tasks is withdrawn, though they need not be next to each other.

    It is composed: an action skips those of the present stage, and sets a field that leaves out the later ones.
    Leaving a stage withdraws all that is in it.
    """
    cancel = Action("cancel", set={"cut": True}, ops=[Op.status("skipped", activity="a")], filter=~F.cut)
    case.start(
        Stage("first", activities=[work("a"), work("b")], actions=[cancel], transitions=[Transition("second")]),
        Stage("second", activities=[work("c", filter=~F.cut), work("d")], transitions=[Transition("end")]),
        fields=[Field("cut", type=bool, initial_value=False)],
    )
    assert [case.play(), case.play("cancel"), case.play("b")] == ["a b cancel", "b", "d"]


def test_26_cancel_multiple_instance_task_and_27_complete_multiple_instance_task(case):
    """The unfinished instances are withdrawn, and the finished ones stand.

    After a cancellation the next task does not start, and after a forced completion it does.
    """
    exits = [Action("cancel", to="end"), Action("enough", to="next")]
    for action, following in ("cancel", ""), ("enough", "next"):
        case.start(Stage("each", branches=[Spawn(a, for_each=[1, 2, 3])], actions=exits, on_success="next"), then)
        assert case.play(f"a {action}") == following
        assert sorted(one.status for one in case.engine.list("a")) == ["aborted", "aborted", "completed"]


def test_10_arbitrary_cycles(case):
    """A loop may have several entries and several exits."""
    case.start(
        Stage("new", actions=[Action("to-a", to="a"), Action("to-b", to="b")]),
        Stage("a", actions=[Action("a", to="b"), Action("quit-a", to="end")]),
        Stage("b", actions=[Action("b", to="a"), Action("quit-b", to="end")]),
    )
    assert [case.play("to-b"), case.play("b"), case.play("a b quit-a")] == ["b quit-b", "a quit-a", ""]


def test_21_structured_loop(case):
    """A task is repeated until a condition holds."""
    repeat = Action("a", set={"rounds": F.rounds + 1}, on_success=[Route("a", when=F.rounds < 3), Route("next")])
    case.start(Stage("a", actions=[repeat]), then, fields=[Field("rounds", type=int, initial_value=0)])
    assert [case.play("a a"), case.play("a")] == ["a", "next"]


def test_43_explicit_termination(case):
    """The case is complete when it reaches a terminal stage, and any remaining work is cancelled."""
    case.start(Stage("both", branches=[a, b], actions=[Action("finish", to="end")], on_success="end"))
    assert (case.play("finish"), case.engine.get(case.id).status) == ("", "completed")


def test_23_transient_trigger(case):
    """A signal that comes too early is lost."""
    case.start(step("a", "signal"), step("signal", "next"), then)
    with pytest.raises(NotAvailable):
        case.engine.fire(case.id, "signal")
    assert [case.play("a"), case.play("signal")] == ["signal", "next"]


def test_24_persistent_trigger(case):
    """A signal that comes too early is kept."""
    case.start(step("a", "signal"), step("signal", "next"), then)
    case.engine.send(case.id, "signal")
    assert [case.play(), case.play("a")] == ["a", "next"]
