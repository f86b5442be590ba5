"""Creates, finds and revokes the server's access tokens. Only a hash of each secret is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from decklog._storage import Address, Duration, Listing, Row, Select, Transaction, scopes, values
from decklog._store.scope import Scope
from decklog._store.store import Store
from decklog._trail import events
from decklog.errors import InvalidInput, NotFound, Refused

Kind: TypeAlias = Literal["bearer", "link", "session"]
"""A link grants no access itself. It is exchanged once for a console session."""

ROLES = {
    "read": {"read"},
    "signal": {"signal"},
    "agent": {"read", "signal", "agent"},
    "operator": {"read", "signal", "agent", "operator"},
}
"""The roles that each one includes. `signal` is for a webhook, whose secret another company keeps."""

LINK_SECONDS = 15 * 60  # A link is printed and ends up in logs, so it expires soon.
SESSION_SECONDS = 12 * 3600  # A session lasts one on-call shift.
REMEMBERED_SECONDS = 30 * 86_400  # For this long, the holder of an old link or session is told its scope.

_PREFIX = "decklog_"  # Secret scanners can recognise a token by this.
_COLUMNS = "name, kind, role, agent, subject, created_by, created_at, expires_at, revoked_at"
_LIVE = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"


@dataclass(frozen=True)
class AccessToken:
    """`status` is `live`, `expired` or `revoked`. A token for the whole store has no `agent`."""

    name: str
    kind: str
    role: str
    agent: str | None
    subject: str | None
    status: str
    created_by: str
    created_at: datetime
    expires_at: datetime | None


class AccessTokens:
    """A `scope` of `None` means the whole store. A secret is returned only once."""

    def __init__(self, store: Store) -> None:
        self._database = store._core.database

    def create(
        self, name: str, *, role: str, scope: Scope | None, ttl: Duration | None = None
    ) -> tuple[AccessToken, str]:
        values.check_name(name, "token's name")
        if values.check_choice(role, "role", ROLES) == "agent" and scope is None:
            raise InvalidInput("An agent's token must be bound to one agent. Name that agent.")
        return self._insert("bearer", name, role, scope, None if ttl is None else values.parse_duration(ttl, "ttl"))

    def create_link(self, scope: Scope | None = None) -> str:
        """Return the one-time code of a link that signs an operator in to the console."""
        name = f"console:{values.excerpt(self._database.actor, 100)}:{secrets.token_hex(4)}"
        return self._insert("link", name, "operator", scope, LINK_SECONDS * values.SECOND)[1]

    def sign_in(self, code: str, nonce: str | None = None) -> str | None:
        """Exchange a live link for a session's secret. If several callers try at once, only one succeeds.

        A caller that repeats its random `nonce` gets the same secret again, so a double click locks nobody out.
        """
        secret = _PREFIX + (_hash(f"{code} {nonce}") if nonce and len(nonce) >= 32 else secrets.token_hex(32))
        if self.find(code, "link") is None:  # A stranger's guess must not cost a write.
            return secret if self.find(secret, "session") else None

        def exchange(tx: Transaction) -> str | None:
            tx.lock("", "link", _hash(code))
            tx.execute(
                "UPDATE decklog_tokens SET link_hash = hash, hash = ?, kind = 'session', expires_at = ? "
                f"WHERE hash = ? AND kind = 'link' AND {_LIVE}",
                *(_hash(secret), tx.now + SESSION_SECONDS * values.SECOND, _hash(code), tx.now),
            )
            return secret if _find_live(tx, "hash = ? AND kind = ?", _hash(secret), "session") else None

        return self._database.write(exchange, repeatable=True)

    def find_past(self, secret: str) -> AccessToken | None:
        """Find a link or a session, even one that has been used or has ended. This grants nothing."""
        query = f"SELECT {_COLUMNS} FROM decklog_tokens WHERE kind <> 'bearer' AND (hash = ? OR link_hash = ?)"

        def read(tx: Transaction) -> AccessToken | None:
            row = tx.one(query, _hash(secret), _hash(secret))
            return None if row is None else _to_token(row, tx.now)

        return self._database.read(read)

    def find(self, secret: str, kind: Kind = "bearer") -> AccessToken | None:
        """Find a live token. Nothing is cached, so a revocation holds at once on every server."""
        return self._database.read(lambda tx: _find_live(tx, "hash = ? AND kind = ?", _hash(secret), kind))

    def all(self) -> Listing[AccessToken]:
        query = Select(_COLUMNS, "decklog_tokens")
        return self._database.read(lambda tx: query.newest(tx, lambda row: _to_token(row, tx.now), None))

    def revoke(self, name: str, reason: str | None = None) -> AccessToken:
        values.check_name(name, "token's name")
        reason = values.check_reason(reason)

        def update(tx: Transaction) -> AccessToken:
            tx.lock("", "token", name)
            query = f"UPDATE decklog_tokens SET revoked_at = ? WHERE name = ? AND {_LIVE} RETURNING {_COLUMNS}"
            if (row := tx.one(query, tx.now, name, tx.now)) is None:
                problem = f"There is no live token named {name!r}."
                raise NotFound(problem, advice="See which there are with", command="decklog token list")
            token = _to_token(row, tx.now)
            if token.agent is not None:
                events.record(tx, Address(token.agent, token.subject), "token.revoked", name, reason=reason)
            return token

        return self._database.write(update)

    def _insert(
        self, kind: Kind, name: str, role: str, scope: Scope | None, ttl: int | None
    ) -> tuple[AccessToken, str]:
        secret, address = _PREFIX + secrets.token_hex(32), None if scope is None else scope._address
        scope_id, agent, subject = ("", None, None) if address is None else (address.id, address.agent, address.subject)

        def insert(tx: Transaction) -> AccessToken:
            tx.lock("", "token", name)
            if _find_live(tx, "name = ?", name):
                raise Refused(f"There is already a token named {name!r}. Revoke it first, or choose another name.")
            if kind == "link":  # Every server start makes a link, so expired ones are deleted here.
                tx.execute(
                    "DELETE FROM decklog_tokens WHERE kind <> 'bearer' AND expires_at <= ? "
                    "AND (agent IS NULL OR expires_at <= ?)",
                    *(tx.now, tx.now - REMEMBERED_SECONDS * values.SECOND),
                )
            row = (name, kind, role, agent, subject, tx.actor, tx.now, None if ttl is None else tx.now + ttl, None)
            tx.insert(f"decklog_tokens (scope, hash, {_COLUMNS})", [(scope_id, _hash(secret), *row)])
            if address is not None:
                scopes.register(tx, address)  # Erasing the agent must find a subject that has only a token.
                events.record(tx, address, "token.created", name, role=role)
            return _to_token(row, tx.now)

        return self._database.write(insert), secret


def _find_live(tx: Transaction, condition: str, *params: str) -> AccessToken | None:
    rows = tx.all(f"SELECT {_COLUMNS} FROM decklog_tokens WHERE {condition} AND revoked_at IS NULL", *params)
    return next((token for row in rows if (token := _to_token(row, tx.now)).status == "live"), None)


def _hash(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _to_token(row: Row, now: int) -> AccessToken:
    name, kind, role, agent, subject, created_by, created_at, expires_at, revoked_at = row
    has_expired = expires_at is not None and expires_at <= now
    status = "revoked" if revoked_at is not None else "expired" if has_expired else "live"
    times = values.to_datetime(created_at), values.to_datetime(expires_at)
    return AccessToken(name, kind, role, agent, subject, status, created_by, *times)
