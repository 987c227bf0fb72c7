"""Stagework through its public API, at default settings: typed data, business keys, history, every commit synced."""

from dataclasses import dataclass

from benchmarks.harness import STATE, Entrant, chunks, main, wait_until
from stagework import Action, Engine, Stage, Worker, Workflow
from stagework.worker import collect_less_often


@dataclass
class Order:
    customer: str
    email: str
    order_id: str
    amount: float
    currency: str
    approved: bool
    score: int
    tags: list[str]
    note: str


def step(order):
    pass


def three_stages(name, middle):
    stages = [Stage("a", run=step, on_success="b"), middle, Stage("c", run=step, on_success="done"), Stage("done")]
    return Workflow(name, data=Order, stages=stages)


WORKFLOWS = [
    three_stages("pipeline", Stage("b", run=step, on_success="c")),
    three_stages("approval", Stage("b", actions=[Action("approve", to="c", set={"approved": True})])),
]


class Stagework(Entrant):
    def __init__(self, a):
        self.engine, self.observer, self.ids = Engine(a.db, WORKFLOWS), Engine(a.db, WORKFLOWS), {}
        self.kinds = set()

    @staticmethod
    def worker(a):
        collect_less_often()  # as `stagework worker` does
        Worker(Engine(a.db, WORKFLOWS)).run()

    def start(self, kind, ids):
        self.kinds.add(kind)
        for batch in chunks(ids, 500):
            self.ids.update((one.key, one.id) for one in self.engine.start_many(kind, [STATE] * len(batch), keys=batch))

    def approve(self, ids):
        if len(ids) == 1:
            self.engine.fire(self.ids[ids[0]], "approve")
        else:
            assert all(outcome.ok for outcome in self.engine.fire_many([self.ids[id] for id in ids], "approve"))

    def wait(self, what, total, poll):
        kinds, stage = (self.kinds, "done") if what == "DONE" else (["approval"], "b")
        wait_until(lambda: sum(self.observer.counts(kind).get(stage, 0) for kind in kinds) >= total, poll)

    def close(self):
        self.engine.close()
        self.observer.close()


if __name__ == "__main__":
    main(Stagework)
