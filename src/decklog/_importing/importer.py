"""Runs an import, which checks all of the input, stores it in batches and then embeds it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

from decklog._core import Core
from decklog._history.handle import store_messages
from decklog._history.messages import NewMessage
from decklog._importing.known_facts import KnownFacts
from decklog._importing.sources import detection, files
from decklog._importing.sources.records import Fact, Item, Message, Notice, Skipped
from decklog._memory import writes
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, placeholders, scopes, values
from decklog.errors import InvalidInput, Refused

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""This takes the stage, the amount done, and the total if known."""

_BATCH_FACTS, _BATCH_CHARACTERS = 100, 100_000  # Indexing this much holds the write lock for about 50 ms.
_PAUSE_SECONDS = 0.005  # This lets other writers take the lock between batches.
_ALREADY_STORED = "already in the store"
_MAX_FILES_LISTED = 5


@dataclass
class ImportReport:
    added: Counter[str] = field(default_factory=lambda: Counter(conversations=0, messages=0, memories=0))
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    scopes: dict[Address, None] = field(default_factory=dict)
    """The input belongs to these scopes, even if nothing was new."""
    embedded: int = 0


def import_path(
    path: Path, open_core: Callable[[], Core], scope: Address, *, named: bool, embed: bool, progress: Progress
) -> ImportReport:
    """Import into the scope, which the user may have `named`. The store opens only once the input is valid."""
    report = ImportReport()
    with files.open_path(path) as found:
        if found and found[0].named_by_user and detection.is_own_export(found[0]):
            if named:
                raise InvalidInput(
                    f"{path} is decklog's own export, which names its scopes. Drop --agent and --subject."
                )
            _restore(core := open_core(), path, report)
        else:
            known = _select_known_files(path, found, report)
            size = sum(file.size for file in known)
            for _ in detection.read_items(known, lambda done: progress("Checking", done, size)):
                pass
            items = detection.read_items(known, lambda done: progress("Storing", done, size))
            _ItemWriter(core := open_core(), scope, report).store(items)
    if embed and core.search.embedder is not None:
        _embed(core, report, progress)
    report.skipped = +report.skipped
    return report


def _select_known_files(path: Path, found: list[files.File], report: ImportReport) -> list[files.File]:
    known: list[files.File] = []
    others: list[files.File] = []
    for file in found:
        (known if detection.is_known(file) else others).append(file)
    if not known:
        raise InvalidInput(f"Cannot import {path}: no file in it has a known shape. {detection.SUPPORTED_FORMATS}")
    report.skipped["file of another kind"] = len(others)
    # The extension only hints at which files the user expected to import.
    if expected := [file.name for file in others if file.name.lower().endswith((".json", ".jsonl", ".zip"))]:
        names = ", ".join(name.removeprefix(f"{path}/") for name in expected[:_MAX_FILES_LISTED])
        more = f" and {len(expected) - _MAX_FILES_LISTED:,} more" if len(expected) > _MAX_FILES_LISTED else ""
        report.warnings.append(f"No conversations or memories were found in {names}{more}.")
    return known


def _restore(core: Core, path: Path, report: ImportReport) -> None:
    from decklog._export import restoring

    counts = restoring.restore(core, path)
    report.skipped["in the store with other content, which stays"] = counts.pop("differing")
    report.added.update(counts)
    report.scopes = dict.fromkeys(core.database.read(scopes.list_scopes))


def _embed(core: Core, report: ImportReport, progress: Progress) -> None:
    try:
        for size in core.search.reindex(report.scopes, terms=False):
            report.embedded += size
            progress(
                "Embedding", report.embedded, max(report.added["messages"] + report.added["memories"], report.embedded)
            )
    except Refused as failure:
        report.warnings.append(f"The import succeeded, and is found by its words, but is not embedded. {failure}")


class _ItemWriter:
    def __init__(self, core: Core, scope: Address, report: ImportReport) -> None:
        self._core, self._scope, self._report = core, scope, report
        self._known_facts: dict[Address, KnownFacts] = {}
        self._pending_facts: list[tuple[Address, NewMemory]] = []
        self._characters = 0

    def store(self, items: Iterable[Item]) -> None:
        for new in store_messages(self._core, self._scope, self._dispatch(items), embed=False):
            if new:
                started = self._core.database.read(partial(self._count_new_conversations, new))
                self._report.added.update(conversations=started, messages=len(new))
                self._report.skipped[_ALREADY_STORED] -= len(new)
        self._flush_facts()

    def _dispatch(self, items: Iterable[Item]) -> Iterator[NewMessage]:
        """Yield the messages, and handle the other items in passing."""
        for item in items:
            match item:
                case Message(conversation, message_id, speaker, text, at):
                    self._report.scopes[self._scope] = None
                    self._report.skipped[_ALREADY_STORED] += 1
                    yield NewMessage(
                        conversation, message_id, speaker, text, values.parse_timestamp(at, "at") if at else None
                    )
                case Fact():
                    self._queue_fact(item)
                case Skipped(reason, count):
                    self._report.skipped[reason] += count
                case Notice(text) if text not in self._report.warnings:
                    self._report.warnings.append(text)

    def _queue_fact(self, fact: Fact) -> None:
        # The file's scope wins, or one option would mix every user's private memories.
        scope = Address(fact.agent or self._scope.agent, fact.subject or self._scope.subject)
        if scope not in self._known_facts:
            self._known_facts[scope] = self._core.database.read(lambda tx: KnownFacts(tx, scope))
            self._report.scopes[scope] = None
        if (memory := self._known_facts[scope].admit(fact)) is None:
            self._report.skipped[_ALREADY_STORED] += 1
            return
        self._pending_facts.append((scope, memory))
        self._characters += len(fact.text)
        if len(self._pending_facts) == _BATCH_FACTS or self._characters >= _BATCH_CHARACTERS:
            self._flush_facts()
            time.sleep(_PAUSE_SECONDS)

    def _count_new_conversations(self, stored: Iterable[NewMessage], tx: Transaction) -> int:
        """A conversation is new if it holds only the messages just stored."""
        sizes = Counter(message.conversation for message in stored)
        query = f"SELECT id, messages FROM decklog_conversations WHERE scope = ? AND id IN ({placeholders(sizes)})"
        return sum(sizes[name] == size for name, size in tx.all(query, self._scope.id, *sizes))

    def _flush_facts(self) -> None:
        def remember(tx: Transaction) -> None:
            for scope, memory in sorted(self._pending_facts, key=lambda each: each[0].id):  # This orders the locks.
                writes.remember(tx, scope, memory, "A later version was imported." if memory.replaces else None)

        if self._pending_facts:
            self._core.database.write(remember, repeatable=True)
            self._report.added["memories"] += len(self._pending_facts)
            self._pending_facts, self._characters = [], 0
