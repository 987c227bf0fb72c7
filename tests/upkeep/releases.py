"""Two releases of one application. As a program, it is a worker of either: `releases URL v1`.

The second renames two stages, removes one, needs a new field and waits longer.
"""

import os
import sys
from pathlib import Path

from stagework import Action, Engine, Field, Stage, Timeout, Worker, Workflow


def step(name):
    def run(data):
        with Path(os.environ["JOURNAL"]).open("a") as journal:
            journal.write(f"{name} {data['n']}\n")

    return run


def review(name, after, **options):
    expire = Timeout("expire", after=after, to="expired")
    return Stage(name, actions=[Action("approve", to="ship")], timers=[expire], **options)


ending = [Stage("ship", run=step("ship"), on_success="shipped"), Stage("shipped"), Stage("expired")]
v1 = Workflow(
    "order",
    fields=[Field("n", type=int)],
    stages=[
        Stage("intake", run=step("intake"), on_success="audit"),
        Stage("audit", run=step("audit"), on_success="review"),
        review("review", "5d"),
        *ending,
    ],
)
v2 = Workflow(
    "order",
    fields=[Field("n", type=int), Field("region", type=str, required=True)],
    stages=[
        Stage("receive", was="intake", run=step("intake"), on_success="legal"),
        review("legal", "9d", was="review"),
        *ending,
    ],
)

if __name__ == "__main__":
    Worker(Engine(sys.argv[1], [{"v1": v1, "v2": v2}[sys.argv[2]]])).run()
