"""Each engine in the comparison, tuned as its own docs advise. Run one with `python -m benchmarks.entrants.NAME`."""
