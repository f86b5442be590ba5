"""One text on its way through the repetition guard.

Models are asked outside any transaction. The reservation then takes the scope's lock and compares the text with
whatever has arrived meanwhile, by the stored vectors. Only the judge can make it go round again, and only a few times.
"""

from collections.abc import Collection

import numpy as np

from decklog._core import Core
from decklog._repetition import candidates, comparison, judge, said, scripts, similarity, topic, verdicts
from decklog._repetition.comparison import Text
from decklog._repetition.said import CORPUS, Draft, SaidEntry, Say
from decklog._repetition.topic import Topic
from decklog._repetition.verdicts import Comparison, Verdict
from decklog._runtime.flows import Flow
from decklog._search import embedding, health, index
from decklog._search.embedding import ModelFailed, Signature
from decklog._search.finder import problems_of
from decklog._search.health import Problem
from decklog._search.snapshot import Array, Snapshot
from decklog._storage.database import Transaction
from decklog._storage.locks import cached_property
from decklog._storage.scopes import Address

_JUDGED = 3  # Candidates in one look.
_WORTH_JUDGING = 0.25  # The score below which only the very closest is.
_LOOKS = 4  # After this many, what has just arrived is compared without the judge, so that nobody starves.
_ARRIVALS = 32  # More than this are not compared under the lock while a look remains.

_NO_MODEL = "There is no embedding model, so only near copies are caught."
_OTHER_SCRIPT = "The embedding model cannot read this script, so only near copies are caught."


class NotPrepared(Exception):
    """Rolls a reservation's transaction back: call `prepare`, and try again."""


