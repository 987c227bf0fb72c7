"""A throwaway PostgreSQL cluster and PgBouncer, from the installed binaries, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from tests.support.scratch import in_memory

USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # neither runs as root


def find(program):
    """On the PATH, or where Debian keeps it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    return shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *map(str, debian), "/usr/sbin"]))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def scratch_folder(inside=None):
    folder = Path(tempfile.mkdtemp(prefix="stagework-pg-", dir=inside))
    if USER:
        shutil.chown(folder, USER)
    return folder


class Cluster:
    def __init__(self, durable=True):
        self.folder, self.port = scratch_folder(None if durable else in_memory()), free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._settings = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=300"
        self._settings += " -c max_prepared_transactions=5"
        self._settings += "" if durable else " -c fsync=off"

    def _run(self, program, *arguments):
        command = [find(program), "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, user=USER, cwd=self.folder, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", self._settings, "start")

    def crash(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def __enter__(self):
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        if (self.folder / "data" / "postmaster.pid").exists():  # it may be down, between a crash and a start
            self.crash()
        shutil.rmtree(self.folder)


class Bouncer:
    """Transaction mode, in front of the database at `url`. Transactions get its server connections in rotation."""

    def __init__(self, url, connections):
        target = psycopg.conninfo.conninfo_to_dict(url)
        self.folder, port = scratch_folder(), free_port()
        self.url = f"postgresql://{target['user']}@127.0.0.1:{port}/{target['dbname']}"
        (self.folder / "ini").write_text(
            f"[databases]\n{target['dbname']} = {' '.join(f'{key}={value}' for key, value in target.items())}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {connections}\nmax_client_conn = 500\n"
            "server_round_robin = 1\n"
        )

    def __enter__(self):
        self._process = subprocess.Popen([find("pgbouncer"), "-q", self.folder / "ini"], user=USER, cwd=self.folder)
        for _ in range(200):
            try:
                psycopg.connect(self.url).close()
                return self
            except psycopg.OperationalError:
                time.sleep(0.02)
        self.__exit__()
        raise RuntimeError("PgBouncer did not start.")

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.folder)
