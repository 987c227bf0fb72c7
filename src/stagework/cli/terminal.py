"""All that the command line prints and asks. Text is never markup, and control characters are spelt out."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from stagework.errors import StageworkError

Part = str | tuple[str, str]  # text, or text and its style

# Control characters, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Declined(StageworkError):
    """The user was asked, or could not be, and nothing was changed."""

    code = "not-confirmed"


def safe(text: str) -> str:
    """Text that takes one line, and cannot drive the terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError


class _Screen(io.StringIO):
    """Passes a file's text on to a terminal."""

    def __init__(self, stdout: TextIO) -> None:
        super().__init__()
        self._stdout = stdout

    def write(self, text: str) -> int:
        return self._stdout.write("\n".join(map(safe, text.split("\n"))))


class Terminal:
    """Results go to stdout, as text or as one JSON value. Questions, progress and remarks go to stderr."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout = sys.stdout
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self._out = _Console(file=sys.stdout, quiet=as_json, soft_wrap=True)
        self._err = _Console(file=sys.stderr, soft_wrap=True)
        self.interactive = not as_json and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    def say(self, *parts: Part) -> None:
        line = _text(parts)
        line.rstrip()
        self._out.print(line)

    def heading(self, title: str) -> None:
        self.say()
        self.say((title, "bold"))

    def remark(self, *parts: Part) -> None:
        self._err.print(_text(parts))

    def table(self, rows: Iterable[Sequence[Part]], header: Sequence[str] = (), indent: str = "") -> None:
        """Columns that line up. Nothing is cut or wrapped, so that an id can always be copied."""
        lines = [[_text([cell]) for cell in row] for row in ([[(name, "dim") for name in header]] if header else [])]
        lines += [[_text([cell]) for cell in row] for row in rows]
        widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*lines, strict=True)]
        for cells in lines:
            line = Text(indent)
            for cell, width in zip(cells, widths, strict=True):
                line.append(cell).append(" " * (width + 2 - cell_len(cell.plain) if width else 0))
            line.rstrip()
            self._out.print(line)

    def section(self, title: str, rows: Iterable[Sequence[Part]], header: Sequence[str] = (), empty: str = "") -> None:
        """A table under a heading. Without rows it is left out, unless `empty` has words for that."""
        if rows := list(rows):
            self.heading(title)
            self.table(rows, header, indent="  ")
        elif empty:
            self.heading(title)
            self.say((f"  {empty}", "dim"))

    def result(self, value: Any, *parts: Part) -> None:
        """What a script gets, and the line that a person gets instead."""
        if self.as_json:
            self.stdout.write(json.dumps(value, indent=2) + "\n")
        elif parts:
            self.say(*parts)

    def results(self, values: Iterable[Any]) -> None:
        """What a script gets, as a JSON array that is written as it comes."""
        if not self.as_json:
            return
        lead = "[\n"
        for value in values:
            self.stdout.write(lead + json.dumps(value))
            lead = ",\n"
        self.stdout.write("[]\n" if lead == "[\n" else "\n]\n")

    def data_stream(self) -> TextIO:
        """Stdout, for the text of a file: that is UTF-8, whatever the locale."""
        if self.stdout.isatty():
            return _Screen(self.stdout)
        if isinstance(self.stdout, io.TextIOWrapper):
            self.stdout.reconfigure(encoding="utf-8")
        return self.stdout

    def ask(self, question: str, default: str = "") -> str:
        """Ask a question, and return the answer. Raises `EOFError` on Ctrl-D."""
        prompt = safe(f"{question} [{default}]: " if default else f"{question}: ")
        if not self._out.is_terminal:
            self._err.print(Text(prompt), end="")
            return input().strip() or default
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` its line editing)
        return input(prompt).strip() or default

    def confirm(self, plan: str, yes: bool) -> None:
        """Raise `Declined` unless the user agrees. `plan` completes "This will …"."""
        if yes:
            return
        if not self.interactive:
            raise Declined(f"This would {plan}. Nothing has changed: to go ahead without a terminal, add --yes.")
        if self.ask(f"This will {plan}. Go ahead? (y/N)").lower() not in ("y", "yes"):
            raise Declined("Nothing has changed.")

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[int, int], None]]:
        """Gives `update(done, total)`; a total of 0 is unknown. The bar shows only on a terminal."""
        if not self._err.is_terminal:
            yield lambda done, total: None
            return
        from rich.progress import Progress

        with Progress(console=self._err, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total or None)


def _text(parts: Iterable[Part]) -> Text:
    return Text.assemble(*(safe(part) if isinstance(part, str) else (safe(part[0]), part[1]) for part in parts))
