"""A call that user code makes inside another must not undo, or be undone by, what the outer one has decided."""

import pytest

from stagework import Action, Engine, Field, InvalidInput, Match, Stage, Workflow


@pytest.fixture
def code():
    """What the next runs of an action's code do, in order."""
    return []


@pytest.fixture
def engine(url, clock, code):
    def run(data, ctx):
        code.pop(0)(data, ctx)

    def file(data, ctx):
        ctx.transact(lambda connection: engine.erase(ctx.instance_id, connection=connection))

    actions = [Action("number", accept="number", run=run, to="sent"), Action("go", run=run, to="sent")]
    parcel = Workflow(
        "parcel",
        fields=[Field("number", type=str, unique=True, input=True)],
        stages=[
            Stage("new", actions=[*actions, Action("file", to="filing")]),
            Stage("sent", actions=[Action("arrive", to="arrived")]),
            Stage("filing", run=file, on_success="arrived"),
            Stage("arrived"),
        ],
    )
    with Engine(url, [parcel], clock=clock) as engine:
        yield engine


def test_a_nested_call_cannot_take_a_value_that_the_outer_one_has_taken_or_send_to_it(engine, code):
    parcel = engine.start("parcel")
    code.append(lambda data, ctx: engine.start("parcel", {"number": "X"}, connection=ctx.connection))
    code.append(lambda data, ctx: engine.send(Match("parcel", number="X"), "arrive", connection=ctx.connection))
    while code:
        with pytest.raises(InvalidInput):
            engine.fire(parcel.id, "number", {"number": "X"})
        assert [one.fields for one in engine.list("parcel")] == [{"number": None}]


def test_a_nested_call_cannot_take_the_value_of_an_earlier_member_of_the_batch(engine, code):
    def run(data, ctx):
        if ctx.instance_id == first.id:
            data["number"] = "X"
        else:
            engine.start("parcel", {"number": "X"}, connection=ctx.connection)

    first, second = engine.start_many("parcel", [{}, {}])
    code += [run] * 4
    assert [outcome.ok for outcome in engine.fire_many([first, second], "go")] == [True, False]
    assert [one.id for one in engine.list("parcel") if one.fields["number"]] == [first.id]


def test_a_message_sent_before_the_value_is_taken_is_delivered(engine, code):
    def run(data, ctx):
        engine.send(Match("parcel", number="X"), "arrive", connection=ctx.connection)
        data["number"] = "X"

    code.append(run)
    assert engine.fire(engine.start("parcel"), "go").stage == "arrived"


def test_an_action_may_erase_any_instance_but_its_own(engine, code):
    own, other = engine.start_many("parcel", [{}, {}])
    code += [lambda data, ctx: engine.erase(own.id, connection=ctx.connection)] * 2
    with pytest.raises(InvalidInput):
        engine.fire(own.id, "go")
    assert engine.counts("parcel") == {"new": 2}
    engine.fire(other.id, "go")
    assert engine.counts("parcel") == {"sent": 1}


def test_a_transact_function_that_erases_its_instance_fails(engine):
    parcel = engine.fire(engine.start("parcel"), "file")
    engine.run_due()
    assert engine.counts("parcel") == {"filing": 1}
    assert engine.get(parcel.id).incident.code == "invalid-input"
