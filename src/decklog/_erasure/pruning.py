"""Pruning: deleting what is older than its kind's retention. Effects are never pruned, and a finished run stays so."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from decklog._effects import records as effect_records
from decklog._erasure import deleting
from decklog._storage import batches
from decklog._storage.database import Database, Transaction
from decklog._storage.scopes import Address
from decklog._trail import events

_PARTS_OF_RUNS = {"decklog_steps": "seq", "decklog_notes": "seq", "decklog_briefs": "seq", "decklog_answers": "digest"}

# A keyed value that no longer holds is what keeps an earlier summary from stating it, so it outlives such summaries.
_NOT_NEEDED = "(key IS NULL OR kind = 'summary' OR COALESCE(ended_at, expires_at) < {summaries_since})"


class _Kind(NamedTuple):
    table: str
    condition: str
    """Picks the rows that are older than `{before}`."""
    delete: Callable[..., int]
    """Takes the transaction, the scope, the condition, and `seqs` by name."""


def _delete_events(tx: Transaction, scope: Address, condition: str, *, seqs: list[int]) -> int:
    return len(tx.all(f"DELETE FROM decklog_events WHERE {deleting.picking(condition, seqs)} RETURNING 1", scope.id))


def _delete_runs(tx: Transaction, scope: Address, condition: str, *, seqs: list[int]) -> int:
    query = f"SELECT key, status FROM decklog_runs WHERE {deleting.picking(condition, seqs)}"
    statuses: dict[str, str] = dict(tx.all(query, scope.id))
    deleting.delete_finished_runs(tx, scope, statuses)
    return len(statuses)


KINDS = {
    "expired": _Kind(
        "decklog_memories", f"ended_at IS NULL AND expires_at <= {{before}} AND {_NOT_NEEDED}", deleting.delete_memories
    ),
    "replaced": _Kind("decklog_memories", f"ended_at <= {{before}} AND {_NOT_NEEDED}", deleting.delete_memories),
    "mentions": _Kind(
        "decklog_memories",
        "kind = 'mention' AND ended_at IS NULL AND locked = 0 AND confirmed_at <= {before}",
        deleting.delete_memories,
    ),
    "history": _Kind("decklog_messages", "at <= {before}", deleting.delete_messages),
    "runs": _Kind(
        "decklog_runs",
        "status IN ('success', 'cancelled') AND finished_at <= {before} AND NOT EXISTS ("
        "SELECT 1 FROM decklog_effects e WHERE e.scope = decklog_runs.scope AND e.run = decklog_runs.key "
        f"AND e.status <> 'done' AND e.status IN {effect_records.UNDER_WAY})",
        _delete_runs,
    ),
    "trail": _Kind("decklog_events", "at <= {before}", _delete_events),
}


def prune(
    database: Database, family: list[Address], ages: Mapping[str, int], *, dry_run: bool, reason: str | None
) -> Counter[str]:
    """Delete what is older than its kind's age in these scopes of one agent, and count it by kind."""
    now = database.read(lambda tx: tx.now)
    summaries = database.read(lambda tx: {scope: _oldest_summary(tx, scope) for scope in family})
    due = {}
    for scope in family:
        since = min(summaries.values()) if scope.subject is None else summaries[scope]
        for name, age in ages.items():
            due[scope, name] = KINDS[name].condition.format(before=now - age, summaries_since=since)
    counts: Counter[str] = Counter()
    for scope in family:
        counted: set[tuple[str, int]] = set()  # A mention can also have expired.
        # The trail goes first, or an age of 0 would take the events of this pruning too.
        for name in sorted(ages, key=lambda name: name != "trail"):
            kind, condition = KINDS[name], due[scope, name]
            for seqs in _due(database, scope, kind, condition):
                if dry_run:
                    counts[name] += len({(kind.table, seq) for seq in seqs} - counted)
                    counted.update((kind.table, seq) for seq in seqs)
                    continue
                picked = deleting.picking(condition, seqs)
                while name == "runs" and not batches.write(database, partial(_delete_parts, scope, picked)):
                    pass
                counts[name] += batches.write(database, partial(_delete, scope, name, condition, seqs, reason))
    return counts


def _due(database: Database, scope: Address, kind: _Kind, condition: str) -> Iterator[list[int]]:
    query = f"SELECT seq FROM {kind.table} WHERE scope = ? AND {condition}"
    return batches.in_batches(sorted(seq for (seq,) in database.read(lambda tx: tx.all(query, scope.id))))


def _delete(scope: Address, name: str, condition: str, seqs: list[int], reason: str | None, tx: Transaction) -> int:
    tx.lock_scope(scope.id)
    if count := KINDS[name].delete(tx, scope, condition, seqs=seqs):
        events.record(tx, scope, "scope.pruned", name, reason=reason, records=count)
    return count


def _delete_parts(scope: Address, picked: str, tx: Transaction) -> bool:
    """Delete some of the parts of these runs, since one may have very many steps. True once all are gone."""
    tx.lock_scope(scope.id)
    keys = [key for (key,) in tx.all(f"SELECT key FROM decklog_runs WHERE {picked}", scope.id)]
    of_runs = f"scope = ? AND run IN ({batches.placeholders(keys)})"
    room = 2 * batches.ROWS
    for table, column in _PARTS_OF_RUNS.items():
        some = f"{column} IN (SELECT {column} FROM {table} WHERE {of_runs} LIMIT {room})"
        condition, times = (some, 1) if column == "seq" else (f"{of_runs} AND {some}", 2)
        room -= len(tx.all(f"DELETE FROM {table} WHERE {condition} RETURNING 1", *[scope.id, *keys] * times))
        if room <= 0:
            return False
    return True


def _oldest_summary(tx: Transaction, scope: Address) -> int:
    query = (
        "SELECT MIN(at) FROM decklog_memories WHERE scope = ? AND kind = 'summary' AND ended_at IS NULL "
        "AND expires_at > ?"
    )
    oldest: int | None = tx.value(query, scope.id, tx.now)
    return tx.now + 1 if oldest is None else oldest
