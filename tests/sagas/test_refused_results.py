"""A result that is refused may still name what its handler made in another system."""

import pytest

from stagework import Actor, Engine, F, Field, Route, Rule, Stage, Workflow


@pytest.mark.parametrize(
    "refusal",
    [
        {"writes": []},
        {"rules": [Rule("none", holds="!defined($fields.order)")]},
        {"on_success": [Route("done", when=F.order == "")], "on_error": "done"},
    ],
)
def test_the_history_keeps_it_from_all_but_those_who_may_see_it(clock, refusal):
    ordering = Stage("ordering", run=lambda data: {"order": "PO-7"}, **{"on_success": "done", **refusal})
    flow = Workflow("purchase", fields=[Field("order", type=str, visible=["buyer"])], stages=[ordering, Stage("done")])
    with Engine("sqlite://", [flow], clock=clock) as engine:
        ann = Actor("ann", roles=["buyer"])
        one = engine.start(flow, actor=ann, inline=True)

        def kept(actor):
            return [event.input for event in engine.history(one, actor=actor) if event.cause == "error"]

        assert (one.fields["order"], kept(None)) == (None, [{"order": "PO-7"}])
        assert kept(ann) == kept(Actor("ops", roles=["operator"])) == [{}]
