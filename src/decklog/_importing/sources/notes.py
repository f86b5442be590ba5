"""Tells which Markdown files hold an agent's memory, and reads their items."""

import os
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path, PurePath

from decklog._importing.sources import markdown, records, times
from decklog._importing.sources.files import File
from decklog._importing.sources.records import Fact, MalformedInput, Notice

MAX_BYTES = 2 * 10**6  # A model is given such a file whole, so real ones are a few percent of this.

_NAMES = ("memory.md", "claude.md", "claude.local.md", "agents.md")
_SUFFIXES = (".md", ".markdown")
_DATED = re.compile(r"((?:19|20)\d\d)([-_. ]?)(\d\d?)\2(\d\d?)(?!\d)(.*)")
_WITH_YEAR = re.compile(r"(?=.*\b(19|20)\d\d\b)\w+([-., ]+\w+){2,3}")
_DIARY_FOLDER = re.compile(r"memor(y|ies)|notes?|daily.*|journals?|diary|logs?", re.IGNORECASE)
_FOREIGN_FOLDERS = ("vendor", "third_party", "venv")


@dataclass(frozen=True)
class NoteItem:
    text: str
    start: int
    """The item's own words begin here in the text, after its context."""


@dataclass
class Note:
    path: Path
    """This is absolute, with the links among its folders followed."""
    name: str
    """This is its place in the folder that was named, and the source of its facts."""
    day: date | None
    items: list[NoteItem] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    is_blank: bool = False
    is_export: bool = False


def is_markdown(path: Path) -> bool:
    """A link to a file of another kind does not count, or a cloned repository could have any file read."""
    return path.suffix.lower() in _SUFFIXES and PurePath(os.path.realpath(path)).suffix.lower() in _SUFFIXES


def is_note(path: Path, folder: Path) -> bool:
    """Tell whether a file in the folder is read. Its facts are trusted, so other people's packages are left out."""
    if not is_markdown(path):
        return False
    for parent in path.relative_to(folder).parents[:-1]:
        is_hidden = parent.name.startswith(".") and parent.name != ".claude"
        if is_hidden or parent.name in _FOREIGN_FOLDERS or os.path.lexists(folder / parent / ".git"):
            return False
    has_title = (dated := _DATED.fullmatch(path.stem)) and dated[5]
    if has_title and path.parent != folder and not _DIARY_FOLDER.fullmatch(path.parent.name):
        return False  # Blog posts and plans are named in this way too.
    try:
        return path.name.lower() in _NAMES or _day_of(path) is not None
    except times.AmbiguousDate:  # Reading it will report this.
        return True


def read(file: File, folder: Path) -> Note:
    """Read a note that lies in or below the folder, or raise `MalformedInput`."""
    path = Path(file.name)
    name = records.to_name(path.relative_to(folder).as_posix()) or path.name
    note = Note(path.parent.resolve() / path.name, name, _day_of(path))
    page = _read_text(file)
    note.is_blank, note.is_export = not page.strip(), page.lstrip().startswith(markdown.EXPORT_MARK)
    for block in [] if note.is_export else markdown.split(page):
        context = [label for label in block.context if label.lower() != path.name.lower()]
        # The same words on two days are two facts.
        if note.day is not None and not any(note.day.isoformat() in label for label in context):
            context.insert(0, note.day.isoformat())
        prefix = f"{' > '.join(context)}: " if context else ""
        start = len(prefix)
        for part in records.split_fact(Fact(prefix + "\n".join(block.parts), name)):
            if isinstance(part, Fact):
                note.items.append(NoteItem(part.text, start))
                start = 0
            elif isinstance(part, Notice):
                note.notices.append(part)
    return note


def _read_text(file: File) -> str:
    if file.size > MAX_BYTES:
        raise MalformedInput(f"it has {file.size:,} bytes, and the limit for a note is {MAX_BYTES:,}")
    with file.text() as text:
        page = text.read(MAX_BYTES)
    if found := re.search("[\0\ud800-\udfff]", page):
        line = page.count("\n", 0, found.start()) + 1
        cause = "a NUL, as a damaged file has" if found[0] == "\0" else "bytes that are not text in UTF-8"
        raise MalformedInput(f"line {line:,} has {cause}")
    return page


def _day_of(path: Path) -> date | None:
    try:
        if dated := _DATED.fullmatch(path.stem):
            is_whole = dated[2] or len(dated[3] + dated[4]) == 4
            return date(int(dated[1]), int(dated[3]), int(dated[4])) if is_whole else None
        spelt = path.stem.replace("_", " ")
        found = times.parse_time(spelt) if _WITH_YEAR.fullmatch(spelt) else None
    except times.AmbiguousDate:
        raise
    except (ValueError, MalformedInput):
        return None
    return None if found is None else found.date()
