"""The operator, who approves, cancels, reopens and restores, but never resolves, and keeps notes outside the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import decklog
from chaos import account, jobs
from chaos.account import Account
from chaos.backups import Backups
from chaos.service import Ledger

_SENT = ("started", "unknown", "accepted", "done")


@dataclass(frozen=True)
class Approval:
    key: str
    args: dict[str, Any]
    requests_before: int
    """How many requests had reached the service when it was given."""


@dataclass(frozen=True)
class Restore:
    acts_at_backup: int
    """How many acts the ledger had before the backup began."""
    acts_at_restore: int
    remembered: frozenset[str]
    """The effects that the restored store knew to have been sent."""
    trail: Sequence[decklog.Event]
    """The trail as it was before the restore cut it short."""


@dataclass(frozen=True)
class Notes:
    approvals: list[Approval] = field(default_factory=list)
    restores: list[Restore] = field(default_factory=list)


def approve(scope: decklog.Scope, effect: decklog.Effect, notes: Notes, ledger: Ledger) -> None:
    # Noted first, since an approval whose commit is in doubt may hold.
    notes.approvals.append(Approval(effect.key, effect.args, len(ledger.requests)))
    try:
        scope.effects.approve(effect.key, version=effect.version)
    except decklog.VersionConflict:
        notes.approvals.pop()


def cancel_if_held(scope: decklog.Scope, key: str) -> bool:
    if (found := scope.runs.get(key)) and found.status == "in_progress":
        with suppress(decklog.Refused):  # It has succeeded meanwhile.
            scope.runs.cancel(key)
            return True
    return False


class Operator:
    def __init__(self, url: str, agent: str, ledger: Ledger) -> None:
        self.notes = Notes()
        self._url = url
        self._name = agent
        self._ledger = ledger
        self._acts_at_backup = 0

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._store.close()

    def reopen_and_approve(self) -> None:
        for cancelled in self._agent.runs.all(status="cancelled"):
            self._agent.runs.reopen(cancelled.key)
        for effect in self._agent.effects.all(status="awaiting_approval"):
            approve(self._agent, effect, self.notes, self._ledger)

    def cancel(self, job: int) -> bool:
        """Cancel the job's run if it is held, and return whether it was."""
        return cancel_if_held(self._agent, jobs.run_key(job))

    def back_up(self, backups: Backups) -> None:
        self._acts_at_backup = len(self._ledger.acts)
        backups.take()

    def restore(self, backups: Backups) -> None:
        """The workers must have stopped. Nothing is marked by hand afterwards, so what was forgotten is sent again."""
        trail = self.trail()
        self._store.close()
        backups.restore()
        self._open()
        remembered = frozenset(key for key, effect in self.look(0).effects.items() if effect.status in _SENT)
        self.notes.restores.append(Restore(self._acts_at_backup, len(self._ledger.acts), remembered, trail))

    def look(self, count: int) -> Account:
        return account.read(self._agent, count)

    def take_stock(self, count: int) -> Account:
        """The whole account, with the trail and what `decklog status` shows."""
        return replace(self.look(count), trail=self.trail(), shown=account.shown_by_status(self._url, self._name))

    def trail(self) -> Sequence[decklog.Event]:
        return self._agent.events(limit=None)

    def _open(self) -> None:
        self._store = decklog.open(self._url, actor="operator", embedder=None)
        self._agent = self._store.agent(self._name)
