"""Finds what can be imported among the files, folders and zips that the user named."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from decklog._importing.sources import archives, claude_ai, detection, files, notes
from decklog._importing.sources.files import File
from decklog._importing.sources.notes import Note
from decklog._importing.sources.records import MalformedInput
from decklog.errors import InvalidInput

# Content decides what is read. These names only decide whether a file that is passed over deserves a word.
_MAIN_FILE = re.compile(r"(conversations|memories|memory|mem0)([-_ (][^/]*)?\.(jsonl?|zip)", re.IGNORECASE)
_SIDE_FILE = re.compile(
    r"(^|/)((users?|user_settings|login_history|projects|message_feedback|model_comparisons|\w+_conversations|ads|sora"
    r"|group_chats|export_manifest|library_files|conversation_asset_file_names|sessions-index)\.json|(chat|report)\.html"
    r"|(light_metadata|projects|frames|design_chats)-\d+[^/]*|projects/[^/]+\.json|file[-_][^/]+)$",
    re.IGNORECASE,
)
_MAX_LISTED = 5


@dataclass
class Selection:
    exports: list[File] = field(default_factory=list)
    own_exports: list[Path] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    note_folders: list[Path] = field(default_factory=list)
    """A note that has gone from one of these folders was deleted on purpose, since others were read there."""
    others: list[str] = field(default_factory=list)
    """These are the names of the files that are passed over."""
    warnings: list[str] = field(default_factory=list)


def select(paths: Sequence[Path], stack: ExitStack) -> Selection:
    """The files can be read until the stack is closed. If nothing can be imported, it raises `InvalidInput`."""
    return _Selector(stack).select(paths)


class _Selector:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._found = Selection()
        self._problems: list[str] = []
        """A zip or a note inside a folder may be no concern of the user's, so one that is unreadable stops nothing."""
        self._listed_zips: list[str] = []
        self._has_empty_export = False

    def select(self, paths: Sequence[Path]) -> Selection:
        found, barren = self._found, []
        for path in (distinct := list({path.absolute(): path for path in paths}.values())):
            usable, problems, others = self._count_usable(), len(self._problems), len(found.others)
            self._add_path(path, alone=len(distinct) == 1)
            if self._count_usable() == usable:
                if self._problems[problems:]:
                    raise InvalidInput(self._problems[problems])
                passed_over = found.others[others:]
                is_container = path.is_dir() or path.suffix.lower() == ".zip"
                if is_container and not any(map(_SIDE_FILE.search, [str(path), *passed_over])):
                    barren.append(str(path))
        missing = self._describe_missing_zips()
        if not self._count_usable() and not self._has_empty_export:
            names = _list([str(path) for path in distinct])
            cause = f"no file in {'it' if len(distinct) == 1 else 'them'} has a known shape"
            raise InvalidInput(f"Cannot import {names}: {cause}. {missing or detection.SUPPORTED_FORMATS}")
        if barren:
            found.warnings.append(f"No conversations or memories were found in {_list(barren)}.")
        found.warnings += [missing] if missing else []
        found.warnings += self._problems[:_MAX_LISTED]
        if len(self._problems) > _MAX_LISTED:
            found.warnings.append(f"{len(self._problems) - _MAX_LISTED:,} more files were left out for such causes.")
        found.exports = detection.in_reading_order(found.exports)
        return found

    def _count_usable(self) -> int:
        return len(self._found.exports) + len(self._found.own_exports) + len(self._found.notes)

    def _add_path(self, path: Path, *, alone: bool) -> None:
        listed = files.list_path(path)
        if path.is_dir():
            self._add_folder(path, listed)
        elif archives.is_zip(file := listed[0]):
            self._add_zip(file, archives.Unpacker(file), 0)
        elif "decklog" in (first := detection.first_record(file)):
            self._found.own_exports.append(path)
        elif zips := claude_ai.listed_zips(first):
            self._listed_zips += zips
            self._found.others.append(file.name)
            for part in (path.with_name(name) for name in dict.fromkeys(zips) if alone):
                if part.is_file():
                    self._add_path(part, alone=False)
        elif notes.is_markdown(path) and detection.why_unknown(file, strict=False):
            self._add_note(file, path.parent)
        elif (cause := detection.why_unknown(file, strict=True)) is None:
            self._found.exports.append(file)
        elif cause == detection.NO_RECORDS:
            self._has_empty_export = True
        elif _SIDE_FILE.search(file.name) and not alone:
            self._found.others.append(file.name)
        else:
            raise InvalidInput(f"Cannot import {file.name}: {cause}. {detection.SUPPORTED_FORMATS}")

    def _add_folder(self, folder: Path, listed: list[File]) -> None:
        found, candidates = self._found, []
        exports, earlier_notes = len(found.exports), len(found.notes)
        for file in listed:
            if notes.is_note(Path(file.name), folder):
                candidates.append(file)
            else:
                self._add_inner_file(file, None, 0)
        # Deep inside a folder of exports or logs, a note is an upload, or belongs to one project among many.
        depths = (len(Path(file.name).relative_to(folder).parts) for file in candidates)
        if len(found.exports) > exports and min(depths, default=0) > 2:
            found.others += [file.name for file in candidates]
            return
        for file in candidates:
            self._add_note(file, folder)
        if any(note.items for note in found.notes[earlier_notes:]):
            found.note_folders.append(folder.resolve())

    def _add_note(self, file: File, folder: Path) -> None:
        try:
            self._found.notes.append(notes.read(file, folder))
        except MalformedInput as error:
            self._problems.append(f"Cannot import {file.name}: {error}. What came from it before stays as it is.")

    def _add_zip(self, file: File, unpacker: archives.Unpacker, depth: int) -> None:
        exports = len(self._found.exports)
        with ExitStack() as stack:
            try:
                members = unpacker.members(file, depth, stack)
            except InvalidInput as error:
                self._problems.append(str(error))
                return
            for member in members:
                self._add_inner_file(member, unpacker, depth + 1)
            if len(self._found.exports) > exports:  # Otherwise it is closed at once, which frees its copy.
                self._stack.enter_context(stack.pop_all())

    def _add_inner_file(self, file: File, unpacker: archives.Unpacker | None, depth: int) -> None:
        name = PurePath(file.name)
        # Documents and packages are zips too, and have suffixes of their own.
        if name.suffix.lower() in ("", ".zip") and archives.is_zip(file):
            self._add_zip(file, unpacker or archives.Unpacker(file), depth)
        elif (cause := detection.why_unknown(file, strict=False)) is None:
            self._found.exports.append(file)
        else:
            self._found.others.append(file.name)
            first = detection.first_record(file) if name.suffix.lower() in (".json", ".jsonl") else {}
            self._listed_zips += claude_ai.listed_zips(first) or []
            if isinstance(first.get("decklog"), int):
                self._problems.append(f"{file.name} is decklog's own export, which is imported only when it is named.")
            elif _MAIN_FILE.fullmatch(name.name) and cause != detection.NO_RECORDS:
                self._problems.append(f"Cannot import {file.name}: {cause}. {detection.SUPPORTED_FORMATS}")

    def _describe_missing_zips(self) -> str | None:
        """A browser may have renamed a zip or unpacked it, so it is enough that its name or its file is there."""
        seen = "\n".join([*self._found.others, *(file.name for file in self._found.exports)]).lower()
        missing = []
        for name in dict.fromkeys(filter(_MAIN_FILE.fullmatch, self._listed_zips)):
            stem = name.lower().removesuffix(".zip")
            unpacked = re.escape(stem.removesuffix("-000"))
            if stem not in seen and not re.search(rf"(?m)(^|/){unpacked}(\.json$|/)", seen):
                missing.append(name)
        if not missing:
            return None
        return (
            f"Claude.ai's manifest lists zips that are missing: {_list(missing)}. Download them from the links in "
            "the manifest, and import them."
        )


def _list(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
