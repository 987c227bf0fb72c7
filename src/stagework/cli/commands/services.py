"""The commands that run until they are stopped."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from stagework.cli.failures import UsageError
from stagework.cli.options import Option, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Terminal, safe
from stagework.cli.values import split_names
from stagework.engine.calls.arguments import duration
from stagework.values.durations import counted
from stagework.worker import Worker, collect_less_often, supervise

Concurrency = Annotated[int, Option("--concurrency", "-c", min=1, metavar="N", help="Handlers at once, in a process.")]


@usage("FILE [WORKFLOW...]")
def worker(
    session: Session,
    workflows: Annotated[
        list[str] | None, Option("--workflow", "--workflows", "-w", metavar="NAME", help="Serve only these.")
    ] = None,
    processes: Annotated[int, Option("--processes", "-p", min=1, metavar="N", help="Keep this many running.")] = 1,
    concurrency: Concurrency = 16,
    lease: Annotated[str, Option(metavar="DURATION", help="How soon a dead worker's jobs are taken over.")] = "30s",
    grace: Annotated[str, Option(metavar="DURATION", help="How long handlers get to finish, on stopping.")] = "25s",
    once: Annotated[bool, Option("--once", help="Do all the work that is due, one job at a time, and exit.")] = False,
) -> None:
    """SIGTERM or Ctrl-C lets the running handlers finish, and a second one stops it at once."""
    names = split_names([*session.arguments, *(workflows or ())])
    session.may_create = True
    if session.tenant is not None:
        raise UsageError("A worker serves every tenant, in turn. Leave out --tenant.")
    if once:
        if names or session.source.named or processes > 1:
            raise UsageError("--once does the work of every workflow in FILE, in one process.")
        done = session.engine.run_due()
        return session.terminal.result({"done": done}, f"Did {counted(done, 'step')}. Nothing more is due.")
    served = [session.workflow(name).name for name in names] or _with_children(session, session.source.named)
    options: dict[str, Any] = {
        "concurrency": concurrency,
        "lease": _seconds(lease),
        "grace": _seconds(grace),
        "workflows": served or None,
    }
    first = Worker(session.engine, **options)
    session.engine.next_due()  # so that a database that cannot be used is reported once, and plainly
    _log_to_stderr(session.terminal.as_json)
    logging.getLogger("stagework.worker").info("Working on %s. Ctrl-C stops.", session.database)
    if processes == 1:
        collect_less_often()
        first.run()
    else:
        factory = partial(_process_worker, session.files, session.db, session.people, session.terminal.as_json, options)
        supervise(factory, processes, grace=duration(_seconds(grace), "--grace") / 1e6)
    return session.terminal.result({"stopped": True})


def _process_worker(
    files: list[str], db: str | None, people: str | None, as_json: bool, options: dict[str, Any]
) -> Worker:
    """The worker of one supervised process. Each loads FILE for itself, so no handler has to be pickled."""
    if as_json:
        sys.stdout = sys.stderr
    engine = Session(Terminal(as_json), files, db, people).engine
    _log_to_stderr(as_json)
    collect_less_often()
    return Worker(engine, **options)


def _seconds(text: str) -> str:
    return f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text


def _with_children(session: Session, roots: list[str]) -> list[str]:
    names = list(roots)
    for name in names:
        spawned = {spawn.workflow for spawn in session.workflows[name].graph.all_spawns()}
        names += sorted(spawned.intersection(session.workflows).difference(names))
    return names


@usage("FILE")
def serve(
    session: Session,
    port: Annotated[int, Option(metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback lets other machines in.")] = "127.0.0.1",
    names: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="Answer to this host name too, as for a proxy.")
    ] = None,
    dev: Annotated[bool, Option("--dev", help="Let the token's holder act as anyone. On loopback only.")] = False,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Run handlers and timers too.")] = True,
    concurrency: Concurrency = 16,
) -> None:
    """It prints a link to sign in with. It needs the web extra."""
    session.may_create, terminal = True, session.terminal
    from stagework import web  # an extra, which `worker` does without

    def announce(text: web.server.Announcement) -> None:
        terminal.result({"message": text, "url": text.url, "token": text.token})
        for line in text.splitlines():
            terminal.say(line)
        terminal.stdout.flush()

    session.engine.next_due()
    _log_to_stderr(terminal.as_json, logging.WARNING)
    working = with_worker and Worker(session.engine, concurrency)
    collect_less_often()
    web.serve(session.engine, host, port, dev=dev, worker=working, names=names or (), announce=announce)


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at, message = datetime.fromtimestamp(record.created, UTC), super().format(record)
        if self._as_json:
            return json.dumps(
                {"at": at.isoformat(), "level": record.levelname, "logger": record.name, "message": message}
            )
        return f"{at:%Y-%m-%d %H:%M:%S} {record.levelname:<7} " + "\n  ".join(map(safe, message.split("\n")))


def _log_to_stderr(as_json: bool, level: int = logging.INFO) -> None:
    """If FILE has set up logging, this changes nothing."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json))
    logging.basicConfig(level=level, handlers=[handler])
