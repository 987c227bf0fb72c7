"""The five interfaces to one database. All are in this process, so a command's time is without Python's start."""

import asyncio
import http.client
import inspect
import json
import os
import socket
import threading
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import uvicorn

from benchmarks.wide.features.calls import BOUNDARY, WITHOUT_ACTOR
from stagework import Actor, AsyncEngine
from stagework.cli import main
from stagework.web import create_app

PIECE = 1 << 20  # bytes of a download that a client reads at a time


def read_to_end(result):
    if hasattr(result, "read"):
        with result:
            while result.read(PIECE):
                pass


def through_engine(engine, call):
    read_to_end(call.python(engine, call.actor))


def through_async_engine(runner, engine, call):
    async def make():
        result = call.python(engine, call.actor)
        read_to_end(await result if inspect.isawaitable(result) else result)

    runner.run(make())


def through_command_line(url, call):
    words = list(call.cli)
    if (actor := call.actor) and words[0] not in WITHOUT_ACTOR:
        words += ["--as", actor.id, *(f"--role={role}" for role in actor.roles)]
    if actor and actor.tenant:
        words.append(f"--tenant={actor.tenant}")
    with (
        patch.dict(os.environ, STAGEWORK_DB=url),
        Path(os.devnull).open("w") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(StringIO()) as errors,
    ):
        code = main(words)
    assert code == 0, errors.getvalue()


def request(connection, actor, method, path, body):
    is_upload = isinstance(body, bytes)
    headers = {
        "Actor": json.dumps({"id": actor.id, "roles": list(actor.roles), "tenant": actor.tenant}),
        "Accept": "application/json, text/event-stream",
        "Content-Type": f"multipart/form-data; boundary={BOUNDARY}" if is_upload else "application/json",
        "Origin": f"http://127.0.0.1:{connection.port}",
    }
    connection.request(method, path, body if is_upload or body is None else json.dumps(body).encode(), headers)
    response = connection.getresponse()
    assert response.status < 300, response.read()
    return response


def through_http(connection, call):
    read_to_end(request(connection, call.actor, *call.http))


def through_mcp(connection, call):
    name, arguments = call.mcp
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    reply = request(connection, call.actor, "POST", "/mcp", message).read()
    assert b'"isError":false' in reply, reply[:1000]


@contextmanager
def served(engine):
    app = create_app(engine, lambda request: Actor(**json.loads(request.headers["Actor"])))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=3600))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with closing(http.client.HTTPConnection(*listener.getsockname())) as connection:
                yield connection
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def interfaces(url, engine):
    """By its name, the attribute of a `Call` that each needs, and the function that makes the call."""
    with ExitStack() as stack:
        runner, connection = stack.enter_context(asyncio.Runner()), stack.enter_context(served(engine))
        awaited = AsyncEngine(url, list(engine.workflows.values()), clock=engine.clock)
        stack.callback(lambda: runner.run(awaited.close()))
        yield {
            "sync": ("python", partial(through_engine, engine)),
            "async": ("python", partial(through_async_engine, runner, awaited)),
            "command": ("cli", partial(through_command_line, url)),
            "HTTP": ("http", partial(through_http, connection)),
            "MCP": ("mcp", partial(through_mcp, connection)),
        }
