"""Notes how a working tree stands, and finds what has changed since an earlier note.

Under git, a note is the head commit and the few files that differ from it. Without git, it is every file.
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from decklog._tracking import disk
from decklog._tracking.fingerprints import SPECIAL, Fingerprint, Scanner, TooManyFiles
from decklog._tracking.git import Commit, Difference, Git, GitFailed, GitRefused

MAX_FILES = 2000
"""A note has at most this many files."""

_INSTRUCTION_NAMES = ("CLAUDE.md", "AGENTS.md", "MEMORY.md", "CLAUDE.local.md")
_ALWAYS_WATCHED = (*_INSTRUCTION_NAMES, ".claude/CLAUDE.md")  # Git is often told to ignore these.
_FOLDED_NAMES = tuple(f"/{name.lower()}" for name in _INSTRUCTION_NAMES)
_MAX_COMMITS = 8
# A larger file, and any that is met after this much has been read, is compared by its size and time.
_MAX_HASHED_BYTES, _MAX_BYTES_IN_ALL = 4 * 1024 * 1024, 64 * 1024 * 1024


def _is_instruction_file(path: str) -> bool:
    folded = f"/{path.lower()}"
    return folded.endswith(_FOLDED_NAMES) or "/.claude/rules/" in folded


@dataclass(frozen=True)
class Tree:
    by_git: bool
    head: str | None
    branch: str | None
    files: dict[str, Fingerprint | None]
    """Paths are relative to the root. `None` says that there is no such file."""
    is_whole: bool = True
    """Whether every file that is not listed is as the head has it, or without git, is absent."""
    uncommitted: list[str] = field(default_factory=list)
    unlisted: int = 0
    """So many more files are uncommitted."""

    def encode(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def decode(cls, encoded: str) -> "Tree":
        fields = json.loads(encoded)
        fields["files"] = {path: found and tuple(found) for path, found in fields["files"].items()}
        return cls(**fields)

    def committed_part(self) -> "Tree":
        """This is all that another worktree shares with it."""
        return Tree(self.by_git, self.head, self.branch, {}, self.by_git)


class FileChange(NamedTuple):
    kind: str
    """This is `added`, `deleted`, `edited` or `renamed`."""
    path: str
    old_path: str | None = None

    @property
    def instructs(self) -> bool:
        return _is_instruction_file(self.path) or _is_instruction_file(self.old_path or "")


@dataclass
class Changes:
    files: list[FileChange] = field(default_factory=list)
    """Instruction files come first, and then what is no longer where it was."""
    commits: list[Commit] = field(default_factory=list)
    gained: int = 0
    lost: int = 0
    """These count the commits that the head has and did not have, and the reverse."""
    caveats: list[str] = field(default_factory=list)
    """These sentences say what is amiss, or could not be compared. They quote nothing from the repository."""


class Survey:
    """Looks at a working tree once. A file whose stamp is as in `earlier` is not read again."""

    def __init__(self, root: str, store: str, earlier: Tree | None) -> None:
        self._root = os.path.join(root, "")
        self._git = Git(root)
        self._algorithm, self._bytes_left = _algorithm_of(earlier.head if earlier else None), _MAX_BYTES_IN_ALL
        known = {self._root + path: found for path, found in (earlier.files if earlier else {}).items() if found}
        self._scanner = Scanner(known, store, recheck_ignored=False, max_files=MAX_FILES, hasher=self._hash)
        self._in_head: dict[str, str | None] = {}
        self._caveats: list[str] = []
        self.tree = self._ask_git(root, earlier) or self._walk(root)

    def changes_since(self, earlier: Tree, at: float) -> Changes:
        """Compare with an earlier note, which was taken at these seconds since 1970."""
        changes, now = Changes(caveats=list(self._caveats)), self.tree
        committed = self._read_history(earlier, at, changes) if earlier.by_git and now.by_git else None
        before, after, renamed = committed or Difference({}, {}, {})
        if earlier.is_whole and earlier.by_git == now.by_git:
            # An instruction file that git ignores is in neither, so it can be compared only with a note of it.
            unnoted = self._in_head.keys() & now.files.keys() if now.by_git else now.files
            before = {path: self._in_head.get(path) for path in unnoted} | before
        elif not self._caveats:
            changes.caveats.append("The earlier state is known only in part, so changes may be missing here.")
        before |= {path: found and found[1] for path, found in earlier.files.items()}
        for path in before:
            if path in now.files or path in earlier.files:  # What is on the disk decides.
                found = now.files[path] if path in now.files else self._look_at(path)
                after[path] = found and found[1]
        changes.files = sorted(_classify(before, after, renamed), key=_by_weight)
        return changes

    def _ask_git(self, root: str, earlier: Tree | None) -> Tree | None:
        if not os.path.exists(self._root + ".git"):
            self._caveats.append("This folder is not under git, so only its files were compared.")
            return None
        try:
            head, branch, self._in_head, conflicts = self._git.status()
        except GitFailed as failure:
            self._caveats.append(f"Commits and some files were not compared, since {failure}.")
            if earlier is None or not earlier.by_git:
                return None
            # Git may only be slow on a cold disk. Keeping the earlier commit lets the next look tell the rest.
            return replace(earlier, files={path: self._look_at(path) for path in (*_ALWAYS_WATCHED, *earlier.files)})
        if conflicts:
            self._caveats.append(f"A merge or a rebase is unfinished. Files with conflicts: {conflicts:,}.")
        self._algorithm = _algorithm_of(head)
        own = tuple(path[len(self._root) :] + "/" for path in self._scanner.store_files(root))
        paths = [path for path in self._in_head if not f"{path}/".startswith(own)]
        listed = sorted(paths, key=lambda path: (not _is_instruction_file(path), not self._in_head[path]))[:MAX_FILES]
        if unlisted := len(paths) - len(listed):
            self._caveats.append(f"There are too many uncommitted files, so {unlisted:,} were not compared.")
        files = {path: self._look_at(path) for path in (*_ALWAYS_WATCHED, *listed)}
        return Tree(True, head, branch, files, not unlisted, listed, unlisted)

    def _walk(self, root: str) -> Tree:
        files = {path: self._look_at(path) for path in _ALWAYS_WATCHED}
        try:
            self._scanner.scan([root])
        except TooManyFiles:
            self._caveats.append(f"There are over {MAX_FILES:,} files, so only instruction files were compared.")
            return Tree(False, None, None, files, is_whole=False)
        seen = {path[len(self._root) :]: found for path, found in self._scanner.seen.items() if path != root}
        return Tree(False, None, None, {**seen, **files})

    def _read_history(self, earlier: Tree, at: float, changes: Changes) -> Difference | None:
        old, new = earlier.head, self.tree.head
        if old == new:
            return None
        empty = hashlib.new(_algorithm_of(old or new), b"tree 0\0").hexdigest()
        try:
            if is_shallow := self._git.is_shallow():
                changes.caveats.append("This clone is shallow, so commits may be missing here.")
            if old and new:
                lost, changes.gained = self._git.count_commits(old, new)
                changes.lost = 0 if is_shallow else lost  # A gap in the history looks like a rewrite.
            elif new:
                changes.gained = self._git.count_all(new)
            if new:
                changes.commits = self._git.commits(_MAX_COMMITS, new, *([f"^{old}"] if old else []))
            return self._git.difference(old or empty, new or empty)
        except GitRefused:
            changes.caveats.append("Git no longer has all of the earlier commit, so committed files are not listed.")
            with suppress(GitFailed):
                since = self._git.commits(_MAX_COMMITS, f"--max-age={int(at)}", new) if new else []
                changes.commits = changes.commits or since
        except GitFailed as failure:
            changes.caveats.append(f"Committed files are not listed, since {failure}.")
        return None

    def _look_at(self, path: str) -> Fingerprint | None:
        return self._scanner.look_at(self._root + path, follow=False)

    def _hash(self, path: str, status: os.stat_result, follow: bool) -> str:
        """Hash as git does, so that a file on the disk can be compared with one in a commit."""
        if stat.S_ISLNK(status.st_mode):
            content = os.fsencode(os.readlink(path))
        elif not stat.S_ISREG(status.st_mode):
            return SPECIAL
        elif status.st_size > min(_MAX_HASHED_BYTES, self._bytes_left):
            return f"large {status.st_size} {status.st_mtime_ns}"
        else:
            content = b"".join(disk.read_chunks(path, status.st_size, follow=follow))
            self._bytes_left -= len(content)
        return hashlib.new(self._algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


def _algorithm_of(commit: str | None) -> str:
    return "sha256" if len(commit or "") == 64 else "sha1"


def _classify(
    before: dict[str, str | None], after: dict[str, str | None], renamed: dict[str, str]
) -> Iterator[FileChange]:
    """A file was renamed if git says so, or if its content has appeared under a new path."""
    deleted = {path: content for path, content in before.items() if content and not after[path]}
    by_content = {content: path for path, content in deleted.items()}
    for path, content in after.items():
        if content and before[path] is None:
            old_path = renamed.get(path) or by_content.get(content, "")
            yield FileChange("renamed", path, old_path) if deleted.pop(old_path, None) else FileChange("added", path)
        elif content and content != before[path]:
            yield FileChange("edited", path)
    yield from (FileChange("deleted", path) for path in deleted)


def _by_weight(change: FileChange) -> tuple[bool, bool, int, str]:
    return not change.instructs, change.kind in ("added", "edited"), change.path.count("/"), change.path
