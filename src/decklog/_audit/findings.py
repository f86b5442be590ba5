"""Defines the audit's findings, and helps to word them."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from decklog._storage import Address

SEVERITIES = ("critical", "warning", "info")
MAX_LISTED = 20  # This limits, for each scope, the kinds of finding that can come in thousands.


@dataclass(frozen=True)
class Finding:
    """Something that an operator should know. Unless its severity is `info`, it needs a person."""

    severity: str
    """This is `critical`, `warning` or `info`."""
    kind: str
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


def make_finding(scope: Address, severity: str, kind: str, about: str, message: str, fix: str) -> Finding:
    return Finding(severity, kind, scope.agent, scope.subject, about, message, fix)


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
