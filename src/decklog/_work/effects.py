"""Effects: the record of an action on the outside world, and the moves between its statuses.

`intents` decides whether to call, `outcomes` records what came of it, and `approvals` and `plans` come before both.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from decklog._storage import events, remnants, scopes, values
from decklog._storage.listing import Listing, Selection, newest_of
from decklog._storage.rows import FLAG, LIST, OPTIONAL_LIST, Stored, Table
from decklog._storage.scopes import Address
from decklog._storage.transaction import Row, Transaction
from decklog._work import alerts, attempts, claims, readings, stopwatch
from decklog._work.attempts import Attempt
from decklog._work.holders import Holder
from decklog.errors import NeedsReview, NotFound, VersionConflict

NEW = "new"  # The status of a key under which nothing is stored.

# A probe that is always asked can find, in any status before sending, an attempt that the store has forgotten.
_FOUND = ("done", "accepted", "unknown")

# Every status, and where an effect can go from it. A person may say that any effect happened, and take that back.
MOVES: dict[str, tuple[str, ...]] = {
    NEW: ("planned", "awaiting_approval", "started", *_FOUND),
    "planned": ("planned", "awaiting_approval", "started", "dropped", *_FOUND),
    "dropped": ("planned", "awaiting_approval", "started", *_FOUND),
    "awaiting_approval": ("approved", "denied", "dropped", *_FOUND),
    "approved": ("approved", "awaiting_approval", "denied", "started", "dropped", *_FOUND),
    "denied": ("approved", "awaiting_approval", *_FOUND),
    "started": ("done", "failed", "unknown", "accepted"),
    "accepted": ("done", "failed", "accepted"),
    "unknown": ("done", "failed", "unknown", "accepted", "started"),
    "failed": ("planned", "awaiting_approval", "denied", "started", "dropped", *_FOUND),
    "done": ("done", "failed"),
}
STATUSES = tuple(status for status in MOVES if status != NEW)
UNDER_WAY = ("started", "unknown", "accepted")
UNSENT = (NEW, "planned", "dropped", "failed")
"""Nothing is in doubt and nothing waits for approval, so these take new arguments."""

# The stored statuses that can read as another, once a holder has gone or an approval has run out.
_MAY_READ_AS = {"unknown": "started", "awaiting_approval": "approved"}

_LEFT_BY_ERASURE = (
    "SELECT (SELECT status FROM decklog_remnants WHERE scope = ? AND digest = ?), "
    "(SELECT last_version FROM decklog_erasures WHERE scope = ?)"
)


@dataclass(frozen=True)
class Effect:
    """An effect as it stands."""

    key: str
    status: str
    args: dict[str, Any] | None
    result: Any
    version: int
    """Pass it to `approve` or `resolve`, so that they apply only to what you saw."""
    run: str | None
    """The last run to call it, which owns it."""
    attempts: int
    error: str | None
    """What went wrong in the last attempt, or why it was denied."""
    handle: Any
    reason: str | None
    created_at: datetime
    updated_at: datetime
    since: datetime | None = None
    """Since when it has waited as it is. Trying an unknown or a failed effect again does not reset this."""


@dataclass
class StoredEffect(Stored):
    key: str
    status: str = NEW
    version: int = 0
    run: str | None = None
    created_at: int = 0
    updated_at: int = 0
    attempts: list[Attempt] = field(default_factory=list)
    vouched: bool = False
    """It is `done` on a person's word alone."""
    token: str | None = None
    token_at: int | None = None
    approval: str | None = None
    """Is "required" for good once it has been asked for, and "granted" while it holds for `args`."""
    approved_until: int | None = None
    denials: list[tuple[str, str | None]] = field(default_factory=list)
    """The arguments that were denied, each with the reason."""
    holds: str | None = None
    reason: str | None = None
    error: str | None = None
    handle: str | None = None
    args: str | None = None
    result: str | None = None
    sent_at: int | None = None
    """When the first attempt that is still in doubt began."""
    planned: bool = False
    """A run has planned it, and nobody has dropped it since."""
    invalidates: list[tuple[str, str]] = field(default_factory=list)
    """The scope's id and the key of each reading that stays stale until it is settled."""
    refusals: int | None = None
    """How many attempts with a token the callee has refused for certain."""
    token_mark: str | None = None
    """The stopwatch at `token_at`."""
    over_mark: str | None = None
    """The stopwatch when every attempt in doubt was first known to be over."""

    @property
    def is_promised(self) -> bool:
        """Whether a plan or an approval says that it is to happen, so that its failure leaves work unfinished."""
        return self.planned or self.approval == "granted"

    @property
    def since(self) -> int:
        """How long it has waited as it is. Trying an unknown or a failed effect again does not reset that."""
        if self.status == "failed" and self.attempts and self.attempts[-1].number > 1:
            return self.created_at
        return self.sent_at if self.sent_at is not None and self.status in UNDER_WAY else self.updated_at

    @property
    def doubtful(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.in_doubt]

    @property
    def can_recover(self) -> bool:
        """Whether the last attempt in doubt was started with `recover`."""
        return (self.doubtful or self.attempts)[-1].recover is not None

    def is_approved(self, now: int) -> bool:
        return self.approval == "granted" and (self.approved_until is None or self.approved_until > now)

    def status_at(self, now: int) -> str:
        if self.status == "started" and not self.attempts[-1].is_live(now):
            return "unknown"
        if self.status == "approved" and not self.is_approved(now):
            return "awaiting_approval"
        return self.status


