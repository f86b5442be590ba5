"""Stores the replies of models and tools in a worker's run, from which a later attempt goes on."""

from decklog._runs.records import RunRow
from decklog._storage import Transaction


def find(tx: Transaction, run: RunRow, reply_id: str) -> str | None:
    query = "SELECT reply FROM decklog_replies WHERE scope = ? AND run = ? AND id = ?"
    reply: str | None = tx.value(query, run.scope.id, run.key, reply_id)
    return reply


def save(tx: Transaction, run: RunRow, reply_id: str, conversation: str | None, reply: str) -> None:
    tx.insert(
        "decklog_replies (scope, run, id, conversation, at, reply)",
        [(run.scope.id, run.key, reply_id, conversation, tx.now, reply)],
        "ON CONFLICT (scope, run, id) DO UPDATE SET at = excluded.at, reply = excluded.reply",
    )
