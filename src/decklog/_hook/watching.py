"""Finds what has changed behind the agent's back: in the files that it has read, and in the working tree as a whole."""

import os
from dataclasses import replace
from functools import cached_property

import decklog
from decklog._storage import values
from decklog._tracking import changes, records, tracking
from decklog._tracking.fingerprints import is_within
from decklog._tracking.repository import Location
from decklog._tracking.visits import Visit
from decklog._tracking.worktrees import Survey, Tree

_LIST_LENGTH = 2500


class Watch:
    """Compares the tree with how it stood at `visit`."""

    def __init__(self, scope: decklog.Scope, location: Location, visit: Visit | None) -> None:
        self._core, self._address = scope._core, scope._address
        self._root = location.worktree
        self._visit = visit
        self._earlier = None if visit is None or visit.tree is None else Tree.decode(visit.tree)
        if visit is not None and self._earlier is not None and not visit.is_in(location):
            self._earlier = self._earlier.committed_part()
        self._survey = Survey(self._root, self._core.database.location, self._earlier)
        self._listed: set[str] = set()
        self.tree = self._survey.tree
        self.own_edits: list[str] = []
        """After `since_last_look`, these are the files that the agent itself wrote in a turn that never ended."""

    def files_read_before(self) -> str:
        """List the files that the agent has read or written, and that differ now."""
        if not self._stale:
            return ""
        text = "These files have changed since you last read or wrote them. Read them before you rely on them:\n"
        for path in self._stale:
            line = f"- {_quote(path)}{'' if os.path.exists(path) else ' (removed)'}\n"
            if len(text) + len(line) > _LIST_LENGTH:
                return f"{text}And {len(self._stale) - len(self._listed):,} more.\n"
            text += line
            self._listed.add(path)
        return text

    def since_last_look(self, title: str, *, even_if_nothing: bool = False) -> str:
        """Word the changes to the tree, apart from the edits that `files_read_before` has listed."""
        if self._visit is None or self._earlier is None:
            return ""
        found = self._survey.changes_since(self._earlier, self._visit.at / values.SECOND)
        is_same_commit = (self._earlier.head, self._earlier.branch) == (self.tree.head, self.tree.branch)
        if is_same_commit and not found.files and not even_if_nothing:
            return ""
        from decklog._hook import hand_over

        known = set(self._listed)
        if not self._visit.at_rest:  # What the agent has written since, it knows.
            tracked = self._core.database.read(lambda tx: records.read(tx, self._address))
            known |= tracked.files.keys() - set(self._stale)
        news = [each for each in found.files if each.old_path or os.path.join(self._root, each.path) not in known]
        self.own_edits = sorted({each.path for each in found.files} - {each.path for each in news})
        return hand_over.what_changed(
            title, self._earlier, self.tree, replace(found, files=news), even_if_nothing=even_if_nothing
        )

    def accept_those_named_in(self, text: str) -> None:
        """Take the files as they are now, so that later prompts and sessions do not report them again."""
        for path in self._stale:
            if _quote(path) in text and (os.path.exists(path) or not tracking.untrack(self._core, self._address, path)):
                tracking.refresh(self._core, self._address, path)

    @cached_property
    def _stale(self) -> list[str]:
        """Changes in another worktree are left for its own session."""
        found = changes.find_changes(self._core, self._address)
        return [path for path, kind in found if kind in ("added", "edited", "removed") and is_within(path, self._root)]


def _quote(path: str) -> str:
    """Quote a path as a brief's gap does."""
    from decklog._brief.layout import quote

    return quote(os.fsencode(path).decode(errors="backslashreplace"))