class _Erased(StoredEffect):
    """What is known of an effect from its remnant. It gets a row again only if there is more to say of it."""


class _Effects(Table[StoredEffect]):
    """A key without a row may have a remnant, which `expect` has the same round trip fetch."""

    def expect(self, tx: Transaction, scope: Address, *key: str) -> None:
        super().expect(tx, scope, *key)
        expect_remnant(tx, scope, *key)

    def get(self, tx: Transaction, scope: Address, *key: str) -> StoredEffect | None:
        effect = super().get(tx, scope, *key) or _without_row(tx, scope, *key)
        return effect if effect.status != NEW or isinstance(effect, _Erased) else None

    def get_or_new(self, tx: Transaction, scope: Address, key: str) -> StoredEffect:
        return super().get(tx, scope, key) or _without_row(tx, scope, key)

    def save(self, tx: Transaction, record: StoredEffect) -> None:
        if isinstance(record, _Erased) and record.as_read is None:
            if record.status == "done" and record.version == 0:
                return  # A replay.
            scopes.register(tx, record.scope)
            remnants.drop(tx, record.scope, "effect", record.key)
        super().save(tx, record)


TABLE = _Effects(
    "decklog_effects",
    StoredEffect,
    "key status version run created_at updated_at attempts vouched token token_at approval approved_until denials "
    "holds reason error handle args result sent_at planned invalidates refusals token_mark over_mark",
    codecs={
        "attempts": (attempts.encode, attempts.decode),
        "vouched": FLAG,
        "denials": LIST,
        "planned": (lambda planned: int(planned) or None, bool),
        "invalidates": OPTIONAL_LIST,
    },
)


def expect_remnant(tx: Transaction, scope: Address, key: str) -> None:
    """Have what an erasure left of the key fetched with the next query, so that it costs no round trip."""
    tx.expect(_LEFT_BY_ERASURE, scope.id, remnants.digest(scope, "effect", key), scope.id)


def _without_row(tx: Transaction, scope: Address, key: str) -> StoredEffect:
    """Its versions count on from the erased ones, so that a decision about one of those cannot apply to it."""
    ((status, last_version),) = tx.all(_LEFT_BY_ERASURE, scope.id, remnants.digest(scope, "effect", key), scope.id)
    effect = revived(scope, key, status, tx.now) or StoredEffect(scope, key, created_at=tx.now)
    if status != "done":
        effect.version = last_version or 0
    return effect


def get(tx: Transaction, scope: Address, key: str) -> Effect | None:
    effect = TABLE.get(tx, scope, key)
    return None if effect is None or isinstance(effect, _Erased) else record(effect, tx.now)


def remnant_status(status: str, approval: str | None) -> str | None:
    """What must stay known of an effect that is erased, if anything."""
    if status == "done":
        return status
    return "unknown" if status in UNDER_WAY else "awaiting_approval" if approval else None


def revived(scope: Address, key: str, status: str | None, now: int) -> StoredEffect | None:
    """The effect that a remnant stands for. It has no arguments, and so agrees with any."""
    if status is None:
        return None
    effect = _Erased(scope, key, created_at=now, updated_at=now)
    if status == "awaiting_approval":
        effect.approval = "required"
    else:
        effect.status = status
    if status == "unknown":
        # Its worker may still be at it, so it is never known to be over, even by a probe's `over_after`.
        holder, never = Holder("an erased worker"), now + values.MAX_DURATION
        effect.attempts = [Attempt(values.new_id(), 1, holder, 0, never, None, None, "unknown")]
        effect.error = "its record was erased before it was settled"
    return effect


def listed(
    tx: Transaction,
    scope: Address,
    *,
    run: str | None = None,
    status: str | None = None,
    prefix: str | None = None,
    limit: int | None,
) -> Listing[Effect]:
    def from_row(row: Row) -> Effect:
        return record(TABLE.build(scope, row), tx.now)

    effects = Selection(TABLE.columns, TABLE.name).equal("scope", scope.id).equal("run", run).starting("key", prefix)
    if status is None or status == "done":
        return effects.equal("status", status).newest(tx, from_row, limit)
    effects.where("status <> 'done'").among("status", [status, _MAY_READ_AS.get(status, status)])
    return newest_of([effect for effect in effects.newest(tx, from_row, None) if effect.status == status], limit)


def open_in(tx: Transaction, scope: Address, run: str) -> list[StoredEffect]:
    """The run's effects that are not done, by key."""
    query = f"SELECT {TABLE.columns} FROM decklog_effects WHERE scope = ? AND run = ? AND status <> 'done'"
    return sorted((TABLE.build(scope, row) for row in tx.all(query, scope.id, run)), key=lambda effect: effect.key)


