"""The steps of a scripted run."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from stagework.cli.failures import UsageError
from stagework.cli.values import is_value
from stagework.cli.who import Who
from stagework.definition.graph import Graph
from stagework.errors import suggest


@dataclass
class Step:
    """An action to perform, as one `--do` gives it."""

    action: str
    values: list[str]
    activity: str | None
    who: Who

    @classmethod
    def of(cls, text: str, default: Who) -> "Step":
        options: dict[str, list[str]] = {"--as": [], "--role": [], "--activity": []}
        values = []
        try:
            action, *rest = shlex.split(text)
            while rest:
                word = rest.pop(0)
                option, equals, value = word.partition("=")
                if option in options:
                    options[option].append(value if equals else rest.pop(0))
                elif is_value(word) and not word.startswith("-"):
                    values.append(word)
                else:
                    raise ValueError(word)
        except (ValueError, IndexError):
            form = "ACTION [NAME=VALUE...] [--as NAME] [--role ROLE] [--activity NAME]"
            raise UsageError(f"--do takes '{form}', with quotes round a value that has spaces, not {text!r}.") from None
        name, activity = next(iter(options["--as"]), default.name), next(iter(options["--activity"]), None)
        who = Who(name, options["--role"]) if options["--as"] or options["--role"] else default
        return cls(action, values, activity, who)


def require_actions(graph: Graph, steps: list[Step], others: Iterable[Graph]) -> None:
    """A misspelt step is refused before anything starts. One may be meant for a branch, which is among `others`."""
    graphs = [graph, *others] if any(graph.all_branches()) else [graph]
    known = [action.name for one in graphs for action in one.all_actions()]
    for step in steps:
        if step.action not in known:
            raise UsageError(f"Workflow {graph.name!r} has no action {step.action!r}. {suggest(step.action, known)}")
