"""When a run is next to be entered, and what is to wake it. These functions leave saving the run to their caller."""

import random
from collections.abc import Sequence

from decklog._effects import records as effect_records
from decklog._leases import leases
from decklog._limits import room
from decklog._runs import records
from decklog._runs.records import RunRow
from decklog._storage import Transaction, values
from decklog._waits import wakeups
from decklog._waits.records import EFFECT_KINDS, StoredWait

PAUSE_REST = 60 * values.SECOND
"""A run that is paused or waits on the outside world needs a rest, or a fleet would spin on it."""

_JITTER = 0.1  # Runs that failed together drift apart, and no rest is much longer than it was set to be.
_PROGRESS = (
    "SELECT (SELECT COUNT(*) FROM decklog_steps WHERE scope = ? AND run = ?)"
    " + (SELECT COUNT(*) FROM decklog_effects WHERE scope = ? AND run = ? AND status = 'done')"
    " + (SELECT COUNT(*) FROM decklog_timers WHERE scope = ? AND run = ? AND outcome = 'met')"
)
_random = random.Random()  # A program that seeds the shared generator must not make its workers retry in step.


def set_time(tx: Transaction, run: RunRow, due_at: int | None) -> None:
    run.due_at = due_at
    run.queue_state = None if due_at is None or run.task is None else "ready" if due_at <= tx.now else "resting"


def park(tx: Transaction, run: RunRow, waits: Sequence[StoredWait], due_at: int | None) -> None:
    """Leave a run that has no holder until `due_at`, or until the first of its waits is met.

    The caller has locked the effects that the waits name, and has seen that they still block the run.
    """
    for key in _awaited_effects(waits):
        effect = effect_records.lock(tx, run.scope, key)
        effect.awaited = True
        effect_records.TABLE.save(tx, effect)
        wakeups.add_waiter(tx, run.scope, key, run.key)
    may_have_place = run.attempts > 1 or run.status != "in_progress" or any(wait.kind == "limit" for wait in run.waits)
    if may_have_place and room.keep_places(tx, run.scope, run.key, [w.name for w in waits if w.kind == "limit"]):
        due_at = tx.now
    run.waits = list(waits)
    set_time(tx, run, due_at)


def forget_waits(tx: Transaction, run: RunRow) -> None:
    """Only the last attempt's waits count. A place in a limit's queue stays until the next attempt has ended."""
    wakeups.remove_waiter(tx, run.scope, _awaited_effects(run.waits), run.key)
    run.waits = []


def rest_after_failure(run: RunRow) -> int:
    shortest, longest = run.backoff or (values.SECOND, PAUSE_REST)
    rest = min(shortest << min(max(run.failures - 1, 0), 62), longest)
    return rest + round(rest * _JITTER * _random.random())


def reset_failures_after_progress(tx: Transaction, run: RunRow) -> None:
    """Under a worker, failures count from the last new step, done effect or met wait.

    They are counted here, when an attempt fails, so that work which goes well pays nothing for it. A step that is
    saved again with other arguments is not new, so it cannot keep a failing run alive for ever.
    """
    progress = tx.value(_PROGRESS, *(run.scope.id, run.key) * 3)
    if progress > (run.progress or 0):
        run.failures = 0
    run.progress = max(progress, run.progress or 0)  # A done effect passes to whichever run last replays it.


def other_tick_held(tx: Transaction, run: RunRow) -> str | None:
    """The key of another tick of the run's schedule that has a holder in its scope. Lock `ticks_lock` first."""
    for lease in leases.list_held(tx, run.scope, "run"):
        if lease.name != run.key and records.task_of(lease.name) == run.task:
            other = records.TABLE.get(tx, run.scope, lease.name)
            if other is not None and other.tick is not None:
                return other.key
    return None


def ticks_lock(run: RunRow) -> tuple[str, str, str]:
    return run.scope.id, "ticks", str(run.task)


def unblock_ticks(tx: Transaction, run: RunRow) -> None:
    """Let the ticks go on that were kept back while this one had a holder."""
    tx.lock(*ticks_lock(run))
    query = "UPDATE decklog_runs SET queue_state = 'ready' WHERE scope = ? AND task = ? AND queue_state = 'blocked'"
    tx.execute(query, run.scope.id, run.task)


def _awaited_effects(waits: Sequence[StoredWait]) -> list[str]:
    return sorted({wait.name for wait in waits if wait.kind in EFFECT_KINDS and wait.name})
