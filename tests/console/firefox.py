"""Debian's Firefox, driven by its own protocol, Marionette. Playwright drives only a build of its own."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager

PREFERENCES = {
    "marionette.port": 0,
    "browser.sessionhistory.max_total_viewers": 0,  # no back/forward cache
    "network.dns.disabled": True,  # so that it reaches nothing but the test's address
    "network.proxy.type": 0,
    "fission.autostart": False,  # this and the next save processes
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        """One of WebDriver's commands. Those that lead to a page wait for it."""
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result and result.get("value")

    def on(self, selector, command, **parameters):
        [element] = self.send("FindElement", using="css selector", value=selector).values()
        return self.send(command, id=element, **parameters)


@contextmanager
def firefox(program, profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            port = next(found[1] for line in process.stdout if (found := re.search(r"Listening on port (\d+)", line)))
            with socket.create_connection(("127.0.0.1", int(port))) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.kill()
