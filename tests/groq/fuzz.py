"""Feeds the parser random text for a while: `python -m tests.groq.fuzz SECONDS`."""

import sys
import time

from hypothesis import HealthCheck, given, settings

from tests.groq.queries import check, texts


def fuzz(seconds: float) -> int:
    tried = 0

    @settings(max_examples=2_000, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(texts)
    def batch(text: str) -> None:
        nonlocal tried
        tried += 1
        check(text)

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        batch()
    return tried


if __name__ == "__main__":
    print(f"{fuzz(float(sys.argv[1])):,} texts, and nothing raised but GroqSyntaxError.")
