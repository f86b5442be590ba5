"""Deletes what is older than its kind's retention. Effects are never pruned, and a finished run stays finished."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from decklog._core import Core
from decklog._effects import records as effect_records
from decklog._erasure import deleting, dialogues, submissions
from decklog._history import ratings
from decklog._storage import Address, Transaction, batches, scopes, values
from decklog._trail import events

_RUN_TABLES = {
    "decklog_steps": "seq",
    "decklog_replies": "seq",
    "decklog_notes": "seq",
    "decklog_briefs": "seq",
    "decklog_answers": "digest",
    "decklog_timers": "seq",
    "decklog_signals": "seq",
}

# An outdated keyed value stops earlier summaries from stating it, so it must outlive them.
_UNNEEDED = "(key IS NULL OR kind = 'summary' OR COALESCE(ended_at, expires_at) < {summaries_since})"


class _Kind(NamedTuple):
    table: str
    condition: str
    """This selects the rows older than `{before}`."""
    delete: Callable[..., int]
    """This takes the transaction, scope, condition and `seqs`."""


def _delete_events(tx: Transaction, scope: Address, condition: str, *, seqs: list[int]) -> int:
    return len(tx.all(f"DELETE FROM decklog_events WHERE {deleting.where_sql(condition, seqs)} RETURNING 1", scope.id))


def _delete_runs(tx: Transaction, scope: Address, condition: str, *, seqs: list[int]) -> int:
    query = f"SELECT key, status FROM decklog_runs WHERE {deleting.where_sql(condition, seqs)}"
    statuses: dict[str, str] = dict(tx.all(query, scope.id))
    deleting.delete_finished_runs(tx, scope, statuses)
    return len(statuses)


KINDS = {
    "expired": _Kind(
        "decklog_memories", f"ended_at IS NULL AND expires_at <= {{before}} AND {_UNNEEDED}", deleting.delete_memories
    ),
    "replaced": _Kind("decklog_memories", f"ended_at <= {{before}} AND {_UNNEEDED}", deleting.delete_memories),
    "mentions": _Kind(
        "decklog_memories",
        "kind = 'mention' AND ended_at IS NULL AND locked = 0 AND confirmed_at <= {before}",
        deleting.delete_memories,
    ),
    "ratings": _Kind("decklog_ratings", "at <= {before}", deleting.delete_ratings),
    "history": _Kind("decklog_messages", f"at <= {{before}} AND {ratings.IS_UNRATED}", deleting.delete_messages),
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
    core: Core, address: Address, ages: Mapping[str, int], *, dry_run: bool, reason: str | None
) -> dict[str, int]:
    """Prune the scope and all below it, and return counts by kind. `ages` holds each kind's retention."""
    database, reason = core.database, values.check_reason(reason)
    family = database.read(lambda tx: scopes.list_family(tx, address))
    now = database.read(lambda tx: tx.now)
    summaries = database.read(lambda tx: {scope: _oldest_summary_time(tx, scope) for scope in family})
    counts = dict.fromkeys(ages, 0)
    for scope in family:
        since = min(summaries.values()) if scope.subject is None else summaries[scope]
        counted: set[tuple[str, int]] = set()  # A mention can also have expired.
        # The trail goes first, or an age of 0 would take the events of this pruning too.
        # Ratings go next, and so free their messages.
        for name in sorted(ages, key=lambda name: (name != "trail", name != "ratings")):
            kind = KINDS[name]
            condition = kind.condition.format(before=now - ages[name], summaries_since=since)
            for seqs in batches.in_batches(database.read(partial(_find_due, scope, kind.table, condition))):
                if dry_run:
                    counts[name] += len({(kind.table, seq) for seq in seqs} - counted)
                    counted.update((kind.table, seq) for seq in seqs)
                    continue
                where = deleting.where_sql(condition, seqs)
                while name == "runs" and not batches.write(database, partial(_delete_run_children, scope, where)):
                    pass
                counts[name] += batches.write(database, partial(_delete_batch, scope, name, condition, seqs, reason))
        if "history" in ages and not dry_run:
            dialogues.prune(database, scope, now - ages["history"])
    if not dry_run:
        database.write(submissions.delete_expired, repeatable=True)
    return counts


def _find_due(scope: Address, table: str, condition: str, tx: Transaction) -> list[int]:
    return sorted(seq for (seq,) in tx.all(f"SELECT seq FROM {table} WHERE scope = ? AND {condition}", scope.id))


def _delete_batch(
    scope: Address, name: str, condition: str, seqs: list[int], reason: str | None, tx: Transaction
) -> int:
    tx.lock_scope(scope.id)
    if count := KINDS[name].delete(tx, scope, condition, seqs=seqs):
        events.record(tx, scope, "scope.pruned", name, reason=reason, records=count)
    return count


def _delete_run_children(scope: Address, where: str, tx: Transaction) -> bool:
    """Delete one batch of these runs' rows, which may be very many, and return whether all are gone."""
    tx.lock_scope(scope.id)
    keys = [key for (key,) in tx.all(f"SELECT key FROM decklog_runs WHERE {where}", scope.id)]
    in_runs = f"scope = ? AND run IN ({batches.placeholders(keys)})"
    remaining = 2 * batches.BATCH_SIZE
    for table, column in _RUN_TABLES.items():
        limited = f"{column} IN (SELECT {column} FROM {table} WHERE {in_runs} LIMIT {remaining})"
        condition, times = (limited, 1) if column == "seq" else (f"{in_runs} AND {limited}", 2)
        remaining -= len(tx.all(f"DELETE FROM {table} WHERE {condition} RETURNING 1", *[scope.id, *keys] * times))
        if remaining <= 0:
            return False
    return True


def _oldest_summary_time(tx: Transaction, scope: Address) -> int:
    query = (
        "SELECT MIN(at) FROM decklog_memories WHERE scope = ? AND kind = 'summary' AND ended_at IS NULL "
        "AND expires_at > ?"
    )
    oldest: int | None = tx.value(query, scope.id, tx.now)
    return tx.now + 1 if oldest is None else oldest
