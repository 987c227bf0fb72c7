"""Workflows with files, for every layer's tests."""

from dataclasses import dataclass, field

from stagework import Action, Actor, Field, File, Stage, Workflow

ann, mia, max_ = Actor("ann"), Actor("mia", ["manager"]), Actor("max", ["manager"])


@dataclass
class Claim:
    invoice: File
    receipts: list[File] = field(default_factory=list)
    stamped: File | None = None


def stamp(claim, ctx):
    with ctx.open_file(claim.invoice) as stream:
        claim.stamped = File(f"stamped {claim.invoice.name}", stream.read().upper())


claims = Workflow(
    "claims",
    data=Claim,
    fields=[Field("invoice", editable=True), Field("receipts", editable=True)],
    stages=[
        Stage(
            "review",
            actions=[
                Action("attach", accept="receipts"),
                Action("approve", to="stamping", roles="manager", quorum=2),
            ],
        ),
        Stage("stamping", run=stamp, on_success="filed"),
        Stage("filed", actions=[Action("replace", accept="stamped", to="done")]),
        Stage("done"),
    ],
)


def content(engine, instance, file, **options):
    with engine.open_file(instance, file, **options) as stream:
        return stream.read()
