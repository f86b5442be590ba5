"""Effects and their attempts as they are stored, and as they read."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias

from decklog._runtime import holders
from decklog._runtime.holders import Holder
from decklog._storage import Address, Listing, Row, Transaction, keep_last, scopes, tombstones, values
from decklog._storage.extent import Extent
from decklog._storage.rows import FLAG, LIST, OPTIONAL_DICT, OPTIONAL_FLAG, OPTIONAL_LIST, ScopedRow, Table
from decklog.errors import NotFound, VersionConflict

OutcomeKind: TypeAlias = Literal["done", "failed", "unknown", "accepted"]

NEW = "new"  # The status of a key under which nothing is stored.
APPROVAL_STATUSES = ("awaiting_approval", "approved")
UNDER_WAY = ("started", "unknown", "accepted")
BLOCKING = ("awaiting_approval", *UNDER_WAY)
"""A run that waits on an effect is woken when the effect leaves these statuses."""
IN_DOUBT = ("unknown", "accepted")
UNSENT = (NEW, "planned", "dropped", "failed", "rejected")
"""In these statuses nothing is in doubt and nothing waits for approval, so a call may bring new arguments."""
ERASED_UNDO = ""
"""This stands in `undone_by` for an undo whose key has been erased."""

# An effect can read as the first status while the second is stored, once its holder or its approval has gone.
ALSO_STORED_AS = {"unknown": "started", "awaiting_approval": "approved"}

# Attempts that left no doubt are kept only so that their tickets stay known. The trail has them all.
_SETTLED_KEPT = 10
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


@dataclass(slots=True)
class Attempt:
    """One call of an effect's function. The attempts are stored in the effect's row, as a JSON list."""

    id: str
    number: int
    holder: Holder
    duration: int
    expires_at: int
    recover: str | None
    """The recovery that it was started with: "repeat", "probe", or "token:" and the argument's name."""
    run_ticket: str | None
    outcome: OutcomeKind | None = None
    over_at: int | None = None
    """When it was first known that this attempt could send nothing more."""
    cleared: bool = False
    """Whether a probe or a person has found that it did not take effect."""

    @property
    def in_doubt(self) -> bool:
        return not self.cleared and self.outcome in (None, "unknown", "accepted")

    def is_live(self, now: int) -> bool:
        return self.outcome is None and self.expires_at > now and not self.holder.is_dead()

    def over_since(self, now: int, over_after: int | None = None) -> int | None:
        """Since when the attempt is known to be over, or `None` while it may yet act (rule 2).

        A death that is found here is noted on the attempt, so that the wait for `settle` need not begin again.
        """
        if self.over_at is None and self.holder.is_dead_with_commands():
            self.over_at = now
        if self.over_at is None and over_after is not None and self.expires_at + over_after <= now:
            return self.expires_at + over_after
        return self.over_at


def encode_attempts(attempts: list[Attempt]) -> str:
    return _ENCODER.encode([_attempt_to_stored(attempt) for attempt in attempts])


def decode_attempts(encoded: str) -> list[Attempt]:
    return [_attempt_from_stored(stored) for stored in values.from_json(encoded)]


def _attempt_to_stored(attempt: Attempt) -> dict[str, Any]:
    """Add a column rather than a key here, since a worker of format 1 that is still running rejects unknown keys."""
    return {
        "id": attempt.id,
        "number": attempt.number,
        "holder": holders.to_stored(attempt.holder),
        "duration": attempt.duration,
        "expires_at": attempt.expires_at,
        "recover": attempt.recover,
        "run_ticket": attempt.run_ticket,
        "outcome": attempt.outcome,
        "over_at": attempt.over_at,
        "cleared": attempt.cleared,
    }


def _attempt_from_stored(stored: dict[str, Any]) -> Attempt:
    return Attempt(
        id=stored["id"],
        number=stored["number"],
        holder=holders.from_stored(stored["holder"]),
        duration=stored["duration"],
        expires_at=stored["expires_at"],
        recover=stored["recover"],
        run_ticket=stored["run_ticket"],
        outcome=stored["outcome"],
        over_at=stored["over_at"],
        cleared=stored["cleared"],
    )


