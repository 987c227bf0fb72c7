"""LangGraph with durability="sync". The library has no queue: graphs run in the caller (or a process pool)."""

import asyncio
import multiprocessing as mp
import os
import sqlite3
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.harness import STATE, Entrant, is_pg, main

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
G = {}  # this process's arguments, graphs and checkpointer


class State(TypedDict):
    data: dict


def step(s):
    return {"data": s["data"]}


def human(s):
    return {"data": {**s["data"], "approved": interrupt("approve?")}}


async def astep(s):
    return step(s)


async def ahuman(s):
    return human(s)


async def async_saver(db):
    if is_pg(db):
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver as Saver
    else:
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver as Saver
    G["context"] = Saver.from_conn_string(db)
    saver = await G["context"].__aenter__()
    await saver.setup()
    return saver


def build(a):
    G["a"] = a
    if a.concurrency:
        G["run"] = asyncio.Runner().run
        saver, auto, manual = G["run"](async_saver(a.db)), astep, ahuman
    else:
        if is_pg(a.db):
            from langgraph.checkpoint.postgres import PostgresSaver

            G["context"] = PostgresSaver.from_conn_string(a.db)
            saver = G["context"].__enter__()
        else:
            from langgraph.checkpoint.sqlite import SqliteSaver

            saver = SqliteSaver(sqlite3.connect(a.db, check_same_thread=False, timeout=30))
        saver.setup()
        auto, manual = step, human
    for kind, middle in (("pipeline", auto), ("approval", manual)):
        g = StateGraph(State).add_sequence([("a", auto), ("b", middle), ("c", auto)])
        G[kind] = g.add_edge(START, "a").add_edge("c", END).compile(checkpointer=saver)


def invoke(kind, value, ids):
    configs = ({"configurable": {"thread_id": i}} for i in ids)
    if not G["a"].concurrency:
        for c in configs:
            G[kind].invoke(value, c, durability="sync")
        return

    async def lane():
        for c in configs:
            await G[kind].ainvoke(value, c, durability="sync")

    async def go():
        await asyncio.gather(*(lane() for _ in range(min(len(ids), G["a"].concurrency))))

    G["run"](go())


class LangGraph(Entrant):
    def __init__(self, a):
        build(a)
        self.k = a.workers
        self.pool = mp.get_context("spawn").Pool(a.workers, build, (a,)) if a.workers > 1 else None

    def call(self, kind, value, ids):
        if self.pool and len(ids) > 1:
            self.pool.starmap(invoke, [(kind, value, ids[k :: self.k]) for k in range(self.k)])
        else:
            invoke(kind, value, ids)

    def start(self, kind, ids):
        self.call(kind, {"data": STATE}, ids)

    def approve(self, ids):
        self.call("approval", Command(resume=True), ids)

    def wait(self, *_):
        pass  # invoke() returns after the last checkpoint is committed

    def close(self):
        if self.pool:
            self.pool.terminate()
        if "run" in G:
            G["run"](G["context"].__aexit__(None, None, None))


if __name__ == "__main__":
    main(LangGraph, concurrency=0)  # 0: the sync API; k: k asyncio tasks
