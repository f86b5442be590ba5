"""Unfinished work: every run and effect that is not over, since when, and what a person can do to settle it.

`status`, the audit, the brief, the inbox and the metrics all read it here, so that they cannot disagree.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._leases import leases
from decklog._runs import records
from decklog._runs.records import RunRow
from decklog._storage import Address, Listing, Row, Transaction, placeholders, scopes, values
from decklog._trail import alerts
from decklog._trail.alerts import Alert
from decklog._waits.records import WAITS_CODEC, Wait, to_wait

Remedy: TypeAlias = tuple[str, ...]
"""The verb of a command about the work's key, and then its flags."""

OPEN_EFFECTS = "status <> 'done' AND status NOT IN ('dropped', 'denied', 'rejected')"

_RESOLVE: tuple[Remedy, ...] = (("resolve", "--happened"), ("resolve", "--not-happened"))
_TWO_DAYS = 2 * values.DAY  # By then even a daily job has had a turn to carry an effect forward.
_THREE_DAYS = 3 * values.DAY  # Longer than a weekend.


@dataclass(frozen=True)
class StateRule:
    remedies: tuple[Remedy, ...] = ()
    overdue_after: int | None = None
    """How long work may stay so before it is overdue, by default. With `None`, age is no fault."""


RUN_STATES = {
    "running": StateRule(),
    "queued": StateRule((("cancel",),), _THREE_DAYS),
    "sleeping": StateRule((("cancel",),)),
    "paused": StateRule((("cancel",),), _THREE_DAYS),
    "waiting": StateRule((("cancel",),), _THREE_DAYS),
    "failed": StateRule((("cancel",),), _THREE_DAYS),
    "interrupted": StateRule((("cancel",),), _THREE_DAYS),
    "given_up": StateRule((("reopen",), ("cancel",)), _THREE_DAYS),
}
EFFECT_STATES = {
    "planned": StateRule((("drop",),), _TWO_DAYS),
    "awaiting_approval": StateRule((("approve",), ("deny",))),
    "approved": StateRule((("deny",),), _TWO_DAYS),
    "started": StateRule(),
    "accepted": StateRule(_RESOLVE, _TWO_DAYS),
    "unknown": StateRule(_RESOLVE),
    "failed": StateRule((("drop",),), _THREE_DAYS),
}
ALERT_REMEDIES: dict[str, tuple[Remedy, ...]] = {
    "loop": (("cancel",),),
    "overdue_run": (("cancel",),),
    "gave_up": RUN_STATES["given_up"].remedies,
    "arguments_changed": (("deny",),),
    "duplicate_effect": _RESOLVE[:1],
    "unknown_effect": _RESOLVE,
    "unwatched_effect": _RESOLVE,
}
FAILED_STATES = ("failed", "interrupted", "given_up")

# A run that is stored as in progress is `interrupted` too if its lease is dead, which SQL cannot tell. One that waits
# for a time which it has set itself is `sleeping`, which is no fault however long it lasts, and then `queued`.
_WAITS_ON_PURPOSE = "status = 'waiting' AND waits IS NOT NULL AND awaits IS NULL AND retried_since IS NULL"
_BY_CHOICE = f"status = 'pending' OR {_WAITS_ON_PURPOSE} AND failures < COALESCE(max_attempts, failures + 1)"
_RUN_STATE = (
    "CASE WHEN status = 'in_progress' THEN 'running' WHEN queue_state = 'resting' AND status = 'pending' "
    "AND due_at > {now} THEN 'sleeping' WHEN status = 'pending' THEN 'queued' "
    "WHEN failures >= max_attempts THEN 'given_up' "
    f"WHEN {_WAITS_ON_PURPOSE} AND due_at > {{now}} THEN 'sleeping' "
    f"WHEN {_WAITS_ON_PURPOSE} AND due_at <= {{now}} THEN 'queued' "
    "WHEN status = 'waiting' AND paused = 1 THEN 'paused' "
    "WHEN status = 'waiting' THEN 'waiting' WHEN interrupted = 1 THEN 'interrupted' ELSE 'failed' END"
)
_DUE_AT = "CASE WHEN task IS NOT NULL OR waits IS NOT NULL THEN due_at END"
# SQLite uses the index of these events only if its condition is repeated word for word.
_ITS_EVENTS = (
    "FROM decklog_events e WHERE e.scope = r.scope AND e.run = r.key "
    "AND kind IN ('run.reopened', 'run.waiting', 'run.failed', 'run.interrupted', 'run.released')"
)
_FRESH_START = f"(SELECT MAX(at) {_ITS_EVENTS} AND kind IN ('run.reopened', 'run.waiting'))"
_FIRST_FAILURE = (
    f"(SELECT MIN(at) {_ITS_EVENTS} AND kind IN ('run.failed', 'run.interrupted', 'run.released') "
    f"AND at >= COALESCE({_FRESH_START}, 0))"
)
# Failing again does not make a run young, or one that is tried every hour would never be overdue. Reopening does.
_RUN_SINCE = (
    "COALESCE(CASE WHEN status = 'in_progress' THEN started_at WHEN status = 'waiting' AND retried_since IS NOT NULL "
    f"THEN retried_since WHEN due_at <= {{now}} AND (status = 'pending' OR {_WAITS_ON_PURPOSE}) THEN due_at "
    f"WHEN status = 'failed' AND failures > 1 THEN {_FIRST_FAILURE} END, finished_at, {_FRESH_START}, created_at)"
)


