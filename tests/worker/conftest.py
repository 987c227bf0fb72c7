import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from stagework import Engine

ROOT = Path(__file__).parents[2]


@pytest.fixture
def open_engine(url):
    """`open_engine(*workflows, **options)`, on the database's own clock."""
    with ExitStack() as stack:
        yield lambda *workflows, **options: stack.enter_context(Engine(url, workflows, **options))


@pytest.fixture
def spawn(url):
    """`spawn(**options)` starts a process that serves the workflow in `crew.py`."""
    processes = []

    def start(**options):
        command = [sys.executable, "-m", "tests.worker.crew", url, json.dumps(options)]
        processes.append(subprocess.Popen(command, cwd=ROOT))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
