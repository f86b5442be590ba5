"""The times that a cron line means in a zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from decklog._storage import values, zones
from decklog.errors import InvalidInput

_FIELDS = 5
_MOST_COUNTED = 100_000  # Counting this many missed ticks takes under a second. It is ten weeks of one a minute.
_FORM = "Give the minute, hour, day of the month, month and day of the week, such as '0 9 * * 1-5'."


@dataclass(frozen=True)
class Cron:
    line: str
    zone: str

    def next_tick(self, after: int) -> int:
        for tick in self._ticks_after(after):
            return tick
        raise InvalidInput(f"The cron line {self.line!r} names no time that will ever come. {_FORM}")

    def latest_tick(self, first: int, now: int) -> tuple[int, int]:
        """The last tick up to `now`, and how many came before it from `first` on. That count stops at a limit."""
        latest, missed = first, 0
        for tick in self._ticks_after(first):
            if tick > now:
                break
            latest, missed = tick, missed + 1
            if missed == _MOST_COUNTED:
                near = next(CronSim(self.line, self._local(now), reverse=True))
                return self.latest_tick(max(latest, values.parse_timestamp(near, "tick")), now)[0], missed
        return latest, missed

    def _ticks_after(self, after: int) -> Iterator[int]:
        for moment in CronSim(self.line, self._local(after)):
            # In the hour that comes twice, the library may give a time of its first pass, which is over.
            if (tick := values.parse_timestamp(moment, "tick")) > after:
                yield tick
                after = tick

    def _local(self, micros: int) -> datetime:
        return values.to_datetime(micros).astimezone(UTC if self.zone == "UTC" else zones.parse_zone(self.zone))


def parse(line: object, zone: object) -> Cron:
    fields = values.check_name(line, "cron line").split()
    if len(fields) != _FIELDS:
        raise InvalidInput(f"The cron line {line!r} does not have {_FIELDS} fields. {_FORM}")
    cron = Cron(" ".join(fields), "UTC" if zone in ("UTC", UTC) else zones.parse_zone(zone).key)
    try:
        cron.next_tick(0)
    except CronSimError as error:
        raise InvalidInput(f"The cron line {line!r} cannot be used: {str(error).lower()}. {_FORM}") from None
    return cron
