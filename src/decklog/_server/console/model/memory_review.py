"""Lists what waits for a person in the memory of the scopes in view, for the inbox and for the review."""

from dataclasses import replace
from functools import partial

from decklog._memory import memories, requests, review
from decklog._server.console.model import comparisons, knowledge
from decklog._server.console.model.categories import CARDS_PER_PAGE, Category, load_category
from decklog._server.console.model.viewer import Page, Viewer
from decklog._storage import Address, Row, Transaction, values

PARTS = ("proposals", "requests", "contradictions", "piles", "review", "ended")

_LATELY = 30 * values.DAY
_IS_UNTRUSTED, _AGES = "trusted = 0", f"trusted = 1 AND {review.AGES}"
_IS_PROPOSAL = f"{_IS_UNTRUSTED} AND origin IS NOT NULL"


def for_inbox(viewer: Viewer, only: str | None, start: int, *, is_urgent: bool) -> dict[str, Category]:
    """`is_urgent` says that other work waits on the same page, which comparing rules must not hold up."""
    is_wanted = only == "contradictions"
    rules = comparisons.among_rules(viewer, is_wanted=is_wanted, is_urgent=is_urgent and not is_wanted)

    def read(tx: Transaction) -> dict[str, Category]:
        category = partial(load_category, only, start)
        return {
            "requests": category("requests", _open_requests(tx, viewer), partial(_load_request, tx)),
            "contradictions": _groups(tx, "contradictions", rules, only, start),
            "review": category("review", _due(tx, viewer, _IS_UNTRUSTED, _AGES), partial(_load_due, tx)),
        }

    return viewer.core.database.read(read)


def for_review(viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    if only is not None:
        values.check_choice(only, "part of the review", PARTS)
    rules = comparisons.among_rules(viewer, is_wanted=only == "contradictions")
    facts = comparisons.among_facts(viewer, is_wanted=only == "piles")
    in_piles = {memory_id for group in facts.groups for _, memory_id in group.members}

    def read(tx: Transaction) -> dict[str, Category]:
        category = partial(load_category, only, start)
        due = [row for row in _due(tx, viewer, f"{_IS_UNTRUSTED} AND origin IS NULL", _AGES) if row[2] not in in_piles]
        return {
            "proposals": category("proposals", _due(tx, viewer, _IS_PROPOSAL), partial(_load_due, tx)),
            "requests": category("requests", _open_requests(tx, viewer), partial(_load_request, tx)),
            "contradictions": _groups(tx, "contradictions", rules, only, start),
            "piles": _groups(tx, "piles", facts, only, start),
            "review": category("review", due, partial(_load_due, tx)),
            "ended": _lately_ended(tx, viewer, start if only in (None, "ended") else None),
        }

    return viewer.core.database.read(read)


def count_stored(tx: Transaction, viewer: Viewer) -> dict[str, int]:
    """Count the inbox's parts about memory that need no comparing."""
    return {"requests": len(_open_requests(tx, viewer)), "review": len(_due(tx, viewer, _IS_UNTRUSTED, _AGES))}


def _groups(tx: Transaction, name: str, found: comparisons.Found, only: str | None, start: int) -> Category:
    rows = [(group.scope.agent, group.scope.subject, group) for group in found.groups]
    page = load_category(only, start, name, rows, lambda _, group: comparisons.load(tx, group)).page
    shown = replace(page, items=[item for item in page.items if item is not None])
    return Category(len(rows), shown, found.scopes_left_out, found.by_words_alone)


def _open_requests(tx: Transaction, viewer: Viewer) -> list[Row]:
    """What a proposal would replace is on the proposal's own card, and is settled with it."""
    proposal = f"SELECT 1 FROM decklog_memories p WHERE p.scope = t.scope AND p.id = t.successor AND {_IS_PROPOSAL}"
    found = viewer.select_in_view("agent, subject, id", requests.TABLE.name).where(f"NOT EXISTS ({proposal})")
    return requests.filter_open(found, tx.now).newest(tx, tuple, None)


def _load_request(tx: Transaction, scope: Address, request_id: str) -> requests.Request:
    return requests.to_request(tx, requests.get_existing(tx, scope, request_id))


def _due(tx: Transaction, viewer: Viewer, *conditions: str) -> list[Row]:
    """List what is due under each condition in turn. Each has an index, which spares reading every summary."""
    rows: list[Row] = []
    for condition in conditions:
        found = viewer.select_in_view("agent, subject, id, kind, trusted, due_at", memories.TABLE.name).where(condition)
        rows += review.filter_due(found, tx.now).newest(tx, lambda row: (*row[:3], review.due_as(*row[3:])), None)
    return sorted(rows, key=lambda row: row[3] == "old_fact")  # These are in no brief but a relevant one.


def _load_due(tx: Transaction, scope: Address, memory_id: str, kind: str) -> review.Item | None:
    return review.load_due(tx, review.Due(scope, memory_id, kind))


def _lately_ended(tx: Transaction, viewer: Viewer, start: int | None) -> Category:
    """Without `start` they are only counted. Promises have a page of their own, and each run replaces a summary."""
    in_view, names = viewer.names_condition()
    body = (
        f"FROM decklog_scopes s CROSS JOIN {memories.TABLE.name} t WHERE t.scope = s.scope AND {in_view} "
        f"AND ended_at > ? AND expires_at > ? AND kind NOT IN ('summary', 'todo') AND {knowledge.IS_NOT_A_GAP}"
    )
    params = *names, tx.now - _LATELY, tx.now
    total = tx.value(f"SELECT COUNT(*) {body}", *params)
    if start is None or start >= total:
        return Category(total, Page([]))
    latest = f"SELECT agent, subject, id {body} ORDER BY ended_at DESC, seq DESC LIMIT {CARDS_PER_PAGE} OFFSET ?"
    rows = [knowledge.existing(tx, [Address(*row[:2])], row[2]) for row in tx.all(latest, *params, start)]
    end = start + len(rows)
    return Category(total, Page([knowledge.to_version(tx, row) for row in rows], total - end, end))
