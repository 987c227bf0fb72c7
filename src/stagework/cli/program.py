"""Finds the command in the arguments, and imports only that one: the list of commands needs no engine."""

import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from itertools import pairwise

import click

from stagework.cli.failures import ExitCode, UsageError, report
from stagework.cli.options import CommandParser
from stagework.cli.terminal import Terminal
from stagework.errors import InvalidInput, suggest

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
_NAMES = [name for group in COMMANDS.values() for name in group]
_TAKE_A_VALUE = ("--db", "--file", "-f", "--people", "--tenant")  # of the options that every command has
_UNDECODED = re.compile("[\udc80-\udcff]")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    terminal = Terminal(as_json="--json" in words)
    try:
        code = _run(words, terminal)
        terminal.stdout.flush()
    except OSError as error:  # `_run` has reported any other, so it is the output that cannot be written
        # Python flushes stdout once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), terminal.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return ExitCode.CLOSED_PIPE
        return report(error, Terminal(as_json=False))
    return int(code)


def _run(words: list[str], terminal: Terminal) -> int:
    words = _command_first(words)
    try:
        for commands in COMMANDS.values():
            for name, (place, summary) in commands.items():
                if words[: len(name.split())] == name.split():
                    return _run_command(name, place, summary, words[len(name.split()) :], terminal)
        return _run_without_command(words, terminal)
    except click.exceptions.Exit as end:
        return end.exit_code
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, InvalidInput) and (word := next(filter(_UNDECODED.search, words), None)):
            # Not refused beforehand, since a path may be any bytes.
            error.message += (
                f"\nThe argument {os.fsencode(word[:60])!r} is not {sys.getfilesystemencoding()} text. "
                "Set the terminal and the locale to UTF-8."
            )
        return report(error, terminal)


def _run_command(name: str, place: str, summary: str, words: list[str], terminal: Terminal) -> int:
    module, _, function = place.partition(":")
    with _loading():
        parser = CommandParser(getattr(import_module(f"stagework.cli.commands.{module}"), function), summary)
    try:
        context = parser.make_context(f"stagework {name}", words)
    except click.UsageError as error:
        usage = UsageError(f"{error.format_message()}\nSee `stagework {name} --help`.")
        if getattr(error, "option_name", None) in ("--param", "--params"):
            usage.hint = "On the command line, a value is written as NAME=VALUE."
        raise usage from None
    with redirect_stdout(sys.stderr if terminal.as_json else sys.stdout):  # what a handler prints is not JSON
        return parser.run(context, terminal) or ExitCode.OK


def _run_without_command(words: list[str], terminal: Terminal) -> int:
    typed = [word for before, word in pairwise(["", *words]) if before not in _TAKE_A_VALUE and _may_be_command(word)]
    wants_help = not words or not {"--help", "-h"}.isdisjoint(words)
    if typed == ["db"] and wants_help:
        return _run(["db", "upgrade", "--help"], terminal)
    if typed:
        remedy = "Write `db upgrade`, and then any options." if typed[0] == "db" else suggest(typed[0], _NAMES)
        raise UsageError(f"There is no command {typed[0][:60]!r}. {remedy}\nSee `stagework --help`.")
    if "--version" in words:
        from importlib.metadata import version

        installed = version("stagework")
        terminal.result({"version": installed}, f"stagework {installed}")
    elif wants_help and not terminal.as_json:
        _list_commands(terminal)
    else:
        raise UsageError("Name a command, as in `stagework run FILE`.\nSee `stagework --help`.")
    return ExitCode.OK


def _may_be_command(word: str) -> bool:
    return word.replace("-", "").replace("_", "").isalpha() and word[0] != "-"


def _list_commands(terminal: Terminal) -> None:
    terminal.say("Usage: stagework COMMAND [ARGUMENTS] [OPTIONS]")
    terminal.say()
    terminal.say(ABOUT)
    width = max(map(len, _NAMES))
    for heading, group in COMMANDS.items():
        terminal.heading(heading)
        for name, (_, summary) in group.items():
            terminal.say("  ", (name.ljust(width), "cyan"), "  ", summary)
    terminal.say()
    terminal.say("`stagework COMMAND --help` lists a command's options, and `stagework --version` gives the version.")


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
    """FILE and the options of every command may come before the command too."""
    for at in range(len(words)):
        for name in map(str.split, _NAMES):
            if words[at : at + len(name)] == name and (not at or words[at - 1] not in _TAKE_A_VALUE):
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
