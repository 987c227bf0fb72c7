"""`serve`: the API, the console and a worker in one process."""

import asyncio
import socket
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from ipaddress import ip_address

import uvicorn

from stagework.engines import AsyncEngine, Engine
from stagework.errors import InvalidInput, StageworkError
from stagework.web.app import create_app
from stagework.web.login import Login
from stagework.worker import Worker
from stagework.worker.signals import on_stop_signals

DRAIN = 10  # seconds that open requests get to finish


class Announcement(str):
    """What `serve` prints once it is ready, with the parts of the link for a script."""

    url: str
    token: str


def serve(
    engine: Engine | AsyncEngine,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    dev: bool = False,
    worker: Worker | bool = True,
    names: Iterable[str] = (),
    announce: Callable[[Announcement], object] = partial(print, flush=True),  # noqa: B008
) -> None:
    """Serve until SIGTERM or SIGINT. It prints a login link, whose token is fresh and makes its holder an operator.

    With `dev`, the holder can act as anyone, so it is allowed on loopback only. Port 0 picks a free port.
    `names` are further host names to answer to, such as a proxy's.
    """
    with _listen(host, port, dev) as listener:
        address, port = listener.getsockname()[:2]
        login = Login(
            frozenset(map(str.lower, ("localhost", host, socket.gethostname(), *names))), dev, people=engine.people
        )
        config = uvicorn.Config(
            create_app(engine, login),
            log_config=None,
            access_log=False,  # it would hold the token
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=DRAIN,
        )
        shown = "localhost" if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{port}"
        lines = [f"Stagework is serving. Sign in at {url}/?token={login.token}"]
        if not ip_address(address).is_loopback:
            lines.append("Other machines can reach it, and the token travels unencrypted. Put it behind TLS.")
        announcement = Announcement("\n".join(lines))
        announcement.url, announcement.token = url, login.token
        running = Worker(engine) if worker is True else worker or None
        asyncio.run(_run(uvicorn.Server(config), listener, engine, running, lambda: announce(announcement)))


def _listen(host: str, port: int, dev: bool) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise InvalidInput(f"A port is a number from 0 to 65535, not {port}.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if dev and not ip_address(address[0]).is_loopback:
            raise InvalidInput(f"Dev mode lets the token's holder act as anyone, so it is for loopback, not {host!r}.")
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (")[0]
        message = f"Cannot listen on port {port} of {host!r}: {why}. Choose another with --port or --host."
        raise StageworkError(message, code="cannot-listen") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(
    server: uvicorn.Server,
    listener: socket.socket,
    engine: Engine | AsyncEngine,
    worker: Worker | None,
    ready: Callable[[], object],
) -> None:
    def stop(again: bool) -> None:
        server.should_exit = True

    async with AsyncExitStack() as stack:
        # uvicorn raises a signal again once it has stopped, which would kill the process before the worker stops.
        stack.enter_context(on_stop_signals(stop))
        if isinstance(engine, AsyncEngine):
            stack.push_async_callback(engine.close)  # its connections belong to this loop
        if worker and isinstance(engine, AsyncEngine):
            await stack.enter_async_context(worker)
        elif worker:
            stack.enter_context(worker)
        ready()
        await server.serve([listener])
