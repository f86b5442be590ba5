"""Checks a scope's claims, memories, briefs, state and name for the audit."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator

from decklog._audit import stalled
from decklog._audit.findings import Finding, make_finding, scope_command, truncate
from decklog._brief import past_briefs
from decklog._learning.adapters import Adapter
from decklog._leases import leases
from decklog._memory import conflicts
from decklog._runs import records as run_records
from decklog._search import normalisation
from decklog._state import readings
from decklog._storage import Address, Transaction, scopes, values

MAX_BRIEF_AGE = 7 * values.DAY
_NULL_NAMES = ("none", "null", "undefined")  # A missing value formats as one of these.


def check_scope(tx: Transaction, scope: Address, overdue_after: int | None) -> list[Finding]:
    return [
        *stalled.check_work(tx, scope, overdue_after),
        *_abandoned_claims(tx, scope),
        *_contested_keys(tx, scope),
        *truncate(_runs_with_gaps(tx, scope)),
        *truncate(_stale_readings(tx, scope)),
    ]


def check_subject_names(audited: Iterable[Address], neighbours: Iterable[Address]) -> Iterator[Finding]:
    """Find subjects that look misspelt. `neighbours` are all the scopes of the same agents."""
    alike: dict[tuple[str, str], list[str]] = {}
    for scope in neighbours:
        if scope.subject is not None:
            alike.setdefault((scope.agent, _without_punctuation(scope.subject)), []).append(scope.subject)
    fix = "Find the caller that spells it so and make it use one name. Then move what is needed, and erase the other."
    for scope in audited:
        if (name := scope.subject) is None:
            continue
        others = [other for other in alike.get((scope.agent, _without_punctuation(name)), [])[:6] if other != name]
        if others:
            # Names that differ in punctuation, as two addresses may, are often meant to.
            severity = "warning" if _fold(name) in map(_fold, others) else "info"
            message = f"Subject {name!r} looks like {', '.join(map(repr, others))}, but they share no memory or work."
            yield make_finding(scope, severity, "miskeyed_subject", name, message, fix)
        elif _fold(name) in _NULL_NAMES:
            message = f"Subject {name!r} looks like a missing value, so several customers may be sharing it."
            yield make_finding(scope, "warning", "miskeyed_subject", name, message, fix)


def check_adapters(found: Iterable[Adapter]) -> Iterator[Finding]:
    for adapter in found:
        if adapter.erased_lessons:
            yield make_finding(adapter.scope, "warning", "erased_lesson", adapter.folder, adapter.problem, adapter.fix)


def _abandoned_claims(tx: Transaction, scope: Address) -> Iterator[Finding]:
    for lease in leases.list_held(tx, scope, "claim"):
        if not lease.is_live(tx.now):
            message = f"Claim {lease.name!r} was never let go: its holder, {lease.holder}, vanished."
            release = scopes.command_line(scope, "release", lease.name, "--claim")
            fix = f"Check what was left half done, then run: {release}"
            yield make_finding(scope, "warning", "abandoned_claim", lease.name, message, fix)


def _contested_keys(tx: Transaction, scope: Address) -> Iterator[Finding]:
    for conflict in conflicts.list_conflicts(tx, scope):
        if conflict.owner == scope:
            message = f"Untrusted memory {conflict.memory_id} contests the value of {conflict.key!r}."
            fix = f"Compare them, then accept or retire it: {scope_command(scope, 'review')}"
            yield make_finding(scope, "warning", "conflict", conflict.key, message, fix)


def _runs_with_gaps(tx: Transaction, scope: Address) -> Iterator[Finding]:
    for brief in past_briefs.latest_with_gaps(tx, scope, tx.now - MAX_BRIEF_AGE):
        # Carrying on is the right response to an interruption.
        kinds = ", ".join(sorted({gap.kind for gap in brief.gaps} - {"interrupted"}))
        run = run_records.TABLE.get(tx, scope, brief.run)
        if kinds and run is not None:
            message = f"Run {brief.run!r} went ahead although its last brief had gaps ({kinds})."
            fix = f"See what it was told: {scope_command(scope, 'brief', '--told', '--run', run.key)}"
            yield make_finding(scope, "info", "ran_with_gaps", brief.run, message, fix)


def _stale_readings(tx: Transaction, scope: Address) -> Iterator[Finding]:
    for key, observed_at in readings.stale_keys(tx, scope):
        message = f"State {key!r} is stale. It was last seen at {values.format_time(observed_at)}."
        command = shlex.join(["decklog", "state", "set", *scope.flags, *["--"] * key.startswith("-"), key, "VALUE"])
        fix = f"Observe it again before relying on it, or set it, with what is true now in place of VALUE: {command}"
        yield make_finding(scope, "info", "stale_reading", key, message, fix)


def _fold(name: str) -> str:
    visible = (char for char in normalisation.nfkc(name) if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).casefold().split())


def _without_punctuation(name: str) -> str:
    return re.sub(r"[\s._/-]+", " ", _fold(name)).strip()
