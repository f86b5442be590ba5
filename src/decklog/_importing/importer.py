"""Importing: check all of the input, store it in batches, then embed it."""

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
from decklog._importing import new_items
from decklog._importing.new_items import Arrival, KnownFacts
from decklog._importing.sources import detection, files
from decklog._importing.sources.records import Fact, Item, Message, Notice, Skipped
from decklog._storage import scopes, values
from decklog._storage.scopes import Address
from decklog.errors import InvalidInput, Refused

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Takes the stage, how much of it is done, and the total if that is known."""

_BATCH_FACTS, _BATCH_CHARACTERS = 100, 100_000  # Facts are indexed under the write lock: this is some 50 ms of it.
_PAUSE = 0.005  # Between batches of facts, in which those who poll for the write lock get their turn.
_ALREADY_STORED = "already in the store"
_FILES_NAMED = 5


@dataclass
class Report:
    added: Counter[str] = field(default_factory=lambda: Counter(conversations=0, messages=0, memories=0))
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    scopes: dict[Address, None] = field(default_factory=dict)
    """Where the input belongs, whether or not any of it was new."""
    embedded: int = 0


def run(
    path: Path, open_core: Callable[[], Core], scope: Address, *, named: bool, embed: bool, progress: Progress
) -> Report:
    """Import into the scope, which the user has `named` or not. The store is opened only once the input is sound."""
    report = Report()
    with files.behind(path) as found:
        if found and found[0].alone and detection.is_own_export(found[0]):
            if named:
                raise InvalidInput(
                    f"{path} is decklog's own export, which names its scopes. Drop --agent and --subject."
                )
            _restore(core := open_core(), path, report)
        else:
            known = _known(path, found, report)
            size = sum(file.size for file in known)
            for _ in detection.items(known, lambda done: progress("Checking", done, size)):
                pass
            items = detection.items(known, lambda done: progress("Storing", done, size))
            _Writer(core := open_core(), scope, report).store(items)
    if embed and core.search.embedder is not None:
        _embed(core, report, progress)
    report.skipped = +report.skipped
    return report


def _known(path: Path, found: list[files.File], report: Report) -> list[files.File]:
    known: list[files.File] = []
    others: list[files.File] = []
    for file in found:
        (known if detection.is_known(file) else others).append(file)
    if not known:
        raise InvalidInput(f"Cannot import {path}: no file in it has a known shape. {detection.KNOWN}")
    report.skipped["file of another kind"] = len(others)
    # A name decides nothing, but it shows which of these the user may have expected to come in.
    if expected := [file.name for file in others if file.name.lower().endswith((".json", ".jsonl", ".zip"))]:
        names = ", ".join(name.removeprefix(f"{path}/") for name in expected[:_FILES_NAMED])
        more = f" and {len(expected) - _FILES_NAMED:,} more" if len(expected) > _FILES_NAMED else ""
        report.warnings.append(f"No conversations or memories were found in {names}{more}.")
    return known


def _restore(core: Core, path: Path, report: Report) -> None:
    from decklog._export import exporter

    counts = exporter.restore(core, path)
    report.skipped["in the store with other content, which stays"] = counts.pop("differing")
    report.added.update(counts)
    report.scopes = dict.fromkeys(core.database.read(scopes.list_scopes))


def _embed(core: Core, report: Report, progress: Progress) -> None:
    try:
        for size in core.search.reindex(report.scopes, terms=False):
            report.embedded += size
            progress(
                "Embedding", report.embedded, max(report.added["messages"] + report.added["memories"], report.embedded)
            )
    except Refused as failure:
        report.warnings.append(f"The import succeeded, and is found by its words, but is not embedded. {failure}")


class _Writer:
    def __init__(self, core: Core, scope: Address, report: Report) -> None:
        self._core, self._scope, self._report = core, scope, report
        self._known: dict[Address, KnownFacts] = {}
        self._waiting: list[Arrival] = []
        self._characters = 0

    def store(self, items: Iterable[Item]) -> None:
        for new in store_messages(self._core, self._scope, self._turns(items), embed=False):
            if new:
                begun = self._core.database.read(partial(new_items.conversations_begun, scope=self._scope, stored=new))
                self._report.added.update(conversations=begun, messages=len(new))
                self._report.skipped[_ALREADY_STORED] -= len(new)
        self._store_facts()

    def _turns(self, items: Iterable[Item]) -> Iterator[NewMessage]:
        """The messages among the items. The rest are dealt with on the way."""
        for item in items:
            match item:
                case Message(conversation, message_id, speaker, text, at):
                    self._report.scopes[self._scope] = None
                    self._report.skipped[_ALREADY_STORED] += 1
                    yield NewMessage(
                        conversation, message_id, speaker, text, values.timestamp(at, "at") if at else None
                    )
                case Fact():
                    self._take(item)
                case Skipped(reason, count):
                    self._report.skipped[reason] += count
                case Notice(text) if text not in self._report.warnings:
                    self._report.warnings.append(text)

    def _take(self, fact: Fact) -> None:
        # The file's word wins, or one option would pour every user's private memories into one scope.
        scope = Address(fact.agent or self._scope.agent, fact.subject or self._scope.subject)
        if scope not in self._known:
            self._known[scope] = self._core.database.read(lambda tx: KnownFacts(tx, scope))
            self._report.scopes[scope] = None
        if (arrival := self._known[scope].admit(fact)) is None:
            self._report.skipped[_ALREADY_STORED] += 1
            return
        self._waiting.append(arrival)
        self._characters += len(fact.text)
        if len(self._waiting) == _BATCH_FACTS or self._characters >= _BATCH_CHARACTERS:
            self._store_facts()
            time.sleep(_PAUSE)

    def _store_facts(self) -> None:
        if self._waiting:
            self._core.database.write(lambda tx: new_items.store_facts(tx, self._waiting), repeatable=True)
            self._report.added["memories"] += len(self._waiting)
            self._waiting, self._characters = [], 0
