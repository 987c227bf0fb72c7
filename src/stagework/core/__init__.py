"""The rules of a workflow, as pure functions: no I/O and no clock.

`step.py` is the way in. It takes a `Family` of instances, a command and a time, and gives the new family and the
events. A step is made of `Turn`s, each of which plays one rule, and the cascade after it, on one instance.

Invariants:
- A `State`'s containers are replaced, never changed in place, so `State.copy` is a cheap checkpoint.
- Every change to a stage, status, field or activity is in an event, so folding the history gives the instance.
- What only the outside knows is asked of `Facts`. An unanswered question raises `Need`; the engine finds the answer
  and the turn is played again from its start, which is safe because rules are deterministic.
- After a turn, `wake_at` is in the future or None, so a worker never spins on an instance.
"""
