"""Ties a memory to files as they are now, and tells which of them have changed or gone since.

A tie names a file by its place in the repository, so it is checked in whichever worktree the reader is in.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from decklog._storage import values
from decklog._tracking import repository
from decklog._tracking.fingerprints import Fingerprint, Scanner, absolute_path, is_within
from decklog._tracking.repository import Location
from decklog.errors import InvalidInput

_MAX_GIVEN, _MAX_NAMED, _MAX_WORDS_TRIED = 50, 10, 100
_GONE: Fingerprint = ("", "gone")
# A plain word such as "build" may be a script's name by chance, so only what is written like a file's name counts.
_WORD = re.compile(r"`([^`\n]{1,300})`|([\w.@+~/-]+)")
_LIKE_A_FILE = re.compile(r"[./]\w|\b[A-Z][a-z]*file$")


class Tie(NamedTuple):
    """It is stored as a JSON list of these fields, in this order."""

    repository: str
    worktree: str
    """Both are blank for a file outside git, whose `place` is then its full path."""
    place: str
    stamp: str
    content: str

    @property
    def name(self) -> str:
        return os.fsencode(self.place).decode(errors="backslashreplace")


def to_paths(given: object) -> list[Tie]:
    """Tie to these files, which must exist."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(paths, bytes) or not isinstance(paths, Iterable):
        raise InvalidInput(f"`paths` must be a list of files, not {type(given).__name__}. Write paths=[...].")
    if len(paths := list(islice(paths, _MAX_GIVEN + 1))) > _MAX_GIVEN:
        raise InvalidInput(f"`paths` names more than {_MAX_GIVEN} files. Name those that the memory depends on.")
    found = []
    for path in paths:
        if (file := _find_file(absolute_path(path), os.fspath(path), _here())) is None:
            raise InvalidInput(
                f"{values.excerpt(repr(os.fspath(path)))} is not a file, so nothing was stored. A memory can be tied "
                "only to files that exist, and not to a folder."
            )
        found.append(file)
    return [_tie(file) for file in dict.fromkeys(found)]


def to_files_named_in(text: str, folder: str | None = None) -> list[Tie]:
    """Tie to the files that the text names in the repository of the folder, or the working one, if it has one."""
    words = list(islice(dict.fromkeys(_words_like_files(text)), _MAX_WORDS_TRIED))
    if not words or (here := _here() if folder is None else repository.find(folder)) is None:
        return []
    found = (_find_file(os.path.abspath(os.path.join(folder or "", word)), word, here) for word in words)
    inside = (file for file in dict.fromkeys(found) if file and is_within(file, here.worktree))
    return [_tie(file) for file in islice((file for file in inside if ".git" not in file.split(os.sep)), _MAX_NAMED)]


def differing(stored: Iterable[Sequence[str]]) -> Iterator[tuple[str, bool]]:
    """Yield the name of each file that is no longer as it was, and whether it is gone."""
    here = _here()
    for tie in map(Tie._make, stored):
        if (now := _look_again(tie, here))[1] != tie.content:
            yield tie.name, now == _GONE


def renewed(stored: Iterable[Sequence[str]], added: Iterable[Sequence[str]] = ()) -> list[Sequence[str]]:
    """Accept the files as they are now, and add these ties."""
    here = _here()
    earlier = (Tie(*tie[:3], *_look_again(tie, here)) for tie in map(Tie._make, stored))
    by_file: dict[tuple[str, str], Sequence[str]] = {
        (tie.repository, tie.place): tie for tie in (*earlier, *map(Tie._make, added))
    }
    return [*by_file.values()][-_MAX_GIVEN:]


def _words_like_files(text: str) -> Iterator[str]:
    for quoted, word in _WORD.findall(text):
        if quoted:
            yield from (quoted, *_words_like_files(quoted))
        elif _LIKE_A_FILE.search(word := word.rstrip(".-")):
            yield word


def _here() -> Location | None:
    with suppress(FileNotFoundError):  # The working folder may have been removed.
        return repository.find(os.getcwd())
    return None


def _find_file(path: str, given: str, here: Location | None) -> str | None:
    """A relative path starts at the working folder, or else at the root of its repository."""
    for each in (path, *([os.path.join(here.worktree, given)] if here else [])):
        if os.path.isfile(each):
            return os.path.join(os.path.realpath(os.path.dirname(each)), os.path.basename(each))
    return None


def _tie(file: str) -> Tie:
    if (found := repository.find(os.path.dirname(file))) is None:
        return Tie("", "", file, *_look_at(file, _GONE))
    return Tie(found.repository, found.worktree, os.path.relpath(file, found.worktree), *_look_at(file, _GONE))


def _look_again(tie: Tie, here: Location | None) -> Fingerprint:
    """If the repository is no longer where it was, the reader is taken to be in it, moved or cloned."""
    if not tie.repository or (here is not None and here.repository == tie.repository):
        root = here.worktree if here else ""
    else:
        root = next(filter(os.path.isdir, (tie.worktree, tie.repository)), here.worktree if here else tie.worktree)
    return _look_at(os.path.join(root, tie.place), (tie.stamp, tie.content))


def _look_at(file: str, known: Fingerprint) -> Fingerprint:
    return Scanner({file: known}, "", recheck_ignored=False).look_at(file, follow=True) or _GONE
