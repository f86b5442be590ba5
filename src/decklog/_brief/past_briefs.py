"""Stores the briefs that each run was given, so that a person can tell bad context from a bad model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from decklog._brief.brief import Brief
from decklog._brief.gaps import Gap
from decklog._memory import recall
from decklog._memory.memories import Memory
from decklog._runs.records import RunRow
from decklog._storage import Address, Listing, Row, Select, Transaction, placeholders, values
from decklog._storage.batches import in_batches

_MAX_BRIEFS = 20  # A run keeps its first and latest briefs, so that asking at every turn cannot fill the store.
_MAX_GAPS = 200  # Switching a branch can give one brief thousands of gaps.
_OF_RUN = "scope = ? AND run = ?"


@dataclass(frozen=True)
class PastBrief:
    """A brief as a run was given it."""

    run: str
    attempt: int
    at: datetime
    text: str | None
    """This is `None` once a memory that it showed has been erased."""
    gaps: Listing[Gap]


def record(tx: Transaction, run: RunRow, brief: Brief, shown: Sequence[Memory]) -> None:
    """Store the brief, unless it repeats this attempt's last one. The caller holds the run's lock."""
    where = (run.scope.id, run.key)
    gaps = json.dumps([[gap.kind, gap.about, gap.fix] for gap in brief.gaps[:_MAX_GAPS]], ensure_ascii=False)
    text = brief.text if _none_was_erased(tx, shown) else None
    last = tx.one(f"SELECT attempt, gaps, text FROM decklog_briefs WHERE {_OF_RUN} ORDER BY seq DESC LIMIT 1", *where)
    if last == (run.attempts, gaps, text):
        return
    earlier = [seq for (seq,) in tx.all(f"SELECT seq FROM decklog_briefs WHERE {_OF_RUN} ORDER BY seq", *where)]
    if len(earlier) >= _MAX_BRIEFS:
        tx.execute("DELETE FROM decklog_briefs WHERE seq = ?", earlier[1])
    tx.insert(
        "decklog_briefs (scope, run, attempt, at, gap_count, gaps, shown, text)",
        [(*where, run.attempts, tx.now, len(brief.gaps), gaps, json.dumps([memory.id for memory in shown]), text)],
    )


def list_briefs(tx: Transaction, scope: Address, run: str) -> Listing[PastBrief]:
    found = Select("run, attempt, at, text, gaps, gap_count", "decklog_briefs").where(_OF_RUN, scope.id, run)
    return found.newest(tx, _build_brief, None)


def latest_with_gaps(tx: Transaction, scope: Address, since: int) -> list[PastBrief]:
    """List each run's last brief, without its text, if it is recent and had gaps."""
    query = (
        "SELECT run, attempt, at, NULL, gaps, gap_count FROM decklog_briefs b WHERE scope = ? AND gap_count > 0 "
        "AND at >= ? AND NOT EXISTS (SELECT 1 FROM decklog_briefs later WHERE later.scope = b.scope "
        "AND later.run = b.run AND later.seq > b.seq) ORDER BY at DESC, run"
    )
    return [_build_brief(row) for row in tx.all(query, scope.id, since)]


def _none_was_erased(tx: Transaction, shown: Sequence[Memory]) -> bool:
    """If a memory was erased after the brief was made, storing the text would bring it back."""
    owners: dict[Address, list[str]] = {}
    for memory in shown:
        owners.setdefault(Address(memory.agent, memory.subject), []).append(memory.id)
    for owner in sorted(owners, key=lambda scope: scope.id):  # A fixed order of locks prevents deadlocks.
        recall.lock_memories(tx, owner)
        for ids in in_batches(owners[owner]):
            query = f"SELECT COUNT(*) FROM decklog_memories WHERE scope = ? AND id IN ({placeholders(ids)})"
            if tx.value(query, owner.id, *ids) < len(ids):
                return False
    return True


def _build_brief(row: Row) -> PastBrief:
    run, attempt, at, text, encoded, gap_count = row
    gaps = [Gap(kind=kind, about=about, fix=fix) for kind, about, fix in json.loads(encoded)]
    return PastBrief(run, attempt, values.to_datetime(at), text, Listing(gaps, gap_count - len(gaps)))
