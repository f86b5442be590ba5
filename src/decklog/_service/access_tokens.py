"""The server's tokens, each kept as a hash of its secret."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from decklog._storage import scopes, values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.scopes import Address
from decklog._storage.values import Duration
from decklog._store.scope import Scope
from decklog._store.store import Store
from decklog._trail import events
from decklog.errors import InvalidInput, NotFound, Refused

Kind: TypeAlias = Literal["bearer", "link", "session"]
"""A link opens nothing itself: it is exchanged, once, for a session of the console."""

ROLES = ("read", "agent", "operator")
"""Each may do all that those before it may."""

_COLUMNS = "name, kind, role, agent, subject, created_by, created_at, expires_at, revoked_at"
_LIVE = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"


@dataclass(frozen=True)
class AccessToken:
    name: str
    kind: str
    role: str
    agent: str | None
    """`None` for the whole store."""
    subject: str | None
    status: str
    """`live`, `expired` or `revoked`."""
    created_by: str
    created_at: datetime
    expires_at: datetime | None


def create(
    tx: Transaction, secret: str, kind: Kind, name: str, role: str, scope: Address | None, ttl: int | None
) -> AccessToken:
    tx.lock("", "token", name)
    if _select(tx, "name = ?", name):
        raise Refused(f"There is already a token named {name!r}. Revoke it first, or choose another name.")
    if kind == "link":  # Every start of a server makes one, so this is where the old ones go.
        tx.execute("DELETE FROM decklog_tokens WHERE kind <> 'bearer' AND expires_at <= ?", tx.now)
    agent, subject = (None, None) if scope is None else (scope.agent, scope.subject)
    row = (name, kind, role, agent, subject, tx.actor, tx.now, None if ttl is None else tx.now + ttl, None)
    tx.insert(f"decklog_tokens (scope, hash, {_COLUMNS})", [("" if scope is None else scope.id, _hash(secret), *row)])
    if scope is not None:
        scopes.register(tx, scope)  # Erasing the agent must find a subject that has nothing but a token.
        events.record(tx, scope, "token.created", name, role=role)
    return _record(row, tx.now)


def find(tx: Transaction, secret: str, kind: Kind) -> AccessToken | None:
    """The live token with this secret."""
    return next(iter(_select(tx, "hash = ? AND kind = ?", _hash(secret), kind)), None)


def exchange(tx: Transaction, link_secret: str, session_secret: str, ttl: int) -> AccessToken | None:
    """Turn a live link into a session. Of any number who try at once, one succeeds."""
    tx.lock("", "link", _hash(link_secret))
    tx.execute(
        "UPDATE decklog_tokens SET hash = ?, kind = 'session', expires_at = ? "
        f"WHERE hash = ? AND kind = 'link' AND {_LIVE}",
        *(_hash(session_secret), tx.now + ttl, _hash(link_secret), tx.now),
    )
    return find(tx, session_secret, "session")


def revoke(tx: Transaction, name: str, reason: str | None) -> AccessToken:
    tx.lock("", "token", name)
    query = f"UPDATE decklog_tokens SET revoked_at = ? WHERE name = ? AND {_LIVE} RETURNING {_COLUMNS}"
    if (row := tx.one(query, tx.now, name, tx.now)) is None:
        raise NotFound(
            f"There is no live token named {name!r}.", advice="See which there are with", command="decklog token list"
        )
    token = _record(row, tx.now)
    if token.agent is not None:
        events.record(tx, Address(token.agent, token.subject), "token.revoked", name, reason=reason)
    return token


def list_tokens(tx: Transaction, limit: int | None) -> Listing[AccessToken]:
    return Select(_COLUMNS, "decklog_tokens").newest(tx, lambda row: _record(row, tx.now), limit)


def _select(tx: Transaction, condition: str, *params: str) -> list[AccessToken]:
    rows = tx.all(f"SELECT {_COLUMNS} FROM decklog_tokens WHERE {condition} AND revoked_at IS NULL", *params)
    return [token for row in rows if (token := _record(row, tx.now)).status == "live"]


def _hash(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _record(row: Row, now: int) -> AccessToken:
    name, kind, role, agent, subject, created_by, created_at, expires_at, revoked_at = row
    has_expired = expires_at is not None and expires_at <= now
    status = "revoked" if revoked_at is not None else "expired" if has_expired else "live"
    times = values.to_datetime(created_at), values.to_datetime(expires_at)
    return AccessToken(name, kind, role, agent, subject, status, created_by, *times)


LINK_SECONDS = 15 * 60  # A link is printed, so it ends up in logs: long enough to click, and no longer.
SESSION_SECONDS = 12 * 3600  # One shift on call.

_PREFIX = "decklog_"  # Lets a scanner of secrets know one.


class AccessTokens:
    """A `scope` of `None` is the whole store. A secret is returned once, and cannot be had again."""

    def __init__(self, store: Store) -> None:
        self._database = store._core.database

    def create(
        self, name: str, *, role: str, scope: Scope | None, ttl: Duration | None = None
    ) -> tuple[AccessToken, str]:
        values.name(name, "token's name")
        if values.choice(role, "role", ROLES) == "agent" and scope is None:
            raise InvalidInput("An agent's token must be bound to one agent. Name that agent.")
        return self._create("bearer", name, role, scope, None if ttl is None else values.duration(ttl, "ttl"))

    def create_link(self, scope: Scope | None = None) -> str:
        """The code of a link that signs an operator in to the console, once."""
        name = f"console:{values.excerpt(self._database.actor, 100)}:{secrets.token_hex(4)}"
        return self._create("link", name, "operator", scope, LINK_SECONDS * values.SECOND)[1]

    def sign_in(self, code: str) -> str | None:
        """Use up a link, for the secret of a session. `None` if it is unknown, used or expired."""
        if self.find(code, "link") is None:  # A stranger's guess must not cost a write.
            return None
        secret, ttl = _new_secret(), SESSION_SECONDS * values.SECOND
        session = self._database.write(lambda tx: exchange(tx, code, secret, ttl), repeatable=True)
        return None if session is None else secret

    def find(self, secret: str, kind: Kind = "bearer") -> AccessToken | None:
        """The live token with this secret. Nothing is cached, so a revocation holds at once on every server."""
        return self._database.read(lambda tx: find(tx, secret, kind))

    def all(self) -> Listing[AccessToken]:
        return self._database.read(lambda tx: list_tokens(tx, None))

    def revoke(self, name: str, reason: str | None = None) -> AccessToken:
        values.name(name, "token's name")
        why = values.reason(reason)
        return self._database.write(lambda tx: revoke(tx, name, why))

    def _create(
        self, kind: Kind, name: str, role: str, scope: Scope | None, ttl: int | None
    ) -> tuple[AccessToken, str]:
        secret, address = _new_secret(), None if scope is None else scope._address
        return self._database.write(lambda tx: create(tx, secret, kind, name, role, address, ttl)), secret


def _new_secret() -> str:
    return _PREFIX + secrets.token_hex(32)
