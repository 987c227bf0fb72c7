"""The command that an AI agent's host runs."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.util import find_spec

from stagework.cli.failures import UsageError
from stagework.cli.options import usage
from stagework.cli.session import Session
from stagework.cli.who import Who


@usage("FILE")
def mcp(
    session: Session,
    who: Who,
) -> None:
    """The agent acts as --as, with that actor's rights alone. It runs no worker, and needs the mcp extra."""
    # This is asked here, since importing the tools would first name the web extra, which is too little.
    if not find_spec("mcp"):
        raise UsageError('Tools for agents need the mcp extra. Install it with: pip install "stagework[mcp]"')
    if session.json:
        raise UsageError("The output of `mcp` is the protocol's own. Leave out --json.")
    with redirect_stdout(sys.stderr):  # what FILE prints must not end up among the protocol's messages
        actor = who.actor(session)
        if actor is None or who.system:
            raise UsageError("An agent is an actor of its own. Name it with --as NAME, and its roles with --role.")
        session.engine.next_due()  # so that a database that cannot be used is reported once, and plainly
    from stagework.web.mcp import serve_stdio  # an extra

    serve_stdio(session.engine, replace(actor, kind="agent"))
