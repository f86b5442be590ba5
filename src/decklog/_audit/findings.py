"""A finding of the audit, and what its checks share in wording one."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from decklog._storage.scopes import Address

SEVERITIES = ("critical", "warning", "info")
LISTED = 20
"""Of one kind in one scope, for the kinds that can come in thousands."""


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


def finding(scope: Address, severity: str, kind: str, about: str, message: str, fix: str) -> Finding:
    return Finding(severity, kind, scope.agent, scope.subject, about, message, fix)


def about_scope(scope: Address, *words: str) -> str:
    """A command line about the whole of a scope."""
    subject: Sequence[str] = () if scope.subject is None else ("--subject", scope.subject)
    return shlex.join(["decklog", *words, "--agent", scope.agent, *subject])


def fault_and_fix(message: str) -> tuple[str, str]:
    """A message's last sentence, which says what to do, apart from the rest. A command in it stays whole."""
    advice = message.rfind(": decklog ")
    end = message.rfind(". ", 0, None if advice < 0 else advice) + 1
    return message[:end] or message, message[end:].lstrip()


def first_few(found: Iterator[Finding], unread: int = 0) -> list[Finding]:
    """The first findings. The last of them says how many more there are, with those that were `unread`."""
    first, more = list(islice(found, LISTED)), unread + sum(1 for _ in found)
    if more:
        first[-1] = replace(first[-1], message=f"{first[-1].message} {more:,} more like it are not listed.")
    return first
