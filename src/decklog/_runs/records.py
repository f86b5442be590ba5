"""Runs as they are stored, and as they read."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._leases import leases
from decklog._leases.leases import Lease
from decklog._storage import Address, Listing, Row, Transaction, keep_last, tombstones, values
from decklog._storage.extent import Extent
from decklog._storage.rows import DICT, FLAG, OPTIONAL_DICT, OPTIONAL_LIST, ScopedRow, Table
from decklog._waits.records import TIMER_KINDS, WAITS_CODEC, StoredWait, Wait, to_wait
from decklog.errors import NotFound, Waiting

IS_OPEN = "status <> 'success' AND status <> 'cancelled'"
LAST_CHANGE = "COALESCE(finished_at, started_at, created_at)"

Cause: TypeAlias = Literal["error", "wait", "final", "retry", "shutdown"]
"""Why an attempt stopped. A "wait" may have been met already. The last three matter only under a worker: no attempt
can mend what is "final", and a "retry" is for something that was busy or out of reach."""


@dataclass(frozen=True)
class RunError:
    """What went wrong in one attempt at a run."""

    attempt: int
    at: datetime
    error: str
    """The exception, followed by those that caused it."""
    step: str | None
    """The key of the step, query, effect or wait that raised it, if one did."""


@dataclass(frozen=True)
class RunRecord:
    """A run as it stands."""

    key: str
    status: str
    """How far it has got.

    - `pending`: it was created or reopened, and has not started.
    - `in_progress`: it has a live holder.
    - `waiting`: it was paused, or has something to wait for.
    - `failed`: it raised, or its holder is gone. Entering it resumes it.
    - `failed_with_side_effects`: the same, with an unknown effect that was started without `recover`.
    - `success`, `cancelled`: it is not entered again unless it is reopened.
    """
    input: Any
    result: Any
    attempts: int
    """How many times it has been entered."""
    error: str | None
    holder: str | None
    reason: str | None
    created_at: datetime
    started_at: datetime | None
    """When the latest attempt began."""
    finished_at: datetime | None
    errors: tuple[RunError, ...] = ()
    """The errors of its first failed attempt and the latest 19, oldest first. They stay after it has succeeded."""
    waits: tuple[Wait, ...] = ()
    """What its latest attempt waits for. The first that is met wakes it."""
    due_at: datetime | None = None
    """From when a worker will enter it. It is `None` while only an event can wake it, and once it is over."""
    subject: str | None = None
    """The subject whose run it is, or `None` in the agent-wide scope."""


@dataclass(slots=True)
class RunRow(ScopedRow):
    key: str
    created_at: int
    status: str = "pending"
    input: str | None = None
    result: str | None = None
    error: str | None = None
    reason: str | None = None
    attempts: int = 0
    failures: int = 0
    """How many attempts have failed since it was last reopened. Resuming from `waiting` does not count."""
    max_attempts: int | None = None
    paused: bool = False
    interrupted: bool = False
    """Whether the last attempt ended because its holder vanished."""
    repeats: dict[str, int] = field(default_factory=dict)
    """How often each answer to a query has come since the last progress."""
    started_at: int | None = None
    finished_at: int | None = None
    awaits: list[str] = field(default_factory=list)
    """The effects that its latest attempt may have to wait for. Another run that calls one becomes its owner."""
    errors: list[tuple[int, int, str, str | None]] = field(default_factory=list)
    """The attempt, the time, the error and the step of each `RunError`."""
    agent: str | None = None
    task: str | None = None
    """This and `agent` are set only for a run that `create` or a tick made. A worker takes no other."""
    tick: int | None = None
    due_at: int | None = None
    queue_state: str | None = None
    """Where a worker finds it: "resting" until it is due, then "ready", or "blocked" behind another tick."""
    waits: list[StoredWait] = field(default_factory=list)
    backoff: list[int] = field(default_factory=list)
    """The shortest and the longest rest after a failure, if a worker made its latest attempt."""
    progress: int | None = None
    """How many steps, effects and waits it had behind it at its last failure."""
    retried_since: int | None = None
    """Since when its attempts have ended only because something was busy or out of reach."""
    forgone: dict[str, list[str]] = field(default_factory=dict)
    """For each effect that it has dropped under a worker, the names of the errors that made it do so, in order."""

    @property
    def is_under_worker(self) -> bool:
        return bool(self.backoff)

    @property
    def is_given_up(self) -> bool:
        return self.max_attempts is not None and self.failures >= self.max_attempts

    def add_wait(self, tx: Transaction, wait: StoredWait) -> None:
        self.waits = [*(other for other in self.waits if other[:2] != wait[:2]), wait]
        TABLE.save(tx, self)

    def remove_wait(self, tx: Transaction, kind: str, name: str) -> None:
        self.waits = [wait for wait in self.waits if wait[:2] != (kind, name)]
        TABLE.save(tx, self)

    def refuse_if_waiting(self, effect: str) -> None:
        """A framework may have swallowed `Waiting`, and the code that follows a wait must not act before it is met."""
        for wait in self.waits:
            if wait.kind in TIMER_KINDS:
                message = f"Effect {effect!r} was not started, since run {self.key!r} waits for {to_wait(wait)}."
                raise Waiting(f"{message} End this attempt.", until=values.to_datetime(wait.until))

    def note_progress(self, tx: Transaction) -> None:
        if self.repeats:
            self.repeats = {}
            TABLE.save(tx, self)

    def note_wait(self, tx: Transaction, effect: str) -> None:
        if effect not in self.awaits:
            self.awaits = [*self.awaits, effect]
            TABLE.save(tx, self)


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed."""

    error: str
    step: str | None = None
    """The key of the step, query or effect that raised it, if one did."""
    cause: Cause = "error"


