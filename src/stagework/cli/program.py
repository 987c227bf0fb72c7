"""Finds the command in the arguments, and imports only that one: the list of commands needs no engine."""

import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand

from stagework.cli.failures import ExitCode, UsageError, report
from stagework.cli.options import flattened
from stagework.cli.terminal import Terminal

# Click's UsageError. Older versions of typer import Click and newer ones contain it, and neither exports this class.
_ParserError: Any = typer.BadParameter.__base__

ABOUT = "Business processes that mix code, people and deadlines. To try a workflow: stagework run FILE"

# By heading: the command, its function in `commands/`, and its summary.
COMMANDS = {
    "Build": {
        "run": ("run:run", "Take one instance through a workflow, acting at a prompt."),
        "check": ("definitions:check", "List a workflow's problems, and what a deploy would break."),
        "verify": ("proving:verify", "Prove that no instance gets stuck, and that no run breaks a rule."),
        "diagram": ("definitions:diagram", "Draw a workflow as Mermaid, DOT or SVG."),
    },
    "Act": {
        "start": ("start:start", "Start an instance, or one for each row of a file."),
        "fire": ("acting:fire", "Perform an action now."),
        "send": ("acting:send", "Perform an action as soon as a stage offers it."),
        "edit": ("acting:edit", "Change an instance's fields."),
        "comment": ("acting:comment", "Add a comment to an instance's history."),
        "claim": ("acting:claim", "Take a task."),
        "release": ("acting:release", "Give a task back."),
        "assign": ("acting:assign", "Hand a task to someone."),
        "delegate": ("people:delegate", "Name someone's stand-in, show them, or end it."),
    },
    "Look": {
        "show": ("reading:show", "Show an instance: its fields, what it waits for and its timeline."),
        "download": ("files:download", "Save one of an instance's files."),
        "list": ("reading:list_instances", "List instances."),
        "inbox": ("reading:inbox", "List someone's tasks, soonest deadline first."),
        "people": ("people:people", "List or search the directory."),
        "feed": ("following:feed", "List the events of all instances, or follow them."),
        "wait": ("following:wait", "Wait until an instance reaches a stage."),
        "report": ("reporting:report", "Show how many started and finished, how long they took, and where."),
        "schedules": ("schedules:schedules", "List the schedules, with their state."),
        "status": ("status:status", "Show the workers, the backlog and the incidents."),
    },
    "Repair": {
        "retry": ("repairing:retry", "Try again after an incident."),
        "abort": ("repairing:abort", "End instances where they stand."),
        "move": ("repairing:move", "Put instances in any stage."),
        "undo": ("repairing:undo", "Reverse the latest undoable action."),
        "reset-activity": ("repairing:reset_activity", "Open an activity again, or skip it."),
        "refresh": ("repairing:refresh", "Evaluate triggers and transitions again."),
        "complete-effect": ("repairing:complete_effect", "Finish a pending effect from outside."),
        "retry-subscription": ("following:retry_subscription", "Try a failing subscription again now."),
    },
    "Operate": {
        "worker": ("services:worker", "Run handlers and timers, until stopped."),
        "serve": ("services:serve", "Run the HTTP API, the console and a worker."),
        "mcp": ("agents:mcp", "Give an AI agent its tasks as MCP tools, over stdio."),
        "migrate": ("upkeep:migrate", "Move running instances to the version in FILE."),
        "export": ("upkeep:export", "Write instances and their history as JSON Lines, CSV or XES."),
        "prune": ("upkeep:prune", "Delete instances that finished long ago."),
        "erase": ("upkeep:erase", "Delete one instance, with its history and its descendants."),
        "pause-schedule": ("schedules:pause_schedule", "Have a schedule start nothing until it is resumed."),
        "resume-schedule": ("schedules:resume_schedule", "Have a schedule go on from now."),
        "drop-schedule": ("schedules:drop_schedule", "Forget a schedule whose workflow has left the code."),
        "run-schedule": ("schedules:run_schedule", "Start an instance of a schedule now."),
        "drop-subscription": ("following:drop_subscription", "Forget a subscription that has left the code."),
        "db upgrade": ("upkeep:upgrade", "Create or upgrade Stagework's tables."),
    },
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    terminal = Terminal(as_json="--json" in words)
    try:
        code = _run(words, terminal)
        terminal.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), terminal.stdout.fileno())
        return ExitCode.CLOSED_PIPE
    return int(code)


