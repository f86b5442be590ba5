"""Finds the memories that are close to a text or to one another. A model or a person judges whether they agree."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from decklog._core import Core
from decklog._memory import memories, recall
from decklog._memory.memories import Memory, MemoryRow
from decklog._search import analyser, health, lexicon
from decklog._search.embedding import ModelFailed
from decklog._storage import Address, Listing, Transaction, placeholders
from decklog._storage.batches import in_batches

if TYPE_CHECKING:
    from decklog._search.neighbours import Neighbours

MAX_COMPARED = 1000
"""Of more memories than this, only the last are compared with one another."""
MIN_NEAR_COPIES = 4

_SAME_TOPIC = 0.35  # Two memories on one topic have this closeness,
_SAME_TOPIC_BY_WORDS = 0.2  # or without a model, this cosine of their weighted words.
_NEAR_COPY_BY_WORDS = 0.6  # Near copies are close in meaning, or have this share of their words in common.
_LEADERS_AT_ONCE = 32  # A brief wants only the first few piles, so not all pairs are compared.
_MAX_HOLDERS = 50  # A word that more of the memories have is no topic.
MAX_CHARACTERS = 2000  # The rest of a longer text is not compared by its words.
_LETTERS = re.compile(r"[^\W\d]+")
_NO_TOPIC = " ".join([*lexicon.ROLES, "prefers without"])


class Pair(NamedTuple):
    earlier: Memory
    later: Memory
    closeness: float


def to_text(core: Core, scope: Address, text: str, limit: int) -> Listing[Memory]:
    return _nearest(core, scope, text, None, limit, lambda memory: True) if text else Listing()


def to_memory(core: Core, scope: Address, memory: Memory, limit: int = 3) -> Listing[Memory]:
    """Return the other trusted memories nearest to one that was just stored, without embedding its text again."""
    text = recall.searchable_text(memory.text, memory.kind, memory.key, memory.about, memory.source)
    doc = core.database.read(lambda tx: docs_of(tx, [memory]))[0]
    return _nearest(core, scope, text, doc, limit, lambda other: other.trusted and other.id != memory.id)


def _nearest(
    core: Core, scope: Address, text: str, doc: int | None, limit: int, wanted: Callable[[MemoryRow], bool]
) -> Listing[Memory]:
    from decklog._search.neighbours import Neighbours

    neighbours, now = Neighbours.load(core.database, core.search, recall.CORPUS, scope)
    if neighbours is None:
        return Listing()
    try:
        batches = neighbours.nearest(text, now, doc)
    except ModelFailed as failure:
        core.search.warn([health.model_problem(failure)])
        batches = neighbours.by_words(text, now)
    kept: dict[str, Memory] = {}
    unchecked = len(neighbours)
    for docs in _first_few_apart(batches, 2 * limit + 2):
        found = core.database.read(partial(memories.in_force_by_seq, scope=scope, seqs=docs))
        kept |= {each.id: each.record() for each in found if each.kind != "summary" and wanted(each)}
        unchecked -= len(docs)
        if len(kept) >= limit:
            break
    return Listing(list(kept.values())[:limit], max(len(kept) - limit, 0) + unchecked)


def _first_few_apart(batches: Iterable[list[int]], few: int) -> Iterator[Sequence[int]]:
    """The first few documents are nearly always enough, and reading rows is the larger part of the cost."""
    for batch in batches:
        yield from in_batches(batch[:few])
        yield from in_batches(batch[few:])


def docs_of(tx: Transaction, found: Sequence[Memory]) -> list[int]:
    """Return each memory's number in the index, or -1 if it has been erased."""
    ids: dict[tuple[str, str | None], list[str]] = {}
    for memory in found:
        ids.setdefault((memory.agent, memory.subject), []).append(memory.id)
    docs: dict[str, int] = {}
    for owner, own in ids.items():
        for batch in in_batches(own):
            query = f"SELECT id, seq FROM decklog_memories WHERE scope = ? AND id IN ({placeholders(batch)})"
            docs.update((name, seq) for name, seq in tx.all(query, Address(*owner).id, *batch))
    return [docs.get(memory.id, -1) for memory in found]


