"""What an editor shows of the engine, through Jedi and `help()`. mypy checks user_code.py."""

import inspect

import jedi
import pytest

from stagework import AsyncEngine, Engine
from stagework.bound import BoundAction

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


def public(cls):
    return {name: method for name, method in vars(cls).items() if not name.startswith("_")}


def test_both_engines_have_the_same_documented_calls():
    blocking, awaited = public(Engine), public(AsyncEngine)
    assert blocking.keys() == awaited.keys()
    for name, method in blocking.items():
        assert method.__doc__ and method.__doc__ == awaited[name].__doc__, name
        assert inspect.signature(method).parameters == inspect.signature(awaited[name]).parameters, name
        assert "runtime" not in inspect.signature(method).parameters, name


def test_a_bound_action_declares_the_parameters_of_fire():
    fire = inspect.signature(Engine.fire).parameters
    declared = inspect.signature(BoundAction.__call__).parameters
    assert list(declared.values()) == [fire[name] for name in fire if name not in ("action", "workflow")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("engine.fi", "fire"),
        ("engine.bind(claims).sta", "start_many"),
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
def test_a_call_shows_its_signature(engine):
    [signature] = at(f"{engine}.fire(").get_signatures()
    assert [one.name for one in signature.params[:3]] == ["instance", "action", "params"]


@pytest.mark.parametrize("engine", ["engine", "awaited"])
def test_going_to_a_method_leads_to_the_line_that_names_its_call(engine):
    [definition] = at(f"{engine}.fire").goto()
    assert "(acting.fire)" in definition.get_line_code()
