"""The audit: what has gone wrong or been left lying in a workspace, for its operator."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from decklog._briefing import conflicts, told
from decklog._memory import review
from decklog._storage import scopes, values
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import alerts, effects, leases, leftovers, readings, runs

SEVERITIES = ("critical", "warning", "info")

_OVERDUE_AFTER = 2 * values.DAY  # By then even a daily job has had a turn to carry an effect forward.
_GAPS_REPORTED_FOR = 7 * values.DAY
_NOTICES_LISTED = 20  # Of one kind of `info` in one scope. What needs a person is never left out.
_NO_NAME = ("none", "null", "undefined")  # What a missing value becomes when it is formatted into a name.


@dataclass(frozen=True)
class Finding:
    """Something that an operator should know. Unless its severity is `info`, it needs a person."""

    severity: str
    """`critical`, `warning` or `info`."""
    kind: str
    agent: str | None
    """`None` if it is about no scope in particular."""
    subject: str | None
    about: str
    """The key or name of what it concerns."""
    message: str
    fix: str

    @property
    def needs_person(self) -> bool:
        return self.severity != "info"


def of_scope(tx: Transaction, scope: Address, success_within: int | None) -> list[Finding]:
    """All that one scope's own records show."""
    return list(_Inspection(tx, scope).findings(success_within))


def of_nothing_run() -> Finding:
    message = "No run has ever been started here, so none has succeeded."
    fix = "Check the agent's schedule, and that it uses this store, agent and subject."
    return Finding("critical", "no_recent_success", None, None, "runs", message, fix)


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


def fault_and_fix(message: str) -> tuple[str, str]:
    """A message's last sentence, which says what to do, apart from the rest. A command in it stays whole."""
    advice = message.rfind(": decklog ")
    end = message.rfind(". ", 0, None if advice < 0 else advice) + 1
    return message[:end] or message, message[end:].lstrip()


