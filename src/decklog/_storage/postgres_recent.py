"""What a process has lately seen of its PostgreSQL store, from which an optimistic transaction takes its assumptions.

None of it needs to be right, since the server checks each assumption. So threads share it without a lock.
"""

import time
from collections.abc import Mapping
from typing import TypeAlias

from decklog._storage.database import Lookup, Row

RowName: TypeAlias = tuple[Lookup, tuple[str, ...]]
"""A lookup, with the key that it is given."""

TOO_LARGE: Row = ()
"""This stands for a row that is quicker to read again than to send back for comparison."""

_MOST_ROWS = 512
_MOST_CHARACTERS = 8192
_CLOCK_KEPT = 1_000_000  # In this many microseconds, two clocks drift apart by far less than a round trip takes.
_MOST_SKIPPED = 63


class Recent:
    def __init__(self) -> None:
        self.rows: dict[RowName, Row] = {}
        self._clock_lead: int | None = None  # How far the server's clock is ahead of the monotonic one, at least.
        self._clock_read_at = 0
        self._skipped_last = self._to_skip = 0

    def note_rows(self, seen: Mapping[RowName, Row | None]) -> None:
        if len(self.rows) >= _MOST_ROWS:
            self.rows.clear()
        for name, row in seen.items():
            if row is None:
                self.rows.pop(name, None)
            else:
                size = sum([len(value) for value in row if type(value) is str])
                self.rows[name] = row if size <= _MOST_CHARACTERS else TOO_LARGE

    def note_clock(self, reading: int, asked_at: int) -> None:
        """The server read its clock between `asked_at` and now. The best bound is kept until a reading belies it."""
        answered_at, known = monotonic_now(), self._clock_lead
        least, most = reading - answered_at, reading - asked_at
        self._clock_lead = known if known is not None and least <= known <= most else least
        self._clock_read_at = answered_at

    def server_time(self) -> int | None:
        """A time that the server's clock has reached by now, or `None` if it has not been read lately."""
        now = monotonic_now()
        return None if self._clock_lead is None or now - self._clock_read_at > _CLOCK_KEPT else now + self._clock_lead

    def is_worth_trying(self) -> bool:
        if self._to_skip <= 0:
            return True
        self._to_skip -= 1
        return False

    def note_outcome(self, *, has_held: bool) -> None:
        """A miss wastes a round trip, and misses come in rows, as in a replay. Each doubles the pause that follows."""
        self._skipped_last = self._to_skip = 0 if has_held else min(2 * self._skipped_last + 1, _MOST_SKIPPED)


def monotonic_now() -> int:
    return time.monotonic_ns() // 1000
