"""Deletes memories, messages and runs with their dependent rows, for both erasure and pruning."""

from decklog._history import messages, ratings, sessions
from decklog._memory import kept, recall, requests
from decklog._search import index
from decklog._storage import Address, Transaction, batches, tombstones
from decklog._storage.tombstones import Tombstone


def delete_memories(
    tx: Transaction, scope: Address, condition: str, *params: object, seqs: list[int] | None = None
) -> int:
    recall.lock_memories(tx, scope)
    query = f"DELETE FROM decklog_memories WHERE {where_sql(condition, seqs)} RETURNING seq, id"
    if deleted := tx.all(query, scope.id, *params):
        index.erase(tx, recall.CORPUS, scope, [seq for seq, _ in deleted])
        ids = [memory_id for _, memory_id in deleted]
        requests.drop_for(tx, scope, ids, keep_erasures=False)
        kept.drop_for(tx, scope, ids)
    return len(deleted)


def delete_messages(
    tx: Transaction, scope: Address, condition: str, *params: object, seqs: list[int] | None = None
) -> int:
    """A conversation is deleted with its last message, and a framework's items with any message of their turn."""
    index.lock(tx, messages.CORPUS, scope)
    query = f"DELETE FROM decklog_messages WHERE {where_sql(condition, seqs)} RETURNING seq, conversation, at, id"
    deleted = tx.all(query, scope.id, *params)
    times: dict[str, list[int]] = {}
    for _, conversation, at, _ in deleted:
        times.setdefault(conversation, []).append(at)
    for conversation, deleted_times in times.items():
        _shrink_conversation(tx, scope, conversation, deleted_times)
        sessions.delete_orphaned_turns(tx, scope, conversation)
    if deleted:
        index.erase(tx, messages.CORPUS, scope, [seq for seq, *_ in deleted])
        ratings.delete_with_messages(tx, scope, [(conversation, each) for _, conversation, _, each in deleted])
    return len(deleted)


def delete_ratings(tx: Transaction, scope: Address, condition: str, *, seqs: list[int]) -> int:
    index.lock(tx, messages.CORPUS, scope)
    found = tx.all(f"SELECT id FROM decklog_ratings WHERE {where_sql(condition, seqs)}", scope.id)
    ratings.delete(tx, scope, [rating_id for (rating_id,) in found])
    return len(found)


def delete_finished_runs(tx: Transaction, scope: Address, statuses: dict[str, str]) -> None:
    """Leave a tombstone for each run key, so that it never runs again. The caller has locked the scope."""
    keys, marks = list(statuses), batches.placeholders(statuses)
    query = f"DELETE FROM decklog_leases WHERE scope = ? AND kind = 'run' AND name IN ({marks}) RETURNING name, fence"
    fences: dict[str, int] = dict(tx.all(query, scope.id, *keys))
    by_digest = {tombstones.digest(scope, "run", key): Tombstone(statuses[key], fences.get(key, 0)) for key in keys}
    tombstones.save(tx, scope.id, by_digest)
    tx.execute(f"DELETE FROM decklog_runs WHERE scope = ? AND key IN ({marks})", scope.id, *keys)


def where_sql(condition: str, seqs: list[int] | None) -> str:
    """Restrict `condition` to one scope, whose id is bound first, and to `seqs` if given."""
    in_scope = f"scope = ? AND {condition}"
    return in_scope if seqs is None else batches.seq_condition(seqs, in_scope)


def _shrink_conversation(tx: Transaction, scope: Address, conversation: str, times: list[int]) -> None:
    params = (scope.id, conversation)
    tx.execute(
        "UPDATE decklog_conversations SET messages = messages - ? WHERE scope = ? AND id = ?", len(times), *params
    )
    tx.execute("DELETE FROM decklog_conversations WHERE scope = ? AND id = ? AND messages <= 0", *params)
    remaining = "FROM decklog_messages WHERE scope = ? AND conversation = ?"
    for column, extreme, deleted_at in (("first_at", "MIN", min(times)), ("last_at", "MAX", max(times))):
        tx.execute(
            f"UPDATE decklog_conversations SET {column} = COALESCE((SELECT {extreme}(at) {remaining}), {column}) "
            f"WHERE scope = ? AND id = ? AND {column} = ?",
            *(*params, *params, deleted_at),
        )
