"""Deleting memories, messages and runs together with what hangs on them. Erasure and pruning both end here."""

from decklog._history import messages, sessions
from decklog._memory import recall
from decklog._search import index
from decklog._storage import batches, tombstones
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address
from decklog._storage.tombstones import Tombstone


def delete_memories(
    tx: Transaction, scope: Address, condition: str, *params: object, seqs: list[int] | None = None
) -> int:
    recall.lock_for_change(tx, scope)
    gone = tx.all(f"DELETE FROM decklog_memories WHERE {picking(condition, seqs)} RETURNING seq", scope.id, *params)
    if gone:
        index.erase(tx, recall.CORPUS, scope, [seq for (seq,) in gone])
    return len(gone)


def delete_messages(
    tx: Transaction, scope: Address, condition: str, *params: object, seqs: list[int] | None = None
) -> int:
    """A conversation goes with its last message, and a framework's items with any message of their turn."""
    index.lock(tx, messages.CORPUS, scope)
    query = f"DELETE FROM decklog_messages WHERE {picking(condition, seqs)} RETURNING seq, conversation, at"
    gone = tx.all(query, scope.id, *params)
    times: dict[str, list[int]] = {}
    for _, conversation, at in gone:
        times.setdefault(conversation, []).append(at)
    for conversation, each in times.items():
        _shorten(tx, scope, conversation, each)
        sessions.follow_history(tx, scope, conversation)
    if gone:
        index.erase(tx, messages.CORPUS, scope, [seq for seq, _, _ in gone])
    return len(gone)


def delete_finished_runs(tx: Transaction, scope: Address, statuses: dict[str, str]) -> None:
    """Leave a remnant of each, by key, so that it is not entered again. The caller has locked the scope."""
    keys, marks = list(statuses), batches.placeholders(statuses)
    query = f"DELETE FROM decklog_leases WHERE scope = ? AND kind = 'run' AND name IN ({marks}) RETURNING name, fence"
    fences: dict[str, int] = dict(tx.all(query, scope.id, *keys))
    left = {tombstones.digest(scope, "run", key): Tombstone(statuses[key], fences.get(key, 0)) for key in keys}
    tombstones.save(tx, scope.id, left)
    tx.execute(f"DELETE FROM decklog_runs WHERE scope = ? AND key IN ({marks})", scope.id, *keys)


def picking(condition: str, seqs: list[int] | None) -> str:
    """The SQL for the rows of one scope that match, among `seqs` if those are given. The scope's id is bound first."""
    in_scope = f"scope = ? AND {condition}"
    return in_scope if seqs is None else batches.among(seqs, in_scope)


def _shorten(tx: Transaction, scope: Address, conversation: str, times: list[int]) -> None:
    where = (scope.id, conversation)
    tx.execute(
        "UPDATE decklog_conversations SET messages = messages - ? WHERE scope = ? AND id = ?", len(times), *where
    )
    tx.execute("DELETE FROM decklog_conversations WHERE scope = ? AND id = ? AND messages <= 0", *where)
    left = "FROM decklog_messages WHERE scope = ? AND conversation = ?"
    for column, extreme, gone in (("first_at", "MIN", min(times)), ("last_at", "MAX", max(times))):
        tx.execute(
            f"UPDATE decklog_conversations SET {column} = COALESCE((SELECT {extreme}(at) {left}), {column}) "
            f"WHERE scope = ? AND id = ? AND {column} = ?",
            *(*where, *where, gone),
        )
