"""Every recorded scenario, on both databases."""

import copy
import json
import os
from pathlib import Path

import pytest

from tests.conformance.scenarios import play

FOLDER = Path(__file__).resolve().parents[2] / (os.environ.get("STAGEWORK_CONFORMANCE") or "../shared/conformance")
NAMES = sorted(path.name for path in FOLDER.glob("scenarios/*.json"))

INVALID = {"expect": {"invalid": True}}
STILL_OPEN = {"stage": "open", "status": "running", "path": ["open"], "activities": {"work": "active"}}
EXPIRED = {"stage": "expired", "status": "completed", "path": ["open", "expired"], "activities": {}}
SAVED = {"stage": "saved", "status": "completed", "path": ["running", "saved"], "activities": {}}
UNSET = {"site": None, "day": None, "address": None}
ON_FLOOR = UNSET | {"address": {"floor": 2}}

# Where Stagework differs on purpose (docs/comparisons.md): our outcome, by the number of the step.
OURS = {
    "time-late-action-wins": {2: {"error": "finished", **EXPIRED}},
    "time-string-comparison": {1: EXPIRED},
    "param-checks": {6: {"error": "invalid-params", "fields": {"reason": None}, **STILL_OPEN}},
    "param-optional-omitted": {1: {"error": None}},
    "field-lax-formats": {
        1: {"error": "invalid-value", "fields": UNSET},
        2: {"error": "invalid-value", "fields": UNSET},
        3: {"fields": ON_FLOOR},
        4: {"fields": ON_FLOOR},
    },
    "null-unknown-variable": INVALID,
    "null-mismatched-types": INVALID,
    "admin-idempotency": {3: {"error": "key-conflict"}, 8: {"fields": {"points": 1}}},
    "trigger-not-rearmed-by-reset": {
        1: {"fields": {"runs": 2}, "activities": {"copy": "failed"}},
        2: {"error": None, "fields": {"runs": 2}, **SAVED},
    },
    "cascade-100-hops": {0: {"error": None}},
}


def with_our_outcome(scenario):
    ours = OURS.get(scenario["name"], {})
    if ours is INVALID:
        return scenario | INVALID
    for number, outcome in ours.items():
        scenario["steps"][number]["expect"] |= outcome
    return scenario


def test_there_are_scenarios(conformance):
    assert NAMES, f"{conformance} has no scenarios."


@pytest.mark.parametrize("name", NAMES or ["none"])
def test_the_outcome_is_as_recorded(name, conformance, url):
    scenario = json.loads((conformance / "scenarios" / name).read_bytes())
    assert play(with_our_outcome(scenario), url) == []


NOTE = {"name": "note", "ops": [{"type": "field.inc", "target": {"field": "notes"}}]}
NOTE["effects"] = [{"name": "tell", "bindings": {"at": "$now", "about": "$self"}}]
OWN = {
    "definition": {
        "name": "desk",
        "initialStage": "open",
        "fields": [{"type": "number", "name": "notes", "initialValue": {"type": "literal", "value": 0}}],
        "stages": [
            {
                "name": "open",
                "activities": [{"name": "work", "actions": [NOTE, {"name": "close", "status": "done"}]}],
                "transitions": [{"to": "closed"}],
            },
            {"name": "closed"},
        ],
    },
    "steps": [
        {"start": {"fields": {}}, "expect": {"error": None}},
        {
            "fire": {"activity": "work", "action": "note"},
            "expect": {
                **STILL_OPEN,
                "error": None,
                "fields": {"notes": 1},
                "pendingEffects": ["tell"],
                "effectParams": [{"at": "<timestamp>", "about": "<instance>"}],
                "children": [],
            },
        },
        {"runEffects": {"name": "tell"}, "expect": {"pendingEffects": [], "attempts": 1}},
    ],
}


@pytest.mark.parametrize(
    ("key", "wrong"),
    [
        ("error", "finished"),
        ("stage", "closed"),
        ("status", "completed"),
        ("path", ["open", "open"]),
        ("fields", {"notes": True}),
        ("fields", {}),
        ("activities", {"work": "done"}),
        ("activityFields", {"work": {"room": None}}),
        ("pendingEffects", []),
        ("effectParams", [{"at": "<instance>", "about": "<instance>"}]),
        ("effectParams", [{"at": "<timestamp>", "about": "<timestamp>"}]),
        ("effectParams", [{"at": "2030-01-01T00:00:00+01:00", "about": "<instance>"}]),
        ("children", [{}]),
        ("attempts", 1),
        ("unheardOf", None),
    ],
)
def test_the_runner_notices_a_difference_in_any_key(key, wrong, sqlite_url):
    scenario = copy.deepcopy(OWN)
    scenario["steps"][1]["expect"][key] = wrong
    [mismatch] = play(scenario, sqlite_url)
    assert mismatch.startswith(f"step 1 (fire): {key} is ")


def test_the_runner_notices_a_wrong_verdict_on_a_definition(sqlite_url):
    assert play(OWN, sqlite_url) == []
    assert play(OWN | INVALID, sqlite_url) == ["the definition was accepted"]
    [mismatch] = play(OWN | {"definition": OWN["definition"] | {"initialStage": "nowhere"}}, sqlite_url)
    assert mismatch.startswith("the definition was refused")
