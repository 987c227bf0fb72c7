"""Stagework with `inline=True`: the steps run in the caller, and each is committed before the next."""

from benchmarks.entrants.stagework import WORKFLOWS
from benchmarks.harness import STATE, Entrant, main
from stagework import Engine


class Inline(Entrant):
    def __init__(self, a):
        self.engine = Engine(a.db, WORKFLOWS)

    def start(self, kind, ids):
        for id in ids:
            assert self.engine.start(kind, STATE, key=id, inline=True).stage == "done"

    def wait(self, *_):
        pass

    def close(self):
        self.engine.close()


if __name__ == "__main__":
    main(Inline)
