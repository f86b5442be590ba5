"""The audit: what has gone wrong or been left lying in a workspace, for its operator."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from decklog._audit import stalled
from decklog._audit.findings import Finding, about_scope, finding, first_few
from decklog._brief import past_briefs
from decklog._leases import leases
from decklog._memory import conflicts, review
from decklog._runs import records as run_records
from decklog._search import normalisation
from decklog._state import readings
from decklog._storage import scopes, values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

_GAPS_REPORTED_FOR = 7 * values.DAY
_NO_NAME = ("none", "null", "undefined")  # What a missing value becomes when it is formatted into a name.


def of_scope(tx: Transaction, scope: Address, overdue_after: int | None) -> list[Finding]:
    """All that one scope's own records show."""
    return [*stalled.of_scope(tx, scope, overdue_after), *_Inspection(tx, scope).findings()]


def of_names(audited: Iterable[Address], neighbours: Iterable[Address]) -> Iterator[Finding]:
    """Subjects that look miskeyed. `neighbours` are all the scopes of the same agents."""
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
            severity = "warning" if _folded(name) in map(_folded, others) else "info"
            message = f"Subject {name!r} looks like {', '.join(map(repr, others))}, but they share no memory or work."
            yield Finding(severity, "miskeyed_subject", scope.agent, name, name, message, fix)
        elif _folded(name) in _NO_NAME:
            message = f"Subject {name!r} looks like a missing value, so several customers may be sharing it."
            yield Finding("warning", "miskeyed_subject", scope.agent, name, name, message, fix)


class _Inspection:
    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._tx = tx
        self._scope = scope

    def findings(self) -> Iterator[Finding]:
        yield from self._abandoned_claims()
        yield from self._conflicts()
        yield from self._memories_to_review()
        yield from first_few(self._runs_with_gaps())
        yield from first_few(self._stale_readings())

    def _abandoned_claims(self) -> Iterator[Finding]:
        for lease in leases.list_held(self._tx, self._scope, "claim"):
            if not lease.is_live(self._tx.now):
                message = f"Claim {lease.name!r} was never let go: its holder, {lease.holder}, vanished."
                release = scopes.command_line(self._scope, "release", lease.name, "--claim")
                fix = f"Check what was left half done, then run: {release}"
                yield finding(self._scope, "warning", "abandoned_claim", lease.name, message, fix)

    def _conflicts(self) -> Iterator[Finding]:
        for conflict in conflicts.seen_from(self._tx, self._scope):
            if conflict.owner == self._scope:
                message = f"Untrusted memory {conflict.challenger} contests the value of {conflict.key!r}."
                fix = f"Compare them, then accept or retire it: {about_scope(self._scope, 'review')}"
                yield finding(self._scope, "warning", "conflict", conflict.key, message, fix)

    def _memories_to_review(self) -> Iterator[Finding]:
        if count := review.due(self._tx, self._scope, 0).omitted:
            message = f"Memories that are untrusted or have long gone unconfirmed: {count:,}."
            yield finding(
                self._scope,
                "info",
                "review_due",
                "memory",
                message,
                f"Go through them: {about_scope(self._scope, 'review')}",
            )

    def _runs_with_gaps(self) -> Iterator[Finding]:
        for brief in past_briefs.latest_with_gaps(self._tx, self._scope, self._tx.now - _GAPS_REPORTED_FOR):
            # Going on is the very fix for an interruption.
            kinds = ", ".join(sorted({gap.kind for gap in brief.gaps} - {"interrupted"}))
            run = run_records.TABLE.get(self._tx, self._scope, brief.run)
            if kinds and run is not None:
                message = f"Run {brief.run!r} went ahead although its last brief had gaps ({kinds})."
                fix = f"See what it was told: {about_scope(self._scope, 'brief', '--told', '--run', run.key)}"
                yield finding(self._scope, "info", "ran_with_gaps", brief.run, message, fix)

    def _stale_readings(self) -> Iterator[Finding]:
        for key, observed_at in readings.stale_keys(self._tx, self._scope):
            message = f"State {key!r} is stale. It was last seen at {values.format_time(observed_at)}."
            yield finding(
                self._scope, "info", "stale_reading", key, message, "Observe or set it again before relying on it."
            )


def _folded(name: str) -> str:
    visible = (char for char in normalisation.nfkc(name) if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).casefold().split())


def _without_punctuation(name: str) -> str:
    return re.sub(r"[\s._/-]+", " ", _folded(name)).strip()
