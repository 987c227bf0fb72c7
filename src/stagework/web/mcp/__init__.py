"""Tools for AI agents, over the Model Context Protocol. `create_app` serves them at /mcp, and `serve_stdio` alone."""

from importlib.util import find_spec

from stagework.errors import StageworkError

if not find_spec("mcp"):
    raise StageworkError(
        'Tools for agents need the mcp extra. Install it with: pip install "stagework[mcp]"', code="missing-extra"
    )

from stagework.web.mcp.server import serve_stdio

__all__ = ["serve_stdio"]