def all_holders(tx: Transaction) -> list[Holder]:
    """The holders of attempts that are not known to be over."""
    rows = tx.all("SELECT attempts FROM decklog_effects WHERE status <> 'done'")
    return [attempt.holder for (encoded,) in rows for attempt in attempts.decode(encoded) if attempt.over_at is None]


def record(effect: StoredEffect, now: int) -> Effect:
    return Effect(
        key=effect.key,
        status=effect.status_at(now),
        args=values.from_json(effect.args),
        result=values.from_json(effect.result),
        version=effect.version,
        run=effect.run,
        attempts=effect.attempts[-1].number if effect.attempts else 0,
        error=effect.error,
        handle=values.from_json(effect.handle),
        reason=effect.reason,
        created_at=values.moment(effect.created_at),
        updated_at=values.moment(effect.updated_at),
        since=values.moment(effect.since),
    )


def lock(tx: Transaction, scope: Address, key: str) -> StoredEffect:
    tx.lock(scope.id, "effect", key)
    return TABLE.get_or_new(tx, scope, key)


def lock_for_decision(tx: Transaction, scope: Address, key: str, version: int | None) -> StoredEffect:
    """The effect that a person decides on, which must be as they saw it. Version 0 is a key that has no record."""
    effect = lock(tx, scope, key)
    if effect.status == NEW and version != 0:
        raise NotFound(f"There is no effect {key!r} in {scope}. Check the key, the agent and the subject.")
    if version is not None and version != effect.version and not (version == 0 and effect.as_read is None):
        raise VersionConflict(
            f"Effect {key!r} is at version {effect.version}, not {version}: it has changed, and is now "
            f"{effect.status_at(tx.now)}. Look at it again before deciding."
        )
    if isinstance(effect, _Erased):
        scopes.register(tx, scope)
    return effect


def move(tx: Transaction, effect: StoredEffect, status: str, **detail: Any) -> None:
    """Change the status as part of the agent's work, so that the trail gives the agent's own reason."""
    decide(tx, effect, status, effect.reason, **detail)


def decide(tx: Transaction, effect: StoredEffect, status: str, reason: str | None, **detail: Any) -> None:
    """Change the status for this reason, with all that follows. Every transition but `lapse` comes through here."""
    before = effect.status
    if status not in MOVES[before]:
        raise AssertionError(f"an effect cannot go from {before} to {status}")
    if before == NEW and effect.run is None:  # A run has listed its scope already.
        scopes.register(tx, effect.scope)
    if before in ("unknown", "accepted", "awaiting_approval", "approved") and status != before:
        alerts.settle(tx, effect.scope, effect.key, alerts.OF_A_STATUS)
    if effect.invalidates and (before in UNDER_WAY or status in (*UNDER_WAY, "done")):
        readings.invalidate(tx, effect.scope, effect.key, effect.invalidates, starting=status == "started")
    if effect.holds is not None and status not in UNDER_WAY:
        claims.free_from_effect(tx, effect.scope, effect.holds, effect.key)
        effect.holds = None
    if status in UNDER_WAY and before not in UNDER_WAY:
        effect.sent_at = tx.now
    effect.status, effect.version, effect.updated_at = status, effect.version + 1, tx.now
    _store_change(tx, effect, reason, detail)


def lapse(tx: Transaction, effect: StoredEffect) -> None:
    """Store that a started effect has lost its holder. It already read as unknown, so its version and time stay."""
    attempt = effect.attempts[-1]
    effect.status = "unknown"
    effect.error = f"its worker, {attempt.holder}, was lost before it reported back"
    attempt.over_since(tx.now)
    _store_change(tx, effect, None, {"attempt": attempt.number, "cause": "holder_lost"})


def review_error(effect: StoredEffect, obstacle: str = "", *, opening: str = "", check: str = "Check") -> NeedsReview:
    """The error for an effect that only a person can settle."""
    if effect.status == "accepted":
        state = f"Effect {effect.key!r} was accepted, and its end has not been seen."
    else:
        state = f"Effect {effect.key!r} may or may not have happened: {effect.error}."
    return NeedsReview(
        " ".join(filter(None, [opening, state, obstacle])),
        advice=f"{check} the outside system, then run this, or the same with --not-happened",
        command=scopes.command(effect.scope, "resolve", effect.key, "--happened", "--version", str(effect.version)),
    )


def _store_change(tx: Transaction, effect: StoredEffect, reason: str | None, detail: dict[str, Any]) -> None:
    in_doubt = effect.status in ("unknown", "accepted")
    if not in_doubt or any(attempt.over_at is None for attempt in effect.doubtful):
        effect.over_mark = None
    elif effect.over_mark is None:
        effect.over_mark = stopwatch.mark()
    TABLE.save(tx, effect)
    kind = f"effect.{effect.status}"
    events.record(tx, effect.scope, kind, effect.key, run=effect.run, reason=reason, **detail)
    if effect.status == "unknown" and not effect.can_recover:
        alerts.sound(tx, effect.scope, "unknown_effect", effect.key, str(review_error(effect)))
