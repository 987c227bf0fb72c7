"""Two PostgreSQL servers under Patroni, and the etcd in which they agree on the primary."""

import http.client
import json
import shutil
from pathlib import Path

import psycopg

from tests.faults.cluster.network import SCRATCH
from tests.faults.patience import require
from tests.support.postgres import find

SERVERS = ("db1", "db2")
ETCD = "etcd"
USER = "postgres"
API_PORT = 8008
FOLDER = SCRATCH / "patroni"


class Patroni:
    def __init__(self, network, synchronous):
        self._network, self._synchronous = network, synchronous
        self._addresses = network.addresses
        hosts = ",".join(self._addresses[server] for server in SERVERS)
        self.url = f"postgresql://postgres@{hosts}/postgres"

    def start(self):
        FOLDER.mkdir()
        shutil.chown(FOLDER, USER)
        url = f"http://{self._addresses[ETCD]}:2379"
        command = ["etcd", "--listen-client-urls", url, "--advertise-client-urls", url]
        self._network.start(ETCD, command, USER, FOLDER / f"{ETCD}.log")
        require("etcd to start", lambda: self._request(ETCD, 2379, "GET", "/health")[0] == 200)
        for server in SERVERS:
            self.start_server(server)

    def start_server(self, server):
        file = FOLDER / f"{server}.yml"
        file.write_text(json.dumps(self._configuration(server)))  # JSON is YAML too
        self._network.start(server, ["patroni", file], USER, FOLDER / f"{server}.log")

    def _configuration(self, server):
        address = self._addresses[server]
        shared = {
            "ttl": 20,  # the least that Patroni supports
            "loop_wait": 1,
            "retry_timeout": 5,
            "synchronous_mode": self._synchronous,
            "postgresql": {"use_pg_rewind": True, "parameters": {"max_connections": 200, "wal_keep_size": "512MB"}},
        }
        return {
            "scope": "faults",
            "name": server,
            "restapi": {"listen": f"{address}:{API_PORT}", "connect_address": f"{address}:{API_PORT}"},
            "etcd3": {"host": f"{self._addresses[ETCD]}:2379"},
            "watchdog": {"mode": "off"},  # it would restart the real machine
            "bootstrap": {"dcs": shared, "initdb": [{"encoding": "UTF8"}, "no-locale", {"auth": "trust"}]},
            "postgresql": {
                "listen": f"{address}:5432",
                "connect_address": f"{address}:5432",
                "bin_dir": str(Path(find("pg_ctl")).parent),
                "data_dir": str(FOLDER / server),
                "pgpass": str(FOLDER / f"{server}.pgpass"),
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "replicator"}},
                "pg_hba": ["host all all samenet trust", "host replication all samenet trust"],
                "parameters": {"unix_socket_directories": ""},
                "basebackup": {"checkpoint": "fast"},
            },
        }

    def roles(self):
        """The primary and the standby, once the standby streams and Patroni would promote it."""

        def settled():
            check = "/synchronous" if self._synchronous else "/replica"
            for primary, standby in SERVERS, SERVERS[::-1]:
                if self._is(primary, "/primary") and self._is(standby, check) and self._streams(primary):
                    return primary, standby
            return None

        return require("a primary and its standby", settled)

    def _is(self, server, role):
        return self._request(server, API_PORT, "GET", role)[0] == 200

    def _streams(self, primary):
        with self.connect(primary) as connection:
            return connection.execute("select 1 from pg_stat_replication where state = 'streaming'").fetchall()

    def switch_over(self, primary, standby):
        """Returns once Patroni has seen the standby promoted."""
        request = json.dumps({"leader": primary, "candidate": standby})
        status, answer = self._request(primary, API_PORT, "POST", "/switchover", request)
        if status != 200:
            raise RuntimeError(f"Patroni did not switch over: {answer}")

    def connect(self, server):
        return psycopg.connect(host=self._addresses[server], user="postgres", autocommit=True, connect_timeout=2)

    def _request(self, host, port, method, path, body=None):
        connection = http.client.HTTPConnection(self._addresses[host], port, timeout=30)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return None, str(error)
        finally:
            connection.close()


def print_logs():
    """The end of each log, which is about to go with the sandbox."""
    for log in sorted(FOLDER.glob("*.log")):
        print(f"\n--- {log.name}", *log.read_text().splitlines()[-40:], sep="\n", flush=True)
