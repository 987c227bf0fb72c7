"""The rules of a workflow, as pure functions: no I/O and no clock.

A command takes a `Turn` (a graph, an instance, an actor and a time) and leaves in it the new instance and its
events; the instance lists its own pending jobs. `cascade.play` runs one command and all that follows from it.

Invariants:
- A `State`'s containers are replaced, never changed in place, so a shallow copy is a checkpoint.
- Every change to a stage, status, field or activity is in a `Record`, so folding the history gives the instance.
- What only the outside knows is asked of `Facts`. An unanswered question raises `Need`; the engine finds the answer
  and plays the command again from the start, which is safe because commands are deterministic.
- After `play`, `wake_at` is in the future or None, so a worker never spins on an instance.
"""
