"""`stagework mcp`, called by the SDK's client over stdio."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

NOISY = """
from stagework import Action, Stage, Workflow

print("Loading")
close = Action("close", to="done", run=lambda data, context: print("Closing", flush=True))
chore = Workflow("chore", stages=[Stage("open", roles="helper", actions=[close]), Stage("done")])
"""


def test_an_agent_works_in_one_tenant_whatever_the_code_prints(cli):
    Path("chores.py").write_text(NOISY)
    for tenant in ("acme", "globex"):
        cli(f"start chores.py --tenant {tenant} --key {tenant}")
    arguments = ["-m", "stagework", "mcp", "chores.py", "--as", "bot", "--role", "helper", "--tenant", "acme"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    stray = []

    async def note(message):
        stray.append(message)

    async def story():
        async with Client(server, message_handler=note) as agent:
            assert "abort" not in [tool.name for tool in (await agent.list_tools()).tools]
            [task] = (await agent.call_tool("inbox")).structured_content["items"]
            seen = {name: task["instance"][name] for name in ("id", "etag")}
            assert not (await agent.call_tool("chore_close", seen)).is_error

    asyncio.run(story())
    assert (cli.stages(), stray) == ({"acme": "done", "globex": "open"}, [])


@pytest.mark.parametrize("options", ["", "--system", "--as bot --json"])
def test_it_needs_an_actor_and_the_output_to_itself(cli, options):
    cli(f"mcp posts.yaml {options}", code=2)
