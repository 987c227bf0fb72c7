"""The rate of Stagework's own SQL, with none of its Python between the statements.

The floor changes one row and adds another for a step. Stagework also keeps a job, its lease, the indexes by stage and
by deadline, the feed and the counts. This shows how much of the gap is theirs, which no quicker Python could close.
It looks inside the engine, since the public API has no way to record statements.
"""

from contextlib import contextmanager
from unittest.mock import patch

from benchmarks.harness import chunks, now, scratch
from stagework import Engine
from stagework.engine.runtime import complete
from stagework.store.transaction import Transaction


@contextmanager
def recording():
    """Gives a list that fills with transactions, each as whether it writes and the calls on its session."""
    transactions, enter = [], Transaction.__aenter__

    async def enter_and_record(transaction):
        await enter(transaction)
        transactions.append((transaction.writable, calls := []))
        _record(transaction.session, calls)
        return transaction

    with patch.object(Transaction, "__aenter__", enter_and_record):
        yield transactions


def _record(session, calls):
    execute, write_all = session.execute, session.write_all

    async def record_execute(*statement):
        if statement[0] != "commit":  # the transaction that replays these has one of its own
            calls.append(("execute", statement))
        return await execute(*statement)

    async def record_write_all(statements):
        calls.append(("write_all", [statements := list(statements)]))
        session.execute = execute  # which it may use itself
        await write_all(statements)
        session.execute = record_execute

    session.execute, session.write_all = record_execute, record_write_all


async def _replay(engine, transactions):
    for writes, calls in transactions:
        async with await engine._runtime.transaction(write=writes) as transaction:
            for method, arguments in calls:
                await getattr(transaction.session, method)(*arguments)


def steps_of_sql_alone(db, workflow, rows, keys=None):
    """Steps a second, when the statements that took these rows through three steps are run again on a new database."""
    with scratch(db) as url, Engine(url, [workflow]) as engine:
        engine.start(workflow, rows[0])  # so that the tables are made outside the recording
        engine.run_due()
        with recording() as transactions:
            for some in chunks(range(len(rows)), 500):
                engine.start_many(workflow, [rows[n] for n in some], keys=keys and [keys[n] for n in some])
            engine.run_due()
    with scratch(db) as url, Engine(url, [workflow]) as engine:
        engine.start(workflow, rows[0])
        engine.run_due()
        began = now()
        complete(_replay(engine, transactions))
        took = now() - began
        assert len(engine.list(workflow, stage="done")) == len(rows) + 1
    return 3 * len(rows) / took
