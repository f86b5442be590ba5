"""Checks one text against what has been said, and reserves it.

Models run outside any transaction. The reservation then takes the scope's lock and compares the text with whatever has
arrived meanwhile, by the stored vectors. Only the judge can force a retry, and only a few times.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from decklog._core import Core
from decklog._repetition import candidates, comparison, judge, nearest, said, similarity, verdicts
from decklog._repetition.comparison import Text
from decklog._repetition.said import CORPUS, Draft, SaidEntry, Say
from decklog._repetition.similarity import Topic
from decklog._repetition.verdicts import Comparison, Verdict
from decklog._runtime.flows import Flow
from decklog._search import embedding, health, index
from decklog._search.embedding import ModelFailed, Signature
from decklog._search.finder import index_problems
from decklog._search.health import Problem
from decklog._search.snapshot import Array, Snapshot
from decklog._storage import Address, Transaction
from decklog._storage.locks import cached_property

_MAX_JUDGED = 3
_MIN_JUDGED_SCORE = 0.25  # Below this score, only the closest candidate is judged.
_MAX_ROUNDS = 4  # After this many, new arrivals skip the judge, so that nobody starves.
_MAX_ARRIVALS = 32  # More than this are compared under the lock only in the last round.

_NO_MODEL = "There is no embedding model, so only near copies are caught."
_OTHER_SCRIPT = "The embedding model cannot read this script, so only near copies are caught."


_Entries: TypeAlias = dict[int, tuple[SaidEntry, Text]]
"""Each entry is under its number in the index."""


class NotPrepared(Exception):
    """This rolls a reservation's transaction back. Call `prepare`, and try again."""


@dataclass(frozen=True)
class _Candidates:
    """These entries are worth comparing closely."""

    entries: _Entries = field(default_factory=dict)
    topic: Topic = field(default_factory=Topic)


