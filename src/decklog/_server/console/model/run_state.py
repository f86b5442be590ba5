"""What a decision about a run rests on."""

from dataclasses import dataclass
from datetime import datetime

from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._leases import leases
from decklog._runs import records as run_records, unfinished
from decklog._runs.records import RunRecord, RunRow
from decklog._storage import Address, Transaction, values
from decklog.errors import NotFound


@dataclass(frozen=True)
class RunState:
    scope: Address
    run: RunRecord
    row: RunRow
    open_effects: list[EffectRow]
    renewed_at: datetime | None
    """When its holder last renewed the lease, if it is stored as having one."""
    is_quiet: bool
    """Whether more than half of the lease has passed since then, which a heartbeat never allows."""
    last_event: int | None
    now: int

    @property
    def heard_at(self) -> datetime | None:
        """When its worker last renewed its lease, while it has one."""
        return self.renewed_at if self.run.holder else None

    @property
    def unfinished_effects(self) -> list[EffectRow]:
        return [effect for effect in self.open_effects if effect.status in unfinished.EFFECT_STATES]

    @property
    def refused_effects(self) -> list[EffectRow]:
        """Those that a person or the callee has refused. Reopening the run lifts no refusal."""
        return [effect for effect in self.open_effects if effect.status in ("denied", "rejected")]

    @property
    def fingerprint(self) -> str:
        """What one worker does within one attempt is no change, or a runaway run could never be cancelled."""
        row, at_rest = self.row, [] if self.run.holder else self.open_effects
        effects = [(each.key, each.version, each.status_at(self.now)) for each in at_rest]
        state = (row.created_at, self.run.status, row.attempts, row.failures, row.finished_at, row.result, effects)
        return values.digest(repr(state))

    def worker_fingerprint(self, *, is_quiet: bool | None = None) -> str:
        """For an oust, a worker has changed if it has done anything since, or has been heard again after a silence."""
        quiet = self.is_quiet if is_quiet is None else is_quiet
        return values.digest(self.fingerprint, str(self.last_event), str(quiet))


def get(tx: Transaction, scope: Address, key: str) -> RunState:
    if (row := run_records.TABLE.get(tx, scope, values.check_name(key, "run's key"))) is None:
        raise NotFound(f"There is no run {key!r} in {scope}. It may have been erased or pruned.")
    run, lease = run_records.to_record(tx, row), leases.read(tx, scope, "run", key)
    heard_at = lease.renewed_at if run.holder else None
    is_quiet = heard_at is not None and tx.now - heard_at > lease.duration // 2
    latest = "SELECT seq FROM decklog_events WHERE scope = ? AND run = ? ORDER BY seq DESC LIMIT 1"
    last_event = tx.value(latest, scope.id, key) if run.holder else None
    effects = effect_records.open_in_run(tx, scope, key)
    return RunState(scope, run, row, effects, values.to_datetime(lease.renewed_at), is_quiet, last_event, tx.now)
