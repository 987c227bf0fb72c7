"""Replays a real event log through an engine, and works out from the table alone what its report must say."""

import csv
import gzip
import math
import os
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from stagework import Action, Actor, Engine, Field, Stage, Timeout, Workflow
from stagework.testing import ManualClock

FOLDER = Path(__file__).resolve().parents[2] / (os.environ.get("STAGEWORK_EVENT_LOGS") or "../shared/event-logs")
TARGET_SECONDS = 3 * 86_400


class Row(NamedTuple):
    activity: str
    resource: str
    time: datetime


def read_cases(name, most=None):
    """Each case begins in the stage `new`. Two in three end in `the-end`, and the others stay where the log ends."""
    cases = defaultdict(list)
    with gzip.open(FOLDER / f"{name}.csv.gz", "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if len(cases) == most and row["case"] not in cases:
                break
            cases[row["case"]].append(Row(row["activity"], row["resource"], datetime.fromisoformat(row["time"])))
    for number, rows in enumerate(cases.values()):
        rows.sort(key=lambda row: row.time)
        rows.insert(0, rows[0]._replace(activity="new"))
        if number % 3:
            rows.append(rows[-1]._replace(activity="the-end"))
    return cases


def workflow_of(name, cases, *, with_target=True):
    following = defaultdict(lambda: {"the-end"})
    for rows in cases.values():
        for row, then in pairwise(rows):
            following[row.activity].add(then.activity)
            following[then.activity].add("the-end")
    del following["the-end"]
    timers = [Timeout("prompt", after=f"{TARGET_SECONDS}s")] if with_target else []
    stages = [
        Stage(stage, actions=[Action(to, to=to) for to in sorted(targets)], timers=timers)
        for stage, targets in following.items()
    ]
    return Workflow(name, fields=[Field("opened_by", type=str)], stages=[*stages, Stage("the-end")])


def replay(url, workflow, cases):
    """Returns the engine, whose clock stands at the last event."""
    events = sorted((row.time, case, n) for case, rows in cases.items() for n, row in enumerate(rows))
    clock = ManualClock(events[0][0])
    engine, ids = Engine(url, [workflow], clock=clock), {}
    for time, case, n in events:
        clock.jump(time - clock.now())
        row = cases[case][n]
        actor = Actor(row.resource or "nobody")
        if n:
            engine.fire(ids[case], row.activity, actor=actor)
        else:
            ids[case] = engine.start(workflow, {"opened_by": actor.id}, key=case, actor=actor).id
    return engine


def lengths(seconds):
    """The count, the mean, the median and the 90th percentile."""
    ordered, count = sorted(seconds), len(seconds)
    if not count:
        return 0, None, None, None
    return count, sum(ordered) / count, *(ordered[math.ceil(count * percent / 100) - 1] for percent in (50, 90))


def expected(cases, since, until, now):
    stays, ages, moves, durations = defaultdict(list), defaultdict(list), Counter(), []
    for rows in cases.values():
        for row, then in pairwise(rows):
            if since <= then.time < until:
                stays[row.activity].append((then.time - row.time).total_seconds())
                moves[row.activity, then.activity] += 1
        if (last := rows[-1]).activity != "the-end":
            ages[last.activity].append((now - last.time).total_seconds())
        elif since <= last.time < until:
            durations.append((last.time - rows[0].time).total_seconds())
    met = sum(seconds < TARGET_SECONDS for some in stays.values() for seconds in some)
    overdue = sum(seconds >= TARGET_SECONDS for some in ages.values() for seconds in some) if now <= until else 0
    return {
        "started": sum(since <= rows[0].time < until for rows in cases.values()),
        "duration": lengths(durations),
        "stays": {stage: lengths(seconds) for stage, seconds in stays.items()},
        "waiting": {stage: (len(seconds), max(seconds)) for stage, seconds in ages.items()},
        "moves": moves,
        "deadline": (met, moves.total() - met + overdue),
    }
