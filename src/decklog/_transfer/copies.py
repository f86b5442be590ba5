"""The copies that decklog keeps of a memory or a message: in summaries, notes, reasons and past briefs."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache, partial

from decklog._memory import memories, recall
from decklog._search import index
from decklog._storage import batches, scopes
from decklog._storage.database import Database
from decklog._storage.scopes import Address
from decklog._storage.transaction import Row, Transaction
from decklog._transfer.quotes import Quotes

_WITH_REASONS = ("decklog_events", "decklog_runs", "decklog_effects")


@dataclass
class Shown:
    """What no past brief may go on showing."""

    ids: set[str] = field(default_factory=set)
    """Of memories."""
    keys: set[str] = field(default_factory=set)
    runs: set[tuple[str, str]] = field(default_factory=set)
    """The scope and key of each run whose notes held the text."""


def remove_quotes(database: Database, owner: Address, quotes: Quotes, shown: Shown) -> None:
    """Take the quotes out of the owner's scope and those below it, and blank the briefs that showed any."""
    cleaned = lru_cache(maxsize=256)(quotes.removed_from)  # Every event of a run repeats its reason.
    family = [scope for scope in database.read(lambda tx: scopes.listed(tx, owner.agent)) if owner in scope.lineage]

    def quoting(scope: Address, columns: str, table: str, condition: str) -> list[Row]:
        pages = batches.pages(database, columns, table, f"scope = ? AND {condition}", scope.id)
        return [row for page in pages for row in page if cleaned(row[1]) != row[1]]

    changes: list[tuple[Callable[..., None], list[Row]]] = []
    for scope in family:
        summaries = quoting(scope, "text, id", "decklog_memories", "kind = 'summary'")
        notes = quoting(scope, "text, run", "decklog_notes", "TRUE")
        shown.ids.update(memory_id for _, _, memory_id in summaries)
        shown.runs.update((scope.id, run) for _, _, run in notes)
        changes += [(partial(_rewrite_summaries, scope), summaries)]
        changes += [(partial(_rewrite, scope, "decklog_notes", "text"), notes)]
        for table in _WITH_REASONS:
            changes += [
                (partial(_rewrite, scope, table, "reason"), quoting(scope, "reason", table, "reason IS NOT NULL"))
            ]
    blank_briefs(database, owner, shown)  # First, since a second try would no longer find what led to them.
    for change, rows in changes:
        for batch in batches.of(rows):
            batches.write(database, partial(change, [(seq, old, cleaned(old)) for seq, old, *_ in batch]))


def blank_briefs(database: Database, owner: Address, shown: Shown, *, sparing: Collection[str] = ()) -> None:
    """Any agent may name another in `reads`, so every scope that could have seen the owner's memory is searched."""
    for scope in database.read(scopes.listed):
        if owner.subject in (None, scope.subject) and scope.id not in sparing:
            keys = shown.keys if owner in scope.lineage else set()
            for page in batches.pages(database, "run, shown, gaps", "decklog_briefs", "scope = ?", scope.id):
                blanked = []
                for seq, run, ids, encoded in page:
                    gaps = json.loads(encoded)
                    kept = [gap for gap in gaps if gap[1] not in keys and gap[1] not in shown.ids]
                    if kept != gaps or (scope.id, run) in shown.runs or not shown.ids.isdisjoint(json.loads(ids)):
                        blanked.append((json.dumps(kept, ensure_ascii=False), seq, scope.id))
                if blanked:
                    batches.write(database, partial(_blank, blanked))


def _blank(rows: list[tuple[str, int, str]], tx: Transaction) -> None:
    for row in rows:
        tx.execute("UPDATE decklog_briefs SET text = NULL, shown = '[]', gaps = ? WHERE seq = ? AND scope = ?", *row)


def _rewrite(scope: Address, table: str, column: str, rows: list[tuple[int, str, str]], tx: Transaction) -> None:
    tx.lock_scope(scope.id)
    for seq, old, new in rows:
        tx.execute(f"UPDATE {table} SET {column} = ? WHERE seq = ? AND {column} = ?", new, seq, old)


def _rewrite_summaries(scope: Address, rows: list[tuple[int, str, str]], tx: Transaction) -> None:
    _rewrite(scope, memories.TABLE.name, "text", rows, tx)
    seqs = [seq for seq, _, _ in rows]
    index.erase(tx, recall.CORPUS, scope, seqs)
    if live := recall.CORPUS.read(tx, scope, f"seq IN ({index.numbers(seqs)})"):
        index.add(tx, recall.CORPUS, scope, {seq: index.prepare(document) for seq, document in live})
