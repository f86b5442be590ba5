"""Lists what waits for a person in the memory of the scopes in view."""

from functools import partial

from decklog._memory import memories, piles, requests, review
from decklog._memory.memories import STANDING_KINDS
from decklog._server.console.model.categories import CARDS_PER_PAGE, Category, load_category
from decklog._server.console.model.viewer import Viewer, paginate
from decklog._storage import Address, Row, Transaction

_SCOPES_COMPARED = 100  # Comparing the rules of a scope costs a few queries, on every load of the inbox.


def for_inbox(viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    return {**viewer.read(_stored, only, start), "contradictions": _contradictions(viewer, only, start)}


def _stored(tx: Transaction, viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    category = partial(load_category, only, start)
    return {
        "requests": category("requests", _open_requests(tx, viewer), partial(_load_request, tx)),
        "review": category("review", _due_for_review(tx, viewer), partial(_load_review, tx)),
    }


def _open_requests(tx: Transaction, viewer: Viewer) -> list[Row]:
    found = viewer.select_in_view("agent, subject, id", requests.TABLE.name)
    return requests.filter_open(found, tx.now).newest(tx, tuple, None)


def _load_request(tx: Transaction, scope: Address, request_id: str) -> requests.Request:
    return requests.to_request(tx, requests.get_existing(tx, scope, request_id))


def _contradictions(viewer: Viewer, only: str | None, start: int) -> Category:
    """Comparing rules may load a model, so this takes no transaction."""
    with_rules = viewer.read(_scopes_with_rules)
    items = []
    for scope in with_rules[:_SCOPES_COMPARED]:
        found = piles.among_rules(viewer.core, scope)
        items += [review.Item("contradiction", scope, pair) for pair in found.contradictions]
        items += [review.Item("pile", scope, pile) for pile in found.piles]  # Opposites look like near copies.
    page = paginate(items if only in (None, "contradictions") else [], start, CARDS_PER_PAGE)
    return Category(len(items), page, max(0, len(with_rules) - _SCOPES_COMPARED))


def _scopes_with_rules(tx: Transaction, viewer: Viewer) -> list[Address]:
    """The scope with the newest rule comes first."""
    found = viewer.select_in_view("agent, subject", memories.TABLE.name).among("kind", STANDING_KINDS)
    rows = found.where("ended_at IS NULL AND expires_at > ? AND trusted = 1", tx.now).newest(tx, tuple, None)
    return [Address(*row) for row in dict.fromkeys(reversed(rows))]


def _due_for_review(tx: Transaction, viewer: Viewer) -> list[Row]:
    """Untrusted memories come first, since no brief includes them yet, and then what is in every brief."""
    found = viewer.select_in_view("agent, subject, id, kind, trusted, due_at", memories.TABLE.name)
    rows = review.filter_due(found, tx.now).newest(tx, lambda row: (*row[:3], review.due_as(*row[3:])), None)
    return sorted(rows, key=lambda row: (row[3] != "untrusted", row[3] == "old_fact"))


def _load_review(tx: Transaction, scope: Address, memory_id: str, kind: str) -> review.Item | None:
    return review.load_due(tx, review.Due(scope, memory_id, kind))
