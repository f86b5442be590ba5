"""Sleeps, and waits for signals. Everything here happens under the run's lock."""

from dataclasses import dataclass

from decklog._storage import Address, CommitThenRaise, Transaction, values
from decklog._storage.rows import ScopedRow, Table
from decklog._trail import events
from decklog._waits.records import StoredWait, WaitingRun
from decklog.errors import TimedOut, Waiting


@dataclass
class _Timer(ScopedRow):
    run: str
    kind: str
    name: str
    until: int | None
    outcome: str | None = None
    """Once this is "met" or "timed_out" it stays, even if the clock steps back."""


_TABLE = Table("decklog_timers", _Timer, "run kind name until outcome", key_length=3)
_SIGNAL = "SELECT at, value FROM decklog_signals WHERE scope = ? AND run = ? AND name = ?"


def sleep(tx: Transaction, run: WaitingRun, name: str, until: int) -> None:
    """Return if the time has passed. `until` counts only at the first call."""
    timer = _TABLE.get(tx, run.scope, run.key, "sleep", name) or _Timer(run.scope, run.key, "sleep", name, until)
    if timer.outcome is not None:
        return
    if timer.until is not None and timer.until > tx.now:
        problem = f"Run {run.key!r} sleeps until {values.format_time(timer.until)} ({name!r})."
        raise _wait(tx, run, timer, StoredWait("sleep", name, timer.until), problem)
    _end(tx, timer, "met")


def wait_for(tx: Transaction, run: WaitingRun, name: str, deadline: int | None) -> str:
    """Return the signal's value as JSON. `deadline` counts only at the first call."""
    tx.prefetch(_SIGNAL, run.scope.id, run.key, name)
    timer = _TABLE.get(tx, run.scope, run.key, "signal", name) or _Timer(run.scope, run.key, "signal", name, deadline)
    signal = tx.one(_SIGNAL, run.scope.id, run.key, name)
    if timer.outcome is None:
        if signal is not None and (timer.stored_row is None or timer.until is None or signal[0] <= timer.until):
            _end(tx, timer, "met")
        elif timer.until is not None and (signal is not None or timer.until <= tx.now):
            _end(tx, timer, "timed_out")
    if timer.outcome == "met" and signal is not None:
        return str(signal[1])
    by = "" if timer.until is None else values.format_time(timer.until)
    if timer.outcome == "timed_out":
        raise CommitThenRaise(TimedOut(f"Run {run.key!r} did not get signal {name!r} by {by}."))
    problem = f"Run {run.key!r} waits for signal {name!r}{by and f', until {by}'}."
    raise _wait(tx, run, timer, StoredWait("signal", name, timer.until), problem)


def store_signal(tx: Transaction, scope: Address, run: str, name: str, value: str) -> bool:
    """Keep a signal, unless one of that name came before. Return whether it was kept."""
    if has_signal(tx, scope, run, name):
        return False
    tx.insert("decklog_signals (scope, run, name, at, value)", [(scope.id, run, name, tx.now, value)])
    events.record(tx, scope, "signal.received", name, run=run)
    return True


def has_sleep(tx: Transaction, scope: Address, run: str, name: str) -> bool:
    return _TABLE.get(tx, scope, run, "sleep", name) is not None


def has_signal(tx: Transaction, scope: Address, run: str, name: str) -> bool:
    query = "SELECT 1 FROM decklog_signals WHERE scope = ? AND run = ? AND name = ?"
    return tx.one(query, scope.id, run, name) is not None


def restart_expired(tx: Transaction, scope: Address, run: str, last_sent_at: int | None, uncaught: str | None) -> None:
    """Forget the deadlines that have passed without their signal having counted, so the next call sets a new one.

    A time-out stays if the run has caught it and sent an effect since, or the run would take both branches.
    """
    tx.execute(
        "DELETE FROM decklog_timers WHERE scope = ? AND run = ? AND kind = 'signal' "
        "AND ((outcome = 'timed_out' AND (until > ? OR name = ?)) OR (outcome IS NULL AND until <= ?))",
        *(scope.id, run, last_sent_at or 0, uncaught or "", tx.now),
    )


def _wait(tx: Transaction, run: WaitingRun, timer: _Timer, wait: StoredWait, problem: str) -> CommitThenRaise:
    if timer.stored_row is None:
        events.record(tx, run.scope, "wait.started", timer.name, run=run.key, wait=timer.kind)
    _TABLE.save(tx, timer)
    run.add_wait(tx, wait)
    advice = "Let this error end the attempt, and the run is resumed by itself."
    return CommitThenRaise(Waiting(f"{problem} {advice}", until=values.to_datetime(timer.until)))


def _end(tx: Transaction, timer: _Timer, outcome: str) -> None:
    timer.outcome = outcome
    _TABLE.save(tx, timer)
    events.record(tx, timer.scope, f"wait.{outcome}", timer.name, run=timer.run, wait=timer.kind)
