"""`Run` and `scope.runs`, with the methods that need the brief or tracking. The rest are in `decklog._runs`."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from decklog._runs.attempt import BaseRun
from decklog._runs.handle import BaseRuns
from decklog._storage import Listing, values
from decklog._storage.locks import cached_property

if TYPE_CHECKING:  # The brief is loaded on first use, so that a job which only acts does not pay for it.
    from decklog._brief.brief import Brief
    from decklog._brief.past_briefs import PastBrief
    from decklog._memory.memories import Memory
    from decklog._store.scope import Scope


class Run(BaseRun):
    """One attempt at a run. It works until its block ends, and only in the process that entered it."""

    _is_under_worker = False

    @cached_property
    def scope(self) -> "Scope":
        """The scope that the run is in. Under a worker, its effects belong to this run, from any thread."""
        from decklog._store.scope import Scope

        return Scope(self._core, self._address, self if self._is_under_worker else None)

    def brief(self, task: str, *, budget: int = 2000, needs: Iterable[str] = ()) -> "Brief":
        """What the agent should know for `task`, within `budget` tokens, and what is wrong with that picture.

        `needs` names the state and memory keys that the task depends on. The brief is kept, for `runs.briefs`.

        The task may have 1 MiB, and is not kept. `needs` may name 1,000 keys. `Brief` says what the text holds.
        """
        return self._make_brief(task, budget, needs)[0]

    def _make_brief(self, task: str, budget: int, needs: Iterable[str]) -> "tuple[Brief, list[Memory]]":
        """Also return the memories that the brief shows."""
        from decklog._brief import brief, past_briefs

        self._run_ticket()
        made, shown = brief.make(self._core, self._address, task, budget=budget, needs=needs, run=self.key)
        self._as_holder(lambda tx, run: past_briefs.record(tx, run, made, shown), synced=False)
        return made, shown

    def _warn_if_too_long(self, kind: str, text: str, key: str | None) -> None:
        from decklog._brief import fit

        fit.warn_if_too_long(kind, text, key)

    def track(self, path: str | os.PathLike[str]) -> None:
        """Note a file or folder as the agent sees it now. Every later brief in this scope reports what has changed.

        Call it again after the agent's own edits, and once it has looked at a change.

        Content decides, so a file that was only touched is no change, unless it has over 256 MiB. Only hashes are
        stored. Paths are absolute, so every machine that works in the scope needs them. A scope may track 10,000 paths,
        and a folder may have 200,000 files.

        A folder is read by its `.gitignore` files, those above it in the repository, and `.git/info/exclude`, but not
        by the user's global rules. Only the first 256 KiB of such a file count, and a rule with more than five
        wildcards ignores nothing. Pipes and devices are never read. `.git` and the store's own files are left out, and
        a link is compared by where it points. A path that is tracked by name is followed if it is a link, and is
        watched even if git ignores it.
        """
        from decklog._tracking import tracking

        self._run_ticket()
        tracking.track(self._core, self._address, path, self._check_held)

    def untrack(self, path: str | os.PathLike[str]) -> bool:
        """Stop tracking a path that was given to `track`, and return whether it was tracked."""
        from decklog._tracking import tracking

        self._run_ticket()
        return tracking.untrack(self._core, self._address, path, self._check_held)


class Runs(BaseRuns[Run]):
    """The runs of one scope."""

    _run_class = Run

    def briefs(self, key: str) -> "Listing[PastBrief]":
        """What the run was told by `run.brief`, and which gaps it had: its first brief and its latest, oldest first.

        The first and the latest 19 are kept, each with up to 200 gaps. `scope.brief` keeps nothing.
        """
        from decklog._brief import past_briefs

        values.check_name(key, "run's key")
        return self._core.database.read(lambda tx: past_briefs.list_briefs(tx, self._scope, key))