class Comparer:
    """Compares memories with one another. `Comparer()` goes by words alone, and loads neither NumPy nor a model."""

    def __init__(self, neighbours: "Neighbours | None" = None) -> None:
        self._neighbours = neighbours

    @classmethod
    def load(cls, core: Core, scope: Address, *, may_embed: bool = True) -> "Comparer":
        """Also go by meaning, if the store has a model. Never call this inside a transaction."""
        if core.search.embedder is None:
            return cls()
        from decklog._search.neighbours import Neighbours

        return cls(Neighbours.load(core.database, core.search, recall.CORPUS, scope, may_embed=may_embed)[0])

    def close_pairs(self, tx: Transaction, found: Sequence[Memory]) -> list[Pair]:
        """List the pairs that are on one topic, the closest first. Give the memories oldest first."""
        found = found[-MAX_COMPARED:]
        return [Pair(found[one], found[other], closeness) for closeness, one, other in self._close_pairs(tx, found)]

    def topics(self, tx: Transaction, found: Sequence[Memory]) -> list[list[Memory]]:
        """Split the memories into topics, keeping their order within each, and that of each topic's first.

        Two groups join only if half of the pairs between them are close, or a chain of pairs would join everything.
        """
        skipped, found = found[:-MAX_COMPARED], found[-MAX_COMPARED:]
        pairs = [(one, other) for _, one, other in self._close_pairs(tx, found)]
        close: list[set[int]] = [set() for _ in found]
        for one, other in pairs:
            close[one].add(other)
            close[other].add(one)
        group_of = [{number} for number in range(len(found))]
        for one, other in pairs:
            ours, theirs = group_of[one], group_of[other]
            if ours is not theirs and 2 * sum(len(close[each] & theirs) for each in ours) >= len(ours) * len(theirs):
                ours |= theirs
                for each in theirs:
                    group_of[each] = ours
        groups = [sorted(group) for number, group in enumerate(group_of) if number == min(group)]
        return [[memory] for memory in skipped] + [[found[number] for number in group] for group in groups]

    def near_copies(self, tx: Transaction, found: Sequence[Memory]) -> list[list[Memory]]:
        """List the piles of four or more near copies, the largest first. Give the memories oldest first."""
        found = found[-MAX_COMPARED:]
        piles = self.piles(docs_of(tx, found)[::-1], [memory.text for memory in reversed(found)])
        large = [[found[-1 - number] for number in reversed(pile)] for pile in piles if len(pile) >= MIN_NEAR_COPIES]
        return sorted(large, key=len, reverse=True)

    def piles(self, docs: Sequence[int], texts: Sequence[str]) -> Iterator[list[int]]:
        """Yield the place of each text that is in no pile yet, followed by those of its near copies."""
        words = [frozenset(_LETTERS.findall(text[:MAX_CHARACTERS].casefold())) for text in texts]
        by_meaning: dict[int, list[bool]] = {}
        left = list(range(len(docs)))
        while left:
            first, *others = left
            if first not in by_meaning and self._neighbours is not None:
                leaders = left[:_LEADERS_AT_ONCE]
                rows = self._neighbours.are_near_copies([docs[each] for each in leaders], docs)
                by_meaning = dict(zip(leaders, rows, strict=True))
            ours, is_copy = words[first], by_meaning.get(first, [False] * len(docs))
            copies = [
                other
                for other in others
                if is_copy[other] or 0 < len(ours & words[other]) >= _NEAR_COPY_BY_WORDS * len(ours | words[other])
            ]
            yield [first, *copies]
            left = sorted(set(others).difference(copies))

    def _close_pairs(self, tx: Transaction, found: Sequence[Memory]) -> list[tuple[float, int, int]]:
        by_words = _word_cosines(found)
        close = {pair: cosine for pair, cosine in by_words.items() if cosine >= _SAME_TOPIC_BY_WORDS}
        if self._neighbours is not None and len(found) > 1:
            from decklog._search.neighbours import WORDS_WEIGHT

            docs = docs_of(tx, found)
            closeness = self._neighbours.cosines(docs, docs, centred=True)
            for pair, cosine in by_words.items():
                closeness[pair] += WORDS_WEIGHT * cosine
            # Where the model sees no topic, shared words still make one, unless it finds the two unrelated.
            close = {pair: cosine for pair, cosine in close.items() if not closeness[pair] < _SAME_TOPIC_BY_WORDS}
            ones, others = (each.tolist() for each in (closeness >= _SAME_TOPIC).nonzero())
            close |= {pair: float(closeness[pair]) for pair in zip(ones, others, strict=True) if pair[0] < pair[1]}
        return sorted(((closeness, *pair) for pair, closeness in close.items()), key=lambda each: (-each[0], each[1:]))


def _word_cosines(found: Sequence[Memory]) -> dict[tuple[int, int], float]:
    """Return the cosine of each pair that shares a word, with each word weighted by how few of the memories have it."""
    ignored = analyser.everyday_terms().union(analyser.query_terms(_NO_TOPIC))
    holders: dict[str, list[int]] = {}
    for number, memory in enumerate(found):
        for term in sorted(set(analyser.query_terms(f"{memory.text[:MAX_CHARACTERS]} {memory.key or ''}")) - ignored):
            holders.setdefault(term, []).append(number)
    squares = [0.0] * len(found)
    dots: dict[tuple[int, int], float] = defaultdict(float)
    for numbers in holders.values():
        if len(numbers) <= min(_MAX_HOLDERS, max(MIN_NEAR_COPIES, len(found) / 2)):
            square = math.log(1 + len(found) / max(len(numbers), 2)) ** 2
            for number in numbers:
                squares[number] += square
            for pair in combinations(numbers, 2):
                dots[pair] += square
    return {pair: dot / math.sqrt(squares[pair[0]] * squares[pair[1]]) for pair, dot in dots.items()}
