"""Opens the console on a made-up company, with four months of its cases. `make console` runs this.

The cases are made by letting the company's people work through their inboxes under a manual clock. They live in a
temporary database, which goes when the console is stopped.
"""

import argparse
import logging
import random
import re
import webbrowser
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from tempfile import TemporaryDirectory

from examples.company import PEOPLE, Purchase, expense_claim, outside, purchase, reconciliation
from stagework import Actor, Engine, Subscription, Task
from stagework.testing import ManualClock
from stagework.web import serve

GOODS = [  # what, from whom, about how much, and whether it is software
    ("Standing desk", "Northwind Office", 650, False),
    ("Two monitors", "Fabrikam Hardware", 720, False),
    ("Laptop", "Fabrikam Hardware", 2_100, False),
    ("Trade fair stand", "Contoso Events", 5_400, False),
    ("Conference tickets", "Contoso Events", 1_500, False),
    ("Printer supplies", "Northwind Office", 180, False),
    ("Design tool licences", "Litware", 3_200, True),
    ("Monitoring service", "Litware", 7_800, True),
]
SPENDING = [("Train to Hamburg", "travel", 140), ("Hotel", "travel", 320), ("Team lunch", "meals", 95)]
SPENDING += [("Headset", "equipment", 80), ("Dinner with a customer", "meals", 160)]
TEAMS = {"ann": "design", "omar": "engineering", "priya": "sales", "tom": "support"}
REMARKS = ["Is there a cheaper offer?", "We need this before the end of the month.", "I have asked for a second quote."]
DILIGENCE = {
    "lena": 0.07,
    "dee": 0.03,
    "fay": 0.08,
    "operator": 0,
}  # the chance of doing a task at each look. Legal is the bottleneck
USUAL_DILIGENCE = 0.18
UNUSUAL_ACTIONS = {"reject", "refuse", "send-back"}


def engine_for(url: str, clock: ManualClock | None = None, **claims: int) -> Engine:
    workflows = [purchase, expense_claim(**claims), reconciliation]
    accounting = Subscription("accounting", run=lambda event: outside.call("accounting"), workflow="expense-claim")
    return Engine(url, workflows, people=PEOPLE, subscriptions=[accounting], clock=clock)


class Office:
    """The people of the company, who look at their inboxes a few times on each working day."""

    def __init__(self, engine: Engine, clock: ManualClock, rng: random.Random) -> None:
        self.engine, self.clock, self.rng = engine, clock, rng

    def work_until(self, end: datetime) -> None:
        while (now := self.clock.now()) < end:
            if now.weekday() < 5 and 8 <= now.hour < 17:
                self.engine.run_due()
                for person in PEOPLE:
                    self.take_turn(person)
                    self.clock.jump(min(timedelta(minutes=self.rng.uniform(10, 30)), end - self.clock.now()))
            else:
                self.clock.jump(min(timedelta(hours=4), end - now))
                self.engine.run_due()

    def take_turn(self, person: Actor) -> None:
        if person.id in TEAMS and self.rng.random() < 0.45:
            self.ask_for_something(person)
        for task in self.engine.inbox(person):
            if self.rng.random() < DILIGENCE.get(person.id, USUAL_DILIGENCE):
                self.decide(person, task)
            elif self.rng.random() < 0.02:
                self.engine.comment(task.id, self.rng.choice(REMARKS), actor=person)

    def ask_for_something(self, person: Actor) -> None:
        if self.rng.random() < 0.65:
            title, supplier, price, is_software = self.rng.choice(GOODS)
            data = Purchase(title, TEAMS[person.id], supplier, self.about(price), is_software)
            self.engine.start(purchase, data, actor=person)
        else:
            title, kind, price = self.rng.choice(SPENDING)
            self.engine.start(
                "expense-claim", {"title": title, "kind": kind, "amount": self.about(price)}, actor=person
            )

    def about(self, price: int) -> Decimal:
        return Decimal(round(price * self.rng.uniform(70, 140))).scaleb(-2)

    def decide(self, person: Actor, task: Task) -> None:
        actions = [name for name in task.actions if name != "withdraw"]
        [action] = self.rng.choices(actions, [1 if name in UNUSUAL_ACTIONS else 11 for name in actions])
        given = {"reason": "It is not in this quarter's budget."} if action == "reject" else {}
        self.engine.fire(task.id, action, given, actor=person)
        self.engine.run_due()


def fill(url: str, now: datetime, days: int = 120) -> None:
    """So that an operator has something to do, the last days have outages, and the claims are of an older version."""
    clock = ManualClock(now - timedelta(days))
    with engine_for(url, clock, days_to_decide=5) as engine:
        office = Office(engine, clock, random.Random(1))
        office.work_until(now - timedelta(4))
        outside.troubles = {
            "Northwind Office": ConnectionError("orders.northwind.example did not answer"),
            "Fabrikam Hardware": KeyError("customer_number"),
            "accounting": TimeoutError("books.example took more than 30 seconds"),
        }
        office.work_until(now)
    outside.troubles = {}  # so that trying again works


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="by default a free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    arguments = parser.parse_args()

    def announce(text: str) -> None:
        print(text)
        print(
            "You begin as Olive Park, an operator. Choose Switch person to be anyone else. Ctrl-C stops.",
            flush=True,
        )
        if not arguments.no_browser:
            webbrowser.open(re.findall(r"http://\S+", text)[0])

    with TemporaryDirectory() as folder:
        print("Making four months of sample cases…", flush=True)
        logging.disable(logging.ERROR)  # the sample's failures are meant
        fill(url := f"sqlite:///{folder}/company.db", datetime.now(UTC))
        logging.disable(logging.NOTSET)
        with engine_for(url) as engine:
            serve(engine, port=arguments.port, dev=True, announce=announce)


if __name__ == "__main__":
    main()
