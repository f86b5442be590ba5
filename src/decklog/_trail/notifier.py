"""Passes stored alerts to `logging` and to the user's `on_alert`."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from decklog import _log
from decklog._runtime import flows, worker_context
from decklog._storage import Database
from decklog._trail import alerts
from decklog._trail.alerts import Alert, AlertNotice
from decklog.errors import DecklogError

# A callback may use the store, which must not call it again from inside itself.
_in_callback: ContextVar[bool] = ContextVar("in_alert_callback", default=False)


class Notifier:
    """An alert counts as delivered only once a callback has returned, so one that fails loses nothing."""

    def __init__(self, database: Database, on_alert: Callable[[Alert], object] | None) -> None:
        self._database = database
        self._on_alert = on_alert
        self._sending: set[Alert] = set()

    def handle_notices(self, notices: list[object]) -> None:
        alert_notices = [notice for notice in notices if isinstance(notice, AlertNotice)]
        for notice in alert_notices:
            if notice.new:
                _log.warn("%s: %s", notice.alert.scope, notice.alert.message)
        if alert_notices:
            self.deliver_pending()

    def deliver_pending(self) -> None:
        """Deliver every alert of the store that no callback has taken yet, whichever process raised it."""
        if self._on_alert is None or _in_callback.get():
            return
        try:
            undelivered = self._database.read(alerts.list_undelivered)
        except DecklogError:
            return
        for alert in undelivered:
            if alert not in self._sending:
                self._sending.add(alert)
                self._send(alert, self._on_alert)

    def _send(self, alert: Alert, on_alert: Callable[[Alert], object]) -> None:
        # The callback is no part of a task that happened to raise the alert, so it may act in any scope.
        token, in_task = _in_callback.set(True), worker_context.current_run.set(None)
        try:
            result = flows.refuse_unrun_result(on_alert(alert))
        except BaseException as error:
            self._record_delivery(alert, error)
            if not isinstance(error, Exception):
                raise
            return
        finally:
            _in_callback.reset(token)
            worker_context.current_run.reset(in_task)
        if hasattr(result, "add_done_callback"):  # An async callback gives a future, which ends on delivery.
            result.add_done_callback(lambda ended: self._record_delivery(alert, ended.exception()))
        else:
            self._record_delivery(alert, None)

    def _record_delivery(self, alert: Alert, error: BaseException | None) -> None:
        if error is None:
            with suppress(DecklogError):  # It is then delivered once more, which is allowed.
                self._database.write(lambda tx: alerts.mark_delivered(tx, alert), synced=False)
        else:
            _log.warn("on_alert failed for %r. The alert is kept, and will be passed again.", alert.key, error=error)
        self._sending.discard(alert)
