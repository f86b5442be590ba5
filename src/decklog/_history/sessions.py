"""Stores a framework's own items of a conversation, verbatim and in order, with tool calls and reasoning.

Their text is also in history. Items are deleted by the turn, from one user message to the next, since a model's API
refuses a tool's output without its call.
"""

from collections.abc import Sequence
from typing import NamedTuple

from decklog._storage import Address, Transaction, scopes, values

_IN_SESSION = "scope = ? AND conversation = ?"


class Item(NamedTuple):
    encoded: str
    message: str | None
    """History has the item's text under this id."""
    opens_turn: bool


def append(
    tx: Transaction, scope: Address, conversation: str, items: Sequence[Item], run: str | None, attempt: int | None
) -> None:
    """`run` and `attempt` are given for items that the run's next attempt will add again."""
    tx.lock(scope.id, "session", conversation)
    query = f"SELECT turn FROM decklog_session_items WHERE {_IN_SESSION} AND message IS NOT NULL ORDER BY seq DESC"
    turn = tx.value(f"{query} LIMIT 1", scope.id, conversation) or 0
    rows = []
    for item in items:
        if item.message is not None and (item.opens_turn or not turn):
            turn += 1
        # What comes before the first message belongs to its turn, and is erased with it.
        rows.append((scope.id, conversation, values.new_id(), max(turn, 1), item.message, item.encoded, run, attempt))
    tx.insert("decklog_session_items (scope, conversation, id, turn, message, item, run, attempt)", rows)
    scopes.register(tx, scope)


def read(tx: Transaction, scope: Address, conversation: str, limit: int | None) -> list[str]:
    """Return the last `limit` items, oldest first."""
    query = f"SELECT item FROM decklog_session_items WHERE {_IN_SESSION} ORDER BY seq DESC"
    rows = tx.all(query if limit is None else f"{query} LIMIT {limit:d}", scope.id, conversation)
    return [item for (item,) in reversed(rows)]


def pop(tx: Transaction, scope: Address, conversation: str) -> tuple[str, str | None] | None:
    """Remove the last item, and return it with the id of its message."""
    tx.lock(scope.id, "session", conversation)
    last = f"SELECT MAX(seq) FROM decklog_session_items WHERE {_IN_SESSION}"
    query = f"DELETE FROM decklog_session_items WHERE seq = ({last}) RETURNING item, message"
    return tx.one(query, scope.id, conversation)


def roll_back(tx: Transaction, scope: Address, conversation: str, run: str, attempt: int) -> None:
    """Remove what the run's earlier attempts added. Their messages stay in history, and get the same ids again."""
    tx.lock(scope.id, "session", conversation)
    query = f"DELETE FROM decklog_session_items WHERE {_IN_SESSION} AND run = ? AND attempt < ?"
    tx.execute(query, scope.id, conversation, run, attempt)


def clear(tx: Transaction, scope: Address, conversation: str) -> None:
    tx.lock(scope.id, "session", conversation)
    tx.execute(f"DELETE FROM decklog_session_items WHERE {_IN_SESSION}", scope.id, conversation)


def delete_orphaned_turns(tx: Transaction, scope: Address, conversation: str) -> None:
    """Delete every turn that has lost a message to erasure or pruning."""
    orphaned = (
        f"SELECT turn FROM decklog_session_items i WHERE {_IN_SESSION} AND message IS NOT NULL AND NOT EXISTS ("
        "SELECT 1 FROM decklog_messages m WHERE m.scope = i.scope AND m.conversation = i.conversation "
        "AND m.id = i.message)"
    )
    where = (scope.id, conversation)
    tx.execute(f"DELETE FROM decklog_session_items WHERE {_IN_SESSION} AND turn IN ({orphaned})", *where, *where)
