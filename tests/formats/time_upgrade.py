"""Times the upgrade of a million instances from format 1, on both databases: `python -m tests.formats.time_upgrade`.

Writers wait that long. Each instance has three events, a business key and a lookup, and one in ten has a job.
"""

import tempfile
import time

from stagework import Engine
from tests.formats.test_fixtures import load
from tests.support.postgres import Cluster
from tests.upkeep.tables import connect, prefix

NUMBERS = "with recursive numbers (n) as (select 1000000 union all select n + 1 from numbers where n < 1999999)"
COPIES = [
    """insert into {t}instances select 'copy' || n, workflow, version, 'key' || n, root, parent, stage, status, visit,
        seq, serial, started_at, entered_at, updated_at, wake_at, incident, state, fields
    from numbers cross join {t}instances where key = 'queued'""",
    """insert into {t}events select 'copy' || n, seq, at, cause, name, visit, version, from_stage, to_stage, detail
    from numbers cross join {t}events
    where instance = (select id from {t}instances where key = 'completed') and seq <= 3""",
    "insert into {t}keys select 'key:order', 'key' || n, 'copy' || n, null from numbers",
    "insert into {t}lookups select 'actor:ann', 0, 'copy' || n from numbers",
    "insert into {t}jobs select 'job' || n, 'copy' || n, 'order.charge', n, null from numbers where n % 10 = 0",
]


def seconds_to_upgrade(url):
    load(url, 1)
    with connect(url) as connection:
        for statement in COPIES:
            connection.execute(f"{NUMBERS} {statement.replace('{t}', prefix(url))}")
    with Engine(url) as engine:
        began = time.perf_counter()
        engine.upgrade()
        return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"SQLite: {seconds_to_upgrade(f'sqlite:///{folder}/large.db'):.2f} s", flush=True)
    with Cluster() as cluster:
        print(f"PostgreSQL: {seconds_to_upgrade(f'{cluster.url}?schema=large'):.2f} s")
