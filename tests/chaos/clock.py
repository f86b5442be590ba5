"""A worker's wall clock, which is stepped forward and back while it works."""

import random
import time
from collections.abc import Callable

FORWARD = "clock stepped forward"
BACK = "clock stepped back"

_FURTHEST = 3600  # Seconds from the true time. The service remembers a token for much longer.


class SteppedClock:
    def __init__(
        self,
        seed: int,
        tell: Callable[..., None],
        true_time: Callable[[], float] = time.time,
        furthest: float = _FURTHEST,
    ) -> None:
        self._true_time = true_time
        self._furthest = furthest
        self._random = random.Random(f"{seed} clock")
        self._tell = tell
        self._offset = 0.0
        self._highest_offset = 0.0

    def __call__(self) -> float:
        return self._true_time() + self._offset

    def may_step(self, chance: float) -> None:
        if self._random.random() < chance:
            before, self._offset = self._offset, self._random.uniform(-self._furthest, self._furthest)
            self._highest_offset = max(self._highest_offset, self._offset)
            self._tell(hit=FORWARD if self._offset > before else BACK)

    def catch_up(self) -> None:
        """Undo the steps back, which would make a lease that nobody renews last for up to two hours."""
        self._offset = self._highest_offset