@dataclass(frozen=True)
class OpenRun:
    scope: Address
    key: str
    seq: int
    state: str
    """One of `RUN_STATES`."""
    status: str
    """The status as it is stored."""
    since: int
    started_at: int | None
    error: str | None
    waits: tuple[Wait, ...]
    due_at: int | None
    """From when a worker will enter it, if one will."""
    holder: str | None = None
    last_seen_alive: int | None = None
    """When a holder that has vanished was last known to be alive."""

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return RUN_STATES[self.state].remedies

    def is_overdue(self, now: int, age: int | None) -> bool:
        return _has_waited_too_long(RUN_STATES[self.state], now - self.since, age)

    def is_overtaken_by(self, success: "LastSuccess | None") -> bool:
        """Whether that run began after this one did, and after its holder was last seen alive."""
        if success is None or self.started_at is None or (self.last_seen_alive or 0) > success.started_at:
            return False
        return (self.started_at, self.seq) < (success.started_at, success.seq)


@dataclass(frozen=True)
class OpenEffect:
    stored: EffectRow
    state: str
    """One of `EFFECT_STATES`."""
    since: int
    attended: bool
    """Whether a live worker holds its run."""

    @property
    def key(self) -> str:
        return self.stored.key

    @property
    def is_unattended(self) -> bool:
        """Whether the agent should act on it, and it has failed or no live run is working on it."""
        return self.state == "failed" or (self.state in ("planned", "approved", "accepted") and not self.attended)

    @property
    def lacks_probe(self) -> bool:
        """Whether it was accepted, and has no probe to find out how it ends."""
        return self.state == "accepted" and not self.stored.has_probe

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return self.with_version(EFFECT_STATES[self.state].remedies)

    def with_version(self, remedies: Iterable[Remedy]) -> tuple[Remedy, ...]:
        return tuple((*remedy, "--version", str(self.stored.version)) for remedy in remedies)

    def is_overdue(self, now: int, age: int | None) -> bool:
        return _has_waited_too_long(EFFECT_STATES[self.state], now - self.since, age)


@dataclass(frozen=True)
class LastSuccess:
    key: str
    seq: int
    started_at: int
    finished_at: int


def open_runs(
    tx: Transaction,
    scope: Address,
    states: Collection[str],
    *,
    limit: int | None = None,
    before: int | None = None,
    by_choice: bool | None = None,
) -> Listing[OpenRun]:
    """The first `limit` runs that are in these states, and have been since `before` if that is given.

    `by_choice` keeps only, or leaves out, those that wait for nothing but a time, a signal or room under a limit.
    """
    stored = [state for state in states if state != "running"]
    condition = f"{_RUN_STATE} IN ({placeholders(stored)})"
    if by_choice is not None:  # This is the cheaper test, so it comes first.
        condition = f"{'' if by_choice else 'NOT '}({_BY_CHOICE}) AND {condition}"
    if before is not None:
        condition += f" AND created_at <= {before:d} AND {_RUN_SINCE} <= {before:d}"
    found = _runs_where(tx, scope, condition, stored, limit) if stored else Listing[OpenRun]()
    if "running" in states or "interrupted" in states:
        held = (run for run in _held_runs(tx, scope) if run.state in states and (before is None or run.since <= before))
        merged = sorted([*found, *held], key=lambda run: run.seq)
        found = Listing(merged[:limit], found.omitted + len(merged) - len(merged[:limit]))
    return found


