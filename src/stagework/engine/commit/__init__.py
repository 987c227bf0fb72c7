"""The one way in which instances change: lock, load, step, write.

`routine.commit` does that for some `Work`: callers' `requests`, a worker's results, or due timers. A `Unit` holds the
instances meanwhile. It drives the core's step, gets `answers` for what the step asks, and turns the changed states into
`pending` rows. `sharing` lets single calls that arrive together be one piece of work.
"""
