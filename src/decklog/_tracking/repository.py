"""Finds a folder's repository. It reads git's files, since starting git would be slow."""

import os
from typing import NamedTuple


class Location(NamedTuple):
    worktree: str
    """The root of the working tree."""
    repository: str
    """The main worktree, which all worktrees of a repository share."""


def find(folder: str) -> Location | None:
    """Return `None` outside git."""
    current = os.path.realpath(folder)
    while not os.path.exists(os.path.join(current, ".git")):
        if (parent := os.path.dirname(current)) == current:
            return None
        current = parent
    return Location(current, _main_worktree(current) or current)


def _main_worktree(worktree: str) -> str | None:
    try:
        git_dir = os.path.join(worktree, _first_line(os.path.join(worktree, ".git")).removeprefix("gitdir: "))
        common = os.path.realpath(os.path.join(git_dir, _first_line(os.path.join(git_dir, "commondir"))))
    except (OSError, ValueError):  # It is the main one, or a submodule.
        return None
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        raise FileNotFoundError(path)
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(4096)).strip()