@dataclass(frozen=True)
class Effect:
    """An effect as it stands."""

    key: str
    status: str
    """How far it has got.

    - `planned`, `awaiting_approval`, `approved`: it has not been sent yet.
    - `started`: a live holder is carrying it out.
    - `accepted`: its function returned `Pending`, and the operation is under way.
    - `unknown`: it may or may not have happened.
    - `done`: it happened, and its result is saved.
    - `failed`: it did not happen, and is unfinished work until it is done or dropped.
    - `rejected`, `denied`: the callee or a person has refused these arguments.
    - `dropped`: it was given up, but may still be called.
    """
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
    undone_by: str | None = None
    """The key of the latest effect that set out to undo it. That one's status says how far it has got."""
    subject: str | None = None
    """The subject whose effect it is, or `None` in the agent-wide scope."""


@dataclass(slots=True)
class EffectRow(ScopedRow):
    key: str
    status: str = NEW
    version: int = 0
    run: str | None = None
    created_at: int = 0
    updated_at: int = 0
    attempts: list[Attempt] = field(default_factory=list)
    vouched: bool = False
    """Whether it is `done` only because a person said so, which they can still take back."""
    token: str | None = None
    token_at: int | None = None
    approval: str | None = None
    """This is "granted" while an approval holds for `args`. Otherwise it is "required", once one was asked for."""
    approved_until: int | None = None
    denials: list[tuple[str, str | None]] = field(default_factory=list)
    """The arguments that were denied, each with the reason."""
    holds: str | None = None
    """Its claim while it is under way. The name stays after a person's word, though the claim is freed."""
    reason: str | None = None
    error: str | None = None
    handle: str | None = None
    args: str | None = None
    result: str | None = None
    sent_at: int | None = None
    """When the first attempt that is still in doubt began."""
    planned: bool = False
    """Whether a run has planned it, and nobody has dropped it since."""
    invalidates: list[tuple[str, str]] = field(default_factory=list)
    """The scope's id and the key of each reading that stays stale until it is settled."""
    refusals: int | None = None
    """How many attempts with a token the callee has refused for certain."""
    token_mark: str | None = None
    """The monotonic clock at `token_at`."""
    over_mark: str | None = None
    """The monotonic clock when every attempt in doubt was first known to be over."""
    awaited: bool = False
    """Whether a run may wait for it to be decided or settled."""
    rejections: list[tuple[str, str | None]] = field(default_factory=list)
    """The arguments that met a final error, each with that error."""
    undone_by: str | None = None
    follows: list[str] = field(default_factory=list)
    """The keys that it was started `after`."""
    spends: dict[str, int] = field(default_factory=dict)
    spending: str | None = None
    """The id under which `spends` is in the ledger, unless it has been given back."""

    @property
    def is_expected(self) -> bool:
        """Whether a plan or an approval says that it is to happen, so that its failure leaves work unfinished."""
        return self.planned or self.approval == "granted"

    @property
    def since(self) -> int:
        """When it began to wait as it is now. A retry of an unknown or a failed effect does not reset that."""
        if self.status == "failed" and self.attempts and self.attempts[-1].number > 1:
            return self.created_at
        return self.sent_at if self.sent_at is not None and self.status in UNDER_WAY else self.updated_at

    @property
    def attempts_in_doubt(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.in_doubt]

    @property
    def can_recover(self) -> bool:
        """Whether the last attempt in doubt was started with `recover`."""
        return (self.attempts_in_doubt or self.attempts)[-1].recover is not None

    @property
    def has_probe(self) -> bool:
        return any(attempt.recover == "probe" for attempt in self.attempts[-1:])

    def add_attempt(
        self, id: str, holder: Holder, duration: int, now: int, recover: str | None, run_ticket: str | None
    ) -> Attempt:
        number = self.attempts[-1].number + 1 if self.attempts else 1
        older, recent = self.attempts[:-_SETTLED_KEPT], self.attempts[-_SETTLED_KEPT:]
        unsettled = [attempt for attempt in older if attempt.in_doubt or attempt.outcome is None]
        added = Attempt(id, number, holder, duration, now + duration, recover, run_ticket)
        self.attempts = [*unsettled, *recent, added]
        return added

    def command(self, verb: str, *flags: str) -> str:
        """The command line by which an operator decides on the effect as it is now."""
        return scopes.command_line(self.scope, verb, self.key, *flags, "--version", str(self.version))

    def is_approved(self, now: int) -> bool:
        return self.approval == "granted" and (self.approved_until is None or self.approved_until > now)

    def status_at(self, now: int) -> str:
        """The status as it reads now. Losing a holder or an approval changes it before anything is stored."""
        if self.status == "started" and not self.attempts[-1].is_live(now):
            return "unknown"
        if self.status == "approved" and not self.is_approved(now):
            return "awaiting_approval"
        return self.status


