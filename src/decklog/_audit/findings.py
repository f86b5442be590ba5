"""Defines the audit's findings, and helps to word them."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, TypeAlias

from decklog._storage import Address
from decklog._trail import alerts

# The console has a place for each kind, and a test holds it to this list.
Kind: TypeAlias = Literal[
    alerts.Kind,
    "approval_waiting",
    "approval_unused",
    "unfinished_effect",
    "failed_effect",
    "abandoned_run",
    "abandoned_claim",
    "overdue_schedule",
    "no_recent_success",
    "ran_with_gaps",
    "stale_reading",
    "miskeyed_subject",
    "conflict",
    "request_waiting",
    "contradiction",
    "piled_up",
    "overdue_todo",
    "old_correction",
    "review_due",
    "erased_lesson",
    "index_outdated",
    "model_failing",
]

SEVERITIES = ("critical", "warning", "info")
MAX_LISTED = 20  # This limits, for each scope, the kinds of finding that can come in thousands.

_LATER = "info, or warning once overdue"
KINDS = {
    "unknown_effect": ("critical", "An effect may or may not have happened."),
    "duplicate_effect": ("critical", "An attempt succeeded after it had been written off and sent again."),
    "gave_up": ("critical", "A queued run has used up its attempts."),
    "overdue_schedule": ("critical", "A schedule's tick is more than five minutes late."),
    "failing_schedule": ("critical", "A schedule cannot list its subjects, so it makes no runs."),
    "no_recent_success": ("critical", "No run has succeeded within `--success-within`."),
    "overdue_run": ("warning", "A run has been queued, paused, waiting or failed for too long."),
    "arguments_changed": ("warning", "An approved effect was called with other arguments."),
    "unwatched_effect": ("warning", "An accepted effect was called again, and has no probe to tell how it ends."),
    "approval_waiting": ("warning", "An effect waits for a person's approval."),
    "abandoned_run": ("warning, or info after a later success until overdue", "A run's holder vanished."),
    "abandoned_claim": ("warning", "A claim's holder vanished, and nobody has taken it since."),
    "loop": ("warning", "A run keeps getting the same answer to a query."),
    "conflict": ("warning", "An untrusted memory contests a key's value."),
    "erased_lesson": ("warning", "An adapter was trained on a lesson that has been erased or pruned."),
    "index_outdated": ("warning", "An index is from another release or embedder, is damaged, or lacks many vectors."),
    "model_failing": ("warning", "The embedder does not work, so the vectors could not be checked."),
    "miskeyed_subject": (
        "warning, or info if only punctuation differs",
        "Two subjects differ only in case, spacing or Unicode form, or one is called `None`, `null` or `undefined`.",
    ),
    "failed_effect": (_LATER, "An effect has failed, and is neither done nor dropped."),
    "approval_unused": (_LATER, "An effect was approved, and nothing has acted on it."),
    "unfinished_effect": (_LATER, "An effect is planned or accepted, and nobody holds its run."),
    "ran_with_gaps": ("info", "In the past week, a run's last brief had a gap other than `interrupted`."),
    "stale_reading": ("info", "State has expired or was invalidated."),
    "request_waiting": ("info", "A model has asked for a change to memory that it may not make."),
    "contradiction": ("info", "Two rules are on one topic, and may contradict each other."),
    "piled_up": ("info", "Four or more memories are near copies."),
    "overdue_todo": ("info", "A promise is a day or more past its due date."),
    "old_correction": ("info", "A correction with no expiry has gone unconfirmed for 90 days."),
    "review_due": ("info", "Other memories are untrusted, or have long gone unconfirmed."),
}
"""The severity and meaning of each kind of finding, from which the reference is generated."""


@dataclass(frozen=True)
class Finding:
    """Something that an operator should know. Unless its severity is `info`, it needs a person."""

    severity: str
    """This is `critical`, `warning` or `info`."""
    kind: str
    """This is one of `KINDS`."""
    agent: str | None
    """This is `None` if the finding concerns no particular scope."""
    subject: str | None
    about: str
    """This is the key or name of what it concerns."""
    message: str
    fix: str

    @property
    def needs_person(self) -> bool:
        return self.severity != "info"


def make_finding(scope: Address | None, severity: str, kind: Kind, about: str, message: str, fix: str) -> Finding:
    """Make every finding here, so that its kind is checked against the list."""
    agent, subject = (None, None) if scope is None else (scope.agent, scope.subject)
    return Finding(severity, kind, agent, subject, about, message, fix)


def scope_command(scope: Address, *words: str) -> str:
    return shlex.join(["decklog", *words, *scope.flags])


def split_off_fix(message: str) -> tuple[str, str]:
    """Split off a message's last sentence, which says what to do. A command in it stays whole."""
    advice = message.rfind(": decklog ")
    end = message.rfind(". ", 0, None if advice < 0 else advice) + 1
    return message[:end] or message, message[end:].lstrip()


def truncate(found: Iterator[Finding], unread: int = 0) -> list[Finding]:
    """Keep the first findings. The last one counts the rest, including `unread` ones that were never loaded."""
    first, more = list(islice(found, MAX_LISTED)), unread + sum(1 for _ in found)
    if more:
        first[-1] = replace(first[-1], message=f"{first[-1].message} {more:,} more like it are not listed.")
    return first
