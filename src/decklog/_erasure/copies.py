"""Redacts the copies of an erased memory or message from every column in `COPY_COLUMNS`."""

import json
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from decklog._erasure import deleting, dialogues, quotes
from decklog._erasure.quotes import ErasedTexts
from decklog._memory import recall
from decklog._search import index
from decklog._storage import Address, Database, Row, Transaction, batches, scopes
from decklog._trail import events

Redact = Callable[[str], str]


def _redact_alert(redact: Redact, message: str) -> str:
    """Spare the command at the end of an alert, which must still name the right key."""
    problem, separator, command = message.rpartition(": decklog ")
    return redact(problem) + separator + command if separator else redact(message)


def _redact_field(position: int, redact: Redact, encoded: str) -> str:
    """Redact only one field of each entry in a JSON list, since a denial is matched by its arguments."""
    entries = json.loads(encoded)
    redacted = [
        [*each[:position], each[position] and redact(each[position]), *each[position + 1 :]] for each in entries
    ]
    return encoded if redacted == entries else json.dumps(redacted, ensure_ascii=False)


@dataclass(frozen=True)
class CopyColumn:
    table: str
    column: str
    condition: str = "TRUE"
    paraphrased: bool = False
    """An agent writes here in its own words, so a paraphrase counts as a copy."""
    apply: Callable[[Redact, str], str] = operator.call

    @property
    def where(self) -> str:
        return f"scope = ? AND {self.column} IS NOT NULL AND {self.condition}"


_MEMORIES, _NOTES = "decklog_memories", "decklog_notes"

COPY_COLUMNS = (
    CopyColumn(_MEMORIES, "text", "kind = 'summary'", paraphrased=True),
    CopyColumn(_MEMORIES, "text", "kind <> 'summary' AND run IS NOT NULL"),  # These were made from notes.
    CopyColumn(_NOTES, "text", paraphrased=True),
    CopyColumn("decklog_events", "reason"),
    CopyColumn("decklog_runs", "reason"),
    CopyColumn("decklog_runs", "error"),
    CopyColumn("decklog_runs", "errors", apply=partial(_redact_field, 2)),
    CopyColumn("decklog_effects", "reason"),
    CopyColumn("decklog_effects", "error"),
    CopyColumn("decklog_effects", "denials", "denials <> '[]'", apply=partial(_redact_field, 1)),
    CopyColumn("decklog_effects", "rejections", apply=partial(_redact_field, 1)),
    CopyColumn("decklog_alerts", "message", apply=_redact_alert),
    CopyColumn("decklog_said", "dismissed"),
    CopyColumn("decklog_visits", "tasks", paraphrased=True, apply=partial(_redact_field, 1)),
    CopyColumn("decklog_briefs", "text"),
    CopyColumn("decklog_briefs", "gaps", "gap_count > 0", apply=partial(_redact_field, 2)),
)

# These identify a row in briefs, and show whether it has its own key.
_IDENTITY_COLUMNS = {_MEMORIES: "id, key, kind", _NOTES: "run, key, kind"}


@dataclass
class BriefRefs:
    """Past briefs that refer to any of these are blanked."""

    memory_ids: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    runs: set[tuple[str, str]] = field(default_factory=set)
    """Each is the scope id and key of a run whose notes held the text."""


def redact_copies(
    database: Database,
    owner: Address,
    erased: ErasedTexts,
    refs: BriefRefs,
    erase_drawn: Callable[[set[str]], object],
    *,
    exempt: Collection[str] = (),
) -> None:
    """Redact the quotes in the owner's scope and below, and blank the briefs that showed any.

    The caller deletes the memories in `refs`. The texts in `exempt` are known not to be copies. `erase_drawn` gets
    the ids of the memories that hold a copy, while a retry could still find them.
    """
    redactor, originals = _Redactor(erased, exempt), set(refs.memory_ids)
    found: list[tuple[Address, CopyColumn, list[int]]] = []
    for scope in database.read(lambda tx: scopes.list_family(tx, owner)):
        dialogues.delete_quoting(database, scope, erased)
        _delete_submissions(database, scope)
        for target in COPY_COLUMNS:
            pages = batches.read_pages(database, _select_list(target), target.table, target.where, scope.id)
            rows = [row for page in pages for row in page if redactor.redact_row(target, row) != row[1]]
            if target.table == _MEMORIES:
                rows = [row for row in rows if row[2] not in originals]
                refs.memory_ids.update(row[2] for row in rows)
            elif target.table == _NOTES:
                refs.runs.update((scope.id, row[2]) for row in rows)
            found.append((scope, target, [row[0] for row in rows]))
    erase_drawn(refs.memory_ids - originals)
    blank_briefs(database, owner, refs)  # After the redaction, a retry could not find these briefs.
    found.sort(key=lambda each: each[1].table == _NOTES)  # Notes go last, since one may be the only original.
    for scope, target, seqs in found:
        for batch in batches.in_batches(seqs):
            batches.write(database, partial(_redact_batch, redactor, scope, target, batch))