class _ErasedRow(EffectRow):
    """An effect that is known only from its tombstone. It gets a row again if it changes."""


class _EffectTable(Table[EffectRow]):
    """The table of effects, which falls back on tombstones for a key that has no row."""

    def prefetch(self, tx: Transaction, scope: Address, *key: str) -> None:
        super().prefetch(tx, scope, *key)
        tombstones.prefetch_effect(tx, scope, *key)

    def get(self, tx: Transaction, scope: Address, *key: str) -> EffectRow | None:
        effect = super().get(tx, scope, *key) or _without_row(tx, scope, *key)
        return effect if effect.status != NEW or isinstance(effect, _ErasedRow) else None

    def get_or_new(self, tx: Transaction, scope: Address, key: str) -> EffectRow:
        return super().get(tx, scope, key) or _without_row(tx, scope, key)

    def save(self, tx: Transaction, record: EffectRow) -> None:
        if isinstance(record, _ErasedRow) and record.stored_row is None:
            if record.status == "done" and record.version == 0 and not record.undone_by:
                return  # Replaying an erased effect must not store its key again.
            scopes.register(tx, record.scope)
            tombstones.delete(tx, record.scope, "effect", record.key)
        super().save(tx, record)


TABLE = _EffectTable(
    "decklog_effects",
    EffectRow,
    "key status version run created_at updated_at attempts vouched token token_at approval approved_until denials "
    "holds reason error handle args result sent_at planned invalidates refusals token_mark over_mark "
    "awaited rejections undone_by follows spends spending",
    codecs={
        "attempts": (encode_attempts, decode_attempts),
        "vouched": FLAG,
        "denials": LIST,
        "planned": OPTIONAL_FLAG,
        "awaited": OPTIONAL_FLAG,
        "rejections": OPTIONAL_LIST,
        "follows": OPTIONAL_LIST,
        "spends": OPTIONAL_DICT,
        "invalidates": OPTIONAL_LIST,
    },
    may_be_assumed=True,
)
_OPEN_IN_RUN = f"SELECT {TABLE.columns} FROM decklog_effects WHERE scope = ? AND run = ? AND status <> 'done'"


def _without_row(tx: Transaction, scope: Address, key: str) -> EffectRow:
    """A new or erased effect. Its versions count on from any erased ones, so that no old decision applies to it."""
    status, last_version = tombstones.get_effect(tx, scope, key)
    effect = from_tombstone(scope, key, status, tx.now) or EffectRow(scope, key, created_at=tx.now)
    if effect.status != "done":
        effect.version = last_version or 0
    return effect


def get(tx: Transaction, scope: Address, key: str) -> Effect | None:
    effect = TABLE.get(tx, scope, key)
    return None if effect is None or isinstance(effect, _ErasedRow) else to_effect(effect, tx.now)


