"""Decides how an attempt ends. Frameworks swallow and wrap errors, so it goes by what is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._runs import due, records
from decklog._runs.records import Failure, RunRow
from decklog._storage import Transaction, values
from decklog._waits import timers
from decklog._waits.records import Kind, StoredWait

Blocked: TypeAlias = Mapping[str, Kind]
"""The effects whose last call in the attempt could not go on, each with what it must wait for."""

_WAIT_FOR_STATUS: dict[str, Kind] = {
    "awaiting_approval": "approval",
    "accepted": "operation",
    "unknown": "review",
    "started": "retry",
}
_KEEPS_WAITING = (*effect_records.APPROVAL_STATUSES, "accepted")
_UNFINISHED = ("planned", "started", "unknown")
_KEYS_NAMED = 10
# Something that has lasted an hour is asked about again in a quarter of an hour. So its end is seen at most a quarter
# late, and a whole day takes about sixty polls.
_POLL_SHARE = 4
_LONGEST_POLL = 3600 * values.SECOND
_SHORTEST_RETRY = values.SECOND // 20


@dataclass(frozen=True)
class Ending:
    status: Literal["success", "waiting", "failed"]
    failure: Failure | None = None
    """The failure that counts against the run, which then rests before its next attempt."""
    waits: Sequence[StoredWait] = ()
    due_at: int | None = None


@dataclass
class _Waits:
    """What an attempt has stopped for."""

    open: list[StoredWait]
    is_one_met: bool = False

    def __bool__(self) -> bool:
        return bool(self.open) or self.is_one_met

    def ending(self, now: int, status: Literal["waiting", "failed"] = "waiting") -> Ending:
        times = [wait.until for wait in self.open if wait.until is not None and wait.kind != "limit"]
        return Ending(status, None, self.open, now if self.is_one_met else min(times, default=None))


def decide(tx: Transaction, run: RunRow, failure: Failure | None, blocked: Blocked) -> Ending:
    effects = _lock_open_effects(tx, run, blocked)
    waits = _waits_of_attempt(tx, run, effects, blocked)
    if run.is_under_worker:
        return _under_worker(tx, run, failure, effects, blocked, waits)
    return _in_block(tx, run, failure, effects, waits)


def review_waits(tx: Transaction, run: RunRow) -> list[StoredWait]:
    """A wait for each of the run's unknown effects, which this locks."""
    unknown = (effect for effect in _lock_open_effects(tx, run, {}) if effect.status_at(tx.now) == "unknown")
    return [StoredWait("review", effect.key) for effect in unknown if effect.run == run.key]


def _in_block(tx: Transaction, run: RunRow, failure: Failure | None, effects: list[EffectRow], waits: _Waits) -> Ending:
    """End an attempt that a `with` block or a ticket held."""
    awaited = [effect for effect in effects if effect.status in _KEEPS_WAITING]
    run.awaits = [effect.key for effect in awaited]
    if run.waits:
        return waits.ending(tx.now)
    if run.paused or awaited:
        requests = _Waits([_wait_on(tx, run, effect) for effect in awaited if effect.status != "approved"])
        if run.paused or requests:
            requests.is_one_met = waits.is_one_met
            return requests.ending(tx.now) if requests else Ending("waiting", due_at=tx.now + due.PAUSE_REST)
        # Every approval is granted, so the failure counts, or `runs.next` would retry the run for ever.
        return Ending("waiting", failure if failure and failure.cause != "wait" else None, due_at=tx.now)
    unfinished = [effect for effect in effects if _is_unfinished(effect)]
    if failure is not None or unfinished:
        return Ending("failed", failure or _left_unfinished(tx, unfinished), review_waits(tx, run) if effects else ())
    return Ending("success")