def find_in_memories(tx: Transaction, owner: Address, erased: ErasedTexts) -> Iterator[tuple[Address, str, bool]]:
    """Yield the scope and id of each memory that holds a copy, and whether it is no more than that and would go."""
    redactor = _Redactor(erased, ())
    for scope in scopes.list_family(tx, owner):
        for target in (each for each in COPY_COLUMNS if each.table == _MEMORIES):
            for page in batches.read_pages(tx, _select_list(target), target.table, target.where, scope.id):
                texts = ((row, redactor.redact_row(target, row)) for row in page)
                yield from ((scope, row[2], text is None) for row, text in texts if text != row[1])


def blank_briefs(database: Database, owner: Address, refs: BriefRefs, *, exempt: Collection[str] = ()) -> None:
    """Search every scope that could have seen the owner's memory, since any agent may name another in `reads`."""
    for scope in database.read(scopes.list_scopes):
        if owner.subject in (None, scope.subject) and scope.id not in exempt:
            dialogues.delete_showing(database, scope, refs.memory_ids, {r for s, r in refs.runs if s == scope.id})
            keys = refs.keys if owner in scope.lineage else set()
            columns = "run, shown, gaps, text IS NOT NULL"
            for page in batches.read_pages(database, columns, "decklog_briefs", "scope = ?", scope.id):
                blanked = []
                for seq, run, ids, encoded, has_text in page:
                    gaps = json.loads(encoded)
                    kept = [gap for gap in gaps if gap[1] not in keys and refs.memory_ids.isdisjoint(_ids_in(*gap))]
                    showed = (scope.id, run) in refs.runs or not refs.memory_ids.isdisjoint(json.loads(ids))
                    if kept != gaps or (has_text and showed):
                        blanked.append((json.dumps(kept, ensure_ascii=False), seq, scope.id))
                if blanked:
                    batches.write(database, partial(_blank_batch, blanked))


def _delete_submissions(database: Database, scope: Address) -> None:
    """The console's drafts and notices hold excerpts, which no search for quotes would find. They are short-lived."""
    quoting = "FROM decklog_submissions WHERE scope = ? AND may_quote = 1"
    if database.read(lambda tx: tx.one(f"SELECT 1 {quoting} LIMIT 1", scope.id)):
        batches.write(database, lambda tx: tx.execute(f"DELETE {quoting}", scope.id))


def _ids_in(kind: str, about: str, fix: str) -> list[str]:
    """A gap about a memory's file names the memory in its fix."""
    return [about, *fix.split()] if kind == "changed" else [about]


class _Redactor:
    def __init__(self, erased: ErasedTexts, exempt: Collection[str]) -> None:
        self._erased = erased
        # Every event of a run repeats its reason.
        self._exact = lru_cache(maxsize=256)(lambda text: text if text in exempt else erased.exact.redact(text))

    def redact_row(self, target: CopyColumn, row: Row) -> str | None:
        """Return the row's new text, or `None` if it is a mere copy that should be deleted."""
        text: str = row[1]
        redacted = target.apply(self._erased.paraphrased.redact if target.paraphrased else self._exact, text)
        if target.table not in _IDENTITY_COLUMNS or row[4] == "summary":
            return redacted
        if text not in self._erased.texts and (redacted == text or not quotes.is_fully_redacted(redacted)):
            return redacted
        # Two keys can have the same short value, such as a city, without one being a copy of the other.
        has_its_own_key = row[3] is not None and row[3] not in self._erased.keys
        return text if has_its_own_key and len(text) <= quotes.SHORT_TEXT_LENGTH else None


def _redact_batch(redactor: _Redactor, scope: Address, target: CopyColumn, seqs: list[int], tx: Transaction) -> None:
    """Read the rows again under the lock, since an effect may have gained a denial."""
    tx.lock_scope(scope.id)
    query = f"SELECT seq, {_select_list(target)} FROM {target.table} WHERE {batches.seq_condition(seqs, target.where)}"
    rewritten, mere_copies = [], []
    for row in tx.all(query, scope.id):
        if (text := redactor.redact_row(target, row)) is None:
            mere_copies.append(row)
        elif text != row[1]:
            tx.execute(f"UPDATE {target.table} SET {target.column} = ? WHERE seq = ?", text, row[0])
            rewritten.append(row[0])
    deleted = [row[0] for row in mere_copies]
    if target.table == _NOTES:
        tx.execute(f"DELETE FROM {_NOTES} WHERE seq IN ({index.sql_list(deleted)})")
    elif target.table == _MEMORIES:
        deleting.delete_memories(tx, scope, "TRUE", seqs=deleted)
        for row in mere_copies:
            events.record(tx, scope, "memory.erased", row[2], cause="copy")
        _reindex(tx, scope, rewritten)


def _reindex(tx: Transaction, scope: Address, seqs: list[int]) -> None:
    index.erase(tx, recall.CORPUS, scope, seqs)
    if live := recall.CORPUS.read(tx, scope, f"seq IN ({index.sql_list(seqs)})"):
        index.add(tx, recall.CORPUS, scope, {seq: index.build_entry(document) for seq, document in live})


def _select_list(target: CopyColumn) -> str:
    return ", ".join(filter(None, [target.column, _IDENTITY_COLUMNS.get(target.table)]))


def _blank_batch(rows: list[tuple[str, int, str]], tx: Transaction) -> None:
    for row in rows:
        tx.execute("UPDATE decklog_briefs SET text = NULL, shown = '[]', gaps = ? WHERE seq = ? AND scope = ?", *row)
