"""The `stagework` command. `program` picks one command from `commands/`; the other modules are what they share."""

from stagework.cli.program import main

__all__ = ["main"]