def _under_worker(
    tx: Transaction, run: RunRow, failure: Failure | None, effects: list[EffectRow], blocked: Blocked, waits: _Waits
) -> Ending:
    cause = None if failure is None else failure.cause
    owned = [effect for effect in effects if effect.run == run.key]
    unknown = [effect for effect in owned if effect.status_at(tx.now) == "unknown"]
    reviews = [StoredWait("review", effect.key) for effect in unknown]
    run.awaits = [wait.name for wait in waits.open if wait.kind in ("approval", "operation")]
    is_retry = cause == "retry" or any(wait.kind == "retry" for wait in waits.open)
    run.retried_since = (run.retried_since or tx.now) if is_retry else None

    if cause == "final":
        return Ending("failed", failure)
    if cause in ("retry", "shutdown"):
        again = StoredWait("retry", "", tx.now if cause == "shutdown" else _next_try(tx, run))
        if unknown:
            return Ending("failed", None, reviews, again.until)
        has_retry = any(wait.kind == "retry" for wait in waits.open)
        return _Waits(waits.open if has_retry and cause == "retry" else [*waits.open, again], waits.is_one_met).ending(
            tx.now
        )
    if unknown and all(blocked.get(effect.key) == "review" for effect in unknown):
        # Its recovery has been tried, and cannot decide. Failing again would only use up the attempts.
        return _Waits([_wait_on(tx, run, effect) for effect in unknown]).ending(tx.now, "failed")

    # An effect that failed earlier is no failure of this attempt if this attempt has come back to it, and must wait.
    come_back_to = {key for key, kind in blocked.items() if kind != "retry"}
    come_back_to.update(wait.name for wait in run.waits if wait.kind == "limit")
    if broken := [*unknown, *(each for each in owned if each.status == "failed" and each.key not in come_back_to)]:
        return Ending("failed", failure if cause == "error" else _left_unfinished(tx, broken), reviews)
    if waits:
        kinds = {wait.kind for wait in waits.open}
        if kinds & {"approval", "limit"} and not kinds & {"operation", "retry", "review"}:
            run.failures = 0  # It is not entered again before a wait has been met.
        return waits.ending(tx.now)
    if run.paused:
        return Ending("waiting", due_at=tx.now + due.PAUSE_REST)
    unused = [effect for effect in owned if effect.status == "approved"]
    if failure is not None or unused:
        return Ending("failed", failure or _left_unfinished(tx, unused))
    # The function returned without calling what an earlier attempt left open. That still keeps the run from succeeding.
    if earlier := [_wait_on(tx, run, effect) for effect in owned if effect.status in _KEEPS_WAITING]:
        run.awaits = [wait.name for wait in earlier]
        return _Waits(earlier).ending(tx.now)
    unfinished = [effect for effect in owned if _is_unfinished(effect)]
    return Ending("failed", _left_unfinished(tx, unfinished)) if unfinished else Ending("success")


def _lock_open_effects(tx: Transaction, run: RunRow, blocked: Blocked) -> list[EffectRow]:
    """The run's open effects and those that blocked it. Any that it may wait on is locked, so no wake-up is lost."""
    found = {effect.key: effect for effect in records.open_effects(tx, run)}
    may_block = (key for key, effect in found.items() if effect.status in (*effect_records.BLOCKING, "approved"))
    for key in sorted({*blocked, *may_block}):
        found[key] = effect_records.lock(tx, run.scope, key)
    return list(found.values())


def _waits_of_attempt(tx: Transaction, run: RunRow, effects: list[EffectRow], blocked: Blocked) -> _Waits:
    signals = (wait.name for wait in run.waits if wait.kind == "signal")
    waits = _Waits(list(run.waits), any(timers.has_signal(tx, run.scope, run.key, name) for name in signals))
    for effect in effects:
        status, kind = "unknown" if effect.status_at(tx.now) == "unknown" else effect.status, blocked.get(effect.key)
        if kind == "retry" and status != "started":
            # It may have been busy only for a claim that it holds, so nothing but its success shows a change.
            waits.is_one_met |= status == "done"
            if run.is_under_worker and status != "done":
                waits.open.append(StoredWait("retry", "", _next_try(tx, run)))
        elif kind is not None and status in effect_records.BLOCKING:
            waits.open.append(_wait_on(tx, run, effect, is_polled=kind != "review" or effect.has_probe))
        elif kind is not None:
            waits.is_one_met |= status != "dropped"
        elif effect.key in run.awaits and status in ("awaiting_approval", "accepted"):
            waits.open.append(_wait_on(tx, run, effect))  # It was called with a ticket, from another process.
    return waits


def _wait_on(tx: Transaction, run: RunRow, effect: EffectRow, *, is_polled: bool = True) -> StoredWait:
    kind = _WAIT_FOR_STATUS[effect.status_at(tx.now)]
    if kind == "retry":
        return StoredWait(kind, effect.key, _next_try(tx, run))
    if kind == "approval" or not is_polled or (kind == "review" and not effect.has_probe):
        return StoredWait(kind, effect.key)
    shortest = values.SECOND if run.is_under_worker else due.PAUSE_REST
    return StoredWait(kind, effect.key, _next_poll(tx, effect.since, shortest, _LONGEST_POLL))


def _next_try(tx: Transaction, run: RunRow) -> int:
    shortest, longest = (max(rest, _SHORTEST_RETRY) for rest in run.backoff or (due.PAUSE_REST, due.PAUSE_REST))
    return _next_poll(tx, run.retried_since or tx.now, shortest, longest)


def _next_poll(tx: Transaction, since: int, shortest: int, longest: int) -> int:
    return tx.now + min(max((tx.now - since) // _POLL_SHARE, shortest), longest)


def _is_unfinished(effect: EffectRow) -> bool:
    return effect.status in _UNFINISHED or (effect.status == "failed" and effect.is_expected)


def _left_unfinished(tx: Transaction, effects: list[EffectRow]) -> Failure:
    named = ", ".join(f"{effect.key!r} ({effect.status_at(tx.now)})" for effect in effects[:_KEYS_NAMED])
    more = f" and {len(effects) - _KEYS_NAMED} more" if len(effects) > _KEYS_NAMED else ""
    return Failure(f"it left {named}{more} unfinished. Carry out, drop or resolve each, then enter the run again")