class HeldRun(NamedTuple):
    """What a worker has once it has entered a run."""

    run: RunRow
    lease: Lease
    ticket: str


TABLE = Table(
    "decklog_runs",
    RunRow,
    "key created_at status input result error reason attempts failures max_attempts paused interrupted repeats "
    "started_at finished_at awaits errors agent task tick due_at queue_state waits backoff progress retried_since "
    "forgone",
    codecs={
        "paused": FLAG,
        "interrupted": FLAG,
        "repeats": DICT,
        "awaits": OPTIONAL_LIST,
        "errors": OPTIONAL_LIST,
        "waits": WAITS_CODEC,
        "backoff": OPTIONAL_LIST,
        "forgone": OPTIONAL_DICT,
    },
    may_be_assumed=True,
)


def task_of(key: str) -> str:
    return key.partition(":")[0]


def get(tx: Transaction, scope: Address, key: str) -> RunRecord | None:
    run = TABLE.get(tx, scope, key)
    return None if run is None else to_record(tx, run)


def list_runs(
    tx: Transaction, extent: Extent, *, status: str | None = None, prefix: str | None = None, limit: int | None
) -> Listing[RunRecord]:
    def from_row(row: Row) -> RunRecord:
        return to_record(tx, TABLE.build(extent.address(row[0]), row[1:]))

    runs = extent.select(TABLE.columns, TABLE.name, LAST_CHANGE).starting_with("key", prefix)
    if status not in ("in_progress", "failed", "failed_with_side_effects"):
        return runs.equal("status", status).newest(tx, from_row, limit)
    runs.where(IS_OPEN).among("status", ["in_progress", "failed"])
    return keep_last([run for run in runs.newest(tx, from_row, None) if run.status == status], limit)


def to_record(tx: Transaction, run: RunRow) -> RunRecord:
    status, error, holder = run.status, run.error, None
    if status == "in_progress":
        lease = leases.read(tx, run.scope, "run", run.key)
        if lease.is_live(tx.now):
            holder = str(lease.holder)
        else:
            status, error = "failed", vanished_message(lease)
    if status == "failed" and effects_needing_review(tx, run):
        status = "failed_with_side_effects"
    return RunRecord(
        key=run.key,
        status=status,
        input=values.from_json(run.input),
        result=values.from_json(run.result),
        attempts=run.attempts,
        error=error,
        holder=holder,
        reason=run.reason,
        created_at=values.to_datetime(run.created_at),
        started_at=values.to_datetime(run.started_at),
        finished_at=values.to_datetime(run.finished_at),
        errors=tuple(RunError(attempt, values.to_datetime(at), text, step) for attempt, at, text, step in run.errors),
        waits=() if run.status == "in_progress" else tuple(to_wait(wait, tx.now) for wait in run.waits),
        due_at=values.to_datetime(run.due_at) if run.task is not None or run.waits else None,
        subject=run.scope.subject,
    )


def effects_needing_review(tx: Transaction, run: RunRow) -> list[EffectRow]:
    """The run's unknown effects that were started without `recover`."""
    found = effect_records.open_in_run(tx, run.scope, run.key)
    return [effect for effect in found if effect.status_at(tx.now) == "unknown" and not effect.can_recover]


def open_effects(tx: Transaction, run: RunRow) -> list[EffectRow]:
    """The effects that the run owns and that are not done, and those of other runs that it waits for."""
    owned = effect_records.open_in_run(tx, run.scope, run.key)
    awaited = set(run.awaits) - {effect.key for effect in owned}
    others = (effect_records.TABLE.get(tx, run.scope, key) for key in awaited)
    return owned + [effect for effect in others if effect is not None and effect.status != "done"]


def lock(tx: Transaction, scope: Address, key: str) -> tuple[RunRow | None, Lease]:
    """Lock and read the run and its lease. One lock covers both."""
    TABLE.prefetch(tx, scope, key)
    lease = leases.lock(tx, scope, "run", key)
    return TABLE.get(tx, scope, key), lease


def lock_with_tombstone(tx: Transaction, scope: Address, key: str) -> tuple[RunRow | None, Lease]:
    """Lock the run, heeding its tombstone: a pruned run is still finished, and an erased one's fence counts on."""
    tombstones.prefetch(tx, scope, "run", key)
    run, lease = lock(tx, scope, key)
    tombstone = tombstones.get(tx, scope, "run", key)
    lease.fence = max(lease.fence, tombstone.fence)
    if run is None and tombstone.status is not None:
        run = RunRow(scope, key, tx.now, tombstone.status)
    return run, lease


def lock_existing(tx: Transaction, scope: Address, key: str) -> tuple[RunRow, Lease]:
    run, lease = lock_with_tombstone(tx, scope, key)
    if run is None:
        raise NotFound(f"There is no run {key!r} in {scope}. Check the key, the agent and the subject.")
    return run, lease


def vanished_message(lease: Lease) -> str:
    return f"its holder, {lease.holder}, vanished"
