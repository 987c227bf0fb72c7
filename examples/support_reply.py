"""An agent drafts a reply. A person approves it or corrects it, and the agent tries again.

Try it: python examples/support_reply.py. It needs the mcp extra, and no network: a stub stands in for the model.
"""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

from stagework import Action, Actor, Engine, F, Field, Route, Stage, Timeout, Var, Workflow


@dataclass
class Ticket:
    question: str
    email: str
    reply: str | None = None
    correction: str | None = None
    drafts: int = 0


# A customer's question can talk a model into anything, so the limits are in the workflow and not in a prompt:
# the agent cannot approve, never sees the address, and gets three tries.
support = Workflow(
    "support",
    data=Ticket,
    fields=[Field("email", visible=["support"])],
    stages=[
        Stage(
            "drafting",
            roles="drafter",
            actions=[Action("draft", to="review", accept="reply", require="reply", set={"drafts": F.drafts + 1})],
            timers=[Timeout("no-draft", after="1h", to="writing")],
        ),
        Stage(
            "review",
            roles="support",
            actions=[
                Action("approve", to="approved", exclude=Var.acted.draft),
                Action(
                    "correct",
                    to=[Route("drafting", when=F.drafts < 3), Route("writing")],
                    accept="correction",
                    require="correction",
                ),
            ],
        ),
        Stage("writing", roles="support", actions=[Action("write", to="approved", accept="reply", require="reply")]),
        Stage("approved"),
    ],
)


def write_reply(question: str, correction: str | None) -> str:
    """Your model goes here."""
    return f"Thank you for asking: {question} {correction or 'We will look into it.'}"


async def draft_replies(agent: Client) -> None:
    """One pass over the first page of the agent's inbox."""
    inbox = await agent.call_tool("inbox", {"workflow": "support"})
    if inbox.is_error:
        raise RuntimeError(inbox.structured_content["detail"])
    for task in inbox.structured_content["items"]:
        ticket = task["instance"]
        reply = write_reply(ticket["fields"]["question"], ticket["fields"].get("correction"))
        # With the etag, the draft counts only if the ticket is still as the model read it.
        arguments = {"id": ticket["id"], "etag": ticket["etag"], "params": {"reply": reply}}
        result = await agent.call_tool("support_draft", arguments)
        if result.is_error:
            print(f"The draft was refused: {result.structured_content['detail']!r}")


async def main(database: Path) -> None:
    mia = Actor("mia", roles=["support"])
    command = ["-m", "stagework", "mcp", __file__, "--db", str(database), "--as", "drafter", "--role", "drafter"]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    with Engine(f"sqlite:///{database}", [support]) as engine:
        ticket = engine.start(support, Ticket("Where is my refund?", "ann@example.com"))
        async with Client(server) as agent:
            await draft_replies(agent)
            seen = engine.get(ticket, actor=mia)
            print(f"First draft: {seen.data.reply!r}")
            engine.fire(seen, "correct", {"correction": "Refunds take five days."}, actor=mia)

            await draft_replies(agent)
            seen = engine.get(ticket, actor=mia)
            print(f"Second draft: {seen.data.reply!r}")
            engine.fire(seen, "approve", actor=mia)  # `seen`, so that she approves the words that she read
        for event in engine.history(ticket)[1:]:
            print(f"{event.actor.id} ({event.actor.kind}): {event.name} -> {event.to_stage}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder) / "support.db"))
