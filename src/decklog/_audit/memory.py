"""Tells the operator what a review of a scope's memory would ask about. All of it is information."""

from collections.abc import Iterator
from functools import partial

from decklog._audit.findings import MAX_LISTED, Finding, Kind, make_finding, scope_command, truncate
from decklog._core import Core
from decklog._memory import piles, requests, review
from decklog._memory.memories import Memory
from decklog._storage import Address, Transaction, values

_QUOTED_KINDS = ("overdue_todo", "old_correction")  # These are in every brief. The other kinds are only counted.


def check_memory(core: Core, scope: Address) -> list[Finding]:
    rules = piles.among_rules(core, scope)  # This may load a model, so it comes before the transaction.
    return core.database.read(lambda tx: list(_findings(tx, scope, rules)))


def _findings(tx: Transaction, scope: Address, rules: piles.Groups) -> Iterator[Finding]:
    if count := requests.list_open(tx, scope, 0).omitted:
        message = f"Requests by a model to replace, expire, retire or erase a memory: {count:,}."
        yield _finding(scope, "request_waiting", "memory", message, "Grant or decline them")
    yield from truncate(map(partial(_contradiction, scope), rules.contradictions))
    piled = [*rules.piles, *piles.among_latest_facts(tx, scope)]
    yield from truncate(map(partial(_pile, scope), piled))
    due, in_piles = review.list_due(tx, scope), {memory.id for pile in piled for memory in pile}
    for kind in _QUOTED_KINDS:
        of_kind = [each for each in due if each.kind == kind and each.id not in in_piles]
        items = filter(None, (review.load_due(tx, each) for each in of_kind[:MAX_LISTED]))
        yield from truncate(map(_due, items), max(0, len(of_kind) - MAX_LISTED))
    if count := sum(each.kind not in _QUOTED_KINDS for each in due):
        message = f"Memories that are untrusted or have long gone unconfirmed: {count:,}."
        yield _finding(scope, "review_due", "memory", message, "Go through them")


def _contradiction(scope: Address, pair: tuple[Memory, Memory]) -> Finding:
    message = f"The rules {_quote(pair[0])} and {_quote(pair[1])} may contradict each other."
    return _finding(scope, "contradiction", pair[1].id, message, "Retire one, or keep both")


def _pile(scope: Address, pile: list[Memory]) -> Finding:
    message = f"{len(pile):,} memories are near copies of one another, such as {_quote(pile[-1])}."
    return _finding(scope, "piled_up", pile[-1].id, message, "Merge them, or keep them all")


def _due(item: review.Item) -> Finding:
    [memory] = item.memories
    if memory.due is None:
        message = f"The old correction {_quote(memory)} is still in force."
    else:
        message = f"The promise {_quote(memory)} is open, and was due at {memory.due:%Y-%m-%d %H:%M} UTC."
    kind: Kind = "old_correction" if memory.due is None else "overdue_todo"
    return _finding(item.scope, kind, memory.id, message, "Keep or retire it")


def _finding(scope: Address, kind: Kind, about: str, message: str, advice: str) -> Finding:
    return make_finding(scope, "info", kind, about, message, f"{advice}: {scope_command(scope, 'review')}")


def _quote(memory: Memory) -> str:
    return f"{values.excerpt(memory.text)!r} ({memory.at:%Y-%m-%d})"
