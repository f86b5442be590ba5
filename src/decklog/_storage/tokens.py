"""The server's tokens, each kept as a hash of its secret."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from decklog._storage import events, scopes, values
from decklog._storage.listing import Listing, Selection
from decklog._storage.scopes import Address
from decklog._storage.transaction import Row, Transaction
from decklog.errors import NotFound, Refused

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


def listed(tx: Transaction, limit: int | None) -> Listing[AccessToken]:
    return Selection(_COLUMNS, "decklog_tokens").newest(tx, lambda row: _record(row, tx.now), limit)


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
    times = values.moment(created_at), values.moment(expires_at)
    return AccessToken(name, kind, role, agent, subject, status, created_by, *times)
