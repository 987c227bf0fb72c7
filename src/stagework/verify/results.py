"""What `verify` returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stagework.verify.examples.example import Example

Verdict = Literal["proved", "refuted", "unknown"]


@dataclass
class Verification:
    """The answers about one workflow. It is proved if all four dicts are empty."""

    workflow: str
    version: str
    stuck: dict[str, Example] = field(default_factory=dict)  # by stage
    dead: dict[str, str] = field(default_factory=dict)  # by "stage.name", the reason
    broken: dict[str, Example] = field(default_factory=dict)  # by rule
    unknown: dict[str, str] = field(default_factory=dict)  # by question, the reason
    rules: list[str] = field(default_factory=list)  # the names of all that were checked
    assumptions: list[str] = field(default_factory=list)  # what the answers take for granted
    situations: int = 0  # that the search looked at
    seconds: float = 0.0

    @property
    def verdict(self) -> Verdict:
        return "refuted" if self.stuck or self.dead or self.broken else "unknown" if self.unknown else "proved"

    @property
    def examples(self) -> list[Example]:
        return [*self.broken.values(), *self.stuck.values()]

    def to_dict(self) -> dict[str, Any]:
        examples = {"stuck": self.stuck, "broken": self.broken}
        told = {fault: {name: one.to_dict() for name, one in found.items()} for fault, found in examples.items()}
        return {"verdict": self.verdict, **vars(self), **told}
