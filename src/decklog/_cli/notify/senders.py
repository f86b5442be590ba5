"""Keeps sending the store's alerts, on a thread for each endpoint, so that a dead one holds up nothing else.

What has been sent is stored. The rests between tries are not, so a process that starts tries everything at once.

Each endpoint gets each open alert once, however many processes have its URL, as long as they spell it alike. It gets
one twice if a process stops in the middle of sending, or if it takes the alert and does not answer.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from decklog._core import Core
from decklog._storage import values
from decklog._trail import deliveries
from decklog._trail.deliveries import Delivery, Unsent
from decklog.errors import DecklogError

if TYPE_CHECKING:
    from decklog._cli.notify.endpoints import Endpoint

log = logging.getLogger("decklog")

_POLL_SECONDS = 0.5
_LONGEST_REST_SECONDS = 60
_FAILURES_IN_A_ROUND = 3  # After so many in a row, the fault is the endpoint's and not one message's.
_FLUSH_SECONDS = 10  # Apprise gives a request 4 seconds to connect and 4 to answer.
_STOP_SECONDS = 1  # A healthy endpoint answers in this time, and is then not sent the same alert again.


@dataclass
class _Backoff:
    failures: int = 0
    until: float = 0

    def note_failure(self) -> None:
        self.until = time.monotonic() + min(2**self.failures, _LONGEST_REST_SECONDS)
        self.failures += 1

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self.until


class Senders:
    """Sends the alerts of an agent and its subjects, or with `None` of the whole store, during its block."""

    def __init__(self, core: Core, agent: str | None, endpoints: "Sequence[Endpoint]") -> None:
        self._senders = [_Sender(core, agent, endpoint) for endpoint in endpoints]

    def __enter__(self) -> Self:
        for sender in self._senders:
            sender.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for sender in self._senders:
            sender.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for sender in self._senders:
            sender.join(max(0, deadline - time.monotonic()))

    def flush(self) -> None:
        """Try what is pending, whatever its rest. Wait for an endpoint only as long as it keeps taking alerts."""
        for sender in self._senders:
            sender.begin_last_round()
        for sender in self._senders:
            while sender.is_alive() and (left := sender.progress_at + _FLUSH_SECONDS - time.monotonic()) > 0:
                sender.join(left)
            if sender.is_alive():
                log.warning("Gave up waiting for %s. Its alerts are kept for the next start.", sender.endpoint.name)


class _Sender(threading.Thread):
    """A daemon, since a send that hangs must not keep the process. Its claim ends with the process."""

    def __init__(self, core: Core, agent: str | None, endpoint: "Endpoint") -> None:
        super().__init__(name="decklog-notify", daemon=True)
        self.endpoint = endpoint
        self.progress_at = 0.0
        self._core = core
        self._agent = agent
        self._digest = endpoint.digest(core.database.store_id)
        self._ending = threading.Event()
        self._is_stopped = False
        self._is_failing = False
        self._backoff = _Backoff()
        self._backoff_by_alert: dict[Unsent, _Backoff] = {}
        self._unrecorded: tuple[Delivery, bool] | None = None

    def begin_last_round(self) -> None:
        self.progress_at = time.monotonic()
        self._ending.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._ending.set()

    def run(self) -> None:
        while not self._is_stopped:
            is_last = self._ending.is_set()
            if is_last or not self._backoff.is_resting:
                try:
                    with suppress(DecklogError):  # Whoever runs beside this reports an outage of the store.
                        self._send_round(ignore_rests=is_last)
                except Exception:
                    log.exception("Sending alerts to %s failed, and will be tried again.", self.endpoint.name)
                    self._backoff.note_failure()
            if is_last:
                return
            self._ending.wait(_POLL_SECONDS)

    def _send_round(self, *, ignore_rests: bool) -> None:
        """Alerts that have failed least go first, so that one which the endpoint refuses blocks no other."""
        self._record_outcome()
        unsent = self._core.database.read(lambda tx: deliveries.list_unsent(tx, self._digest, self._agent))
        self._backoff_by_alert = {alert: self._backoff_by_alert.get(alert) or _Backoff() for alert in unsent}
        failures = 0
        for alert, backoff in sorted(self._backoff_by_alert.items(), key=lambda pair: pair[1].failures):
            if self._is_stopped:
                return
            if (backoff.is_resting and not ignore_rests) or (sent := self._send(alert)) is None:
                continue
            if sent:
                failures, self._backoff, self.progress_at = 0, _Backoff(), time.monotonic()
                continue
            backoff.note_failure()
            if (failures := failures + 1) == _FAILURES_IN_A_ROUND:
                self._backoff.note_failure()
                return

    def _send(self, unsent: Unsent) -> bool | None:
        """Say whether the endpoint took the alert, or return `None` if it is no longer this process's to send."""
        delivery, holder = Delivery(unsent, self._digest, values.new_id()), self._core.process_lock.holder()
        alert = self._core.database.write(
            lambda tx: deliveries.claim(tx, delivery, holder), synced=False, repeatable=True
        )
        if alert is None:
            return None
        failure = self.endpoint.send(alert)
        self._report(failure)
        self._unrecorded = delivery, failure is None
        self._record_outcome()
        return failure is None

    def _record_outcome(self) -> None:
        """If the store is down, the outcome is kept for the next round, so that the alert is not sent again."""
        if self._unrecorded is not None:
            delivery, sent = self._unrecorded
            self._core.database.write(
                lambda tx: deliveries.finish(tx, delivery, sent=sent), synced=False, repeatable=True
            )
            self._unrecorded = None

    def _report(self, failure: str | None) -> None:
        """Only a change is logged, so that an endpoint which stays dead does not fill the log."""
        if failure is not None and not self._is_failing:
            log.warning(
                "An alert did not reach %s: %s. It is kept, and will be sent again.", self.endpoint.name, failure
            )
        elif failure is None and self._is_failing:
            log.info("Alerts reach %s again.", self.endpoint.name)
        self._is_failing = failure is not None
