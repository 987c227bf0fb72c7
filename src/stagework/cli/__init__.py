"""The `stagework` command. `program` picks one command from `commands/`; the other modules are what they share."""

from typing import TYPE_CHECKING, Any

from stagework.cli.program import main

if TYPE_CHECKING:
    from stagework.definition import Workflow

__all__ = ["load_workflows", "main"]


def load_workflows(*files: str) -> "dict[str, Workflow[Any]]":
    """The workflows in these files or modules, by name, as a command finds them."""
    from stagework.cli.source import Source  # late, so that `stagework --help` stays quick

    source = Source()
    for file in files:
        source.add(file)
    return source.workflows
