"""The web application in a process of its own, and a client for it."""

import http.client
import json
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import stagework
from benchmarks.wide.workflows import WORKFLOWS


def serve_as_manager():
    """The body of the server's process."""
    import uvicorn

    from stagework.web import create_app
    from stagework.worker import collect_less_often

    url, kind, *roles = sys.argv[1:]
    app = create_app(getattr(stagework, kind)(url, WORKFLOWS), lambda request: stagework.Actor("mia", roles))
    collect_less_often()  # as `stagework serve` does
    uvicorn.run(app, port=0, access_log=False)


@contextmanager
def server(url, kind="Engine", roles=("manager", "operator")):
    command = [sys.executable, "-c", f"from {__name__} import serve_as_manager; serve_as_manager()", url, kind, *roles]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(found[1] for line in process.stderr if (found := re.search(r"127.0.0.1:(\d+)", line)))
            with ExitStack() as opened:
                connections = {}

                def request(path, body=None):
                    """Each thread has a connection of its own."""
                    if not (connection := connections.get(thread := threading.current_thread())):
                        connection = connections[thread] = http.client.HTTPConnection("127.0.0.1", int(port))
                        opened.callback(connection.close)
                    headers = {"Content-Type": "application/json", "Origin": f"http://127.0.0.1:{port}"}
                    method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
                    connection.request(method, path, content, headers)
                    response = connection.getresponse()
                    text = response.read()
                    assert response.status < 300, (path, text[:500])
                    return text

                yield request
        finally:
            process.terminate()
