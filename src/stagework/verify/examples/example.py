"""`Example`: a run that shows a fault."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from stagework.definition import Workflow
from stagework.diagrams import Direction, Format, Trail, diagram
from stagework.engine.views import Instance
from stagework.verify.examples.pytest_source import module_source, source_of_test
from stagework.verify.examples.replay import Replay
from stagework.verify.examples.values import Script

Fault = Literal["stuck", "broken"]


def play(script: Script, workflows: list[Workflow[Any]], url: Any = "sqlite://") -> tuple[Replay, Instance[Any] | None]:
    """The replay, which is closed, and the instance as it left it."""
    with Replay(workflows[0], url, children=workflows[1:], roles=script.roles, begins=script.begins) as replay:
        for method, args, keywords in script.calls:
            getattr(replay, method)(*args, **keywords)
        return replay, replay.instance


@dataclass(frozen=True)
class Example:
    """A run that shows a fault. It has been played on a real engine, and `steps` tells what that did."""

    fault: Fault
    name: str  # of the stage in which it is stuck, or of the rule that it would break
    steps: list[str]
    _trail: Trail = field(repr=False)
    _script: Script = field(repr=False)
    _workflows: list[Workflow[Any]] = field(repr=False)

    @property
    def stages(self) -> list[str]:
        """The stages that the run goes through, in order."""
        return [stage for _, stage, _ in self._trail.moves]

    def __str__(self) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1))

    def replay(self, url: Any = "sqlite://") -> Instance[Any] | None:
        """Play it on a real engine, with stubs for the handlers, and return the instance as that leaves it.

        A call that a rule refuses changes nothing. If that is the start, there is no instance.
        """
        return play(self._script, self._workflows, url)[1]

    def diagram(self, format: Format = "mermaid", *, direction: Direction = "down") -> str:
        """The workflow's diagram, with this run drawn on it."""
        return diagram(self._workflows[0].graph, format, direction=direction, trail=self._trail)

    def to_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "stages": self.stages}


def as_pytest(examples: Iterable[Example], *files: str) -> str:
    """The source of a module with one test for each example, which fails for as long as the workflow has its fault.

    `files` hold the workflows, and are given as on the command line: `flows.py`, `claim.yaml` or `app.flows`.
    """
    tests = [source_of_test(one._workflows[0].name, one.fault, one.name, one.steps, one._script) for one in examples]
    return module_source(tests, files)