def tombstone_status(status: str, approval: str | None, undone_by: str | None) -> str | None:
    """The status that an erased effect leaves in its tombstone, or `None` if it needs no tombstone."""
    if status == "done":
        return status if undone_by is None else "undone"
    return "unknown" if status in UNDER_WAY else "awaiting_approval" if approval else None


def from_tombstone(scope: Address, key: str, status: str | None, now: int) -> EffectRow | None:
    """The effect that a tombstone stands for. It has no stored arguments, so any call matches it."""
    if status is None:
        return None
    effect = _ErasedRow(scope, key, created_at=now, updated_at=now)
    if status == "awaiting_approval":
        effect.approval = "required"
    elif status == "undone":
        effect.status, effect.undone_by = "done", ERASED_UNDO
    else:
        effect.status = status
    if status == "unknown":
        # Its worker may still be at it, so it is never known to be over, even by a probe's `over_after`.
        holder, never = Holder("an erased worker"), now + values.MAX_DURATION
        effect.attempts = [Attempt(values.new_id(), 1, holder, 0, never, None, None, "unknown")]
        effect.error = "its record was erased before it was settled"
    return effect


def list_effects(
    tx: Transaction,
    extent: Extent,
    *,
    run: str | None = None,
    status: str | None = None,
    prefix: str | None = None,
    limit: int | None,
) -> Listing[Effect]:
    def from_row(row: Row) -> Effect:
        return to_effect(TABLE.build(extent.address(row[0]), row[1:]), tx.now)

    effects = extent.select(TABLE.columns, TABLE.name, "updated_at").equal("run", run).starting_with("key", prefix)
    if status is None or status == "done":
        return effects.equal("status", status).newest(tx, from_row, limit)
    effects.where("status <> 'done'").among("status", [status, ALSO_STORED_AS.get(status, status)])
    if status not in (*ALSO_STORED_AS, *ALSO_STORED_AS.values()):
        return effects.newest(tx, from_row, limit)
    return keep_last([effect for effect in effects.newest(tx, from_row, None) if effect.status == status], limit)


def open_in_run(tx: Transaction, scope: Address, run: str) -> list[EffectRow]:
    """The run's effects that are not done, in the order of their keys."""
    rows = tx.all(_OPEN_IN_RUN, scope.id, run)
    return sorted((TABLE.build(scope, row) for row in rows), key=lambda effect: effect.key)


def prefetch_open_in_run(tx: Transaction, scope: Address, run: str) -> None:
    tx.prefetch(_OPEN_IN_RUN, scope.id, run)


def all_holders(tx: Transaction) -> list[Holder]:
    """The holders of attempts that are not known to be over."""
    rows = tx.all("SELECT attempts FROM decklog_effects WHERE status <> 'done'")
    return [attempt.holder for (encoded,) in rows for attempt in decode_attempts(encoded) if attempt.over_at is None]


def to_effect(effect: EffectRow, now: int) -> Effect:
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
        created_at=values.to_datetime(effect.created_at),
        updated_at=values.to_datetime(effect.updated_at),
        since=values.to_datetime(effect.since),
        undone_by=effect.undone_by or None,
        subject=effect.scope.subject,
    )


def lock(tx: Transaction, scope: Address, key: str) -> EffectRow:
    tx.lock(scope.id, "effect", key)
    return TABLE.get_or_new(tx, scope, key)


def lock_for_decision(tx: Transaction, scope: Address, key: str, version: int | None) -> EffectRow:
    """Lock an effect that a person decides on, and raise unless it is as they saw it. Version 0 means no record."""
    effect = lock(tx, scope, key)
    if effect.status == NEW and version != 0:
        raise NotFound(f"There is no effect {key!r} in {scope}. Check the key, the agent and the subject.")
    if version is not None and version != effect.version and not (version == 0 and effect.stored_row is None):
        raise VersionConflict(
            f"Effect {key!r} is at version {effect.version}, not {version}: it has changed, and is now "
            f"{effect.status_at(tx.now)}. Look at it again before deciding."
        )
    if isinstance(effect, _ErasedRow):
        scopes.register(tx, scope)
    return effect
