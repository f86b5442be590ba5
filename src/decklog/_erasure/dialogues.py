"""Deletes the adapters' briefings and saved replies, for both erasure and pruning.

They are deleted and never redacted, since a replayed reply with a hole in it would call a tool with that hole.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

from decklog._erasure.quotes import ErasedTexts
from decklog._history import briefings
from decklog._storage import Address, Database, Transaction, batches

_BRIEFINGS, _REPLIES = "decklog_briefings", "decklog_replies"
_QUOTED_ID = re.compile(r'(?<=")[\w-]+')


def delete_quoting(database: Database, scope: Address, erased: ErasedTexts) -> None:
    pages = batches.read_pages(database, "dialogue, text, brief", _BRIEFINGS, "scope = ?", scope.id)
    quoting = {row[1] for page in pages for row in page if any(erased.exact.redact(text) != text for text in row[2:])}
    _delete_briefings(database, scope, quoting)

    def quotes(reply: str) -> bool:
        return any(erased.paraphrased.redact(text) != text for text in _texts(json.loads(reply)))

    _delete_replies(database, scope, _find_replies(database, scope, quotes))


def delete_showing(database: Database, scope: Address, memory_ids: set[str], runs: Collection[str]) -> None:
    """Delete what showed one of these memories, and the briefings that may have shown the notes of these runs."""

    def shows(stored: str) -> bool:
        return not memory_ids.isdisjoint(_QUOTED_ID.findall(stored))

    pages = batches.read_pages(database, "dialogue, run, shown", _BRIEFINGS, "scope = ?", scope.id)
    _delete_briefings(database, scope, {row[1] for page in pages for row in page if row[2] in runs or shows(row[3])})
    if memory_ids:  # A result of `recall` has each memory's id, which finds even a text that is too short to look for.
        _delete_replies(database, scope, _find_replies(database, scope, shows))


def delete_of_conversation(database: Database, scope: Address, conversation: str, *, is_whole: bool) -> None:
    """A reply may retell any message before it, so all go. A tool's reply is known only by its run."""
    of_conversation, where = "scope = ? AND conversation = ?", (scope.id, conversation)
    query = (
        f"SELECT seq FROM {_REPLIES} WHERE scope = ? AND run IN (SELECT run FROM {_REPLIES} WHERE {of_conversation})"
    )
    _delete_replies(database, scope, _column(database, query, scope.id, *where))
    if is_whole:
        query = f"SELECT DISTINCT dialogue FROM {_BRIEFINGS} WHERE {of_conversation}"
        _delete_briefings(database, scope, _column(database, query, *where))


def prune(database: Database, scope: Address, before: int) -> None:
    """Delete the replies up to this time, and the briefings of dialogues that have not gone on since."""
    query = f"SELECT seq FROM {_REPLIES} WHERE scope = ? AND at <= ?"
    _delete_replies(database, scope, _column(database, query, scope.id, before))
    query = f"SELECT dialogue FROM {_BRIEFINGS} WHERE scope = ? GROUP BY dialogue HAVING MAX(at) <= ?"
    _delete_briefings(database, scope, _column(database, query, scope.id, before))


def _column(database: Database, query: str, *params: object) -> list[Any]:
    return [value for (value,) in database.read(lambda tx: tx.all(query, *params))]


def _find_replies(database: Database, scope: Address, is_wanted: Callable[[str], bool]) -> list[int]:
    pages = batches.read_pages(database, "reply", _REPLIES, "scope = ?", scope.id)
    return [seq for page in pages for seq, reply in page if is_wanted(reply)]


def _delete_briefings(database: Database, scope: Address, dialogues: Iterable[str]) -> None:
    for batch in batches.in_batches(dialogues):
        batches.write(database, partial(briefings.delete, scope=scope, dialogues=batch))


def _delete_replies(database: Database, scope: Address, seqs: Iterable[int]) -> None:
    def delete(batch: list[int], tx: Transaction) -> None:
        tx.execute(f"DELETE FROM {_REPLIES} WHERE {batches.seq_condition(batch, 'scope = ?')}", scope.id)

    for batch in batches.in_batches(seqs):
        batches.write(database, partial(delete, batch))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(member)
