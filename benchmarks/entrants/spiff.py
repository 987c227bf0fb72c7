"""SpiffWorkflow (core specs, not BPMN), in the caller; --persist 1 serialises to SQLite (WAL, FULL) after each step."""

from SpiffWorkflow import TaskState, Workflow
from SpiffWorkflow.serializer.json import JSONSerializer
from SpiffWorkflow.specs import Simple, WorkflowSpec

from benchmarks.harness import STATE, Entrant, connect, main


class Spiff(Entrant):
    def __init__(self, a):
        self.persist, self.serializer, self.specs, self.live, self.db = (
            a.persist,
            JSONSerializer(),
            {},
            {},
            connect(a.db),
        )
        self.db.executescript(
            "pragma journal_mode=wal; pragma synchronous=full; create table wf (id text primary key, body text)"
        )
        for kind in ("pipeline", "approval"):
            spec = self.specs[kind] = WorkflowSpec(kind, addstart=True)
            previous = spec.start
            for name in "abc":
                task = Simple(spec, name, manual=kind == "approval" and name == "b")
                previous.connect(task)
                previous = task

    def advance(self, i, wf, approved=False):
        while (task := wf.get_next_task(state=TaskState.READY)) and (approved or not task.task_spec.manual):
            task.run()
            if self.persist:
                self.db.execute("insert or replace into wf values (?, ?)", (i, wf.serialize(self.serializer)))
        if not self.persist and task:
            self.live[i] = wf
        return wf.is_completed()

    def start(self, kind, ids):
        for i in ids:
            wf = Workflow(self.specs[kind])
            wf.task_tree.data.update(STATE)
            wf.get_next_task(state=TaskState.READY).data.update(STATE)
            assert self.advance(i, wf) == (kind == "pipeline")

    def approve(self, ids):
        for i in ids:
            row = self.persist and self.db.execute("select body from wf where id = ?", (i,)).fetchone()
            assert self.advance(i, Workflow.deserialize(self.serializer, row[0]) if row else self.live.pop(i), True)

    def wait(self, *_):
        pass


if __name__ == "__main__":
    main(Spiff, persist=1)
