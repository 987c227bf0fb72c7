"""What only a real process shows: signals, pipes, a terminal, and what is imported."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from itertools import takewhile

import httpx

from tests.support.fronts import eventually


def test_the_list_of_commands_loads_no_engine():
    program = "import sys; from stagework.cli import main; main([]); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "complete-effect" in out
    assert not {"pydantic", "stagework.definition", "stagework.engine"} & set(out.split())


def test_a_command_on_an_instance_loads_no_library_that_it_does_without(cli):
    cli("start loans.py name=Ada --key ada --db own.db")
    program = "import sys; from stagework.cli import main; main('show ada --db own.db'.split()); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "Ada" in out
    assert not {"pydantic", "rich.console", "urllib.request", "starlette", "psycopg"} & set(out.split())


def test_worker_processes_load_the_file_and_stop_cleanly(cli, spawn):
    cli("start loans.py name=Ada --key ada")
    cli("start posts.yaml --key post")
    worker = spawn("worker loans.py posts.yaml --processes 2 --concurrency 3 --lease 20 --workflow loans")
    eventually(lambda: len(cli.json("status")["workers"]) == 2 and cli.stages()["ada"] == "review", seconds=60)
    workers = cli.json("status")["workers"]
    assert [(one["concurrency"], one["workflows"]) for one in workers] == [(3, ["loans"])] * 2
    assert cli.json("show ada")["fields"]["scored_by"] in [one["pid"] for one in workers]
    worker.send_signal(signal.SIGTERM)
    assert "Traceback" not in worker.communicate(timeout=60)[1]
    assert worker.returncode == 0
    assert cli.json("status")["workers"] == []


def test_serve_runs_the_api_and_a_worker(cli, spawn):
    cli("start loans.py name=Ada --key ada")
    server = spawn("serve loans.py --port 0 --json")
    link = json.loads("".join(takewhile("}\n".__ne__, server.stdout)) + "}")
    with httpx.Client(base_url=link["url"], trust_env=False) as client:
        assert client.get("/api/instances").status_code == 401
        assert "Ada" in client.get("/api/instances", headers={"Authorization": f"Bearer {link['token']}"}).text
    eventually(lambda: cli.stages() == {"ada": "review"})
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=60) == 0


def test_a_closed_pipe_ends_it_quietly(cli, spawn):
    cli("start posts.yaml")
    reader, writer = os.pipe()
    os.close(reader)
    processes = [spawn(line, stdout=writer) for line in ("list", "export")]
    os.close(writer)
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 141)] * 2


def test_a_person_at_a_real_terminal(cli, spawn):
    ours, theirs = pty.openpty()
    process = spawn("run loans.py --key ada", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def see(text):
        screen = b""
        while text.encode() not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096)

    for question, answer in (("Name (", "Zoë"), ("Choose: ", "extend"), ("By (", "3"), ("Choose: ", "w")):
        see(question)
        os.write(ours, f"{answer}\n".encode())
    see("Ctrl-C stops waiting")
    process.send_signal(signal.SIGINT)
    see("Choose: ")
    eventually(lambda: process.send_signal(signal.SIGINT) or select.select([ours], [], [], 1)[0])
    see("To go on: stagework run loans.py --resume")
    assert process.wait(timeout=60) == 130
    os.close(ours)
    fields = cli.json("show ada")["fields"]
    assert (fields["name"], fields["months"]) == ("Zoë", 15)


TELLING = """
from stagework import Action, Actor, Engine, Notify, Stage, Workflow

def tell(notice):
    with open("told", "a") as file:
        print(notice.kind, notice.to.id, file=file)

review = Workflow("review", stages=[Stage("open", roles="clerk", actions=[Action("end", to="done")]), Stage("done")])
engine = Engine("sqlite:///review.db", [review], people=[Actor("ann"), Actor("dan", ["clerk"])], notify=Notify(tell))
"""


def test_worker_processes_send_the_notices_of_the_files_engine(cli, spawn, tmp_path):
    (tmp_path / "telling.py").write_text(TELLING)
    (told := tmp_path / "told").touch()
    cli("start telling.py --key one --as ann")
    worker = spawn("worker telling.py --processes 2")
    eventually(lambda: told.read_text() == "task dan\n", seconds=60)
    cli("fire telling.py one end --as dan")
    eventually(lambda: told.read_text() == "task dan\nfinished ann\n")
    worker.send_signal(signal.SIGTERM)
    assert "Traceback" not in worker.communicate(timeout=60)[1]
    cli("start telling.py --as ann")
    cli("worker telling.py --once")
    assert told.read_text() == "task dan\nfinished ann\ntask dan\n"