class Guard:
    def __init__(self, core: Core, scope: Address, say: Say) -> None:
        self._core = core
        self._scope = scope
        self._say = say
        self._judge = core.judge
        self._probabilities: dict[str, float] = {}
        self._signature: Signature | None = None  # It is set only if the text has meaningful vectors.
        self._degradations: list[str] = []
        # The remaining fields describe the latest round of comparison.
        self._rounds = 0
        self._snapshot: Snapshot | None = None
        self._counted = self._anywhere = _Candidates()  # The first set the level, and the nearest are of the second.
        self._comparisons: dict[int, Comparison] = {}

    @cached_property
    def draft(self) -> Draft:
        """The first use runs the model."""
        if (embedder := self._core.search.embedder) is None:
            self._degradations.append(_NO_MODEL)
            return said.draft(self._say, None, None)
        try:
            chunks = CORPUS.chunks(self._say.text)
            readable = embedder.can_compare(self._say.text)
            if not readable and not any(map(embedder.can_compare, chunks)):
                chunks = chunks[:1]  # No vector of it will be compared. One keeps it out of the index's backlog.
            embedded = embedder.embed([chunks])
        except ModelFailed as failure:
            self._report([health.model_problem(failure)])
            return said.draft(self._say, None, None)
        if readable:
            self._signature = embedded.signature
        else:
            self._degradations.append(_OTHER_SCRIPT)
        return said.draft(self._say, embedded.vectors[0], embedded.signature)

    def check(self) -> Flow[Verdict]:
        """Compare the text with all that has been said. Never call it inside a transaction."""
        if self._say.key is not None:
            return self._check_key()
        self._counted, self._anywhere = self._fetch_candidates()
        self._comparisons = self._compare(self._counted.entries, self._counted.topic)
        while (entry := self._next_to_judge(self._comparisons.values())) is not None:
            yield from self._ask_judge(entry)
        return self._verdict(self._comparisons, self._anywhere.entries)

    def prepare(self) -> Flow[None]:
        """Do all that `reserve` needs of the models. With a key, texts are compared only once it has been refused."""
        if self.draft.say.key is None or self._rounds:
            yield from self.check()
        self._rounds += 1

    def reserve(self, tx: Transaction, effect: str | None = None) -> SaidEntry:
        """Store the text, or raise `Repeated` or `NotPrepared`. It calls no model."""
        if not self._rounds:
            raise NotPrepared
        said.lock(tx, self._scope)
        if (stored := said.get(tx, self._scope, self.draft.id)) is not None:
            return stored  # The reply to its commit was lost.
        if self._say.key is None:
            self._recheck(tx)
        elif same_key := self._with_key(tx):
            if self._rounds == 1:
                raise NotPrepared  # The refusal shows the nearest texts, which have not been looked for.
            nearby = self._read_entries(tx, list(self._anywhere.entries))
            verdicts.enforce(verdicts.by_key(same_key, self._nearest(nearby, {})), self._say)
        return said.add(tx, self._scope, self.draft, "reserved", effect)

    def _check_key(self) -> Verdict:
        """A key that was used settles the matter, so no model is run for it, and the nearest are found by words."""
        same_key = self._core.database.read(self._with_key)
        if same_key and not self._rounds:  # A reservation has run the model already.
            self._text = Text(self._say.text, None)
        _, self._anywhere = self._fetch_candidates()
        return verdicts.by_key(same_key, self._nearest(self._anywhere.entries, {}))

    def _with_key(self, tx: Transaction) -> list[SaidEntry]:
        return said.with_key(tx, self._scope, self._say, verdicts.MATCHES)

    def _recheck(self, tx: Transaction) -> None:
        """Under the lock, compare only the entries that have arrived since the last round, and refuse a repeat."""
        header = index.read_header(tx, CORPUS, self._scope)
        if self._snapshot is not None and not self._snapshot.is_continued_by(tx, header):
            raise NotPrepared  # The index was erased, rebuilt or restored, so its numbers no longer say what is new.
        changed = said.indexed_after(tx, self._scope, 0 if self._snapshot is None else self._snapshot.last_seq)
        may_retry = self._rounds < _MAX_ROUNDS
        if len(changed) > _MAX_ARRIVALS and may_retry:
            raise NotPrepared
        arrived = self._read_entries(tx, changed)
        kept = {seq: candidate for seq, candidate in self._comparisons.items() if seq not in changed}
        comparisons = kept | self._compare(self._only_counted(arrived, tx.now), self._counted.topic)
        if may_retry and self._next_to_judge(comparisons.values()) is not None:
            raise NotPrepared
        if self._verdict(comparisons, {}).level != "new":  # Only a refusal needs the nearest texts.
            nearby = {seq: found for seq, found in self._anywhere.entries.items() if seq not in changed}
            verdicts.enforce(self._verdict(comparisons, nearby | arrived), self._say)

    def _fetch_candidates(self) -> tuple[_Candidates, _Candidates]:
        """Return the candidates among the entries that count against the text, and those among all entries."""
        vectors, text = self._text.vectors, self._say.text
        now, self._snapshot = self._load_snapshot()
        floor = self._signature.floor if self._signature else 0.0
        if not (snapshot := self._snapshot):
            return _Candidates(topic=Topic(floor)), _Candidates(topic=Topic(floor))
        if self._signature is None or not self._signature.matches(snapshot.header.model):
            vectors = None
        scanned = [] if vectors is None else candidates.scan(snapshot, vectors)
        counts = candidates.term_counts(snapshot, text)
        common = similarity.common_terms(counts, len(snapshot))

        def among(allowed: Array, channel: str | None) -> _Candidates:
            seqs, centre = candidates.by_words(snapshot, allowed, counts), None
            if vectors is not None:
                closest, neighbours = candidates.by_meaning(snapshot, allowed, vectors, scanned)
                seqs, centre = seqs + closest, similarity.topic_centre(vectors[0], neighbours, floor)
            earlier = self._core.database.read(
                lambda tx: self._read_entries(tx, seqs + said.exact_duplicates(tx, self._scope, text, channel))
            )
            boilerplate = comparison.find_boilerplate([old for _, old in earlier.values()])
            return _Candidates(earlier, Topic(floor, centre, common, boilerplate))

        anywhere = among(np.ones(len(snapshot), dtype=bool), None)
        if self._say.key is not None:
            return _Candidates(), anywhere
        allowed = self._allowed(snapshot, now)
        narrowed = anywhere if allowed.all() else among(allowed, self._say.channel)
        return _Candidates(self._only_counted(narrowed.entries, now), narrowed.topic), anywhere

    def _only_counted(self, earlier: _Entries, now: int) -> _Entries:
        return {seq: found for seq, found in earlier.items() if said.counts_against(found[0], self._say, now)}

    def _load_snapshot(self) -> tuple[int, Snapshot | None]:
        finder, scope = self._core.search.finder, self._scope
        now, snapshots = finder.cache.current(self._core.database, CORPUS, [scope])
        problems = index_problems(CORPUS, snapshots)
        if self._signature is not None:
            try:
                snapshots = finder.embed_backlog(CORPUS, snapshots, problems)
            except ModelFailed as failure:
                problems.append(health.model_problem(failure))
        self._report(problems)
        return now, snapshots.get(scope)

    def _report(self, problems: list[Problem]) -> None:
        self._core.search.warn(problems)
        self._degradations += [problem.problem for problem in problems]

    def _allowed(self, snapshot: Snapshot, now: int) -> Array:
        allowed = np.ones(len(snapshot), dtype=bool)
        if self._say.channel is not None:
            allowed &= snapshot.label == index.label_code(self._say.channel)
        if (start := said.window_start(self._say, now)) is not None:
            allowed &= snapshot.at >= start
        if not allowed.all():
            allowed |= np.isin(snapshot.doc, self._core.database.read(lambda tx: said.dismissed_seqs(tx, self._scope)))
        return allowed

    def _read_entries(self, tx: Transaction, seqs: list[int]) -> _Entries:
        if not seqs:
            return {}
        header = index.read_header(tx, CORPUS, self._scope)
        entries = index.read_entries(tx, CORPUS, self._scope, header, seqs) if header else []
        if problem := health.damage_problem(CORPUS, self._scope, sum(entry.damaged for entry in entries)):
            self._degradations.append(problem.problem)
        stored = {entry.doc: entry.vectors for entry in entries}
        return {
            seq: (entry, Text(entry.text, self._vectors(stored.get(seq), header)))
            for seq, entry in said.by_seq(tx, self._scope, seqs).items()
        }

    def _vectors(self, stored: bytes | None, header: index.IndexHeader | None) -> Array | None:
        if not stored or self._signature is None or not self._signature.matches(header and header.model):
            return None
        return embedding.unit_vectors(stored, len(self._signature.vector))

    @cached_property
    def _text(self) -> Text:
        return Text(self._say.text, self._vectors(self.draft.entry.vectors, None))

    def _compare(self, earlier: _Entries, topic: Topic) -> dict[int, Comparison]:
        return {
            seq: Comparison(entry, comparison.compare(self._text, old, topic)) for seq, (entry, old) in earlier.items()
        }

    def _next_to_judge(self, comparisons: Collection[Comparison]) -> SaidEntry | None:
        closest = sorted(comparisons, key=lambda candidate: -candidate.similarity.score)[:_MAX_JUDGED]
        if self._judge is None or not closest or closest[0].similarity.score >= similarity.NEAR_DUPLICATE:
            return None
        for rank, candidate in enumerate(closest):
            if candidate.entry.id not in self._probabilities:
                return candidate.entry if rank == 0 or candidate.similarity.score >= _MIN_JUDGED_SCORE else None
            if self._apply_judge(candidate).similarity.score >= verdicts.REPEAT:
                break
        return None

    def _ask_judge(self, entry: SaidEntry) -> Flow[None]:
        assert self._judge is not None
        try:
            self._probabilities[entry.id] = yield from judge.ask(self._judge, entry.text, self._say.text)
        except judge.JudgeFailed as failure:
            self._judge = None
            self._report([Problem("judge", f"The judge is not working ({failure}), so texts are compared without it.")])

    def _apply_judge(self, candidate: Comparison) -> Comparison:
        probability = self._probabilities.get(candidate.entry.id)
        if probability is None:
            return candidate
        return Comparison(candidate.entry, similarity.with_judgement(candidate.similarity, probability))

    def _nearest(self, nearby: _Entries, judged: Mapping[int, Comparison]) -> list[Comparison]:
        topic = self._anywhere.topic
        unscored = {seq: found for seq, found in nearby.items() if seq not in judged}
        scored = {**judged, **self._compare(unscored, topic)}
        return nearest.choose(self._text, [(scored[seq], old) for seq, (_, old) in nearby.items()], topic)

    def _verdict(self, comparisons: Mapping[int, Comparison], nearby: _Entries) -> Verdict:
        judged = {seq: self._apply_judge(candidate) for seq, candidate in comparisons.items()}
        degradations = list(dict.fromkeys(self._degradations))
        return verdicts.decide(list(judged.values()), self._nearest(nearby, judged), degradations)
