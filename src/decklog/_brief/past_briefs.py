"""The record of what each run was told, by which a person can tell a bad workspace from a bad model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from decklog._brief.brief import Brief
from decklog._brief.gaps import Gap
from decklog._memory import recall
from decklog._memory.memories import Memory
from decklog._runs.records import RunRow
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.scopes import Address

KEPT = 20
"""For each run: its first brief and its latest. An agent that asks at every turn must not fill the store."""
_GAPS_KEPT = 200  # For each brief. Switching a branch can change thousands of tracked files.
_IDS_PER_QUERY = 500

_OF_RUN = "scope = ? AND run = ?"


@dataclass(frozen=True)
class PastBrief:
    """A brief as a run was given it."""

    run: str
    attempt: int
    at: datetime
    text: str | None
    """`None` once a memory that it showed has been erased."""
    gaps: Listing[Gap]


def record(tx: Transaction, run: RunRow, brief: Brief, shown: Sequence[Memory]) -> None:
    """Keep the brief, unless this attempt was last told just the same. The caller holds the run's lock."""
    where = (run.scope.id, run.key)
    gaps = json.dumps([[gap.kind, gap.about, gap.fix] for gap in brief.gaps[:_GAPS_KEPT]], ensure_ascii=False)
    text = brief.text if _none_was_erased(tx, shown) else None
    last = tx.one(f"SELECT attempt, gaps, text FROM decklog_briefs WHERE {_OF_RUN} ORDER BY seq DESC LIMIT 1", *where)
    if last == (run.attempts, gaps, text):
        return
    earlier = [seq for (seq,) in tx.all(f"SELECT seq FROM decklog_briefs WHERE {_OF_RUN} ORDER BY seq", *where)]
    if len(earlier) >= KEPT:
        tx.execute("DELETE FROM decklog_briefs WHERE seq = ?", earlier[1])
    tx.insert(
        "decklog_briefs (scope, run, attempt, at, gap_count, gaps, shown, text)",
        [(*where, run.attempts, tx.now, len(brief.gaps), gaps, json.dumps([memory.id for memory in shown]), text)],
    )


def list_briefs(tx: Transaction, scope: Address, run: str) -> Listing[PastBrief]:
    found = Select("run, attempt, at, text, gaps, gap_count", "decklog_briefs").where(_OF_RUN, scope.id, run)
    return found.newest(tx, _past_brief, None)


def latest_with_gaps(tx: Transaction, scope: Address, since: int) -> list[PastBrief]:
    """Each brief since then that had gaps, and was the last that its run asked for. Their text is not read."""
    query = (
        "SELECT run, attempt, at, NULL, gaps, gap_count FROM decklog_briefs b WHERE scope = ? AND gap_count > 0 "
        "AND at >= ? AND NOT EXISTS (SELECT 1 FROM decklog_briefs later WHERE later.scope = b.scope "
        "AND later.run = b.run AND later.seq > b.seq) ORDER BY at DESC, run"
    )
    return [_past_brief(row) for row in tx.all(query, scope.id, since)]


def _none_was_erased(tx: Transaction, shown: Sequence[Memory]) -> bool:
    """An erasure between the making of a brief and this record would otherwise leave its text behind."""
    owners: dict[Address, list[str]] = {}
    for memory in shown:
        owners.setdefault(Address(memory.agent, memory.subject), []).append(memory.id)
    for owner in sorted(owners, key=lambda scope: scope.id):  # One order for all, so that two cannot deadlock.
        recall.lock_for_change(tx, owner)
        for start in range(0, len(owners[owner]), _IDS_PER_QUERY):
            ids = owners[owner][start : start + _IDS_PER_QUERY]
            query = f"SELECT COUNT(*) FROM decklog_memories WHERE scope = ? AND id IN ({', '.join('?' * len(ids))})"
            if tx.value(query, owner.id, *ids) < len(ids):
                return False
    return True


def _past_brief(row: Row) -> PastBrief:
    run, attempt, at, text, encoded, gap_count = row
    gaps = [Gap(kind=kind, about=about, fix=fix) for kind, about, fix in json.loads(encoded)]
    return PastBrief(run, attempt, values.to_datetime(at), text, Listing(gaps, gap_count - len(gaps)))
