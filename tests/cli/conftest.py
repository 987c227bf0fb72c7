"""`cli` runs the command line in this process, in an empty folder that holds the files of `flows/`."""

import gc
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from stagework.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str


class Keyboard(io.StringIO):
    def isatty(self):
        return True


class Cli:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, line, code=0, *, typed=None, stdin=b""):
        """`typed` is the lines that a person types at a terminal. Without it there is no terminal."""
        with self._monkeypatch.context() as patch:
            if typed is None:
                patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            else:
                patch.setattr(sys, "stdin", Keyboard("".join(f"{answer}\n" for answer in typed)))
                patch.setattr(sys.stderr, "isatty", lambda: True)
                patch.setenv("NO_COLOR", "1")
                patch.setenv("TERM", "dumb")
            result = Result(main(shlex.split(line)), *self._capsys.readouterr())
        assert result.code == code, result
        return result

    def json(self, line, code=0, **options):
        return json.loads(self(f"{line} --json", code, **options).out)

    def stages(self):
        return {one["key"]: one["stage"] for one in self.json("list")}


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    shutil.copytree(Path(__file__).parent / "flows", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(gc, "freeze", lambda: None)  # it would keep the garbage of earlier tests for good
    for name in ("STAGEWORK_DB", "STAGEWORK_FILE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    yield Cli(capsys, monkeypatch)
    for name, module in list(sys.modules.items()):
        if (vars(module).get("__file__") or "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def spawn(cli):
    """Starts the command line as a process, which is killed if the test leaves it running."""
    processes = []

    def start(line, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [sys.executable, "-m", "stagework", *shlex.split(line)]
        processes.append(subprocess.Popen(command, text=True, env=os.environ | {"TERM": "xterm"}, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
