"""Workflows with known verdicts: published data Petri nets, and generated machines."""

import gzip
import json
import os
from pathlib import Path

import pytest

from stagework import Workflow
from stagework.verify import verify

REPOSITORY = Path(__file__).resolve().parents[2]


def test_every_known_verdict_is_found_exactly():
    folder = REPOSITORY / (os.environ.get("STAGEWORK_SOUNDNESS") or "../shared/soundness")
    if not folder.is_dir():
        pytest.skip(f"There are no workflows with known verdicts in {folder}. Set STAGEWORK_SOUNDNESS to their folder.")
    lines = [
        line for file in sorted(folder.glob("*.jsonl.gz")) for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    wrong = {}
    for case in map(json.loads, lines):
        result, expected = verify(Workflow.from_dict(case["workflow"])), case["expect"]
        found = {"stuck": sorted(result.stuck), "dead": sorted(result.dead)}
        if result.unknown or found != {kind: sorted(names) for kind, names in expected.items()}:
            wrong[result.workflow] = found, result.unknown, expected
        for stage, example in result.stuck.items():
            assert example.replay().stage == stage
    print(f"\nKnown verdicts: {len(lines) - len(wrong)} of {len(lines)} exact")
    assert lines and not wrong
