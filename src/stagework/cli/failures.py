"""Turns an error into a message, or into JSON, and an exit code."""

import site
import sysconfig
import traceback
from dataclasses import asdict
from enum import IntEnum
from pathlib import Path
from typing import Any

from stagework import errors
from stagework.cli.terminal import Declined, Terminal
from stagework.errors import Reason, StageworkError


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    DEFINITION = 3
    NOT_FOUND = 4
    REFUSED = 5
    CONFLICT = 6
    DATABASE = 7
    UNDECIDED = 8
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class UsageError(StageworkError):
    """The command was not written as it has to be."""

    code = "usage"
    hint: str | None = None


class LoadError(StageworkError):
    """FILE cannot be loaded. Its `__cause__`, if any, is what the user's code raised."""

    code = "cannot-load"


_EXIT_CODES: dict[ExitCode, tuple[type[Exception], ...]] = {
    ExitCode.INVALID: (UsageError, Declined, errors.InvalidInput),
    ExitCode.DEFINITION: (LoadError, errors.DefinitionError),
    ExitCode.NOT_FOUND: (errors.NotFound,),
    ExitCode.REFUSED: (
        errors.NotAvailable,
        errors.Forbidden,
        errors.Refused,
        errors.NoMatchingRoute,
        errors.GuardDenied,
    ),
    ExitCode.CONFLICT: (errors.Conflict,),
    ExitCode.DATABASE: (errors.StoreError,),
}

# How to follow, on the command line, a remedy that is written for Python. A reason has its own, in `core/reasons.py`.
_HINTS = {"missing-code": "name the FILE that has the code", "downgrade": "that is --downgrade"}


def report(error: BaseException, terminal: Terminal) -> ExitCode:
    """An error that is neither ours nor raised by the user's code is a bug, and keeps its traceback."""
    if isinstance(error, KeyboardInterrupt) or (isinstance(error, EOFError) and not users_frames(error)):
        terminal.remark()
        terminal.result({"error": {"code": "interrupted", "message": "Interrupted."}})
        return ExitCode.INTERRUPTED
    if isinstance(error, OSError) and not isinstance(error, StageworkError) and not users_frames(error):
        error = StageworkError(f"{error.filename or 'The system'}: {error.strerror or error}.", code="os-error")
    elif not isinstance(error, StageworkError) and not users_frames(error):
        raise error
    terminal.result({"error": described(error)})
    if not terminal.as_json:
        print_error(error, terminal)
    return exit_code(error)


def is_refusal(error: Exception) -> bool:
    """Whether an error concerns only the one call, so that a command can report it and go on."""
    return not isinstance(error, errors.StoreError) and (isinstance(error, StageworkError) or bool(users_frames(error)))


def hint_for(code: str, why: Reason | None) -> str | None:
    """What to do on the command line about an error with this code and reason."""
    from stagework.core import wording  # the core is slow to import, and `--help` does without it

    hint = _HINTS.get(code) or (why and wording.is_known(why) and wording.WORDINGS[why.code].cli)
    return f"On the command line, {hint}." if hint else None


def exit_code(error: BaseException) -> ExitCode:
    return next((code for code, kinds in _EXIT_CODES.items() if isinstance(error, kinds)), ExitCode.FAILED)


def described(error: BaseException) -> dict[str, Any]:
    """An error as JSON values, without the parts that it does not have."""
    from stagework.core import wording  # as in `hint_for`

    message = error.message if isinstance(error, StageworkError) else f"{type(error).__name__}: {error}"
    parts: dict[str, Any] = {"code": "handler-failed", "message": message}
    if isinstance(error, StageworkError):
        parts |= {name: getattr(error, name, None) for name in ("code", "instance", "stage", "fields")}
        parts["problems"] = [asdict(problem) for problem in getattr(error, "problems", ())]
        why = wording.reason_of(error)
        parts["why"] = why and {"code": why.code, "params": why.params}
        parts["hint"] = error.hint if isinstance(error, UsageError) and error.hint else hint_for(error.code, why)
    if not isinstance(error, StageworkError) or isinstance(error, LoadError | errors.DefinitionError):
        parts["traceback"] = "".join(traceback.format_list(users_frames(error)))
    return {name: part for name, part in parts.items() if part}


def print_error(error: BaseException, terminal: Terminal, hint: bool = True) -> None:
    parts = described(error)
    first, *rest = (str(error) if isinstance(error, StageworkError) else parts["message"]).split("\n")
    terminal.remark(("Error: ", "bold red"), first)
    for line in rest:
        terminal.remark("  ", line)
    for line in parts.get("traceback", "").splitlines():
        terminal.remark((line, "dim"))
    if hint and "hint" in parts:
        terminal.remark((parts["hint"], "dim"))


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The last steps of a traceback that are in neither Python, an installed package nor Stagework."""
    source = error.__cause__ if isinstance(error, LoadError) and error.__cause__ else error
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    others = ("<", str(Path(errors.__file__).parent), *folders)
    frames = [frame for frame in traceback.extract_tb(source.__traceback__) if not frame.filename.startswith(others)]
    if isinstance(source, SyntaxError) and source.filename:
        frames.append(traceback.FrameSummary(source.filename, source.lineno, "<module>"))
    return frames[-8:]
