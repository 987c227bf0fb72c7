"""The floor: what the disk and the driver allow, with no engine on top.

For the pipeline, a hundred rows are leased in one commit. In the next, each has its state decoded and encoded again, is
updated under a revision check, and gets a history row. For single calls, see `Single`.
"""

import json
import time

import msgspec

from benchmarks.harness import STATE, Entrant, chunks, connect, is_pg, main, now, parse, scratch

TEXT = json.dumps(STATE)
BATCH = 100


def stepped(rows):
    """(state, due, id, revision) after a step; the third completes the instance."""
    encode, decode, moment = msgspec.json.encode, msgspec.json.decode, time.time()
    return [(encode(decode(state)).decode(), None if rev == 2 else moment, id, rev) for id, rev, state in rows]


def on_sqlite(db, ids):
    db.executescript("pragma journal_mode = wal; pragma synchronous = full")
    for batch in chunks(ids, 500):
        db.execute("begin immediate")
        db.executemany("insert into inst values (?, 0, ?, 0)", [(id, TEXT) for id in batch])
        db.execute("commit")
    claim = f"""update inst set due_at = ?1 + 60 where id in
        (select id from inst where due_at <= ?1 order by due_at limit {BATCH}) returning id, rev, state"""
    while moves := stepped(db.execute(claim, (time.time(),)).fetchall()):
        db.execute("begin immediate")
        db.executemany("update inst set rev = rev + 1, state = ?, due_at = ? where id = ? and rev = ?", moves)
        db.executemany("insert into hist values (?, ?)", [(id, rev + 1) for _, _, id, rev in moves])
        db.execute("commit")


def on_postgres(db, ids):
    db.execute("set enable_seqscan = off; set enable_bitmapscan = off")  # else the empty table's plan is kept
    for batch in chunks(ids, 500):
        db.execute("insert into inst select unnest(%b::int[]), 0, %s, 0", (batch, TEXT))
    claim = f"""update inst set due_at = %(now)s + 60 where id = any(array(select id from inst where due_at <= %(now)s
        order by due_at limit {BATCH} for update skip locked)) returning id, rev, state"""
    step = """with moved as (update inst i set rev = i.rev + 1, state = m.state, due_at = nullif(m.due, 0)
        from unnest(%(states)b::text[], %(dues)b::float8[], %(ids)b::int[], %(revs)b::int[]) m(state, due, id, rev)
        where i.id = any(%(ids)b::int[]) and i.id = m.id and i.rev = m.rev returning i.id, i.rev)
        insert into hist select * from moved"""
    while moves := stepped(db.execute(claim, {"now": time.time()}, prepare=True).fetchall()):
        states, dues, moved, revs = map(list, zip(*moves, strict=True))
        columns = {"states": states, "dues": [due or 0.0 for due in dues], "ids": moved, "revs": revs}
        db.execute(step, columns, prepare=True)


class Single(Entrant):
    """One instance at a time, with a worker in another process.

    A start, a claim and each move are one statement and one commit, on one row. Nothing is checked or recorded.
    """

    DONE = "select count(*) from inst where rev = 3"
    PARKED = "select count(*) from inst where rev = 1 and kind = 'approval'"

    def __init__(self, a):
        self.db = Statements(a.db)
        self.db.run("create table inst (id text primary key, kind text, rev int, due int, state text)")

    @staticmethod
    def worker(a):
        db = Statements(a.db)
        for _ in db.wakings():
            while db.run("select 1 from inst where due = 1 limit 1"):
                for id, kind, rev in db.run("update inst set due = 0 where due = 1 returning id, kind, rev"):
                    for step in range(rev + 1, 2 if (kind, rev) == ("approval", 0) else 4):
                        db.run("update inst set rev = ? where id = ?", step, id)

    def start(self, kind, ids):
        for id in ids:
            self.db.run(f"insert into inst values (?, ?, 0, 1, ?){self.db.notify}", id, kind, TEXT)

    def approve(self, ids):
        self.db.run(f"update inst set rev = 2, due = 1 where id = ?{self.db.notify}", *ids)


class Statements:
    def __init__(self, url):
        self._db, self._pg = connect(url), is_pg(url)
        self.notify = " returning pg_notify('due', '')" if self._pg else ""
        if not self._pg:
            self._db.executescript(
                "pragma journal_mode = wal; pragma synchronous = full; pragma wal_autocheckpoint = 64"
            )

    def run(self, sql, *values):
        cursor = self._db.execute(sql.replace("?", "%s") if self._pg else sql, values)
        return cursor.fetchall() if cursor.description else []

    def wakings(self):
        if self._pg:
            self.run("listen due")
        while True:
            yield
            if self._pg:
                list(self._db.notifies(stop_after=1))
            else:
                time.sleep(0.0005)


def pipeline(a):
    with scratch(a.db) as url:
        db = connect(url)
        db.execute("create table inst (id integer primary key, rev int, state text, due_at float8)")
        db.execute("create index due on inst (due_at) where due_at is not null")
        db.execute(
            f"create table hist (id int, rev int, primary key (id, rev)){'' if is_pg(url) else ' without rowid'}"
        )
        began = now()
        (on_postgres if is_pg(url) else on_sqlite)(db, list(range(a.n)))
        took = now() - began
        assert db.execute("select count(*) from hist").fetchone()[0] == 3 * a.n
        db.close()
    print(json.dumps({"pipeline": 3 * a.n / took}))


if __name__ == "__main__":
    if (arguments := parse()).workload == "pipeline":
        pipeline(arguments)
    else:
        main(Single)
