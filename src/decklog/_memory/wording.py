"""Tells when two unkeyed texts are one memory: they differ only in case, spacing, quotes, form or a last full stop."""

import re
import unicodedata

from decklog._memory import memories
from decklog._memory.memories import TABLE, MemoryRow
from decklog._search import normalisation
from decklog._storage import Address, Transaction, values

_STRAIGHT_QUOTES = str.maketrans("‘’‚‛‹›ʼ`´“”„‟«»「」『』", '\'\'\'\'\'\'\'\'\'""""""""""')
# A mark between letters is an apostrophe, as in "we'll". One after a digit may be feet or inches, unless it closes.
_QUOTED = re.compile(r"""(?<![A-Za-z0-9])(["'])((?>(?:(?!\1)[^\n]|(?<=\w)'(?=\w)){0,500}))\1""")
_SPACE_BESIDE_MARK = re.compile(r"(?<=[^\w\s]) (?!\d)| (?=[^\w\s](?!\d))|(?<=[^\d\s][,;:]) ")
_MEANINGFUL_FORMS = ("<super>", "<sub>", "<fraction>")  # Folding these would turn 10² into 102.
_UNKEYED = "key IS NULL AND kind <> 'summary'"


def fold(text: str) -> str:
    """Return the text in the one spelling that all its variants share."""
    if not text.isascii():
        text = text.translate(_STRAIGHT_QUOTES)
        kept = (char for char in set(text) if unicodedata.decomposition(char).startswith(_MEANINGFUL_FORMS))
        text = normalisation.nfkc(text.translate({ord(char): f"^{char}" for char in kept}))
    folded = _QUOTED.sub(r"\2", " ".join(text.casefold().split())).strip()
    folded = _SPACE_BESIDE_MARK.sub("", folded)
    return folded if folded.endswith("..") else folded.rstrip(".。")


def digest_of(memory: MemoryRow) -> str | None:
    if memory.key is not None or memory.kind == "summary":
        return None
    believer = memory.source or "" if memory.kind == "belief" else ""
    return values.digest(memory.kind, fold(memory.text), memory.about or "", believer)


def find_variants(tx: Transaction, new: MemoryRow) -> list[MemoryRow]:
    """The live memories that say what this one does, those of its own scope first. The scope must be locked."""
    if new.wording is None:
        return []
    found = []
    for owner in Address(new.scope.agent, new.scope.subject).lineage:
        older = _fill_in(tx, owner, may_write=owner == new.scope)
        same = memories.select_where(tx, owner, f"{_UNKEYED} AND wording = ?", new.wording)
        found += [each for each in (*same, *older) if each.wording == new.wording and each.is_in_force(tx.now)]
    return found


def _fill_in(tx: Transaction, scope: Address, *, may_write: bool) -> list[MemoryRow]:
    """Give the rows of format 1 their hash. If they may not be written, return the locked ones with it instead."""
    condition = f"{_UNKEYED} AND wording IS NULL" + ("" if may_write else " AND locked = 1")
    older = memories.select_where(tx, scope, condition)
    for memory in older:
        memory.wording = digest_of(memory)
        if may_write:
            TABLE.save(tx, memory)
    return [] if may_write else older
