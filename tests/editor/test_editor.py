"""What an editor shows of the engine."""

import jedi
import pytest

from tests.editor.make_stub import STUB, stub

CODE = """
from dataclasses import dataclass
from stagework import Actor, AsyncEngine, Engine, Workflow

@dataclass
class Claim:
    amount: int

claims = Workflow("claims", data=Claim, stages=[])
engine, awaited = Engine("a.db", [claims]), AsyncEngine("a.db", [claims])

async def main():
    """


def at(line):
    return jedi.Script(CODE + line, environment=jedi.InterpreterEnvironment())


def test_the_stub_declares_the_calls_as_they_are():
    assert STUB.read_text(encoding="utf-8") == stub(), "Run `python -m tests.editor.make_stub`."


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("engine.fire('id', 'pay').", "stage"),
        ("engine.start(claims, Claim(1)).data.", "amount"),
        ("(await awaited.start(claims, Claim(1))).data.", "amount"),
        ("engine.inbox(Actor('mia'))[0].", "due_at"),
        ("engine.bind(claims).pay('id').", "stage"),
        ("engine.fire('id', 'pay', idem", "idempotency_key="),
        ("Actor('mia', ro", "roles="),
    ],
)
def test_it_completes(line, expected):
    assert expected in [one.name for one in at(line).complete()]


@pytest.mark.parametrize("engine", ["engine", "awaited"])
def test_a_call_shows_its_signature_and_docstring(engine):
    [signature] = at(f"{engine}.fire(").get_signatures()
    assert [one.name for one in signature.params[:3]] == ["instance", "action", "params"]
    assert signature.docstring(raw=True).startswith("Perform an action now.")
