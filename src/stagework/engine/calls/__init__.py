"""Each public call, written once as a coroutine of the runtime. `Engine` and `AsyncEngine` expose the same ones."""
