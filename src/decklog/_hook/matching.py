"""Finds the few memories that clearly match a prompt.

It runs at every prompt, and importing NumPy for the index would double the hook's time. So it reads the texts.
"""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from decklog._memory import memories
from decklog._memory.memories import Memory
from decklog._search import analyser
from decklog._storage import Address, Transaction, placeholders

_MAX_SHOWN = 3
_MAX_COMPARED = 5000  # These are the latest.
_PROMPT_LENGTH, _MEMORY_LENGTH = 2000, 1000

# A word counts as one, but as half if most requests to a coding agent could have it, or if many memories do.
_HALF = 0.5
_WORKADAY = """
    add change check code commit continue create delete done edit error explain fail file find fix function help keep
    line move name open project read remove rename repo repository run set show start stop test thanks try update work
    write
"""
_COMMON_SHARE, _COMMON_COUNT = 0.1, 5
# A match shares a whole word's worth that is a third of the prompt, or two that are a third of the memory.
_SHARE = 1 / 3


class _Match(NamedTuple):
    shared: float
    share_of_memory: float
    seq: int


def label(memory: Memory) -> str:
    """Name a memory as it was shown, so that it is shown again once it has been marked."""
    return f"{memory.id} changed" if memory.changed else memory.id


def find(tx: Transaction, scope: Address, prompt: str, shown: Container[str]) -> list[Memory]:
    """Return the best matches, apart from those whose `label` is in `shown`."""
    if not (asked := set(analyser.query_terms(prompt[:_PROMPT_LENGTH])) - analyser.everyday_terms()):
        return []
    texts = _read_texts(tx, scope)
    # Analysing is the slow part. A stem without its last letter is in nearly every form of an English word.
    stems = [term[: max(3, len(term) - 1)] for term in asked]
    terms = {
        seq: set(analyser.terms(text)) - analyser.everyday_terms()
        for seq, text in texts.items()
        if not text.isascii() or any(map(text.lower().__contains__, stems))
    }
    holders = Counter(term for found in terms.values() for term in found & asked)
    common = {term for term, count in holders.items() if count >= max(_COMMON_COUNT, _COMMON_SHARE * len(texts))}
    halved = common.union(analyser.terms(_WORKADAY))

    def worth(words: set[str]) -> float:
        return len(words) - _HALF * len(words & halved)

    matches = []
    for seq, found in terms.items():
        shared = worth(found & asked)
        is_clear = shared >= max(1, _SHARE * worth(asked)) or shared >= max(2, _SHARE * worth(found))
        if is_clear and not found & asked <= halved:
            matches.append(_Match(shared, shared / worth(found), seq))
    best = memories.in_force_by_seq(tx, scope, [match.seq for match in sorted(matches, reverse=True)[:_MAX_SHOWN]])
    records = (row.record() for row in best if not row.has_faded(tx.now))
    return [memory for memory in records if label(memory) not in shown]


def _read_texts(tx: Transaction, scope: Address) -> dict[int, str]:
    condition, params = memories.in_force_condition(scope, tx.now)
    query = (
        f"SELECT seq, substr(text, 1, {_MEMORY_LENGTH}), key, about FROM decklog_memories m WHERE scope IN "
        f"({placeholders(scope.visible)}) AND kind <> 'summary' AND trusted = 1 AND {condition} "
        f"ORDER BY seq DESC LIMIT {_MAX_COMPARED}"
    )
    return {seq: " ".join(filter(None, parts)) for seq, *parts in tx.all(query, *scope.visible, *params)}
