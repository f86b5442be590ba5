"""Finds a folder's repository. It reads git's files, since starting git would be slow."""

import os
from typing import NamedTuple


class Location(NamedTuple):
    worktree: str
    """The root of the working tree, or the folder itself outside git."""
    repository: str
    """The main worktree, which all worktrees of a repository share."""


def locate(folder: str) -> Location:
    start = current = os.path.realpath(folder)
    while not os.path.exists(os.path.join(current, ".git")):
        if (parent := os.path.dirname(current)) == current:
            return _outside_git(start)
        current = parent
    return Location(current, _main_worktree(current) or current)


def _outside_git(folder: str) -> Location:
    """Prefer the folder that the session began in, since the agent may have run `cd`."""
    project = os.environ.get("CLAUDE_PROJECT_DIR")
    if project and os.path.commonpath([folder, project := os.path.realpath(project)]) == project:
        return Location(project, project)
    return Location(folder, folder)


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
