"""Fingerprints files and folders. A scan may read much of the disk, so it must never run inside a transaction."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

from decklog._storage import values
from decklog._tracking import disk
from decklog._tracking.gitignore import IgnoreRules
from decklog.errors import InvalidInput

MAX_FILES = 200_000
MAX_HASHED_BYTES = 256 * 1024 * 1024
"""This takes about a second to read. A larger file is compared by its stamp, so touching it changes it."""

# These stand in for a hash.
FOLDER, SPECIAL, UNREADABLE = "folder", "special", "unreadable"

# File times come from a coarse clock, so a file this new can be edited again without its stamp changing.
_TICK_NS = 50_000_000
_WHOLE_SECOND_TICK_NS = 3_000_000_000  # FAT keeps times to two seconds.
_MAX_PATH_BYTES = 4096
_STORE_SUFFIXES = ("", "-wal", "-shm", "-journal", "-locks")

AnyPath: TypeAlias = str | os.PathLike[str]
Fingerprint: TypeAlias = tuple[str, str]
"""This pairs a stamp, which any write changes, with a content hash. An unreliable stamp is blank."""


class TooManyFiles(Exception):
    def __init__(self, root: str) -> None:
        self.root = root


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def absolute_path(path: AnyPath) -> str:
    """The next run may have another working directory. Links are kept, so that pointing one elsewhere is noticed."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    if isinstance(given, str):
        values.check_text(given.encode(errors="replace").decode(), "path", limit=_MAX_PATH_BYTES)
        with suppress(UnicodeEncodeError, FileNotFoundError):
            return os.fsdecode(os.fsencode(os.path.abspath(os.path.expanduser(given))))
    raise InvalidInput(f"{values.excerpt(repr(given))} does not name a file or folder. Pass a full path, as text.")


class Scanner:
    """Collects fingerprints in `seen`. A file whose stamp matches `known` is not read again."""

    def __init__(
        self,
        known: Mapping[str, Fingerprint],
        store: str,
        *,
        recheck_ignored: bool,
        max_files: int | None = None,
        hasher: Callable[[str, os.stat_result, bool], str] | None = None,
    ) -> None:
        """The `store` file is skipped. Unchanged files are matched against .gitignore only with `recheck_ignored`."""
        self.seen: dict[str, Fingerprint] = {}
        self._known = known
        self._store = store
        self._recheck_ignored = recheck_ignored
        self._max_files = max_files or MAX_FILES
        self._hasher = hasher or _hash_content
        self._started_at = time.time_ns()

    def scan(self, roots: Iterable[str], under: str | None = None) -> None:
        """Fingerprint the tracked paths, or only their part at or below `under`."""
        for root in sorted(roots):  # A path tracked by name sorts after its folder, so its result wins.
            if under is None or is_within(root, under):
                self._scan_root(root, None)
            elif is_within(under, root):
                self._scan_root(root, under)

    def look_at(self, path: str, *, follow: bool) -> Fingerprint | None:
        """Fingerprint one path without entering it, or return `None` if nothing is there."""
        try:
            return self._fingerprint(path, os.stat(path, follow_symlinks=follow), follow=follow)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return "", UNREADABLE

    def _scan_root(self, root: str, under: str | None) -> None:
        """A link is followed only if it is itself a tracked path."""
        try:
            status = os.stat(root)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            self.seen[root] = ("", UNREADABLE)
            return
        if stat.S_ISDIR(status.st_mode):
            if under is None:
                self.seen[root] = ("", FOLDER)
            self._walk(root, under)
        elif under is None:
            self.seen[root] = self._fingerprint(root, status, follow=True)

    def _walk(self, root: str, under: str | None) -> None:
        store_files, limit = self.store_files(root), len(self.seen) + self._max_files
        folders = [(root, IgnoreRules.inherited_by(root))]
        while folders:
            folder, rules = folders.pop()
            try:
                with os.scandir(folder) as listing:
                    rules = rules.with_folder(folder)
                    for entry in listing:
                        path = entry.path
                        if entry.name == ".git" or path in store_files:
                            continue
                        if under is not None and not (is_within(path, under) or is_within(under, path)):
                            continue
                        if not entry.is_dir(follow_symlinks=False):
                            self._scan_file(entry, rules)
                        elif not rules.ignores(path, folder=True):
                            folders.append((path, rules))
                        if len(self.seen) + len(folders) > limit:
                            raise TooManyFiles(root)
            except (FileNotFoundError, NotADirectoryError):
                continue  # The folder was removed during the scan.
            except OSError:
                self.seen[folder] = ("", UNREADABLE)

    def _scan_file(self, entry: os.DirEntry[str], rules: IgnoreRules) -> None:
        path = entry.path
        known = self._known.get(path)
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            return
        # Matching ignore rules is the slowest part, so unchanged files skip it.
        if known is not None and not self._recheck_ignored and known[0] == _stamp(status):
            self.seen[path] = known
        elif not rules.ignores(path, folder=False):
            self.seen[path] = self._fingerprint(path, status, follow=False)

    def _fingerprint(self, path: str, status: os.stat_result, *, follow: bool) -> Fingerprint:
        stamp, known = _stamp(status), self._known.get(path)
        if known is not None and known[0] == stamp:
            return known
        try:
            content = self._hasher(path, status, follow)
        except OSError:
            return "", UNREADABLE
        tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _WHOLE_SECOND_TICK_NS
        # An empty file may be one of those under /proc, whose content changes while its stamp does not.
        is_reliable = status.st_ctime_ns < self._started_at - tick and (status.st_size > 0 or not follow)
        return (stamp if is_reliable else ""), content

    def store_files(self, root: str) -> set[str]:
        """Return the paths of the store's files, as reached from this root."""
        real = os.path.realpath(root)
        if not is_within(self._store, real):
            return set()
        return {os.path.join(root, os.path.relpath(self._store, real)) + suffix for suffix in _STORE_SUFFIXES}


def _stamp(status: os.stat_result) -> str:
    # No program can set the ctime back, as it can the mtime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _hash_content(path: str, status: os.stat_result, follow: bool) -> str:
    if stat.S_ISLNK(status.st_mode):
        return f"link {hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()[:32]}"
    if not stat.S_ISREG(status.st_mode):
        return SPECIAL
    if status.st_size > MAX_HASHED_BYTES:
        return f"large {_stamp(status)}"
    hashed = hashlib.sha256()
    for chunk in disk.read_chunks(path, MAX_HASHED_BYTES, follow=follow):
        hashed.update(chunk)
    return hashed.hexdigest()[:32]
