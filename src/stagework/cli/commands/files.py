"""Saving one of an instance's files."""

import shutil
from pathlib import Path
from typing import IO, Annotated

from stagework.cli.failures import UsageError
from stagework.cli.options import Option, WorkflowName, usage
from stagework.cli.session import Session
from stagework.engine.calls.files import find_and_open
from stagework.engines import blocking
from stagework.errors import InvalidInput


@usage("[FILE] INSTANCE FIELD")
def download(
    session: Session,
    workflow: WorkflowName = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="Where to write it, or - for the output. Default: its name."),
    ] = None,
) -> None:
    """FIELD is a field's name, or the sha256 of a file in a list or in the history."""
    name, field = session.arguments
    terminal = session.terminal
    if output == "-" and (terminal.as_json or terminal.stdout.isatty()):
        raise UsageError("A file's bytes do not go to a terminal, or with --json. Redirect them, or give a PATH.")
    file, stream = blocking(find_and_open)(session.engine, session.instance(name, workflow), field)
    with stream:
        if output == "-":
            return shutil.copyfileobj(stream, terminal.stdout.buffer)
        # An uploader chose the name, so it must neither replace a file nor make a hidden one.
        path = Path(output or file.name.lstrip("."))
        _save(stream, path, replacing=bool(output))
    terminal.result(file.to_value() | {"path": str(path)})
    return terminal.say(f"Saved {path}, {file.size:,} bytes.")


def _save(stream: IO[bytes], path: Path, replacing: bool) -> None:
    try:
        with path.open("wb" if replacing else "xb") as target:
            shutil.copyfileobj(stream, target)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}. Give another path with --output.") from None
