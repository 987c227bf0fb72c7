"""Stagework alone, on work that is not three empty steps: `python -m benchmarks.wide`."""
