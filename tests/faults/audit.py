"""What must hold after the faults, checked against the callers' journal and the application's own table."""

from collections import Counter, defaultdict
from datetime import datetime

from tests.faults.deliveries import delivered
from tests.faults.orders import declines, orders

LOST_DELIVERIES = "deliveries lost, or of events that were not committed"
STEPS = {"shipped": ["reserve", "charge", "ship"], "lapsed": ["reserve", "charge"]}


class Audit:
    """`findings` has the offenders against each rule, and `events` counts the histories by cause."""

    def __init__(self, site, journal):
        self.findings, self.events = defaultdict(list), Counter()
        self._receipts = defaultdict(list)
        for instance, *receipt in site.sql("select instance, step, token, began_at from receipts"):
            self._receipts[instance].append(receipt)
        self.receipts = sum(map(len, self._receipts.values()))
        self._delivered = delivered()
        self.deliveries = sum(map(len, self._delivered.values()))
        instances = site.engine.list(orders)
        for instance in instances:
            self._check(instance, list(site.engine.history(instance.id, limit=1000)), journal)
        stored = {(one.data.n, one.id) for one in instances}
        self._note("acknowledged calls lost", *(set(journal.started.items()) - stored))
        self._note("calls applied twice, or though refused", *(stored - set(journal.started.items())))
        self._note("results applied twice, or in part", *(self._receipts.keys() - {one.id for one in instances}))
        self._note(LOST_DELIVERIES, *(self._delivered.keys() - {one.id for one in instances}))
        self._note("instances stuck", *(f"{one.id} of {one.workflow}" for one in site.unfinished()))
        self._note("jobs left in the queue", *site.sql("select id from {t}jobs"))
        counted = Counter(site.engine.counts(orders))
        self._note("counts that differ from the rows", *[counted] * (counted != Counter(i.stage for i in instances)))
        self._note("untyped errors shown to callers", *journal.untyped.elements())
        self._note("workers that ended by themselves", *(one.pid for one in site.workers if not one.is_alive()))
        self.findings |= site.findings

    def _note(self, rule, *offenders):
        self.findings[rule] += offenders

    def _check(self, instance, history, journal):
        self.events.update(event.cause for event in history)
        receipts, acknowledged = self._receipts[instance.id], instance.id in journal.approved
        approvals = sum(event.name == "approve" for event in history)
        successes = [event.name for event in history if event.cause == "success"]
        failures = [event for event in history if event.cause == "error"]
        signed = sorted((step, token) for step, token, _ in receipts)
        first_deliveries = list(dict.fromkeys(self._delivered[instance.id]))
        rules = {
            "acknowledged calls lost": approvals >= acknowledged,
            "calls applied twice, or though refused": approvals <= acknowledged,
            "results applied twice, or in part": signed == sorted(instance.data.receipts.items())
            and successes == STEPS.get(instance.stage, successes)
            and sorted(successes) == [step for step, _ in signed],
            "stale results applied": not any(_is_stale(step, at, history) for step, _, at in receipts),
            "attempts used up by faults": len(failures) <= declines(instance.data.n),
            LOST_DELIVERIES: set(first_deliveries) == {e.seq for e in history},
            "deliveries out of order": first_deliveries == sorted(first_deliveries),
            "histories with gaps": [event.seq for event in history] == list(range(1, len(history) + 1)),
            "histories that do not fold to their instance": _fold(history) == (instance.stage, dict(instance.fields)),
        }
        for rule, holds in rules.items():
            self._note(rule, *[instance.id] * (not holds))


def _is_stale(step, began_at, history):
    """Whether the job was taken from its worker after this attempt had begun."""
    began = datetime.fromisoformat(began_at)
    return any(event.cause == "lost" and event.name == step and event.at > began for event in history)


def _fold(history):
    stage, fields = None, {}
    for event in history:
        stage, fields = event.to_stage or stage, fields | dict(event.changes)
    return stage, fields
