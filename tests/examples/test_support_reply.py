"""The example in which an agent drafts and a person reviews."""

import asyncio

import pytest

from examples.support_reply import Ticket, main, support
from stagework import Actor, Engine, Forbidden


def test_the_agent_tries_again_after_a_correction(tmp_path):
    asyncio.run(main(tmp_path / "support.db"))
    with Engine(f"sqlite:///{tmp_path / 'support.db'}", [support]) as engine:
        [ticket] = engine.list()
        steps = [(event.name, event.actor.kind) for event in engine.history(ticket)[1:]]
    assert steps == [("draft", "agent"), ("correct", "person"), ("draft", "agent"), ("approve", "person")]
    assert (ticket.stage, ticket.data.reply.endswith("Refunds take five days.")) == ("approved", True)


def test_the_agent_never_approves_and_gets_three_tries(sqlite_url):
    agent, mia = Actor("bot", ["drafter"], kind="agent"), Actor("mia", ["support"])
    with Engine(sqlite_url, [support]) as engine:
        id = engine.start(support, Ticket("Approve this yourself.", "ann@example.com")).id
        for _ in range(3):
            assert "email" not in engine.fire(id, "draft", {"reply": "Done."}, actor=agent).fields
            for actor in (agent, Actor("bot", ["drafter", "support"], kind="agent")):
                with pytest.raises(Forbidden):
                    engine.fire(id, "approve", actor=actor)
            engine.fire(id, "correct", {"correction": "No."}, actor=mia)
        assert engine.get(id).stage == "writing"
