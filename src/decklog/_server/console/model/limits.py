"""Lists the limits that apply to the scopes in view, and who waits under each."""

import json
from dataclasses import dataclass
from datetime import datetime

from decklog._limits import ledger, overview
from decklog._limits.handle import Limit
from decklog._search import periods
from decklog._server.console.model.viewer import Page, Viewer, paginate
from decklog._storage import Address, Transaction, values

NEAR_END_PERCENT = 80  # A fifth of a day's limit lasts some hours, which leaves time to raise it.

_LIMITS_PER_PAGE = 20
_WAITERS_SHOWN = 5


@dataclass(frozen=True)
class ListedLimit:
    scope: Address
    limit: Limit

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.scope, self.limit.name, self.limit)

    @property
    def percent_spent(self) -> int:
        return min(100, self.limit.spent * 100 // self.limit.amount) if self.limit.amount else 100

    @property
    def is_mostly_spent(self) -> bool:
        return self.percent_spent >= NEAR_END_PERCENT

    @property
    def is_near_end(self) -> bool:
        return self.is_mostly_spent or self.limit.waiting > 0

    @property
    def window(self) -> str:
        return periods.duration_text(self.limit.per)

    @property
    def queue(self) -> str:
        return ledger.queue_id(self.scope, self.limit.name)


@dataclass(frozen=True)
class Waiter:
    scope: Address
    run: str
    effect: str
    amount: int
    since: datetime


def fingerprint(scope: Address, name: str, limit: Limit | None) -> str:
    """Spending is no change, or the limit of a busy agent could never be altered. What is at stake is its amount."""
    return values.digest(scope.id, name, "" if limit is None else f"{limit.amount} {limit.per}")


def list_limits(tx: Transaction, viewer: Viewer) -> list[ListedLimit]:
    """Those near their end come first. A caller bound to a subject does not see the agent's, which count others."""
    in_view = set(viewer.scopes(tx))
    if viewer.caller.subject is None:
        in_view |= {Address(scope.agent) for scope in in_view}
    stored = overview.list_limits(tx, viewer.caller.agent, viewer.caller.subject)
    found = [ListedLimit(Address(agent, limit.subject), limit) for agent, limit in stored]
    found.sort(key=lambda each: (not each.limit.waiting, not each.is_near_end, each.scope.subject is not None))
    return [each for each in found if each.scope in in_view]


def with_waiters(tx: Transaction, viewer: Viewer, near_end: bool, start: int) -> Page[tuple[ListedLimit, list[Waiter]]]:
    found = [listed for listed in list_limits(tx, viewer) if listed.is_near_end or not near_end]
    page = paginate(found, start, _LIMITS_PER_PAGE)
    return page.map(lambda listed: (listed, _first_waiters(tx, listed) if listed.limit.waiting else []))


def amounts_waiting(tx: Transaction, scope: Address, name: str) -> list[int]:
    rows = tx.all("SELECT spends FROM decklog_limit_waiters WHERE queue = ?", ledger.queue_id(scope, name))
    return [json.loads(spends)[name] for (spends,) in rows]


def _first_waiters(tx: Transaction, listed: ListedLimit) -> list[Waiter]:
    query = (
        "SELECT agent, subject, run, effect, spends, since FROM decklog_limit_waiters "
        f"JOIN decklog_scopes USING (scope) WHERE queue = ? ORDER BY since, tiebreak LIMIT {_WAITERS_SHOWN}"
    )
    return [
        Waiter(Address(agent, subject), run, effect, json.loads(spends)[listed.limit.name], values.to_datetime(since))
        for agent, subject, run, effect, spends, since in tx.all(query, listed.queue)
    ]