def overdue_runs(tx: Transaction, scope: Address, state: str, age: int | None, limit: int) -> Listing[OpenRun]:
    if (overdue_after := RUN_STATES[state].overdue_after) is None:
        return Listing()
    return open_runs(tx, scope, [state], limit=limit, before=tx.now - (overdue_after if age is None else age))


def may_have_overdue_runs(tx: Transaction, scope: Address, age: int | None) -> bool:
    """Whether an open run is old enough. This plain query spares most scopes a large one for each state."""
    least = min(filter(None, (rule.overdue_after for rule in RUN_STATES.values()))) if age is None else age
    query = f"SELECT 1 FROM decklog_runs WHERE scope = ? AND {records.IS_OPEN} AND created_at <= ? LIMIT 1"
    return tx.one(query, scope.id, tx.now - least) is not None


def overdue_runs_query(now: int) -> str:
    """A query for the `seq` of what `overdue_runs` finds by default, in every scope and state."""
    overdue = []
    for age in sorted(filter(None, {rule.overdue_after for rule in RUN_STATES.values()})):
        states = ", ".join(f"'{state}'" for state, rule in RUN_STATES.items() if rule.overdue_after == age)
        overdue.append(f"created_at <= {now - age} AND {_RUN_STATE} IN ({states}) AND {_RUN_SINCE} <= {now - age}")
    return f"SELECT seq FROM decklog_runs r WHERE {records.IS_OPEN} AND ({' OR '.join(overdue)})".format(now=now)


def failed_since(tx: Transaction, scope: Address, success: LastSuccess | None) -> list[OpenRun]:
    """The runs that have failed or lost their holder, and that `success`, the scope's last, has not overtaken."""
    condition = "status = 'failed' AND started_at >= ?"
    failed = _runs_where(tx, scope, condition, [0 if success is None else success.started_at], None)
    vanished = (run for run in _held_runs(tx, scope) if run.state == "interrupted")
    return sorted((run for run in (*failed, *vanished) if not run.is_overtaken_by(success)), key=lambda run: run.seq)


def open_effects(tx: Transaction, scope: Address) -> list[OpenEffect]:
    """The effects that are intended, under way, in doubt or failed, oldest first."""
    query = f"SELECT {effect_records.TABLE.columns} FROM decklog_effects WHERE scope = ? AND {OPEN_EFFECTS}"
    # They are sorted here, since an order in the query could make it walk past every effect that is done.
    stored = [effect_records.TABLE.build(scope, row) for row in tx.all(query, scope.id)]
    stored.sort(key=lambda effect: (effect.created_at, effect.key))
    live = {lease.name for lease in leases.list_held(tx, scope, "run") if lease.is_live(tx.now)} if stored else set()
    return [open_effect(effect, tx.now, attended=effect.run in live) for effect in stored]


def open_effect(effect: EffectRow, now: int, *, attended: bool = False) -> OpenEffect:
    return OpenEffect(effect, effect.status_at(now), effect.since, attended)


def extra_alerts(tx: Transaction, scope: Address, open_: Iterable[OpenEffect]) -> list[Alert]:
    """The scope's alerts that say more than the states of its open effects do."""
    by_key = {effect.key: effect for effect in open_}
    found = (unless_redundant(alert, by_key.get(alert.key)) for alert in alerts.list_alerts(tx, scope, None))
    return list({(alert.kind, alert.key): alert for alert in found if alert is not None}.values())


