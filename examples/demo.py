"""Four loan applications, and three weeks of their lives in a second. Run it with `make demo`.

The engine and the SQLite file are real. Only the clock is ours to move.
"""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stagework import (
    Action,
    Actor,
    Context,
    Engine,
    Event,
    Every,
    F,
    Forbidden,
    Instance,
    Retry,
    Route,
    Stage,
    Timeout,
    Workflow,
)
from stagework.testing import ManualClock, advance

DATABASE = Path("stagework-demo.db")


@dataclass
class Loan:
    name: str
    amount: int
    income: int
    score: int | None = None
    reminders: int = 0


def screen(loan: Loan, ctx: Context) -> None:
    if loan.name == "Chen" and ctx.attempt == 1:  # the demo's one failure
        raise ConnectionError("the credit bureau did not answer")
    loan.score = min(loan.income // loan.amount, 10)


def remind(loan: Loan) -> None:
    loan.reminders += 1


loans = Workflow(
    "loans",
    data=Loan,
    stages=[
        Stage(
            "screening",
            run=screen,
            retry=Retry(3, delay="10m"),
            on_success=[Route("review", when=F.score >= 3), Route("declined", when=F.score < 3)],
            on_error="review",
        ),
        Stage(
            "review",
            roles=["underwriter"],
            actions=[Action("approve", to="cooling_off"), Action("decline", to="declined")],
            timers=[Every("reminder", interval="4d", run=remind), Timeout("expire", after="10d", to="lapsed")],
        ),
        Stage("cooling_off", timers=[Timeout("release", after="14d", to="paid_out")]),
        Stage("paid_out"),
        Stage("declined"),
        Stage("lapsed"),
    ],
)


def play(engine: Engine) -> Forbidden | None:
    """The story. Returns the refusal that the intern gets."""
    mia, intern = Actor("mia", roles=["underwriter"]), Actor("sam")
    ada = engine.start(loans, Loan("Ada", amount=10_000, income=82_000))
    engine.start(loans, Loan("Bob", amount=40_000, income=45_000))
    chen = engine.start(loans, Loan("Chen", amount=12_000, income=60_000))
    engine.start(loans, Loan("Dara", amount=20_000, income=70_000))
    advance(engine, "5h")  # in production, `stagework worker` does the work as it falls due

    refusal = None
    try:
        engine.fire(ada.id, "approve", actor=intern)
    except Forbidden as error:
        refusal = error
    engine.fire(ada.id, "approve", actor=mia, reason="Steady income")
    advance(engine, "1d")
    engine.fire(chen.id, "decline", actor=mia, reason="Two loans already open")
    advance(engine, "20d")
    return refusal


# The rest only prints.

COLOURS = {"automatic": "cyan", "manual": "yellow", "wait": "magenta", "terminal": "green"}
KINDS = {"automatic": "code runs", "manual": "a person decides", "wait": "time passes", "terminal": "the end"}
HEADLINES = {
    "Ada": "screened by code, approved by a person, paid after a wait",
    "Bob": "turned down by the screening",
    "Chen": "the screening fails once, and recovers",
    "Dara": "nobody decides, so the deadline does",
}


def stage(name: str) -> Text:
    return Text(name, COLOURS[next(one.kind for one in loans.stages if one.name == name)])


def told(event: Event) -> Text:
    changes = ", ".join(f"{name} = {value}" for name, value in event.changes.items())
    if event.cause == "start":
        return Text(f"applies for {event.changes['amount']:,}")
    if event.error:
        return Text(f"attempt {event.attempt} fails: {event.error.message}", "red")
    if event.actor:
        return Text(f'{event.actor.id}: {event.name} ("{event.reason}")')
    if event.cause == "success":
        return Text(f"{f'attempt {event.attempt}' if event.attempt else event.name} succeeds: {changes}")
    return Text(f"timer '{event.name}' fires{f': {changes}' if changes else ''}")


def timeline(engine: Engine, loan: Instance[Loan]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(width=50)
    table.add_column(no_wrap=True)
    for event in engine.history(loan):
        table.add_row(f"  {event.at:%d %b %H:%M}", told(event), stage(event.to_stage) if event.to_stage else "")
    return table


def main() -> None:
    logging.getLogger("stagework").setLevel(logging.CRITICAL)  # the timeline tells of the failure
    for suffix in ("", "-wal", "-shm"):
        Path(f"{DATABASE}{suffix}").unlink(missing_ok=True)
    console = Console(highlight=False)
    console.print("\n[bold]A loan application has four kinds of stage[/]")
    for kind, meaning in KINDS.items():
        names = Text(", ").join(stage(one.name) for one in loans.stages if one.kind == kind)
        console.print(Text.assemble(f"  {kind:<11}", (f"{meaning:<19}", "dim"), names))

    began = datetime.combine(datetime.now(UTC).date() - timedelta(days=22), time(9), UTC)
    with Engine(f"sqlite:///{DATABASE}", [loans], clock=ManualClock(began)) as engine:
        refusal = play(engine)
        for loan in engine.list(loans):
            console.print(f"\n[bold]{loan.data.name}[/]: {HEADLINES[loan.data.name]}")
            console.print(timeline(engine, loan))
    console.print("\n[bold]Sam, an intern, also tried to approve Ada's loan[/]")
    console.print(Text(f"  Forbidden: {refusal and refusal.message}", "red"))
    console.print(f"\nAll of it is in {DATABASE}, and the code is in examples/demo.py. Next:")
    console.print(f"  [dim]Look inside:[/]      .venv/bin/stagework list --db {DATABASE}")
    console.print("  [dim]Decide yourself:[/]  .venv/bin/stagework run examples/hiring.py\n")


if __name__ == "__main__":
    main()
