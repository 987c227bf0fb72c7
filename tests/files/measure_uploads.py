"""How much memory ten 50 MB uploads at once add to a real server, and then their downloads. It needs Linux.

python -m tests.files.measure_uploads
"""

import hashlib
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import uvicorn

from stagework import AsyncEngine, Engine
from stagework.web import create_app
from tests.files.workflows import ann, claims
from tests.support.postgres import Cluster

UPLOADS, SIZE, MOST_ADDED_MB = 10, 50 << 20, 150
KINDS = {"Engine": Engine, "AsyncEngine": AsyncEngine}


def serve(url, kind, descriptor):
    app = create_app(KINDS[kind](url, [claims]), lambda request: ann)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(descriptor))])


def megabytes(process, counter):
    return int(re.search(rf"{counter}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def upload(http, content):
    reply = http.post("/api/workflows/claims/instances", files={"data.invoice": ("scan.pdf", content)})
    return reply.raise_for_status().json()


def download(http, instance):
    digest = hashlib.sha256()
    with http.stream("GET", f"/api/instances/{instance['id']}/files/invoice") as reply:
        for chunk in reply.raise_for_status().iter_bytes():
            digest.update(chunk)
    return digest.hexdigest()


def measure(url, kind, content):
    """Returns the megabytes by which the server's peak exceeded its resident memory before the uploads."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", __spec__.name, url, kind, str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=address, trust_env=False, timeout=120) as http, ThreadPoolExecutor(UPLOADS) as pool:
            upload(http, b"warm")
            before, began = megabytes(server, "VmRSS"), time.monotonic()
            instances = list(pool.map(lambda _: upload(http, content), range(UPLOADS)))
            added, took = megabytes(server, "VmHWM") - before, time.monotonic() - began
            digests = set(pool.map(lambda instance: download(http, instance), instances))
            in_all = megabytes(server, "VmHWM") - before
    finally:
        server.terminate()
        server.wait()
    assert digests == {hashlib.sha256(content).hexdigest()}
    print(f"{url.partition(':')[0]}, {kind}: +{added:.0f} MB in {took:.1f} s; with the downloads +{in_all:.0f} MB")
    return in_all


def main():
    content = os.urandom(SIZE)
    results = []
    for kind in KINDS:
        with TemporaryDirectory() as folder:
            results.append(measure(f"sqlite:///{folder}/files.db", kind, content))
        with Cluster(durable=True) as cluster:
            results.append(measure(cluster.url, kind, content))
    return int(max(results) >= MOST_ADDED_MB)


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[1:]) if sys.argv[1:] else main())