def unless_redundant(alert: Alert, effect: OpenEffect | None) -> Alert | None:
    """The alert, or `None` if it only repeats the state of the open effect under its key."""
    if effect is None:
        return alert
    if (alert.kind, effect.state) in (("unknown_effect", "unknown"), ("approval", "awaiting_approval")):
        return None
    if alert.kind == "unknown_effect" and effect.lacks_probe:  # Format 1 had no other kind of alert for it.
        resolve = command(effect.stored.scope, effect.key, effect.remedies[0])
        message = (
            f"Effect {effect.key!r} was accepted, and has no probe to tell how it ends. Once it has ended, run this, "
            f"or the same with --not-happened: {resolve}"
        )
        return replace(alert, kind="unwatched_effect", message=message)
    return alert


def command(scope: Address, key: str, remedy: Remedy) -> str:
    return scopes.command_line(scope, remedy[0], key, *remedy[1:])


def last_success(tx: Transaction, scope: Address) -> LastSuccess | None:
    query = (
        "SELECT key, seq, started_at, finished_at FROM decklog_runs WHERE scope = ? AND status = 'success' "
        "ORDER BY finished_at DESC, seq DESC LIMIT 1"
    )
    row = tx.one(query, scope.id)
    return None if row is None else LastSuccess(*row)


def has_runs(tx: Transaction, scope: Address) -> bool:
    return tx.one("SELECT 1 FROM decklog_runs WHERE scope = ? LIMIT 1", scope.id) is not None


def was_interrupted(tx: Transaction, run: RunRow) -> bool:
    """Whether the run's last holder vanished, or the one before the holder that it has now."""
    if run.status == "in_progress":
        return run.interrupted or not leases.read(tx, run.scope, "run", run.key).is_live(tx.now)
    return run.interrupted and run.status == "failed"


def _has_waited_too_long(state: StateRule, waited: int, age: int | None) -> bool:
    return state.overdue_after is not None and waited >= (state.overdue_after if age is None else age)


def _runs_where(
    tx: Transaction, scope: Address, condition: str, params: Collection[object], limit: int | None
) -> Listing[OpenRun]:
    body = f"FROM decklog_runs r WHERE scope = ? AND {records.IS_OPEN} AND {condition}".format(now=tx.now)
    columns = f"key, seq, {_RUN_STATE}, status, {_RUN_SINCE}, started_at, error, waits, {_DUE_AT}".format(now=tx.now)
    # The first are chosen by a subquery, so that the trail is read for them alone.
    chosen = body
    if limit is not None:
        chosen = f"FROM decklog_runs r WHERE seq IN (SELECT seq {body} ORDER BY seq LIMIT {limit:d})"
    rows: list[Row] = sorted(tx.all(f"SELECT {columns} {chosen}", scope.id, *params), key=lambda row: row[1])
    total = tx.value(f"SELECT COUNT(*) {body}", scope.id, *params) if len(rows) == limit else len(rows)
    return Listing((_to_open_run(scope, row, tx.now) for row in rows), total - len(rows))


def _to_open_run(scope: Address, row: Row, now: int) -> OpenRun:
    key, seq, state, status, since, started_at, error, encoded_waits, due_at = row
    waits = () if status == "in_progress" else tuple(to_wait(wait, now) for wait in WAITS_CODEC[1](encoded_waits))
    return OpenRun(scope, key, seq, state, status, since, started_at, error, waits, due_at)


def _held_runs(tx: Transaction, scope: Address) -> list[OpenRun]:
    """The runs that are stored as in progress, each as its lease shows it."""
    found = []
    for run in _runs_where(tx, scope, "status = 'in_progress'", [], None):
        lease = leases.read(tx, scope, "run", run.key)
        if lease.is_live(tx.now):
            found.append(replace(run, holder=str(lease.holder)))
        else:
            seen, error = last_seen_alive(lease), records.vanished_message(lease)
            since = max(run.since, min(seen, tx.now))
            found.append(replace(run, state="interrupted", since=since, error=error, last_seen_alive=seen))
    return found


def last_seen_alive(lease: leases.Lease) -> int:
    """A death on this host shows at once, some time after the last renewal. Any other loss shows at the expiry."""
    died_here = lease.holder is not None and lease.holder.is_dead_with_commands()
    return (lease.expires_at or 0) - lease.duration * died_here