class Guard:
    def __init__(self, core: Core, scope: Address, say: Say) -> None:
        self._core = core
        self._scope = scope
        self._say = say
        self._judge = core.judge
        self._opinions: dict[str, float] = {}
        self._signature: Signature | None = None  # Set if the text has vectors that mean something.
        self._gaps: list[str] = []
        # What the last look saw.
        self._looks = 0
        self._seen: Snapshot | None = None
        self._topic = Topic()
        self._findings: dict[int, Comparison] = {}

    @cached_property
    def draft(self) -> Draft:
        """The text, ready to be stored. The first use runs the model."""
        if (embedder := self._core.search.embedder) is None:
            self._gaps.append(_NO_MODEL)
            return said.draft(self._say, None, None)
        try:
            embedded = embedder.embed([CORPUS.pieces(self._say.text)])
            readable = scripts.can_read(embedder, self._say.text)
        except ModelFailed as failure:
            self._note([health.of_model(failure)])
            return said.draft(self._say, None, None)
        if readable:
            self._signature = embedded.signature
        else:
            self._gaps.append(_OTHER_SCRIPT)
        return said.draft(self._say, embedded.vectors[0], embedded.signature)

    def look(self) -> Flow[Verdict]:
        """Compare the text with all that has been said. Never call it inside a transaction."""
        if self._say.key is not None:
            return self._core.database.read(self._by_key)
        self._findings = self._compare(self._gather())
        while (entry := self._next_to_judge(self._findings.values())) is not None:
            yield from self._consult(entry)
        return self._verdict(self._findings.values())

    def prepare(self) -> Flow[None]:
        """Do all that `reserve` needs of the models."""
        if self.draft.say.key is None:
            yield from self.look()
        self._looks += 1

    def reserve(self, tx: Transaction, effect: str | None = None) -> SaidEntry:
        """Store the text, or raise `Repeated` or `NotPrepared`. It calls no model."""
        if not self._looks:
            raise NotPrepared
        said.lock(tx, self._scope)
        if (stored := said.get(tx, self._scope, self.draft.id)) is not None:
            return stored  # The reply to its commit was lost.
        verdicts.enforce(self._by_key(tx) if self._say.key is not None else self._by_now(tx), self._say)
        return said.add(tx, self._scope, self.draft, "reserved", effect)

    def _by_key(self, tx: Transaction) -> Verdict:
        return verdicts.by_key(said.under_key(tx, self._scope, self._say, verdicts.MATCHES))

    def _by_now(self, tx: Transaction) -> Verdict:
        head = index.read_header(tx, CORPUS, self._scope)
        if self._seen is not None and not self._seen.is_continued_by(tx, head):
            raise NotPrepared  # The index was erased, rebuilt or restored, so its numbers no longer say what is new.
        arrived = said.indexed_after(tx, self._scope, 0 if self._seen is None else self._seen.last)
        may_look_again = self._looks < _LOOKS
        if len(arrived) > _ARRIVALS and may_look_again:
            raise NotPrepared
        kept = {seq: found for seq, found in self._findings.items() if seq not in arrived}
        findings = (kept | self._compare(self._read(tx, arrived))).values()
        if may_look_again and self._next_to_judge(findings) is not None:
            raise NotPrepared
        return self._verdict(findings)

    def _gather(self) -> dict[int, tuple[SaidEntry, Text]]:
        """The entries that are worth comparing. It also learns their topic."""
        own = self._text.vectors
        now, self._seen = self._current()
        floor = self._signature.floor if self._signature else 0.0
        if not (seen := self._seen):
            self._topic = Topic(floor)
            return {}
        allowed, uses = self._allowed(seen, now), candidates.uses(seen, self._say.text)
        picked, centre = candidates.by_words(seen, allowed, uses), None
        if own is not None and self._signature is not None and self._signature.matches(seen.head.model):
            near = candidates.by_meaning(seen, allowed, own)
            picked, centre = picked + near.docs, topic.centre(own[0], near.neighbours, floor)
        rivals = self._core.database.read(lambda tx: self._read(tx, picked + said.copies(tx, self._scope, self._say)))
        boilerplate = comparison.boilerplate([text for _, text in rivals.values()])
        self._topic = Topic(floor, centre, topic.common(uses, len(seen)), boilerplate)
        return rivals

    def _current(self) -> tuple[int, Snapshot | None]:
        finder, scope = self._core.search.finder, self._scope
        now, found = finder.cache.current(self._core.database, CORPUS, [scope])
        troubles = problems_of(CORPUS, found)
        if self._signature is not None:
            try:
                found = finder.with_vectors(CORPUS, found, troubles)
            except ModelFailed as failure:
                troubles.append(health.of_model(failure))
        self._note(troubles)
        return now, found.get(scope)

    def _note(self, troubles: list[Problem]) -> None:
        self._core.search.warn(troubles)
        self._gaps += [trouble.problem for trouble in troubles]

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
        head = index.read_header(tx, CORPUS, self._scope)
        entries = index.entries_of(tx, CORPUS, self._scope, head, seqs) if head else []
        if trouble := health.of_damage(CORPUS, self._scope, sum(entry.damaged for entry in entries)):
            self._gaps.append(trouble.problem)
        stored = {entry.doc: entry.vectors for entry in entries}
        return {
            seq: (entry, Text(entry.text, self._vectors(stored.get(seq), head)))
            for seq, entry in said.by_seq(tx, self._scope, seqs).items()
            if said.counts_against(entry, self._say, tx.now)
        }

    def _vectors(self, stored: bytes | None, head: index.IndexHeader | None) -> Array | None:
        if not stored or self._signature is None or not self._signature.matches(head and head.model):
            return None
        return embedding.unit(stored, len(self._signature.vector))

    @cached_property
    def _text(self) -> Text:
        return Text(self._say.text, self._vectors(self.draft.entry.vectors, None))

    def _compare(self, rivals: dict[int, tuple[SaidEntry, Text]]) -> dict[int, Comparison]:
        return {
            seq: Comparison(entry, comparison.compare(self._text, old, self._topic))
            for seq, (entry, old) in rivals.items()
        }

    def _next_to_judge(self, findings: Collection[Comparison]) -> SaidEntry | None:
        closest = sorted(findings, key=lambda found: -found.likeness.score)[:_JUDGED]
        if self._judge is None or not closest or closest[0].likeness.score >= similarity.NEAR_COPY:
            return None
        for rank, found in enumerate(closest):
            if found.entry.id not in self._opinions:
                return found.entry if rank == 0 or found.likeness.score >= _WORTH_JUDGING else None
            if self._judged(found).likeness.score >= verdicts.REPEAT:
                break
        return None

    def _consult(self, entry: SaidEntry) -> Flow[None]:
        assert self._judge is not None
        try:
            self._opinions[entry.id] = yield from judge.ask(self._judge, entry.text, self._say.text)
        except judge.JudgeFailed as failure:
            self._judge = None
            self._note([Problem("judge", f"The judge is not working ({failure}), so texts are compared without it.")])

    def _judged(self, found: Comparison) -> Comparison:
        opinion = self._opinions.get(found.entry.id)
        return found if opinion is None else Comparison(found.entry, similarity.with_opinion(found.likeness, opinion))

    def _verdict(self, findings: Collection[Comparison]) -> Verdict:
        return verdicts.of(list(map(self._judged, findings)), list(dict.fromkeys(self._gaps)))
