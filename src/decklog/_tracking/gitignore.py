"""Decides which files of a tracked folder git would ignore."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from decklog._tracking import disk

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_BYTES = 256 * 1024  # The longest ignore files in common use are a twentieth of this.
_MAX_WILDCARDS = 5  # Matching time is exponential in a rule's wildcards. Real rules have up to four.


@dataclass(frozen=True)
class IgnoreRules:
    """Holds the folder and content of each ignore file that applies, the nearest first."""

    _files: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def inherited_by(cls, root: str) -> "IgnoreRules":
        """Collect the rules above a tracked folder, up to the top of its repository."""
        from pathlib import PurePath  # A hook that walks no folder should not wait for this import.

        ancestors = [root, *map(str, PurePath(root).parents)]
        top = next(
            (depth for depth, folder in enumerate(ancestors) if os.path.lexists(os.path.join(folder, ".git"))), None
        )
        if top is None:
            return cls()
        rules = cls()._with_file(ancestors[top], os.path.join(".git", "info", "exclude"))
        for depth in range(top, 0, -1):
            rules = rules.with_folder(ancestors[depth])
            if rules.ignores(ancestors[depth - 1], folder=True):
                return cls()  # Whoever tracks an ignored folder by name wants what is in it.
        return rules

    def with_folder(self, folder: str) -> "IgnoreRules":
        return self._with_file(folder, ".gitignore")

    def ignores(self, path: str, *, folder: bool) -> bool:
        for base, text in self._files:
            ignored = _parse(text).check_file(path[len(base) :] + ("/" if folder else "")).include
            if ignored is not None:
                return ignored
        return False

    def _with_file(self, folder: str, name: str) -> "IgnoreRules":
        path = os.path.join(folder, name)
        try:
            text = b"".join(disk.read_chunks(path, _MAX_BYTES, follow=True)) if os.path.isfile(path) else b""
        except OSError:
            return self
        return IgnoreRules(((os.path.join(folder, ""), text), *self._files)) if text else self


@lru_cache(maxsize=64)
def _parse(text: bytes) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in os.fsdecode(text).removeprefix("\ufeff").splitlines():
        if len(re.findall(r"\*+", line)) <= _MAX_WILDCARDS:
            # "a/**" is what is inside a. As written it would match "a/" too, so "!a/keep" could never apply.
            rule = re.sub(r"/\*\*\s*$", "/**/*", line)
            with suppress(ValueError, re.error):  # As in git, a malformed rule matches nothing.
                patterns += GitIgnoreSpec.from_lines([rule]).patterns
    return GitIgnoreSpec(patterns)
