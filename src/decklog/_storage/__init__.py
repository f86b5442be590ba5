"""Transactions on SQLite and PostgreSQL, their locks and migrations, and what may be stored.

The names below are the vocabulary that every other package uses to talk to the store.
"""

from decklog._storage.batches import placeholders
from decklog._storage.database import CommitThenRaise, Database, Row, Transaction, Work
from decklog._storage.listing import DEFAULT_LIMIT, Listing, Select, keep_last
from decklog._storage.scopes import Address
from decklog._storage.values import Duration

__all__ = [
    "DEFAULT_LIMIT",
    "Address",
    "CommitThenRaise",
    "Database",
    "Duration",
    "Listing",
    "Row",
    "Select",
    "Transaction",
    "Work",
    "keep_last",
    "placeholders",
]
