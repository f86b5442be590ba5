"""Runs an import, which checks all of the input, stores it in batches and then embeds it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from decklog._core import Core
from decklog._history.handle import store_messages
from decklog._history.messages import NewMessage
from decklog._importing import forks, note_sync, selection
from decklog._importing.known_facts import ALREADY_STORED, KnownFacts
from decklog._importing.sources import detection
from decklog._importing.sources.records import Fact, Item, Message, Notice, Skipped
from decklog._memory import writes
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, placeholders, scopes, values
from decklog.errors import InvalidInput, Refused

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""This takes the stage, the amount done, and the total if known."""

_BATCH_FACTS, _BATCH_CHARACTERS = 100, 100_000  # Indexing this much holds the write lock for about 50 ms.
_PAUSE_SECONDS = 0.005  # This lets other writers take the lock between batches.
_LATER = "A later version was imported."
_COPIED = "message that a fork shares with another session"


@dataclass
class ImportReport:
    added: Counter[str] = field(default_factory=lambda: Counter(conversations=0, messages=0, memories=0))
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    scopes: dict[Address, None] = field(default_factory=dict)
    """The input belongs to these scopes, even if nothing was new."""
    embedded: int = 0


def import_paths(
    paths: Sequence[Path],
    open_core: Callable[[], Core],
    scope: Address,
    *,
    named: bool,
    embed: bool,
    progress: Progress,
) -> ImportReport:
    """Import into the scope, which the user may have `named`. The store opens only once the input is valid."""
    with ExitStack() as stack:
        found = selection.select(paths, stack)
        report = ImportReport(skipped=Counter({"file of another kind": len(found.others)}), warnings=found.warnings)
        if found.own_exports and named:
            raise InvalidInput(
                f"{found.own_exports[0]} is decklog's own export, which names its scopes. Drop --agent and --subject."
            )
        size = sum(file.size for file in found.exports)
        for _ in detection.read_items(found.exports, lambda done: progress("Checking", done, size)):
            pass
        core = open_core()
        if found.own_exports:
            _restore(core, found.own_exports, report)
        items = detection.read_items(found.exports, lambda done: progress("Storing", done, size))
        _ItemWriter(core, scope, report).store(items)
    if found.notes:
        outcome = note_sync.sync(core, scope, found.notes, found.note_folders)
        report.added.update(outcome.counts)
        report.skipped.update(outcome.skipped)
        report.warnings += dict.fromkeys(outcome.warnings)
        report.scopes[scope] = None
    if embed and core.search.embedder is not None:
        _embed(core, report, progress)
    report.skipped = +report.skipped
    return report


def _restore(core: Core, paths: Sequence[Path], report: ImportReport) -> None:
    from decklog._export import restoring

    for path in paths[1:]:  # The first is checked as it is restored.
        restoring.check(core, path)
    for path in paths:
        counts = restoring.restore(core, path)
        report.skipped["in the store with other content, which stays"] += counts.pop("differing")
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
        # Each log is stored before the next is compared with the store, since that may be a fork of it.
        for log, messages in groupby(self._dispatch(items), lambda each: each.forkable and each.conversation):
            for new in store_messages(self._core, self._scope, self._prepare(messages, bool(log)), embed=False):
                if new:
                    started = self._core.database.read(partial(self._count_new_conversations, new))
                    self._report.added.update(conversations=started, messages=len(new))
                    self._report.skipped[ALREADY_STORED] -= len(new)
        self._flush_facts()

    def _prepare(self, messages: Iterable[Message], from_log: bool) -> Iterator[NewMessage]:
        """A message counts as skipped until it has passed each step."""
        for each in forks.without_copies(self._core.database, self._scope, messages) if from_log else messages:
            self._report.skipped[_COPIED] -= from_log
            self._report.skipped[ALREADY_STORED] += 1
            at = values.parse_timestamp(each.at, "at") if each.at else None
            yield NewMessage(each.conversation, each.id, each.speaker, each.text, at)

    def _dispatch(self, items: Iterable[Item]) -> Iterator[Message]:
        """Yield the messages, and handle the other items in passing."""
        for item in items:
            match item:
                case Message():
                    self._report.scopes[self._scope] = None
                    self._report.skipped[_COPIED] += item.forkable
                    yield item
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
        if isinstance(memory := self._known_facts[scope].admit(fact), Skipped):
            self._report.skipped[memory.reason] += 1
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
        def remember(tx: Transaction) -> int:
            in_lock_order = sorted(self._pending_facts, key=lambda each: each[0].id)
            return sum(
                writes.write(tx, scope, memory, _LATER if memory.retires else None).is_new
                for scope, memory in in_lock_order
            )

        if self._pending_facts:
            added = self._core.database.write(remember, repeatable=True)
            self._report.added["memories"] += added
            self._report.skipped[ALREADY_STORED] += len(self._pending_facts) - added
            self._pending_facts, self._characters = [], 0
