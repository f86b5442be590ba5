"""Checks one text against what has been said, and reserves it.

Models run outside any transaction. The reservation then takes the scope's lock and compares the text with whatever has
arrived meanwhile, by the stored vectors. Only the judge can force a retry, and only a few times.
"""

from collections.abc import Collection

import numpy as np

from decklog._core import Core
from decklog._repetition import candidates, comparison, judge, said, similarity, verdicts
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


class NotPrepared(Exception):
    """This rolls a reservation's transaction back. Call `prepare`, and try again."""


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
        self._topic = Topic()
        self._comparisons: dict[int, Comparison] = {}

    @cached_property
    def draft(self) -> Draft:
        """The first use runs the model."""
        if (embedder := self._core.search.embedder) is None:
            self._degradations.append(_NO_MODEL)
            return said.draft(self._say, None, None)
        try:
            embedded = embedder.embed([CORPUS.chunks(self._say.text)])
            readable = embedder.can_compare(self._say.text)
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
            return self._core.database.read(self._check_key)
        self._comparisons = self._compare(self._fetch_candidates())
        while (entry := self._next_to_judge(self._comparisons.values())) is not None:
            yield from self._ask_judge(entry)
        return self._verdict(self._comparisons.values())

    def prepare(self) -> Flow[None]:
        """Do all that `reserve` needs of the models."""
        if self.draft.say.key is None:
            yield from self.check()
        self._rounds += 1

    def reserve(self, tx: Transaction, effect: str | None = None) -> SaidEntry:
        """Store the text, or raise `Repeated` or `NotPrepared`. It calls no model."""
        if not self._rounds:
            raise NotPrepared
        said.lock(tx, self._scope)
        if (stored := said.get(tx, self._scope, self.draft.id)) is not None:
            return stored  # The reply to its commit was lost.
        verdicts.enforce(self._check_key(tx) if self._say.key is not None else self._recheck(tx), self._say)
        return said.add(tx, self._scope, self.draft, "reserved", effect)

    def _check_key(self, tx: Transaction) -> Verdict:
        return verdicts.by_key(said.with_key(tx, self._scope, self._say, verdicts.MATCHES))

    def _recheck(self, tx: Transaction) -> Verdict:
        """Under the lock, compare only the entries that have arrived since the last round."""
        header = index.read_header(tx, CORPUS, self._scope)
        if self._snapshot is not None and not self._snapshot.is_continued_by(tx, header):
            raise NotPrepared  # The index was erased, rebuilt or restored, so its numbers no longer say what is new.
        arrived = said.indexed_after(tx, self._scope, 0 if self._snapshot is None else self._snapshot.last_seq)
        may_retry = self._rounds < _MAX_ROUNDS
        if len(arrived) > _MAX_ARRIVALS and may_retry:
            raise NotPrepared
        kept = {seq: candidate for seq, candidate in self._comparisons.items() if seq not in arrived}
        comparisons = (kept | self._compare(self._read_entries(tx, arrived))).values()
        if may_retry and self._next_to_judge(comparisons) is not None:
            raise NotPrepared
        return self._verdict(comparisons)

    def _fetch_candidates(self) -> dict[int, tuple[SaidEntry, Text]]:
        """This also records the candidates' topic."""
        vectors = self._text.vectors
        now, self._snapshot = self._load_snapshot()
        floor = self._signature.floor if self._signature else 0.0
        if not (snapshot := self._snapshot):
            self._topic = Topic(floor)
            return {}
        allowed, counts = self._allowed(snapshot, now), candidates.term_counts(snapshot, self._say.text)
        seqs, centre = candidates.by_words(snapshot, allowed, counts), None
        if vectors is not None and self._signature is not None and self._signature.matches(snapshot.header.model):
            nearest, neighbours = candidates.by_meaning(snapshot, allowed, vectors)
            seqs, centre = seqs + nearest, similarity.topic_centre(vectors[0], neighbours, floor)
        earlier = self._core.database.read(
            lambda tx: self._read_entries(tx, seqs + said.exact_duplicates(tx, self._scope, self._say))
        )
        boilerplate = comparison.find_boilerplate([text for _, text in earlier.values()])
        self._topic = Topic(floor, centre, similarity.common_terms(counts, len(snapshot)), boilerplate)
        return earlier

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

    def _read_entries(self, tx: Transaction, seqs: list[int]) -> dict[int, tuple[SaidEntry, Text]]:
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
            if said.counts_against(entry, self._say, tx.now)
        }

    def _vectors(self, stored: bytes | None, header: index.IndexHeader | None) -> Array | None:
        if not stored or self._signature is None or not self._signature.matches(header and header.model):
            return None
        return embedding.unit_vectors(stored, len(self._signature.vector))

    @cached_property
    def _text(self) -> Text:
        return Text(self._say.text, self._vectors(self.draft.entry.vectors, None))

    def _compare(self, earlier: dict[int, tuple[SaidEntry, Text]]) -> dict[int, Comparison]:
        return {
            seq: Comparison(entry, comparison.compare(self._text, old, self._topic))
            for seq, (entry, old) in earlier.items()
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

    def _verdict(self, comparisons: Collection[Comparison]) -> Verdict:
        return verdicts.decide(list(map(self._apply_judge, comparisons)), list(dict.fromkeys(self._degradations)))
