"""Column charts, as the numbers that `templates/parts/charts.html` draws.

Positions across a chart are percentages. So it fits any width, while its text keeps its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil


@dataclass(frozen=True, slots=True)
class Bar:
    count: int
    link: str
    spoken: str  # all that it says, for a tooltip and a screen reader


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    bars: Sequence[Bar]  # one of each series


@dataclass(frozen=True, slots=True)
class Chart:
    columns: Sequence[Column]

    @property
    def most(self) -> int:
        return max((bar.count for column in self.columns for bar in column.bars), default=0)

    @property
    def ticks(self) -> range:
        """Round numbers from nought to the highest bar, or just above it."""
        steps = (factor * 10**power for power in count() for factor in (1, 2, 5))
        step = next(step for step in steps if 4 * step >= self.most)
        return range(0, max(self.most, 1) + step, step)

    @property
    def labelled(self) -> range:
        """The columns that get a label: as many as fit on a phone."""
        every = max(ceil(len(self.columns) / 5), 1)
        return range(every // 2, len(self.columns), every)
