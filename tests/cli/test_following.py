"""The feed, `wait` and subscriptions on the command line."""

import json
from pathlib import Path

APP = """
from stagework import Action, Engine, Stage, Subscription, Workflow

note = Workflow("note", stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")])
engine = Engine("app.db", [note], subscriptions=[Subscription("broken", run=lambda event: 1 / 0)])
"""


def test_the_feed_wait_and_subscriptions(cli, spawn):
    Path("app.py").write_text(APP)
    id = cli.json("start app.py --key k")["id"]
    [first] = cli.json("feed app.py")
    assert first["instance"] == id and first["cursor"] in cli("feed app.py").out
    assert cli.json("wait app.py k")["stage"] == "open"
    assert cli.json("wait app.py k closed --timeout 0s", 1)["error"]["code"] == "timed-out"
    follower = spawn(f"feed app.py --follow --json -n 1 --after {first['cursor']}")
    cli("fire app.py k close")
    assert json.loads(follower.communicate(timeout=60)[0])["name"] == "close"

    cli("worker app.py --once")
    assert "ZeroDivisionError" in cli("status app.py --strict", 1).out
    assert cli.json("prune app.py --older-than 0s --yes")["deleted"] == 0
    cli("retry-subscription app.py broken --skip")
    assert cli.json("status app.py")["subscriptions"][0]["failures"] == 0
    cli("drop-subscription --db app.db broken --yes")
    assert cli.json("prune --db app.db --older-than 0s --yes")["deleted"] == 1
