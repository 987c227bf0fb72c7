"""Proving a workflow before it runs. It needs the extra `verify`.

    logic/       sets of values that linear comparisons describe, and Z3
    conditions/  evaluating a condition for all values at once
    model/       the core's own step, taken on symbols, as a graph of situations and arcs
    search.py    which values can be reached, and from which an end can
    judging.py   the answers
    examples/    the shortest run to a fault, played on a real engine and told as a story

Invariants:
- "Proved" is never wrong. Whatever is not modelled is taken to be anything, or else makes the verdict "unknown".
- A rule is called broken, and a stage stuck, only with an example that a real engine has played.
"""

from importlib.util import find_spec

if find_spec("z3") is None:
    raise ImportError("Proofs need the Z3 solver. Install it with: pip install 'stagework[verify]'", name="z3")

from stagework.verify.examples.example import Example, as_pytest
from stagework.verify.examples.replay import Diverged, Replay
from stagework.verify.proving import verify
from stagework.verify.results import Verification

__all__ = ["Diverged", "Example", "Replay", "Verification", "as_pytest", "verify"]
