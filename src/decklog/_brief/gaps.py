"""Gaps: what is known to be wrong with the picture that a brief gives, each with what an agent can do about it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decklog._core import Core
from decklog._memory import conflicts
from decklog._runs import unfinished
from decklog._runs.records import RunRow
from decklog._runs.unfinished import OpenEffect, OpenRun
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address
from decklog._tracking import fingerprints, tracked
from decklog._tracking.fingerprints import Fingerprint, Survey, TooManyFiles
from decklog._tracking.tracked import Tracked
from decklog.errors import StoreUnavailable

if TYPE_CHECKING:
    from decklog._search.health import Problem


@dataclass(frozen=True)
class Gap:
    """Something that is known to be wrong with a brief's picture."""

    kind: str
    about: str
    """The key or the path. For a memory that has no key, its id."""
    fix: str
    """What the agent can do about it. It holds no command."""
    command: str | None = None
    """The command line with which an operator can settle it, if there is one. Do not show it to a model."""


def missing(key: str) -> Gap:
    return Gap("missing", key, "Find it out, then set it as state or remember it under this key.")


def stale(key: str) -> Gap:
    return Gap("stale", key, "Observe it again before relying on it.")


def omitted(key: str) -> Gap:
    return Gap("omitted", key, "Ask for a larger budget, or read it from memory or state.")


def degraded(trouble: "Problem") -> Gap:
    remedy = "mend" if trouble.command is None else "reindex"
    fix = f"{trouble.problem} Tell the user, since only an operator can {remedy} it."
    return Gap("degraded", trouble.about, fix, trouble.command)


def too_many_files(root: str) -> Gap:
    fix = (
        f"It has over {fingerprints.MAX_FILES:,} files, so it was not checked. "
        "Ignore some in .gitignore, or untrack it."
    )
    return Gap("degraded", _printable(root), fix)


def of_effects(open_: list[OpenEffect], run: str | None) -> Iterator[Gap]:
    """What `run` itself has planned or failed at is no gap to it, but the work in hand."""
    for effect in open_:
        if effect.state == "unknown":
            again = "Call it again under the same key to recover it, or have" if effect.stored.can_recover else "Have"
            fix = f"It may have happened, so never redo it under another key. {again} a person check."
            yield Gap("unknown_effect", effect.key, fix, _command(effect))
    for effect in open_:
        if effect.is_left and (run is None or effect.stored.run != run):
            who = "It was left" if effect.stored.run is None else f"Run {effect.stored.run!r} left it"
            yield Gap("unfinished", effect.key, f"{who} {effect.state}. {_how_to_finish(effect)}", _command(effect))


def of_runs(tx: Transaction, run: RunRow | None, others: list[OpenRun]) -> Iterator[Gap]:
    if run is not None and unfinished.was_interrupted(tx, run):
        fix = "The last holder of this run vanished. Check any work that it did not record, then finish the run."
        yield Gap("interrupted", run.key, fix)
    for other in reversed(others):
        if other.state == "interrupted":
            fix = "The holder of that run vanished. Resume or cancel it, or see that this run covers its work."
            yield Gap("interrupted", other.key, fix, unfinished.command(other.scope, other.key, other.remedies[0]))


def of_memory(tx: Transaction, scope: Address) -> Iterator[Gap]:
    for conflict in conflicts.seen_from(tx, scope):
        where = "" if conflict.owner == scope else " in the agent-wide scope"
        verbs = "The value is locked, so retire" if conflict.locked else "Check which is right, then accept or retire"
        fix = f"An untrusted source says otherwise. {verbs} memory {conflict.challenger}{where}."
        yield Gap("conflict", conflict.key, fix)


def of_files(before: Tracked, seen: Mapping[str, Fingerprint], unchecked: list[str]) -> Iterator[Gap]:
    """How the disk differs from what the agent saw. A folder that is gone or unreadable stands for all that it held."""
    lost = {root for root in before.roots if root not in seen and not os.path.lexists(root)}
    closed = {path for path, (_, content) in seen.items() if content == fingerprints.UNREADABLE}
    unknowable = tuple(os.path.join(path, "") for path in (*closed, *unchecked))
    summed_up = (*unknowable, *(os.path.join(root, "") for root in lost if root in before.files))
    differing = [path for path, found in seen.items() if before.files.get(path, ("", ""))[1] != found[1]]
    for path in sorted({*differing, *(before.files.keys() - seen.keys()), *before.roots}):
        old, new = before.files.get(path), seen.get(path)
        if path in unchecked or path.startswith(summed_up):
            continue
        if path in closed and (path in before.roots or old != new):
            yield Gap("missing", _printable(path), "Cannot be read. Mend its permissions or link, or untrack it.")
        elif new is None and old is None:
            if not before.roots[path]:
                yield Gap("missing", _printable(path), "Nothing is at this path. Create and track it, or untrack it.")
        elif new is None:
            is_now_a_folder = old is not None and old[1] != fingerprints.UNREADABLE and os.path.isdir(path)
            if path in before.roots or is_now_a_folder or not os.path.lexists(path):  # Else it is only ignored now.
                yield Gap("changed", _printable(path), "Removed since you looked. Allow for that, then track it again.")
        elif old is None or old[1] != new[1]:
            how = "Added" if old is None else "Edited"
            yield Gap("changed", _printable(path), f"{how} since you looked. Read it, then track it again.")


def _how_to_finish(effect: OpenEffect) -> str:
    if effect.is_unwatched:
        return "Do not begin it again. A person must say how it ended."
    how = "Call it again to learn how it ended" if effect.state == "accepted" else "Carry it out or drop it"
    return f"{how}, under the same key."


def _command(effect: OpenEffect) -> str:
    return unfinished.command(effect.stored.scope, effect.key, effect.remedies[0])


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def changed_files(core: Core, scope: Address) -> list[Gap]:
    """What has changed on disk since the agent looked. It stays reported until the path is tracked again."""
    before = core.database.read(lambda tx: tracked.read(tx, scope))
    if not before.roots:
        return []
    survey, unchecked = Survey(before.files, core.database.location, afresh=False), []
    for root in sorted(before.roots):
        try:
            survey.look([root])
        except TooManyFiles:
            unchecked.append(root)
    restamped = ((path, new) for path, new in survey.seen.items() if new[0] and before.files.get(path, new) != new)
    equal = {path: new for path, new in restamped if before.files[path][1] == new[1]}

    def restamp(tx: Transaction) -> None:
        tracked.lock(tx, scope)
        tracked.restamp(tx, scope, equal)

    if equal:
        with suppress(StoreUnavailable):  # A store that can only be read can still give a brief.
            core.database.write(restamp, synced=False, repeatable=True)
    return [*map(too_many_files, unchecked), *of_files(before, survey.seen, unchecked)]
