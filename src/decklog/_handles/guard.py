"""One text on its way through the repetition guard.

Models are asked outside any transaction. The reservation then takes the scope's lock and compares the text with
whatever has arrived meanwhile, by the stored vectors. Only the judge can make it go round again, and only a few times.
"""

from collections.abc import Iterable

import numpy as np

from decklog._handles import judging
from decklog._handles.core import Core
from decklog._handles.flows import Flow
from decklog._memory import said
from decklog._memory.repetition import candidates, comparison, verdicts
from decklog._memory.repetition.comparison import Text
from decklog._memory.repetition.verdicts import Finding, Likeness, Verdict
from decklog._memory.said import CORPUS, Draft, SaidEntry, Say
from decklog._search import embedding, health, index
from decklog._search.embedding import Embedded, ModelFailed
from decklog._search.health import Trouble
from decklog._search.snapshot import Array, Snapshot
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction

_JUDGED = 3  # Candidates in one look.
_LOOKS = 4  # After this many, what has just arrived is compared without the judge, so that nobody starves.
_ARRIVALS = 32  # More than this are not compared under the lock while a look remains.

_NO_MODEL = "There is no embedding model, so only near copies are caught."


class LookAgain(Exception):
    """Rolls a reservation's transaction back: call `look`, and try again."""


