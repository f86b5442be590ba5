"""Chooses what a brief shows for its task: the matches, with piles folded and newer facts brought along."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from decklog._memory import memories, related
from decklog._memory.memories import Memory, MemoryRow
from decklog._search import index
from decklog._storage import Address, Transaction

if TYPE_CHECKING:
    from decklog._search.affinity import Affinity
    from decklog._search.finder import Results

_MAX_LINES = 8  # A model treats all it is shown as important, so the rest must be recalled.
_ROWS_AT_ONCE = 24
_FACTS_FOLLOWED = 3  # Only the best matches bring a newer fact along.
_FEW_LINES = 4  # Newer facts may bring the lines up to this many, or add one to more.
# A newer fact comes along if its closeness to the older, plus this share of its affinity to the task, reaches the
# threshold. What is said on the same day is seldom a change. These were chosen with benchmarks/staying_true.py.
_TASK_SHARE = 0.5
_NEWER, _NEWER_ON_SAME_DAY = 0.25, 0.4
_WITHIN_BEST = 0.1


class Choice(NamedTuple):
    doc: int
    memory: Memory
    pile: Sequence[int] = ()
    """These are the near copies for which it stands, itself included, oldest first."""
    is_newer: bool = False
    """Whether it is shown as a later word on the choice before it."""

    @property
    def mark(self) -> str:
        if self.pile:
            return f"{'the latest' if self.doc == self.pile[-1] else 'one'} of {len(self.pile)} like it: "
        return "newer: " * self.is_newer


class Chooser:
    def __init__(self, tx: Transaction, scope: Address, affinity: "Affinity", wanted: Callable[[MemoryRow], bool]):
        self._tx = tx
        self._scope = scope
        self._affinity = affinity
        self._wanted = wanted
        self._rows: dict[int, MemoryRow | None] = {}

    def choose(self, found: "Results") -> list[list[Choice]]:
        """Return each match, best first, with the newer facts that follow it."""
        matches = list(islice(self._read(self._candidates(found)), _MAX_LINES + 1))
        if len(matches) <= _MAX_LINES:
            return self._with_newer(matches)
        threads, lines = [], 0
        for thread in self._with_newer(list(islice(self._folded(found), _MAX_LINES))):
            if (lines := lines + len(thread)) <= _MAX_LINES:
                threads.append(thread)
        return threads

    def _candidates(self, found: "Results") -> Iterator[list[int]]:
        """Yield the matches in growing batches, and then the facts that are closest without being matches."""
        done = 0
        while done < len(found):
            docs = found.docs(4 * done + _ROWS_AT_ONCE)
            yield docs[done:]
            done = len(docs)
        yield self._affinity.best("fact")

    def _read(self, batches: Iterator[list[int]]) -> Iterator[Choice]:
        seen: set[str] = set()
        for docs in batches:
            for place, doc in enumerate(docs):
                if (row := self._row(doc, docs[place : place + _ROWS_AT_ONCE])) is not None and row.id not in seen:
                    seen.add(row.id)
                    yield Choice(doc, row.record())

    def _row(self, doc: int, ahead: Sequence[int] = ()) -> MemoryRow | None:
        """Return the memory, if it is in force and wanted. Those `ahead` are read in the same query."""
        if doc not in self._rows:
            docs = [doc, *ahead]
            rows = memories.map_in_force(self._tx, self._scope, docs)
            self._rows |= {each: rows[each] if each in rows and self._wanted(rows[each]) else None for each in docs}
        return self._rows[doc]

    def _folded(self, found: "Results") -> Iterator[Choice]:
        """A pile of near copies takes the place of its best match."""
        best = found.docs(related.MAX_COMPARED)
        foldable = self._read_foldable(best)
        docs = [doc for doc in best if doc in foldable]
        piles = related.Comparer(self._affinity.neighbours).piles(docs, [foldable[doc][1] for doc in docs])
        piled, folded = set[int](), set[int]()
        for batch in self._candidates(found):
            for place, doc in enumerate(batch):
                if doc in foldable and doc not in piled:
                    pile = sorted((docs[each] for each in next(piles)), key=lambda each: (foldable[each][0], each))
                    piled.update(pile)
                    if len(pile) >= related.MIN_NEAR_COPIES:
                        folded.update(pile)
                        chosen = self._read(iter([self._affinity.singled_out(pile) or pile[-1:]]))
                        yield from (choice._replace(pile=pile) for choice in chosen)
                if doc not in folded and (row := self._row(doc, batch[place : place + _ROWS_AT_ONCE])) is not None:
                    folded.add(doc)
                    yield Choice(doc, row.record())

    def _read_foldable(self, docs: Sequence[int]) -> dict[int, tuple[int, str]]:
        """Return the last date and the opening of each that is an unkeyed fact in force."""
        condition, params = memories.in_force_condition(self._scope, self._tx.now)
        query = (
            f"SELECT seq, COALESCE(last_at, at), substr(text, 1, {related.MAX_CHARACTERS}) FROM decklog_memories m "
            f"WHERE seq IN ({index.sql_list(docs)}) AND key IS NULL AND kind = 'fact' AND trusted = 1 AND locked = 0 "
            f"AND {condition}"
        )
        return {doc: (at, text) for doc, at, text in self._tx.all(query, *params)}

    def _with_newer(self, matches: list[Choice]) -> list[list[Choice]]:
        """A fact that was changed under another key, or none, is still in force. Its successor is likely close."""
        taken = {doc for choice in matches for doc in choice.pile}
        matched = {choice.doc for choice in matches}
        threads: list[list[Choice]] = []
        for place, choice in enumerate(matches):
            if choice.doc in taken and not choice.pile:
                continue
            taken.add(choice.doc)
            threads.append([choice])
            for newer in self._newer(choice) if place < _FACTS_FOLLOWED else ():
                if newer.doc not in taken and (
                    newer.doc in matched or len(matched) < max(_FEW_LINES, len(matches) + 1)
                ):
                    taken.add(newer.doc)
                    matched.add(newer.doc)
                    threads[-1].append(newer)
            threads[-1].sort(key=lambda each: (each.memory.at, each.doc))
        return threads

    def _newer(self, older: Choice) -> Iterator[Choice]:
        """Yield the closest later fact, and any that is about as close, since a fact may have changed twice."""
        if older.memory.kind != "fact" or older.memory.locked or older.pile:
            return
        close = self._affinity.neighbours.later(older.doc, older.memory.text, older.memory.at)
        docs, floor = list(close), _NEWER
        scores = {doc: close[doc] + _TASK_SHARE * each for doc, each in zip(docs, self._affinity.of(docs), strict=True)}
        for doc in sorted(docs, key=lambda doc: -scores[doc]):
            if scores[doc] >= floor and (row := self._row(doc, docs)) is not None:
                newer = row.record()
                if scores[doc] >= _NEWER_ON_SAME_DAY or (newer.at - older.memory.at).days > 0:
                    floor = max(floor, min(scores[doc] - _WITHIN_BEST, _NEWER_ON_SAME_DAY))
                    yield Choice(doc, newer, is_newer=True)
