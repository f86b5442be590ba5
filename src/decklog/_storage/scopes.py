"""The address of a scope, and the list of scopes that hold something."""

import base64
import hashlib
import shlex
from dataclasses import dataclass, field
from functools import cached_property

from decklog._storage.database import Transaction


@dataclass(frozen=True)
class Address:
    """Names one scope: an agent, and a subject unless the scope is agent-wide."""

    agent: str
    subject: str | None = None
    reads: tuple[str, ...] = field(default=(), compare=False)
    """The sibling agents whose memory and history a handle with this address may read too."""

    @cached_property
    def id(self) -> str:
        """The `scope` column of every table: 96 bits of a hash, so it needs no look-up and holds no name."""
        hashed = hashlib.sha256(f"{self.agent}\0{self.subject or ''}".encode()).digest()
        return base64.urlsafe_b64encode(hashed[:12]).decode()

    @cached_property
    def lineage(self) -> list["Address"]:
        """This scope, followed by the agent-wide scope if this is a subject."""
        return [self] if self.subject is None else [self, Address(self.agent)]

    @cached_property
    def visible(self) -> dict[str, "Address"]:
        """The scopes whose memory and history it reads, by id, the nearest first."""
        agents = [self, *(Address(sibling, self.subject) for sibling in self.reads)]
        return {scope.id: scope for agent in agents for scope in agent.lineage}

    @property
    def flags(self) -> list[str]:
        """The options that name this scope on a command line."""
        return ["--agent", self.agent, *([] if self.subject is None else ["--subject", self.subject])]

    def __str__(self) -> str:
        return self.agent if self.subject is None else f"{self.agent}/{self.subject}"


def command_line(scope: Address, verb: str, key: str, *options: str) -> str:
    """A command line about `key` in this scope, safe to paste into a shell."""
    return shlex.join(command_words(verb, key, [*options, *scope.flags]))


def command_words(verb: str, key: str, flags: list[str]) -> list[str]:
    """A key that looks like a flag goes last, after "--"."""
    return ["decklog", verb, *([*flags, "--", key] if key.startswith("-") else [key, *flags])]


def register(tx: Transaction, scope: Address) -> None:
    """Add the scope to the list. Call this in any transaction that stores something in it."""
    tx.execute(
        "INSERT INTO decklog_scopes (scope, agent, subject) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        scope.id,
        scope.agent,
        scope.subject,
    )


def is_registered(tx: Transaction, scope: Address) -> bool:
    return tx.one("SELECT 1 FROM decklog_scopes WHERE scope = ?", scope.id) is not None


def list_scopes(tx: Transaction, agent: str | None = None) -> list[Address]:
    """Every scope of the store or of one agent, by name. An agent-wide scope comes before its subjects."""
    query = "SELECT agent, subject FROM decklog_scopes"
    rows = tx.all(query) if agent is None else tx.all(query + " WHERE agent = ?", agent)
    return sorted((Address(*row) for row in rows), key=lambda scope: (scope.agent, scope.subject or ""))


def list_family(tx: Transaction, owner: Address) -> list[Address]:
    """The owner's scope and those below it."""
    return [scope for scope in list_scopes(tx, owner.agent) if owner in scope.lineage]


def covered_scopes(tx: Transaction, roots: list[Address] | None) -> dict[str, Address | None]:
    """The scopes at and below the roots, or all scopes, by id. An erased one has no address."""
    named = list_scopes(tx)
    erased = tx.all("SELECT scope, parent FROM decklog_erasures")
    if roots is not None:
        ids = {root.id for root in roots}
        named = [scope for scope in named if any(above.id in ids for above in scope.lineage)]
        erased = [row for row in erased if not ids.isdisjoint(row)]
    found: dict[str, Address | None] = {scope.id: scope for scope in named}
    return found | {scope_id: None for scope_id, _ in sorted(erased) if scope_id not in found}
