"""Deletes the console's drafts and notices that have expired, or that name an erased scope but are about another."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import parse_qsl

from decklog._storage import Database, Transaction, batches, values

KEPT = 12 * 3600 * values.SECOND  # Only its own session can read a form, and none lasts longer.

_TABLE = "decklog_submissions"
_FILTERS = ("agent", "subject", "name", "q")
_WAYS_BACK = ("back", "inbox")


def delete_expired(tx: Transaction) -> None:
    expired = f"SELECT seq FROM {_TABLE} WHERE at <= ?{tx.skip_locked}"
    tx.execute(f"DELETE FROM {_TABLE} WHERE seq IN ({expired})", tx.now - KEPT)


def delete_naming(database: Database, names: Iterable[str]) -> None:
    """A form keeps the URL of the page that it came from, whose filter may hold a name, or any part of one."""
    erased = {values.fold_name(name) for name in names}

    def is_erased(text: str) -> bool:
        folded = values.fold_name(text)
        return bool(folded) and any(folded in name or f" {name} " in f" {folded} " for name in erased)

    for page in batches.read_pages(database, "id, address, notice", _TABLE, "TRUE"):
        if ids := [row[1] for row in page if any(map(is_erased, _other_names(*row[2:])))]:
            batches.write(database, partial(_delete, ids))


def _other_names(address: str, notice: str | None) -> set[str]:
    """Return what the URLs of a submission are filtered by, other than the names of its own scope."""
    agent, subject, _, query = json.loads(address)
    shown = values.from_json(notice) or {}
    urls = [f"?{query}", shown.get("go_to"), shown.get("url"), *(url for _, url in shown.get("links", ()))]
    return {text for url in urls if url for text in _filters_in(url)} - {agent, subject}


def _filters_in(url: str) -> Iterator[str]:
    for name, text in parse_qsl(url.partition("?")[2].partition("#")[0]):
        if name in _FILTERS:
            yield text
        elif name in _WAYS_BACK:  # The first is a URL, and the second only a query.
            yield from (each for key, each in parse_qsl(text.partition("#")[0].split("?", 1)[-1]) if key in _FILTERS)


def _delete(ids: list[str], tx: Transaction) -> None:
    tx.execute(f"DELETE FROM {_TABLE} WHERE id IN ({batches.placeholders(ids)})", *ids)
