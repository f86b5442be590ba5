"""Finds the gaps in a brief, and words what an agent can do about each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decklog._core import Core
from decklog._memory import conflicts
from decklog._memory.memories import STANDING_KINDS, Memory
from decklog._runs import unfinished
from decklog._runs.records import RunRow
from decklog._runs.unfinished import OpenEffect, OpenRun
from decklog._storage import Address, Transaction
from decklog._tracking import changes, fingerprints

if TYPE_CHECKING:
    from decklog._search.health import Problem

_FILE_GAPS = {
    "too_large": (
        "degraded",
        "It has over {:,} files, so it was not checked. Ignore some in .gitignore, or untrack it.",
    ),
    "unreadable": ("missing", "Cannot be read. Mend its permissions or link, or untrack it."),
    "absent": ("missing", "Nothing is at this path. Create and track it, or untrack it."),
    "removed": ("changed", "Removed since you looked. Allow for that, then track it again."),
    "added": ("changed", "Added since you looked. Read it, then track it again."),
    "edited": ("changed", "Edited since you looked. Read it, then track it again."),
}


@dataclass(frozen=True)
class Gap:
    """Something that is known to be wrong with a brief's picture.

    Its `kind` is one of these:

    - `missing`: a key in `needs` is not state, a trusted memory or a note of this run, or a tracked path cannot be
      read.
    - `stale`: state in `needs` has expired or was invalidated.
    - `changed`: a tracked file was edited, added or removed, or a memory in this brief is tied to a file that changed.
    - `interrupted`: a run's last holder vanished. This lasts until that run ends or is cancelled. Other runs also stop
      hearing of it once it is resumed, or once a run that began after the loss succeeds.
    - `unknown_effect`: an effect may or may not have happened.
    - `unfinished`: an effect outside this run has failed, or is planned, approved or accepted while nobody holds its
      run.
    - `conflict`: an untrusted memory contests a key's value, until it is accepted or retired.
    - `omitted`: a standing rule, an open promise or a needed item did not fit the budget.
    - `degraded`: the embedder fails, an index is damaged or out of date, or a tracked folder is too large to check.
    """

    kind: str
    about: str
    """This is a key, a path, or the id of a memory that has no key."""
    fix: str
    """This tells the agent what to do, and never contains a command."""
    command: str | None = None
    """An operator can settle the gap with this command, if there is one. Do not show it to a model."""


def missing(key: str) -> Gap:
    return Gap("missing", key, "Find it out, then set it as state or remember it under this key.")


def stale(key: str) -> Gap:
    return Gap("stale", key, "Observe it again before relying on it.")


def omitted(key: str) -> Gap:
    return Gap("omitted", key, "Ask for a larger budget, or read it from memory or state.")


def degraded(problem: "Problem") -> Gap:
    remedy = "mend" if problem.command is None else "reindex"
    fix = f"{problem.problem} Tell the user, since only an operator can {remedy} it."
    return Gap("degraded", problem.about, fix, problem.command)


def in_effects(effects: list[OpenEffect], run: str | None) -> Iterator[Gap]:
    """What `run` itself has planned or failed at is its current work, and no gap."""
    for effect in effects:
        if effect.state == "unknown":
            again = "Call it again under the same key to recover it, or have" if effect.stored.can_recover else "Have"
            fix = f"It may have happened, so never redo it under another key. {again} a person check."
            yield Gap("unknown_effect", effect.key, fix, _command(effect))
    for effect in effects:
        if effect.is_unattended and (run is None or effect.stored.run != run):
            who = "It was left" if effect.stored.run is None else f"Run {effect.stored.run!r} left it"
            yield Gap("unfinished", effect.key, f"{who} {effect.state}. {_how_to_finish(effect)}", _command(effect))


def in_runs(tx: Transaction, run: RunRow | None, others: list[OpenRun]) -> Iterator[Gap]:
    if run is not None and unfinished.was_interrupted(tx, run):
        fix = "The last holder of this run vanished. Check any work that it did not record, then finish the run."
        yield Gap("interrupted", run.key, fix)
    for other in reversed(others):
        if other.state == "interrupted":
            fix = "The holder of that run vanished. Resume or cancel it, or see that this run covers its work."
            yield Gap("interrupted", other.key, fix, unfinished.command(other.scope, other.key, other.remedies[0]))


def in_memory(tx: Transaction, scope: Address) -> Iterator[Gap]:
    for conflict in conflicts.list_conflicts(tx, scope):
        where = "" if conflict.owner == scope else " in the agent-wide scope"
        verbs = "The value is locked, so retire" if conflict.locked else "Check which is right, then accept or retire"
        fix = f"An untrusted source says otherwise. {verbs} memory {conflict.memory_id}{where}."
        yield Gap("conflict", conflict.key, fix)


def in_ties(shown: Iterable[Memory]) -> Iterator[Gap]:
    for memory in shown:
        for path in memory.changed:
            what = "Removed" if path in memory.gone else "Edited"
            how = "Check it, then say it again, replace or retire it."
            if memory.locked or memory.kind in STANDING_KINDS:
                how = "It holds until the user says it again, replaces or retires it, so ask if it no longer fits."
            yield Gap("changed", path, f"{what} since memory {memory.id} was saved. {how}")


def changed_files(core: Core, scope: Address) -> list[Gap]:
    """Report the tracked files that have changed. This reads the disk, so call it outside any transaction."""
    found = []
    for path, change in changes.find_changes(core, scope):
        kind, fix = _FILE_GAPS[change]
        found.append(Gap(kind, os.fsencode(path).decode(errors="backslashreplace"), fix.format(fingerprints.MAX_FILES)))
    return found


def _how_to_finish(effect: OpenEffect) -> str:
    if effect.lacks_probe:
        return "Do not begin it again. A person must say how it ended."
    how = "Call it again to learn how it ended" if effect.state == "accepted" else "Carry it out or drop it"
    return f"{how}, under the same key."


def _command(effect: OpenEffect) -> str:
    return unfinished.command(effect.stored.scope, effect.key, effect.remedies[0])
