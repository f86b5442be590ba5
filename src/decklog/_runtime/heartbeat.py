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

_RENEWALS_PER_LEASE = 3  # Two in a row can be lost.
_IDLE_SECONDS = 60.0  # The thread ends when idle this long, so that a forgotten store can be collected.


@dataclass(eq=False)
class Renewal:
    renew: Callable[[], bool]
    interval: float
    due: float


class Heartbeat:
    def __init__(self) -> None:
        self._closed = False
        self._is_failing = False
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._renewals: set[Renewal] = set()
        self._alarms: queue.SimpleQueue[float] = queue.SimpleQueue()  # The thread must wake at these times.
        self._running = threading.Lock()  # Only the thread takes it.
        self._wakes_at = math.inf

    def start(self, lease: int, renew: Callable[[], bool]) -> Renewal:
        """Call `renew` often enough for a lease of this length, until it returns `False` or is stopped."""
        interval = min(lease / values.SECOND / _RENEWALS_PER_LEASE, _IDLE_SECONDS)
        renewal = Renewal(renew, interval, time.monotonic() + interval)
        self._renewals.add(renewal)
        if not self._running.locked():
            _thread.start_new_thread(self._run, ())  # Unlike `Thread.start`, this cannot be interrupted halfway.
        if renewal.due < self._wakes_at:
            self._alarms.put(renewal.due)
        return renewal

    def stop(self, renewal: Renewal) -> None:
        self._renewals.discard(renewal)

    def close(self) -> None:
        self._closed = True
        self._alarms.put(0)

    def _run(self) -> None:
        # A renewal added just before the lock is released starts no thread, so check again afterwards.
        while self._running.acquire(blocking=False):
            try:
                while (renewal := self._next_due()) is not None:
                    self._renew(renewal)
            finally:
                self._running.release()
            if self._closed or not self._renewals:
                return

    def _renew(self, renewal: Renewal) -> None:
        renewal.due = time.monotonic() + renewal.interval
        try:
            if not renewal.renew():
                self.stop(renewal)
            self._is_failing = False
        except Exception as error:
            if not (self._closed or self._is_failing):
                _log.warn("A background write failed, and will be tried again: %s", error)
            self._is_failing = True

    def _next_due(self) -> Renewal | None:
        idle_deadline, alarm = time.monotonic() + _IDLE_SECONDS, math.inf
        while not self._closed and (self._renewals or time.monotonic() < idle_deadline):
            self._wakes_at = math.inf  # A renewal added from here on sets an alarm.
            first = min(self._renewals.copy(), key=lambda renewal: renewal.due, default=None)
            now = time.monotonic()
            if first is not None and first.due <= now:
                return first
            # An alarm outlives its renewal, or else each short call would wake the thread.
            alarm = alarm if alarm > now else math.inf
            self._wakes_at = min(idle_deadline if first is None else first.due, alarm)
            with suppress(queue.Empty):
                alarm = min(alarm, self._alarms.get(timeout=max(0, self._wakes_at - now)))
        return None
