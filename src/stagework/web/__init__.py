"""The HTTP API and the console: `create_app` to mount them in an application, `serve` to run them alone."""

from importlib.util import find_spec

from stagework.errors import StageworkError

if not all(map(find_spec, ("starlette", "uvicorn", "jinja2", "babel", "python_multipart"))):
    raise StageworkError(
        'The API and the console need the web extra. Install it with: pip install "stagework[web]"',
        code="missing-extra",
    )

from stagework.web.app import create_app, error_response
from stagework.web.server import serve

__all__ = ["create_app", "error_response", "serve"]
