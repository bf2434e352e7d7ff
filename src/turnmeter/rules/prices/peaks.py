"""Hours of the day in which a provider charges more."""

from calendar import timegm
from datetime import UTC, date, datetime
from typing import Final

from msgspec import Struct

DAY: Final = 86400
_HOUR: Final = 3600

# https://api-docs.deepseek.com/quick_start/pricing. In these hours the date is the same in Beijing and UTC.
DEEPSEEK_HOURS: Final = ((1 * _HOUR, 4 * _HOUR), (6 * _HOUR, 10 * _HOUR))
DEEPSEEK_PEAKS_SINCE: Final = timegm((2026, 8, 17, 0, 0, 0))
DEEPSEEK_DAYS_OFF_SINCE: Final = timegm((2026, 8, 23, 0, 0, 0))
_CHINESE_HOLIDAYS: Final = frozenset(
    {date(2026, 9, 25), *(date(2026, 10, day) for day in range(1, 8)), date(2027, 1, 1)}
)
_SATURDAY: Final = 5


class Peak(Struct, array_like=True, frozen=True):
    """A daily span of time, in seconds into the UTC day."""

    start: int
    end: int
    working_days_only: bool = False  # not at weekends, nor on China's public holidays

    def holds_at(self, time: float) -> bool:
        if (time - self.start) % DAY >= (self.end - self.start) % DAY:
            return False
        day = datetime.fromtimestamp(time, UTC).date()
        return not self.working_days_only or (day.weekday() < _SATURDAY and day not in _CHINESE_HOLIDAYS)
