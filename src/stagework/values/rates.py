"""A rate: so many in any period of some length."""

import re
from typing import NamedTuple, Self

from stagework.values.durations import DAY, format_duration, parse_duration
from stagework.values.plain import show

MOST, SHORTEST, LONGEST = 1_000_000, 1000, 366 * DAY


class Rate(NamedTuple):
    attempts: int
    period: int

    @classmethod
    def parse(cls, text: object) -> Self:
        """From text such as `5/s`, `100/minute` or `20/10s`. A `ValueError` gives the remedy."""
        found = re.fullmatch(r"\s*([0-9]{1,20})\s*/\s*(\S.{0,50})", text) if isinstance(text, str) else None
        if not found:
            raise ValueError(f"Write a whole number and a period, as in '5/s', '100/m' or '1/2s', not {show(text)}.")
        attempts, period = int(found[1]), parse_duration(found[2] if re.search(r"\d", found[2]) else f"1{found[2]}")
        if not 1 <= attempts <= MOST:
            raise ValueError(f"Allow from 1 to {MOST:,} attempts in the period.")
        if not SHORTEST <= period <= LONGEST:
            raise ValueError("Give a period from a millisecond to 366 days.")
        return cls(attempts, period)

    def __str__(self) -> str:
        return f"{self.attempts}/{re.sub('^1(?=[a-z]+$)', '', format_duration(self.period))}"
