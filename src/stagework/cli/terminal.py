"""All that the command line prints and asks. Text is never markup, and control characters are spelt out."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import click
from rich.cells import cell_len

from stagework.errors import StageworkError

Part = str | tuple[str, str]  # text, or text and its style

# Control characters, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_IN_ASCII = str.maketrans({"→": "->", "…": "...", "“": '"', "”": '"'})  # the marks in our own texts


class Declined(StageworkError):
    """The user was asked, or could not be, and nothing was changed."""

    code = "not-confirmed"


def safe(text: str) -> str:
    """Text that takes one line, and cannot drive the terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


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
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # closed, as by `2>&-` or a service manager
                setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        self.stdout = sys.stdout
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self.interactive = not as_json and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    def say(self, *parts: Part) -> None:
        if not self.as_json:
            _print(self.stdout, parts)

    def heading(self, title: str) -> None:
        self.say()
        self.say((title, "bold"))

    def remark(self, *parts: Part) -> None:
        _print(sys.stderr, parts)

    def table(self, rows: Iterable[Sequence[Part]], header: Sequence[str] = (), indent: str = "") -> None:
        """Columns that line up. Nothing is cut or wrapped, so that an id can always be copied."""
        lines = [[(name, "dim") for name in header], *rows] if header else list(rows)
        lengths = [[cell_len(_encodable(_plain(cell), self.stdout)) for cell in cells] for cells in lines]
        widths = [max(column) for column in zip(*lengths, strict=True)]
        for cells, own in zip(lines, lengths, strict=True):
            gaps = [" " * (width + 2 - length if width else 0) for width, length in zip(widths, own, strict=True)]
            self.say(indent, *chain.from_iterable(zip(cells, gaps, strict=True)))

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
        if not self.stdout.isatty():
            click.echo(prompt, sys.stderr, nl=False)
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
        if not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console  # only now, since it is slow to import
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total or None)


def _has_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return bool(os.environ.get("FORCE_COLOR")) or stream.isatty()


def _plain(part: Part) -> str:
    return safe(part if isinstance(part, str) else part[0])


def _styled(part: Part) -> str:
    """A style is some of `bold`, `dim` and a colour."""
    if isinstance(part, str) or not all(part):
        return _plain(part)
    words = part[1].split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    return click.style(_plain(part), fg=colour, bold="bold" in words or None, dim="dim" in words or None)


def _print(stream: TextIO, parts: Iterable[Part]) -> None:
    has_colour = _has_colour(stream)
    texts = map(_styled if has_colour else _plain, parts)
    click.echo("".join(_encodable(text, stream) for text in texts).rstrip(), stream, color=has_colour)


def _encodable(text: str, stream: TextIO) -> str:
    """The text as the stream can write it. On Windows a pipe or a file has no arrow."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text
