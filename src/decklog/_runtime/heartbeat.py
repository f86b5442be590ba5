"""One background thread that renews a store's leases, and stores outcomes that met an outage.

Callers share nothing with the thread but a set and a queue. They take no lock, so an exception from a signal's handler
cannot leave one held.
"""

import _thread
import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from decklog import _log
from decklog._storage import forking, values

_BEATS_PER_LEASE = 3  # Two beats in a row can be lost.
_IDLE_SECONDS = 60.0  # With nothing to do for this long the thread ends, so that a forgotten store can be collected.


@dataclass(eq=False)
class Renewal:
    renew: Callable[[], bool]
    interval: float
    due: float


class Heartbeat:
    def __init__(self) -> None:
        self._closed = False
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._beats: set[Renewal] = set()
        self._alarms: queue.SimpleQueue[float] = queue.SimpleQueue()  # Times at which the thread is asked to wake.
        self._on_duty = threading.Lock()  # Only the thread takes it.
        self._wakes_at = math.inf

    def start(self, lease: int, renew: Callable[[], bool]) -> Renewal:
        """Call `renew` often enough for a lease of this length, until it returns `False` or is stopped."""
        interval = min(lease / values.SECOND / _BEATS_PER_LEASE, _IDLE_SECONDS)
        beat = Renewal(renew, interval, time.monotonic() + interval)
        self._beats.add(beat)
        if not self._on_duty.locked():
            _thread.start_new_thread(self._run, ())  # Unlike `Thread.start`, one step that no interrupt can divide.
        if beat.due < self._wakes_at:
            self._alarms.put(beat.due)
        return beat

    def stop(self, beat: Renewal) -> None:
        self._beats.discard(beat)

    def close(self) -> None:
        self._closed = True
        self._alarms.put(0)

    def _run(self) -> None:
        # A beat that is added just as the thread goes off duty starts no other, so it is looked for once more.
        while self._on_duty.acquire(blocking=False):
            try:
                while (beat := self._next_due()) is not None:
                    self._renew(beat)
            finally:
                self._on_duty.release()
            if self._closed or not self._beats:
                return

    def _renew(self, beat: Renewal) -> None:
        beat.due = time.monotonic() + beat.interval
        try:
            if not beat.renew():
                self.stop(beat)
        except Exception as error:
            if not self._closed:
                _log.warn("A background write failed, and will be tried again: %s", error)

    def _next_due(self) -> Renewal | None:
        give_up, asked = time.monotonic() + _IDLE_SECONDS, math.inf
        while not self._closed and (self._beats or time.monotonic() < give_up):
            self._wakes_at = math.inf  # A beat that is added from here on sets an alarm.
            first = min(self._beats.copy(), key=lambda beat: beat.due, default=None)
            now = time.monotonic()
            if first is not None and first.due <= now:
                return first
            # A time that was asked for is kept though its beat is gone, or each short call would wake the thread.
            asked = asked if asked > now else math.inf
            self._wakes_at = min(give_up if first is None else first.due, asked)
            with suppress(queue.Empty):
                asked = min(asked, self._alarms.get(timeout=max(0, self._wakes_at - now)))
        return None
