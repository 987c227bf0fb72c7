"""Two workflows of one name and version, which may still differ in their code."""

from dataclasses import make_dataclass

import pytest

from stagework import Action, Engine, Spawn, Stage, Workflow
from stagework.errors import DefinitionError, NotFound


def noting(note, data=None):
    stages = [Stage("work", run=lambda data: {"note": note}, on_success="end"), Stage("end")]
    return Workflow("job", data=data, fields=[{"name": "note", "type": "string"}], stages=stages)


def parent_of(child):
    fan_out = Action("go", to="end", spawn=Spawn(child, for_each=[1]))
    return Workflow("parent", stages=[Stage("open", actions=[fan_out]), Stage("end")])


def with_a_new_class():
    return noting("a", make_dataclass("Job", [("note", str)]))


@pytest.mark.parametrize(
    "pair",
    [
        [noting("a"), noting("b")],
        [with_a_new_class(), with_a_new_class()],
        [parent_of(noting("a")), parent_of(noting("b"))],
        [Workflow.from_dict(noting("a").to_dict()), noting("a")],
    ],
)
def test_an_engine_refuses_both(pair):
    assert pair[0].version == pair[1].version
    with pytest.raises(DefinitionError) as refusal:
        Engine(":memory:", pair)
    assert [problem.path for problem in refusal.value.problems] == ["job"]


def test_an_engine_starts_only_its_own_code():
    with Engine(":memory:", [noting("a"), noting("a")]) as engine:
        with pytest.raises(NotFound):
            engine.start(noting("b"))
        started = [engine.start(same) for same in (noting("a"), Workflow.from_dict(noting("a").to_dict()))]
        engine.run_due()
        assert [engine.get(one.id).fields["note"] for one in started] == ["a", "a"]
