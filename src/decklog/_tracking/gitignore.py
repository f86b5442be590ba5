"""Which files of a tracked folder git would ignore."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from decklog._tracking import disk

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_BYTES = 256 * 1024  # Of one file of rules. The longest in common use have a twentieth of that.
_MAX_WILDCARDS = 5  # In one rule. Matching takes time in the power of their number, and real rules have up to four.


@dataclass(frozen=True)
class Rules:
    """The files of rules that apply in one folder, the nearest first, each with the folder that it speaks from."""

    _files: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def above(cls, root: str) -> "Rules":
        """What the repository that holds a tracked folder, if one does, says from above it."""
        line = [root, *map(str, PurePath(root).parents)]
        top = next((place for place, folder in enumerate(line) if os.path.lexists(os.path.join(folder, ".git"))), None)
        if top is None:
            return cls()
        rules = cls()._adding(line[top], os.path.join(".git", "info", "exclude"))
        for place in range(top, 0, -1):
            rules = rules.entering(line[place])
            if rules.ignore(line[place - 1], folder=True):
                return cls()  # Whoever tracks an ignored folder by name wants what is in it.
        return rules

    def entering(self, folder: str) -> "Rules":
        return self._adding(folder, ".gitignore")

    def ignore(self, path: str, *, folder: bool) -> bool:
        for base, text in self._files:
            verdict = _parsed(text).check_file(path[len(base) :] + ("/" if folder else "")).include
            if verdict is not None:
                return verdict
        return False

    def _adding(self, folder: str, name: str) -> "Rules":
        path = os.path.join(folder, name)
        try:
            text = b"".join(disk.chunks(path, _MAX_BYTES, follow=True)) if os.path.isfile(path) else b""
        except OSError:
            return self
        return Rules(((os.path.join(folder, ""), text), *self._files)) if text else self


@lru_cache(maxsize=64)
def _parsed(text: bytes) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in os.fsdecode(text).removeprefix("\ufeff").splitlines():
        if len(re.findall(r"\*+", line)) <= _MAX_WILDCARDS:
            # "a/**" is what is inside a. As written it would match "a/" too, so "!a/keep" could never apply.
            rule = re.sub(r"/\*\*\s*$", "/**/*", line)
            with suppress(ValueError, re.error):  # As in git, a malformed rule matches nothing.
                patterns += GitIgnoreSpec.from_lines([rule]).patterns
    return GitIgnoreSpec(patterns)
