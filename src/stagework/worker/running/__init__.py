"""Where a handler runs: on a thread, on the event loop or in an executor."""
