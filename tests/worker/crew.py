"""A worker, or a supervisor of several, as a process of its own. Its handler talks to the test through files."""

import json
import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stagework import Engine, Stage, Worker, Workflow
from stagework.worker import supervise


@dataclass
class Errand:
    folder: str = ""  # if given, the handler signs in there, and waits for a file named `go` or `go-<pid>`
    poison: bool = False
    pid: int | None = None


def run_errand(errand: Errand) -> None:
    if errand.poison:
        os._exit(1)
    if errand.folder:
        folder = Path(errand.folder)
        (folder / f"began-{os.getpid()}").touch()
        while not ((folder / "go").exists() or (folder / f"go-{os.getpid()}").exists()):
            time.sleep(0.01)
    errand.pid = os.getpid()


errands = Workflow(
    "errands",
    data=Errand,
    stages=[Stage("run", run=run_errand, on_success="done", on_error="failed"), Stage("done"), Stage("failed")],
)


def began(folder):
    """The processes in which the handler has begun."""
    return {int(path.name.removeprefix("began-")) for path in folder.glob("began-*")}


def make_worker(url, options):
    return Worker(Engine(url, [errands]), **options)


if __name__ == "__main__":
    options = json.loads(sys.argv[2])
    if processes := options.pop("processes", None):
        supervise(partial(make_worker, sys.argv[1], options), processes)
    else:
        make_worker(sys.argv[1], options).run()
