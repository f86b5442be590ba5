"""A clock for `decklog.open(clock=...)`."""

import time
from datetime import timedelta


class Clock:
    """Returns epoch seconds, and moves only when told to.

    It starts at the real time, so that it agrees with child processes, which use the database's clock.
    """

    def __init__(self, now: float | None = None) -> None:
        self.now = float(int(time.time())) if now is None else now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float | timedelta) -> None:
        self.now += seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
