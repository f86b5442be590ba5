"""One background thread that renews a store's leases, and stores outcomes that met an outage."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from decklog._handles import forks, log
from decklog._storage import values

_BEATS_PER_LEASE = 3  # Two beats in a row can be lost.
_IDLE_SECONDS = 60.0  # With nothing to do for this long the thread ends, so that a forgotten store can be collected.


@dataclass(eq=False)
class Beat:
    renew: Callable[[], bool]
    interval: float
    due: float


class Heartbeat:
    def __init__(self) -> None:
        self._closed = False
        self.reset_in_child()
        forks.watch(self)

    def reset_in_child(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._beats: set[Beat] = set()
        self._running = False
        self._wakes_at = 0.0

    def start(self, lease: int, renew: Callable[[], bool]) -> Beat:
        """Call `renew` often enough for a lease of this length, until it returns `False` or is stopped."""
        interval = min(lease / values.SECOND / _BEATS_PER_LEASE, _IDLE_SECONDS)
        beat = Beat(renew, interval, time.monotonic() + interval)
        with self._changed:
            self._beats.add(beat)
            if not self._running:
                threading.Thread(target=self._run, name="decklog-heartbeat", daemon=True).start()
                self._running = True
            elif beat.due < self._wakes_at:
                self._wakes_at = beat.due
                self._changed.notify()
        return beat

    def stop(self, beat: Beat) -> None:
        with self._changed:
            self._beats.discard(beat)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _run(self) -> None:
        while (beat := self._next_due()) is not None:
            beat.due = time.monotonic() + beat.interval
            try:
                if not beat.renew():
                    self.stop(beat)
            except Exception as error:
                if not self._closed:
                    log.warn("A background write failed, and will be tried again: %s", error)

    def _next_due(self) -> Beat | None:
        with self._changed:
            give_up = time.monotonic() + _IDLE_SECONDS
            while not self._closed and (self._beats or time.monotonic() < give_up):
                first = min(self._beats, key=lambda beat: beat.due, default=None)
                now = time.monotonic()
                if first is not None and first.due <= now:
                    return first
                # A time that `start` asked for is kept though its beat is gone, or each short call would wake us.
                asked = self._wakes_at if self._wakes_at > now else math.inf
                self._wakes_at = min(give_up if first is None else first.due, asked)
                self._changed.wait(self._wakes_at - now)
            self._running = False
            return None
