"""Brings a scope in step with Markdown notes: finds the items that are new, edited or removed, and applies that."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from decklog._core import Core
from decklog._importing import note_links
from decklog._importing.known_facts import ALREADY_STORED
from decklog._importing.note_links import OVERRULED, Changes, Link
from decklog._importing.sources import records
from decklog._importing.sources.notes import Note
from decklog._memory import memories, recall, wording
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, batches, placeholders, values, zones
from decklog._tracking import ties

# An item is taken for an edit of another if they share this much of their runs of three letters. Less will do if they
# are the only changes under their heading. A wrong guess only swaps "replaced" and "retired".
_ALIKE, _ALIKE_IN_PLACE = 0.5, 0.25
_MAX_PAIRS = 250_000  # Beyond this many comparisons in one note, edited items are retired and added, unlinked.
_COMPARED_CHARACTERS = 500
_BATCH_ITEMS = 50  # This many hold the write lock for about 50 ms.


@dataclass
class _NewItem:
    link: Link
    request: NewMemory
    earlier: Link | None = None


@dataclass
class Outcome:
    counts: Counter[str]
    skipped: Counter[str]
    warnings: list[str]


def sync(core: Core, scope: Address, notes: Sequence[Note], folders: Sequence[Path]) -> Outcome:
    """Each item changes in one transaction with its link, so an interrupted run is finished by the next."""
    outcome = Outcome(Counter(memories=0, replaced=0, retired=0), Counter(), [])
    known = core.database.read(lambda tx: note_links.select_where(tx, scope, "listed = 1"))
    links = {link.id: link for link in known}
    files = {link.file for link in known}
    absent = {file for file in files if _is_absent(note_links.decode_path(file))}
    paths = {file: note_links.decode_path(file) for file in absent}
    names = {file: records.to_name(path.name) for file, path in paths.items() if any(map(path.is_relative_to, folders))}
    items: dict[str, _NewItem] = {}
    for note in notes:
        file = note_links.encode_path(note.path)
        outcome.warnings += [notice.text for notice in note.notices]
        if note.is_export:
            outcome.warnings.append(f"{note.name} is a page from `decklog export`, and is left out.")
        elif note.is_blank and file in files:
            outcome.warnings.append(f"{note.name} is empty, so what came from it stays as it is.")
        else:
            names[file] = note.name
            items.update((item.link.id, item) for item in _new_items(core, scope, note, file))

    added = [item for name, item in items.items() if name not in links]
    removed = [link for name, link in links.items() if link.file in names and name not in items]
    unchanged = [links[name] for name in items if name in links]
    live = _load_texts(core, scope, [*removed, *unchanged])
    outcome.skipped.update(ALREADY_STORED if link.memory in live else OVERRULED for link in unchanged)
    _pair_edits(added, removed, live)
    for item in added:
        if item.request.at is None:  # A daily note tells of the past, which no edit changes.
            folder = str(note_links.decode_path(item.link.file).parent)
            item.request = replace(
                item.request, ties=ties.to_files_named_in(item.request.text[item.link.start :], folder)
            )

    # Items that only moved come first, so that their memories are held by the time their old places let go.
    added.sort(key=lambda item: item.earlier is not None)
    edited = {item.earlier.id for item in added if item.earlier}
    steps = [partial(Changes.add, link=item.link, request=item.request, earlier=item.earlier) for item in added]
    steps += [partial(Changes.remove, link=link, note=names[link.file]) for link in removed if link.id not in edited]
    for start in range(0, len(steps), _BATCH_ITEMS):
        changes = batches.write(core.database, partial(_apply, scope, absent, steps[start : start + _BATCH_ITEMS]))
        outcome.counts.update(changes.counts)
        outcome.skipped.update(changes.skipped)
    return outcome


def _apply(scope: Address, absent: set[str], steps: Sequence[Callable[[Changes], None]], tx: Transaction) -> Changes:
    recall.lock_memories(tx, scope)
    changes = Changes(tx, scope, absent)
    for step in steps:
        step(changes)
    return changes


def _new_items(core: Core, scope: Address, note: Note, file: str) -> Iterator[_NewItem]:
    at = None if note.day is None else zones.first_moment(note.day, "note's date", core.zone)
    for item in note.items:
        digest = values.digest(wording.fold(item.text))
        body = values.digest(str(note.day), wording.fold(item.text[item.start :]))
        link = Link(scope, values.digest(file, digest), file, digest, body, item.start, "", made=False, listed=True)
        yield _NewItem(link, NewMemory(item.text, "fact", source=note.name, at=at))


def _is_absent(path: Path) -> bool:
    """A file that cannot be reached may still be there."""
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _load_texts(core: Core, scope: Address, links: list[Link]) -> dict[str, str]:
    """Return the text of each link's memory that is in force, by its id."""

    def load(ids: list[str], tx: Transaction) -> dict[str, str]:
        found = memories.select_where(tx, scope, f"id IN ({placeholders(ids)})", *ids)
        return {memory.id: memory.text for memory in found if memory.is_in_force(tx.now)}

    texts: dict[str, str] = {}
    for ids in batches.in_batches(link.memory for link in links):
        texts |= core.database.read(partial(load, ids))
    return texts


def _pair_edits(added: list[_NewItem], removed: list[Link], texts: dict[str, str]) -> None:
    """Give each new item the removed one that it is an edit of, if there is one."""
    moved = {item.link.digest for item in added} & {link.digest for link in removed}
    by_body: defaultdict[str, list[Link]] = defaultdict(list)
    for link in removed:
        if link.digest not in moved:
            by_body[link.body].append(link)
    by_file: defaultdict[str, tuple[list[_NewItem], list[Link]]] = defaultdict(lambda: ([], []))
    for item in added:
        if item.link.digest in moved:
            continue
        if same_words := by_body[item.link.body]:
            item.earlier = same_words.pop(0)
        else:
            by_file[item.link.file][0].append(item)
    for link in (link for links in by_body.values() for link in links if link.memory in texts):
        by_file[link.file][1].append(link)
    for new, old in by_file.values():
        if 0 < len(new) * len(old) <= _MAX_PAIRS:
            _pair_by_likeness(new, old, texts)


def _pair_by_likeness(new: list[_NewItem], old: list[Link], texts: dict[str, str]) -> None:
    after = [_split(item.request.text, item.link.start) for item in new]
    before = [_split(texts[link.memory], link.start) for link in old]
    changes = Counter(context for context, _ in after), Counter(context for context, _ in before)
    candidates = []
    for new_place, (context, runs) in enumerate(after):
        for old_place, (old_context, old_runs) in enumerate(before):
            in_place = context == old_context and changes[0][context] == changes[1][context] == 1
            likeness = 2 * len(runs & old_runs) / (len(runs) + len(old_runs) or 1)
            if likeness >= (_ALIKE_IN_PLACE if in_place else _ALIKE):
                candidates.append((context != old_context, -likeness, new_place, old_place))
    taken = set()
    for *_, new_place, old_place in sorted(candidates):
        if new[new_place].earlier is None and old_place not in taken:
            new[new_place].earlier = old[old_place]
            taken.add(old_place)


def _split(text: str, start: int) -> tuple[str, set[str]]:
    """Return the context, and the runs of three characters in the item's own words."""
    words = f" {text[start : start + _COMPARED_CHARACTERS].casefold()} "
    return text[:start], {words[place : place + 3] for place in range(len(words) - 2)}