class Guard:
    def __init__(self, core: Core, scope: Address, say: Say) -> None:
        self._core = core
        self._scope = scope
        self._say = say
        self._looks = 0
        self._draft: Draft | None = None
        self._embedded: Embedded | None = None
        self._model_troubles: list[Trouble] = []
        self._gaps: list[str] = []
        self._seen: Snapshot | None = None
        self._rivals: dict[int, tuple[SaidEntry, Text]] = {}
        self._opinions: dict[str, float] = {}
        self._judge = core.judge
        self._judge_gaps: list[str] = []

    def draft(self) -> Draft:
        """The text, ready to be stored. The first call runs the model."""
        if self._draft is None:
            if (embedder := self._core.searching.embedder) is not None:
                try:
                    self._embedded = embedder.embed([CORPUS.pieces(self._say.text)])
                except ModelFailed as failure:
                    self._model_troubles = [health.of_model(failure)]
                    self._core.searching.warn(self._model_troubles)
            made = self._embedded
            self._draft = said.draft(self._say, made and made.vectors[0], made and made.signature)
        return self._draft

    def look(self) -> Flow[Verdict]:
        """Compare the text with all that has been said. Never call it inside a transaction."""
        self._looks += 1
        if self._say.key is not None:
            return self._core.database.read(self._by_key)
        self.draft()
        self._gather()
        findings = self._findings(self._rivals)
        for entry in self._unjudged(findings):
            yield from self._consult(entry)
        return self._verdict(findings)

    def reserve(self, tx: Transaction, effect: str | None = None) -> SaidEntry:
        """Store the text, or raise `Repeated` or `LookAgain`. It calls no model."""
        if self._draft is None or not self._looks:
            raise LookAgain
        said.lock(tx, self._scope)
        if (stored := said.get(tx, self._scope, self._draft.id)) is not None:
            return stored  # The reply to its commit was lost.
        verdicts.enforce(self._by_key(tx) if self._say.key is not None else self._by_now(tx), self._say)
        return said.add(tx, self._scope, self._draft, "reserved", effect)

    def _by_key(self, tx: Transaction) -> Verdict:
        return verdicts.by_key(said.under_key(tx, self._scope, self._say, verdicts.MATCHES))

    def _by_now(self, tx: Transaction) -> Verdict:
        head = index.head(tx, CORPUS, self._scope)
        if self._seen is not None and (head is None or head.generation != self._seen.head.generation):
            raise LookAgain  # The index was erased or rebuilt, so its numbers no longer say what is new.
        arrived = said.indexed_after(tx, self._scope, self._seen.last if self._seen else 0)
        may_look_again = self._looks < _LOOKS
        if len(arrived) > _ARRIVALS and may_look_again:
            raise LookAgain
        kept = {seq: rival for seq, rival in self._rivals.items() if seq not in arrived}
        findings = self._findings(kept | self._read(tx, arrived))
        if may_look_again and self._unjudged(findings):
            raise LookAgain
        return self._verdict(findings)

    def _gather(self) -> None:
        """Find the entries that are worth comparing, and note whatever keeps that from being whole."""
        searching, scope, say = self._core.searching, self._scope, self._say
        now, found = self._core.database.read(lambda tx: (tx.now, searching.finder.cache.current(tx, CORPUS, [scope])))
        troubles = list(self._model_troubles)
        if self._embedded is not None:
            try:
                found = searching.finder.with_vectors(CORPUS, found, troubles)
            except ModelFailed as failure:
                troubles.append(health.of_model(failure))
        self._seen = seen = found.get(scope)
        self._rivals = {}
        if seen is not None and (trouble := health.of_terms(CORPUS, scope, seen.head)):
            troubles.append(trouble)
        searching.warn(troubles)
        self._gaps = [trouble.message for trouble in troubles] + [_NO_MODEL] * (searching.embedder is None)
        if seen is None or not len(seen):
            return
        allowed = self._allowed(seen, now)
        picked = candidates.by_words(seen, allowed, say.text)
        if (queries := self._vectors(self.draft().entry.vectors, seen.head)) is not None:
            picked += candidates.by_meaning(seen, allowed, queries)
        self._rivals = self._core.database.read(lambda tx: self._read(tx, picked))

    def _allowed(self, seen: Snapshot, now: int) -> Array:
        allowed = np.ones(len(seen), dtype=bool)
        if self._say.channel is not None:
            allowed &= seen.label == index.label_code(self._say.channel)
        if (opens := said.since(self._say, now)) is not None:
            allowed &= seen.at >= opens
        if not allowed.all():
            allowed |= np.isin(seen.doc, self._core.database.read(lambda tx: said.dismissed_seqs(tx, self._scope)))
        return allowed

    def _read(self, tx: Transaction, seqs: list[int]) -> dict[int, tuple[SaidEntry, Text]]:
        if not seqs:
            return {}
        head, stored = index.head(tx, CORPUS, self._scope), said.vectors_of(tx, self._scope, seqs)
        return {
            seq: (entry, Text(entry.text, self._vectors(stored.get(seq), head)))
            for seq, entry in said.by_seq(tx, self._scope, seqs).items()
            if said.counts_against(entry, self._say, tx.now)
        }

    def _vectors(self, stored: bytes | None, head: index.Head | None) -> Array | None:
        if not stored or self._embedded is None or not self._embedded.signature.matches(head and head.model):
            return None
        return embedding.unit(stored, len(self._embedded.signature.vector))

    def _findings(self, rivals: dict[int, tuple[SaidEntry, Text]]) -> list[Finding]:
        new = Text(self._say.text, self._vectors(self.draft().entry.vectors, None))
        floor = self._embedded.signature.floor if self._embedded else 0.0
        likenesses = comparison.compare_all(new, [text for _, text in rivals.values()], floor)
        return [Finding(entry, each) for (entry, _), each in zip(rivals.values(), likenesses, strict=True)]

    def _unjudged(self, findings: Iterable[Finding]) -> list[SaidEntry]:
        closest = sorted(findings, key=lambda found: -found.likeness.score)[:_JUDGED]
        if self._judge is None or not closest or closest[0].likeness.score >= comparison.NEAR_COPY:
            return []
        return [found.entry for found in closest if found.entry.id not in self._opinions]

    def _consult(self, entry: SaidEntry) -> Flow[None]:
        if self._judge is not None:
            try:
                self._opinions[entry.id] = yield from judging.ask(self._judge, entry.text, self._say.text)
            except judging.JudgeFailed as failure:
                trouble = Trouble("judge", f"The judge is not working ({failure}), so texts are compared without it.")
                self._core.searching.warn([trouble])
                self._judge, self._judge_gaps = None, [trouble.message]

    def _verdict(self, findings: Iterable[Finding]) -> Verdict:
        weighed = [
            Finding(entry, Likeness(self._opinions[entry.id], likeness.why) if entry.id in self._opinions else likeness)
            for entry, likeness in findings
        ]
        return verdicts.of(weighed, self._gaps + self._judge_gaps)
