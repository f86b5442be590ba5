"""Lists what is known, and what has changed, a page at a time."""

from collections.abc import Sequence
from typing import Any

from decklog._memory import memories
from decklog._memory.memories import TABLE, MemoryRow
from decklog._storage import Address, Listing, Transaction, placeholders


def list_known(tx: Transaction, scope: Address, kinds: Sequence[str], limit: int, offset: int) -> Listing[MemoryRow]:
    """List the memories in force: first the open promises by their dates, and then the rest, newest first."""
    condition, params = memories.in_force_condition(scope, tx.now)
    order = f"CASE WHEN kind = 'todo' THEN COALESCE(due_at, 0) ELSE {memories.NEVER} END, since DESC"
    return _page(tx, scope, kinds, condition, params, order, limit, offset)


def list_changed(
    tx: Transaction, scope: Address, kinds: Sequence[str], since: int, limit: int, offset: int
) -> Listing[MemoryRow]:
    """List the memories that were said, replaced or retired since then, the latest change first."""
    in_force, params = memories.in_force_condition(scope, tx.now)
    said_at = "CASE WHEN last_at > since THEN last_at ELSE since END"
    condition = f"(({in_force} AND {said_at} >= ?) OR (ended_at >= ? AND expires_at > ? AND trusted = 1))"
    order = f"COALESCE(ended_at, {said_at}) DESC"
    return _page(tx, scope, kinds, condition, [*params, since, since, tx.now], order, limit, offset)


def _page(
    tx: Transaction,
    scope: Address,
    kinds: Sequence[str],
    condition: str,
    params: list[Any],
    order: str,
    limit: int,
    offset: int,
) -> Listing[MemoryRow]:
    owners = list(scope.visible)
    visible = f"scope IN ({placeholders(owners)}) AND kind IN ({placeholders(kinds)})"
    body = f"FROM {TABLE.name} m WHERE {visible} AND {condition}"
    bound = (*owners, *kinds, *params)
    rows = tx.all(
        f"SELECT scope, {TABLE.columns} {body} ORDER BY {order}, seq DESC LIMIT ? OFFSET ?", *bound, limit, offset
    )
    omitted = tx.value(f"SELECT COUNT(*) {body}", *bound) - offset - limit if len(rows) == limit else 0
    return Listing((TABLE.build(scope.visible[row[0]], row[1:]) for row in rows), omitted)
