"""Numbers, dates and lengths of time as the browser's locale writes them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, cast

from babel import Locale, UnknownLocaleError, dates, numbers

from stagework.engine.display.times import Times, rounded
from stagework.web.console.typing_habits import plain_signs
from stagework.web.translation import _, translated

DEFAULT = Locale("en", "GB")  # for a client that names none; its dates cannot be misread
MOST_LANGUAGES = 10  # that are read of a request's header
_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}")
_UNIT_SECONDS = {"year": 365 * 86_400, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@lru_cache(256)
def accepted(header: str) -> tuple[Locale, ...]:
    """The known locales in an `Accept-Language` header, the most wanted first."""
    weighted = []
    for entry in header.split(",")[:MOST_LANGUAGES]:
        tag, _separator, weight = map(str.strip, entry.partition(";"))
        with suppress(ValueError):
            if (locale := _known(tag)) and (quality := float(weight.removeprefix("q=") or 1)) > 0:
                weighted.append((quality, locale))
    return tuple(locale for _quality, locale in sorted(weighted, key=lambda pair: -pair[0]))


def _known(tag: str) -> Locale | None:
    """A region that has no rules of its own gets those of its language."""
    for name in (tag.replace("-", "_"), re.split("[-_]", tag)[0]) if _TAG.fullmatch(tag) else ():
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return None


@dataclass(frozen=True, slots=True)
class LocalTimes(Times):
    """Figures follow `locale`. Lengths of time are words in a sentence, so they follow the page's `language`."""

    locale: Locale = DEFAULT
    language: str = "en"

    def say(self, text: str) -> str:
        return translated(text)

    def day(self, value: date) -> str:
        return dates.format_date(value, "medium", self.locale)

    def exact(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{self.day(local.date())}, {dates.format_time(local.time(), 'short', locale=self.locale)}"

    def span(self, seconds: float) -> str:
        return _("under a second") if abs(seconds) < 1 else self._length(abs(seconds), directed=False)

    def relative(self, moment: datetime) -> str:
        seconds = (moment - self.now).total_seconds()
        return _("just now") if -60 < seconds < 1 else self._length(seconds, directed=True)

    def _length(self, seconds: float, *, directed: bool) -> str:
        count, unit = rounded(abs(seconds))
        length = timedelta(seconds=math.copysign(count * _UNIT_SECONDS[unit], seconds))
        return dates.format_timedelta(length, cast(Any, unit), math.inf, directed, locale=self.language)

    def number(self, value: int | float | Decimal, *, grouped: bool = True) -> str:
        """A number with every digit that it has.

        Babel's own formatting would round a long decimal, and drop the 0 of 9.50.
        """
        whole, point, fraction = f"{Decimal(str(value)):f}".partition(".")
        sign, digits = ("-", whole[1:]) if whole.startswith("-") else ("", whole)
        size, further = self.locale.decimal_formats[None].grouping
        groups: list[str] = []
        while grouped and len(digits) > size:
            digits, groups, size = digits[:-size], [digits[-size:], *groups], further
        whole = numbers.get_group_symbol(self.locale).join([digits, *groups])
        return sign + whole + (numbers.get_decimal_symbol(self.locale) if point else "") + fraction

    def read_number(self, text: str) -> str | None:
        """A typed number in plain digits with a point, or None if it is no number here, or could be two."""
        point = numbers.get_decimal_symbol(self.locale)
        group = plain_signs(numbers.get_group_symbol(self.locale)) or " "
        # Where a full stop has no meaning, as in French, it counts as the decimal sign, unless three digits follow.
        points = re.escape(point) + ("" if "." in (point, group) else r"|\.(?!\d{3}$)")
        mark, further = f"[ {re.escape(group)}]", self.locale.decimal_formats[None].grouping[1]
        whole = rf"[1-9]\d{{0,2}}(?:{mark}(?:\d{{3}}|\d{{{further}}}))*{mark}\d{{3}}|\d*"
        pattern = rf"([+-]?)({whole})(?:(?:{points})(\d+))?([eE][+-]?\d{{1,3}})?"
        found = re.fullmatch(pattern, plain_signs(text))
        if not found or not (found[2] or found[3]):
            return None
        return str(Decimal(found[1] + re.sub(r"\D", "", found[2]) + "." + (found[3] or "") + (found[4] or "")))
