"""Which repository a folder belongs to. It reads git's files, since starting git would cost more than the hook."""

import os
from typing import NamedTuple


class Place(NamedTuple):
    top: str
    """The top of the working tree, or else the working folder."""
    repository: str
    """The same, except that all worktrees of a repository give its main one."""


def of(folder: str) -> Place:
    start = here = os.path.realpath(folder)
    while not os.path.exists(os.path.join(here, ".git")):
        if (above := os.path.dirname(here)) == here:
            return _outside_git(start)
        here = above
    return Place(here, _main_worktree(here) or here)


def _outside_git(folder: str) -> Place:
    """The working folder moves when the agent runs `cd`, so the one that the session began in is preferred."""
    project = os.environ.get("CLAUDE_PROJECT_DIR")
    if project and os.path.commonpath([folder, project := os.path.realpath(project)]) == project:
        return Place(project, project)
    return Place(folder, folder)


def _main_worktree(top: str) -> str | None:
    try:
        own = os.path.join(top, _first_line(os.path.join(top, ".git")).removeprefix("gitdir: "))
        common = os.path.realpath(os.path.join(own, _first_line(os.path.join(own, "commondir"))))
    except (OSError, ValueError):  # It is the main one, or a submodule.
        return None
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        raise FileNotFoundError(path)
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(4096)).strip()
