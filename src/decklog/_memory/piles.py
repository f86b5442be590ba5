"""Finds the rules of a scope that may contradict each other, and its piles of near copies, for a person to judge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from decklog._core import Core
from decklog._memory import kept, memories, requests
from decklog._memory.memories import NEVER, STANDING_KINDS, TABLE, Memory
from decklog._memory.related import MAX_COMPARED, MIN_NEAR_COPIES, Comparer
from decklog._storage import Address, Select, Transaction

# Comparing grows with the square of the number, and a monitor audits every scope every few minutes.
FACTS_AUDITED = 200
_PAIRS_PER_RULE = 2  # Ten rules on one topic would otherwise make 45 questions.


class Groups(NamedTuple):
    contradictions: list[tuple[Memory, Memory]]
    """The older rule of each pair comes first."""
    piles: list[list[Memory]]
    """The last of each pile is the one to keep."""


def for_review(core: Core, scope: Address) -> Groups:
    """Compare by words and by meaning. As a search does, this embeds what has no vector yet."""
    rules, facts = core.database.read(lambda tx: (_rules(tx, scope), _facts(tx, scope, MAX_COMPARED)))
    if not rules and not facts:
        return Groups([], [])
    comparer = Comparer.load(core, scope)

    def compare(tx: Transaction) -> Groups:
        found = _compare_rules(tx, scope, comparer, rules)
        return Groups(found.contradictions, [*found.piles, *_piles(tx, comparer, facts)])

    return core.database.read(compare)


def among_rules(core: Core, scope: Address, *, by_meaning: bool = True) -> Groups:
    """This writes nothing, so a rule that no search has embedded yet is compared by its words.

    Without `by_meaning` they all are, and no model is loaded.
    """
    if not (rules := core.database.read(lambda tx: _rules(tx, scope))):
        return Groups([], [])
    comparer = Comparer.load(core, scope, may_embed=False) if by_meaning else Comparer()
    return core.database.read(lambda tx: _compare_rules(tx, scope, comparer, rules))


def among_latest_facts(tx: Transaction, scope: Address) -> list[list[Memory]]:
    """Find piles quickly, by words alone."""
    return list(_piles(tx, Comparer(), _facts(tx, scope, FACTS_AUDITED)))


def _compare_rules(tx: Transaction, scope: Address, comparer: Comparer, rules: Sequence[Memory]) -> Groups:
    """Only the last of a pile is compared with the other rules. Agent-wide pairs are left to the agent's own scope."""
    piles = list(_piles(tx, comparer, [rule for rule in rules if rule.subject == scope.subject]))
    copies = {memory.id for pile in piles for memory in pile[:-1]}
    asked = {(each.memory, each.successor) for each in requests.select_where(tx, scope, "successor IS NOT NULL")}
    partners: Counter[str] = Counter()
    pairs = []
    for older, newer, _ in comparer.close_pairs(tx, [rule for rule in rules if rule.id not in copies]):
        is_about_another = None not in (older.about, newer.about) and older.about != newer.about
        if scope.subject in (older.subject, newer.subject) and not is_about_another:
            partners[newer.id] += 1
            if partners[newer.id] <= _PAIRS_PER_RULE and (older.id, newer.id) not in asked:
                pairs.append((older, newer))
    # What was kept is dropped last, or the next closest rule would take its place each month.
    batches = kept.load(tx, scope)
    return Groups(
        [pair for pair in pairs if not kept.were_together(batches, pair)],
        [pile for pile in piles if not kept.were_together(batches, pile)],
    )


def _piles(tx: Transaction, comparer: Comparer, found: Sequence[Memory]) -> Iterator[list[Memory]]:
    by_about: dict[str | None, list[Memory]] = {}
    for memory in found:
        by_about.setdefault(memory.about, []).append(memory)
    for group in by_about.values():
        for pile in comparer.near_copies(tx, group) if len(group) >= MIN_NEAR_COPIES else ():
            yield sorted(pile, key=lambda memory: (memory.locked, memory.expires_at is None))


def _rules(tx: Transaction, scope: Address) -> list[Memory]:
    """List the rules that the scope's briefs have, as they were last said, or none if there is nothing to compare."""
    found = memories.list_memories(tx, scope, kinds=STANDING_KINDS, limit=MAX_COMPARED)
    rules = sorted((rule for rule in found if rule.trusted), key=lambda rule: rule.last_at or rule.at)
    return rules if len(rules) > 1 and any(rule.subject == scope.subject for rule in rules) else []


def _facts(tx: Transaction, scope: Address, limit: int) -> list[Memory]:
    """List the facts that can pile up. One that expires goes by itself, and a key that code chose is meant."""
    found = Select(TABLE.columns, f"{TABLE.name} t").equal("scope", scope.id)
    found.where("kind = 'fact' AND expires_at = ? AND ended_at IS NULL AND trusted = 1", NEVER)
    found.where("(key IS NULL OR by_model = 1)").where(f"NOT {kept.SINCE}", tx.now - kept.OLD_AFTER)
    facts = found.newest(tx, lambda row: TABLE.build(scope, row).record(), limit)
    return sorted(facts, key=lambda fact: fact.last_at or fact.at) if len(facts) >= MIN_NEAR_COPIES else []