class _Inspection:
    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._tx = tx
        self._scope = scope
        self._success = leftovers.last_success(tx, scope)

    def findings(self, success_within: int | None) -> Iterator[Finding]:
        yield from self._effects()
        yield from self._alerts()
        yield from self._abandoned_runs()
        yield from self._abandoned_claims()
        yield from self._conflicts()
        yield from self._memories_to_review()
        yield from _first_few(self._runs_with_gaps())
        yield from _first_few(self._stale_readings())
        if success_within is not None:
            yield from self._silence(success_within)

    def _effects(self) -> Iterator[Finding]:
        now, found = self._tx.now, leftovers.open_effects(self._tx, self._scope)
        for effect in found:
            key, version, since = effect.key, ("--version", str(effect.version)), values.clock_time(effect.updated_at)
            if effect.status_at(now) == "unknown":
                cause = effect.error or "its worker was lost before it reported back"
                again = "Call it again, so that its `recover` settles it. Or check" if effect.can_recover else "Check"
                yield self._found(
                    "critical",
                    "unknown_effect",
                    key,
                    f"Effect {key!r} may or may not have happened: {cause}.",
                    f"{again} the outside system, then run this, or the same with --not-happened: "
                    + self._command("resolve", key, "--happened", *version),
                )
            elif effect.status_at(now) == "awaiting_approval":
                message = f"Effect {key!r} has waited for approval since {since}."
                fix = f"Look at its arguments, then deny it or run: {self._command('approve', key, *version)}"
                yield self._found("warning", "approval_waiting", key, message, fix)
        yield from map(self._unattended, leftovers.unattended(self._tx, self._scope, found))

    def _unattended(self, effect: effects.StoredEffect) -> Finding:
        key, since = effect.key, values.clock_time(effect.updated_at)
        severity = "warning" if self._tx.now - effect.updated_at >= _OVERDUE_AFTER else "info"
        resume = "Call the effect again" if effect.run is None else f"Enter run {effect.run!r} again"
        if effect.status == "approved":
            message = f"Effect {key!r} was approved at {since}, and nothing has acted on it."
            fix = f"{resume}, or take the approval back: {self._command('deny', key)}"
            return self._found(severity, "approval_unused", key, message, fix)
        fix = f"{resume}, so that its probe is asked."
        if effect.status == "planned" and effect.run is not None:
            fix = f"{resume}, or give up its plan: {self._command('cancel', effect.run)}"
        message = f"Effect {key!r} has been {effect.status} since {since}, and no run is working on it."
        return self._found(severity, "unfinished_effect", key, message, fix)

    def _alerts(self) -> Iterator[Finding]:
        """The alerts that no effect's status tells of."""
        for alert in alerts.listed(self._tx, self._scope, None):
            if alert.kind not in ("unknown_effect", "approval"):
                severity = "warning" if alert.kind == "loop" else "critical"
                yield self._found(severity, alert.kind, alert.key, *fault_and_fix(alert.message))

    def _abandoned_runs(self) -> Iterator[Finding]:
        def finding(run: leftovers.BrokenRun) -> Finding:
            message = f"Run {run.key!r} began at {values.clock_time(run.started_at)}, and its holder vanished."
            fix = f"Enter it again to resume it, or if it is no longer wanted: {self._command('cancel', run.key)}"
            return self._found("info" if run.overtaken else "warning", "abandoned_run", run.key, message, fix)

        broken = leftovers.broken_runs(self._tx, self._scope, self._success, overtaken=True)
        yield from (finding(run) for run in broken if run.vanished and not run.overtaken)
        yield from _first_few(finding(run) for run in reversed(broken) if run.vanished and run.overtaken)

    def _abandoned_claims(self) -> Iterator[Finding]:
        for lease in leases.held(self._tx, self._scope, "claim"):
            if not lease.is_live(self._tx.now):
                message = f"Claim {lease.name!r} was never let go: its holder, {lease.holder}, vanished."
                fix = f"Check what was left half done, then run: {self._command('release', lease.name, '--claim')}"
                yield self._found("warning", "abandoned_claim", lease.name, message, fix)

    def _conflicts(self) -> Iterator[Finding]:
        for conflict in conflicts.seen_from(self._tx, self._scope):
            if conflict.owner == self._scope:
                message = f"Untrusted memory {conflict.challenger} contests the value of {conflict.key!r}."
                fix = f"Compare them, then accept or retire it: {self._about_scope('review')}"
                yield self._found("warning", "conflict", conflict.key, message, fix)

    def _memories_to_review(self) -> Iterator[Finding]:
        if count := review.due(self._tx, self._scope, 0).omitted:
            message = f"Memories that are untrusted or have long gone unconfirmed: {count:,}."
            yield self._found(
                "info", "review_due", "memory", message, f"Go through them: {self._about_scope('review')}"
            )

    def _runs_with_gaps(self) -> Iterator[Finding]:
        for brief in told.last_words_with_gaps(self._tx, self._scope, self._tx.now - _GAPS_REPORTED_FOR):
            # Going on is the very fix for an interruption.
            kinds = ", ".join(sorted({gap.kind for gap in brief.gaps} - {"interrupted"}))
            run = runs.TABLE.get(self._tx, self._scope, brief.run)
            if kinds and run is not None:
                message = f"Run {brief.run!r} went ahead although its last brief had gaps ({kinds})."
                fix = f"See what it was told: {self._about_scope('brief', '--told', '--run', run.key)}"
                yield self._found("info", "ran_with_gaps", brief.run, message, fix)

    def _stale_readings(self) -> Iterator[Finding]:
        for key, observed_at in readings.stale_keys(self._tx, self._scope):
            message = f"State {key!r} is stale. It was last seen at {values.clock_time(observed_at)}."
            yield self._found("info", "stale_reading", key, message, "Observe or set it again before relying on it.")

    def _silence(self, within: int) -> Iterator[Finding]:
        if (last := self._success) is None:
            message = "No run has ever succeeded."
        elif self._tx.now - last.finished_at > within:
            message = f"No run has succeeded since {last.key!r}, at {values.clock_time(last.finished_at)}."
        else:
            return
        if leftovers.has_runs(self._tx, self._scope):
            fix = f"Check the agent's schedule, and how its runs ended: {self._about_scope('runs')}"
            yield self._found("critical", "no_recent_success", "runs", message, fix)

    def _found(self, severity: str, kind: str, about: str, message: str, fix: str) -> Finding:
        return Finding(severity, kind, self._scope.agent, self._scope.subject, about, message, fix)

    def _command(self, verb: str, key: str, *options: str) -> str:
        return scopes.command(self._scope, verb, key, *options)

    def _about_scope(self, *words: str) -> str:
        subject: Sequence[str] = () if self._scope.subject is None else ("--subject", self._scope.subject)
        return shlex.join(["decklog", *words, "--agent", self._scope.agent, *subject])


def _first_few(found: Iterator[Finding]) -> Iterator[Finding]:
    """The first findings. The last of them says how many more there are."""
    first, more = list(islice(found, _NOTICES_LISTED)), sum(1 for _ in found)
    if more:
        first[-1] = replace(first[-1], message=f"{first[-1].message} {more:,} more like it are not listed.")
    return iter(first)


def _folded(name: str) -> str:
    visible = (char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).casefold().split())


def _without_punctuation(name: str) -> str:
    return re.sub(r"[\s._/-]+", " ", _folded(name)).strip()
