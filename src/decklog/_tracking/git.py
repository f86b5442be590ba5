"""Asks git about a working tree. It writes nothing, fetches nothing, and runs no program that a configuration names.

A repository that came in an archive brings its own `.git/config`, and nobody has asked for these calls.
"""

import os
import subprocess
import threading
import time
from typing import NamedTuple

_SECONDS = 4  # This is for all the calls of one `Git` together.
_MAX_OUTPUT_BYTES = 32 * 1024 * 1024
_MAX_RENAME_CANDIDATES = 200  # Finding a file that was both renamed and edited takes the square of this.
_OPTIONS = ("--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# Git's other variables, as in one of its own hooks, would point it at another repository.
_KEPT_VARIABLES = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitFailed(Exception):
    """The message is a clause that says why. It never quotes git, whose words a repository can choose."""


class GitRefused(GitFailed):
    """Git ran, and exited with an error."""


class Status(NamedTuple):
    head: str | None
    """This is `None` before the first commit."""
    branch: str | None
    uncommitted: dict[str, str | None]
    """This maps each path to its blob in the head commit, if it has one."""
    conflicts: int


class Difference(NamedTuple):
    before: dict[str, str | None]
    after: dict[str, str | None]
    """Both map each path that differs to its blob."""
    renamed: dict[str, str]
    """This maps a new path to the old one."""


class Commit(NamedTuple):
    id: str
    author: str
    subject: str


class Git:
    def __init__(self, worktree: str) -> None:
        self._worktree = worktree
        self._deadline = time.monotonic() + _SECONDS

    def status(self) -> Status:
        options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all")
        # Looking for edits inside a submodule would run git under that one's configuration.
        output = self._run(*self._without_filters(), "status", *options, "--ignore-submodules=dirty")
        head = branch = None
        conflicts = 0
        uncommitted: dict[str, str | None] = {}
        for entry in output.split("\0"):
            if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
                head = entry.split()[2]
            elif entry.startswith("# branch.head ") and not entry.endswith("(detached)"):
                branch = entry.split(" ", 2)[2]
            elif entry.startswith("1 "):
                fields = entry.split(" ", 8)
                uncommitted[fields[8]] = _blob(fields[6])
            elif entry.startswith("u "):  # In a conflict, the second stage is the head's.
                fields = entry.split(" ", 10)
                uncommitted[fields[10]] = _blob(fields[8])
                conflicts += 1
            elif entry.startswith("? "):
                uncommitted.setdefault(entry[2:].rstrip("/"), None)
        return Status(head, branch, uncommitted, conflicts)

    def difference(self, old: str, new: str) -> Difference:
        command = ("diff-tree", "-r", "-z", "--raw", "--no-ext-diff", "--no-textconv")
        try:
            output = self._run(*command, "-M", f"-l{_MAX_RENAME_CANDIDATES}", old, new, "--")
        except GitRefused:  # Finding renames reads the files, which a partial clone may lack.
            output = self._run(*command, old, new, "--")
        fields, found = iter(output.split("\0")[:-1]), Difference({}, {}, {})
        for entry in fields:
            _, _, before, after, kind = entry.split(" ")
            path = next(fields)
            found.before[path], found.after[path] = _blob(before), _blob(after)
            if kind.startswith("R"):
                found.renamed[new_path := next(fields)] = path
                found.after[path], found.before[new_path], found.after[new_path] = None, None, after
        return found

    def count_commits(self, old: str, new: str) -> tuple[int, int]:
        """Count the commits that only `old` has, and those that only `new` has."""
        lost, gained = self._run("rev-list", "--left-right", "--count", f"{old}...{new}", "--").split()
        return int(lost), int(gained)

    def count_all(self, head: str) -> int:
        return int(self._run("rev-list", "--count", head, "--"))

    def commits(self, limit: int, *selection: str) -> list[Commit]:
        """List the newest first. Unlike `git log`, this never runs a program to check a signature."""
        options = (f"--max-count={limit}", "--encoding=UTF-8", "--format=%x00%h%x00%an%x00%s%x00")
        fields = self._run("rev-list", *options, *selection, "--").split("\0")
        return [Commit(*fields[start : start + 3]) for start in range(1, len(fields) - 3, 4)]

    def is_shallow(self) -> bool:
        return self._run("rev-parse", "--is-shallow-repository").strip() == "true"

    def _without_filters(self) -> list[str]:
        """`git status` passes a file through its filter. No switch turns them all off, so each is blanked by name."""
        keys = self._run("config", "-z", "--name-only", "--list").split("\0")
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        if any("=" in name for name in filters):
            raise GitFailed("the repository has a filter that cannot be switched off")
        blanks = ("clean=", "smudge=", "process=", "required=false")
        return [word for name in filters for blank in blanks for word in ("-c", f"{name}.{blank}")]

    def _run(self, *words: str) -> str:
        try:
            process = subprocess.Popen(
                ["git", *_OPTIONS, f"--work-tree={self._worktree}", *words],
                cwd=self._worktree,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise GitFailed(
                "git is not installed" if isinstance(error, FileNotFoundError) else "git could not be started"
            ) from None
        timer = threading.Timer(self._deadline - time.monotonic(), process.kill)
        timer.start()
        with process:
            assert process.stdout is not None
            output = process.stdout.read(_MAX_OUTPUT_BYTES)
        timer.cancel()
        if len(output) == _MAX_OUTPUT_BYTES:
            raise GitFailed("there are too many changes")
        if process.returncode and time.monotonic() >= self._deadline:
            raise GitFailed("git took too long")
        if process.returncode:
            raise GitRefused("git could not read the repository")
        return os.fsdecode(output)

    def _environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in _KEPT_VARIABLES}
        return kept | {
            "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path())) or os.devnull,  # "." is the repository.
            "GIT_CEILING_DIRECTORIES": os.path.dirname(self._worktree),
            # A partial clone would fetch a missing object, by a command of its choice. Older gits know only the second.
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_ALLOW_PROTOCOL": "",
        }


def _blob(object_id: str) -> str | None:
    return object_id if object_id.strip("0") else None
