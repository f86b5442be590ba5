"""Finds the memories that consolidation drew from what is being erased, directly or through other memories."""

import json
from collections.abc import Set

from decklog._memory.memories import TABLE, MemoryRow
from decklog._storage import Address, Database, Transaction, batches, scopes


def find(database: Database | Transaction, owner: Address, sources: Set[str]) -> dict[Address, list[MemoryRow]]:
    """Search the owner's scope and those below it, since a subject may draw from an agent-wide memory."""
    found: dict[Address, list[MemoryRow]] = {}
    for scope in database.read(lambda tx: scopes.list_family(tx, owner)) if sources else ():
        columns, condition = f"drawn_from, {TABLE.columns}", "scope = ? AND drawn_from IS NOT NULL"
        for page in batches.read_pages(database, columns, TABLE.name, condition, scope.id):
            for _, drawn_from, *row in page:
                if not sources.isdisjoint(json.loads(drawn_from)):
                    found.setdefault(scope, []).append(TABLE.build(scope, tuple(row)))
    return found
