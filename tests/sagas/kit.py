"""Steps that write down what they do, and what is undone."""

from stagework import Action, Field, Stage, Workflow

CANCEL = Action("cancel", to="cancelled")


class Log(list):
    """`during[name]` is called with `ctx` while that handler is running, once."""

    def __init__(self):
        self.during, self.data, self.contexts = {}, {}, {}

    def handler(self, name, result=None):
        def run(data, ctx):
            label = name.format(**ctx.fields)
            self.data[label], self.contexts[label] = data, ctx
            if act := self.during.pop(label, None):
                act(ctx)
            self.append(label)
            return result

        return run

    def step(self, name, on_success, result=None, label="", **more):
        run, undo = self.handler(name + label, result), self.handler(f"-{name}{label}")
        return Stage(name, run=run, compensate=undo, on_success=on_success, **more)

    @property
    def undone(self):
        return [entry[1:] for entry in self if entry.startswith("-")]


def raises(error):
    def fail(*_):
        raise error

    return fail


def trip(log, **hotel):
    return Workflow(
        "trip",
        fields=[Field("booking", type=str, editable=True), Field("note", type=str, editable=True)],
        actions=[CANCEL],
        stages=[
            log.step("flight", "hotel", {"booking": "F-1"}),
            log.step("hotel", "booked", {"booking": "H-1"}, **hotel),
            Stage("booked", actions=[Action("travel", to="done")]),
            Stage("done"),
            Stage("cancelled", rollback=True),
        ],
    )


def causes(engine, instance):
    return [f"{event.cause} {event.name}".strip() for event in engine.history(instance.id, limit=1000)]