def _run(words: list[str], terminal: Terminal) -> int:
    words = _command_first(words) or ["--help"]
    try:
        with _loading():
            command = typer.main.get_command(_application(words, terminal))
            with command.make_context("stagework", words) as context:
                run = command.invoke(context)
        return run() or ExitCode.OK
    except typer.Exit as end:
        return end.exit_code
    except _ParserError as error:
        command_path = error.ctx.command_path if error.ctx else "stagework"
        usage = UsageError(f"{error.format_message()}\nSee `{command_path} --help`.")
        if getattr(error, "option_name", None) in ("--param", "--params"):
            usage.hint = "On the command line, a value is written as NAME=VALUE."
        return report(usage, terminal)
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        return report(error, terminal)


@contextmanager
def _loading() -> Iterator[None]:
    """Our modules and our libraries' last as long as the process. Searching them for garbage, as they are imported and
    again at the exit, would take a quarter of a command's time. FILE is loaded later, and is collected as usual.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _command_first(words: list[str]) -> list[str]:
    """FILE, `--db` and `--json` may come before the command too."""
    names = [name.split() for group in COMMANDS.values() for name in group]
    for at in range(len(words)):
        for name in names:
            if words[at : at + len(name)] == name and (
                not at or words[at - 1] not in ("--db", "--file", "-f", "--people")
            ):
                words = [*name, *words[:at], *words[at + len(name) :]]
                return _bare_db_as_live(words) if name == ["check"] else words
        if words[at].isalpha() and (not at or not words[at - 1].startswith("-")):
            break  # a misspelt command: a later word is no command, whatever it says
    return words


def _bare_db_as_live(words: list[str]) -> list[str]:
    """`check --db` needs no value: it then means the database that any other command would use."""
    return [
        "--live"
        if word == "--db" and (after.startswith("-") or after.endswith((".py", ".json", ".yaml", ".yml")))
        else word
        for word, after in zip(words, [*words[1:], "-"], strict=True)
    ]


def _application(words: list[str], terminal: Terminal) -> typer.Typer:
    paths = (path for commands in COMMANDS.values() for path in commands)
    chosen = next((path for path in paths if words[: len(path.split())] == path.split()), None)
    root = typer.Typer(
        help=ABOUT,
        add_completion=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
        rich_markup_mode=None if chosen else "rich",  # rich's panels suit the list of commands, but squeeze options
    )
    root.callback()(_root)
    groups = {"": root, "db": typer.Typer(help="Look after the database's tables: db upgrade.")}
    for heading, commands in COMMANDS.items():
        for path, (place, summary) in commands.items():
            group, _, name = path.rpartition(" ")
            if path == chosen:
                function = _loaded(place, terminal)
                groups[group].command(name, cls=_Command, help=f"{summary}\n\n{inspect.getdoc(function)}")(function)
            else:
                groups[group].command(name, help=summary, rich_help_panel=heading)(_listed)
    root.add_typer(groups["db"], name="db", rich_help_panel="Operate")
    return root


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """The arguments are one list to typer, so it would wrap their usage in brackets of its own."""
        return [*(one.metavar or "" for one in self.params if isinstance(one, TyperArgument)), "[OPTIONS]"]


def _loaded(place: str, terminal: Terminal) -> Callable[..., Any]:
    module, _, name = place.partition(":")
    function = getattr(import_module(f"stagework.cli.commands.{module}"), name)
    # What a handler prints must not end up among the JSON.
    return flattened(function, terminal, redirect_stdout(sys.stderr if terminal.as_json else sys.stdout))


def _listed() -> None:
    """Stands in the help for a command that was not chosen."""
    raise typer.BadParameter("Write the command first, as in `stagework run FILE`.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stagework {version('stagework')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    pass
