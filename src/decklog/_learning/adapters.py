"""The store's record of each adapter. Weights cannot unlearn, so it stays when the lessons or their scope are erased.

A record holds the random ids of its lessons and no text. A lesson counts as erased once no rating has its id, which
is also right for one that was erased while the adapter was being trained.
"""

import json
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from decklog import _log
from decklog._core import Core
from decklog._storage import Address, Transaction, scopes, values


@dataclass(frozen=True)
class Adapter:
    id: str
    scope_id: str
    scope: Address | None
    """This is `None` once the scope has been erased."""
    folder: str
    base: str
    trained_at: datetime
    lessons: int
    erased_lessons: int

    @property
    def problem(self) -> str:
        count = f"{self.erased_lessons:,} erased lesson{'s' * (self.erased_lessons != 1)}"
        return f"The adapter in {self.folder} still holds {count}, since weights cannot unlearn."

    @property
    def fix(self) -> str:
        if self.scope is None:
            command = shlex.join(["decklog", "adapters", "--forget", self.folder])
            return f"Its scope is gone. Delete the folder and every copy of it, and then run: {command}"
        command = shlex.join(["decklog", "learn", "--base", self.base, "--out", self.folder, *self.scope.flags])
        return f"Delete it and use `adapters --forget`, or train it again and replace every copy: {command}"


def record(tx: Transaction, scope: Address, adapter_id: str, folder: str, base: str, lessons: Collection[str]) -> None:
    tx.insert(
        "decklog_adapters (scope, id, parent, folder, base, lessons, at)",
        [(scope.id, adapter_id, Address(scope.agent).id, folder, base, json.dumps(sorted(lessons)), tx.now)],
        "ON CONFLICT (scope, id) DO NOTHING",
    )


def forget(tx: Transaction, scope_id: str, adapter_id: str) -> None:
    tx.execute("DELETE FROM decklog_adapters WHERE scope = ? AND id = ?", scope_id, adapter_id)


def forget_others(tx: Transaction, scope: Address, folder: str, adapter_id: str) -> None:
    """Forget the scope's earlier adapters in a folder that now holds this one."""
    tx.execute("DELETE FROM decklog_adapters WHERE scope = ? AND folder = ? AND id <> ?", scope.id, folder, adapter_id)


def count_erased(tx: Transaction, scope_id: str, lessons: Collection[str]) -> int:
    rated = tx.all("SELECT id FROM decklog_ratings WHERE scope = ?", scope_id)
    return len(set(lessons).difference(rating_id for (rating_id,) in rated))


def holding_erased(core: Core, owner: Address) -> list[Adapter]:
    """List the adapters of a scope and those below it that hold an erased lesson."""
    found = core.database.read(lambda tx: list_under(tx, owner.agent, owner.subject))
    return [adapter for adapter in found if adapter.erased_lessons]


def warn_of_erased(core: Core, owner: Address) -> None:
    for adapter in holding_erased(core, owner):
        _log.warn("%s %s", adapter.problem, adapter.fix)


def list_under(tx: Transaction, agent: str | None, subject: str | None) -> list[Adapter]:
    """List the adapters of the store, an agent or a subject, erased or not. A subject alone matches every agent's."""
    rows = tx.all("SELECT scope, parent FROM decklog_adapters")
    if subject is None:
        return list_of(tx, {scope_id for scope_id, parent in rows if agent is None or parent == Address(agent).id})
    agents = {scope.agent for scope in scopes.list_scopes(tx)} if agent is None else {agent}
    return list_of(tx, {Address(name, subject).id for name in agents})


def list_orphans(tx: Transaction, agent: str | None, subject: str | None) -> list[Adapter]:
    """List the adapters whose scope was erased, which no list of scopes leads to."""
    return [adapter for adapter in list_under(tx, agent, subject) if adapter.scope is None]


def list_of(tx: Transaction, scope_ids: Collection[str]) -> list[Adapter]:
    found = []
    for seq, scope_id in tx.all("SELECT seq, scope FROM decklog_adapters ORDER BY seq"):
        if scope_id in scope_ids:
            query = "SELECT id, folder, base, at, lessons FROM decklog_adapters WHERE seq = ?"
            [(adapter_id, folder, base, at, encoded)] = tx.all(query, seq)
            names = tx.one("SELECT agent, subject FROM decklog_scopes WHERE scope = ?", scope_id)
            scope, lessons = Address(*names) if names else None, json.loads(encoded)
            erased = count_erased(tx, scope_id, lessons)
            found.append(
                Adapter(adapter_id, scope_id, scope, folder, base, values.to_datetime(at), len(lessons), erased)
            )
    return found
