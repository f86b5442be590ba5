"""Real git repositories, whatever the user's own configuration of git."""

import os
import subprocess
from pathlib import Path

_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Repository:
    def __init__(self, root: Path, *options: str) -> None:
        self.root = root.resolve()
        self.root.mkdir(exist_ok=True)
        if not (self.root / ".git").is_file():
            self.git("init", "--initial-branch=main", *options)

    def git(self, *words: object) -> str:
        command = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com", *map(str, words)]
        return subprocess.check_output(command, cwd=self.root, env=_ENVIRONMENT, text=True, stderr=subprocess.PIPE)

    def write(self, files: dict[str, str | None]) -> None:
        """`None` removes a file."""
        for name, text in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)

    def commit(self, message: str, files: dict[str, str | None] | None = None) -> None:
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def worktree(self, branch: str) -> "Repository":
        self.git("worktree", "add", "-b", branch, self.root.parent / branch)
        return Repository(self.root.parent / branch)
