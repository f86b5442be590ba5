"""Making, checking and revoking the server's tokens."""

import secrets

from decklog._handles.scope import Scope
from decklog._handles.store import Store
from decklog._storage import tokens, values
from decklog._storage.listing import Listing
from decklog._storage.tokens import AccessToken, Kind
from decklog._storage.values import Duration
from decklog.errors import InvalidInput

LINK_SECONDS = 15 * 60  # A link is printed, so it ends up in logs: long enough to click, and no longer.
SESSION_SECONDS = 12 * 3600  # One shift on call.

_PREFIX = "decklog_"  # Lets a scanner of secrets know one.


class Tokens:
    """A `scope` of `None` is the whole store. A secret is returned once, and cannot be had again."""

    def __init__(self, store: Store) -> None:
        self._database = store._core.database

    def create(
        self, name: str, *, role: str, scope: Scope | None, ttl: Duration | None = None
    ) -> tuple[AccessToken, str]:
        values.name(name, "token's name")
        if values.choice(role, "role", tokens.ROLES) == "agent" and scope is None:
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
        session = self._database.write(lambda tx: tokens.exchange(tx, code, secret, ttl), repeatable=True)
        return None if session is None else secret

    def find(self, secret: str, kind: Kind = "bearer") -> AccessToken | None:
        """The live token with this secret. Nothing is cached, so a revocation holds at once on every server."""
        return self._database.read(lambda tx: tokens.find(tx, secret, kind))

    def all(self) -> Listing[AccessToken]:
        return self._database.read(lambda tx: tokens.listed(tx, None))

    def revoke(self, name: str, reason: str | None = None) -> AccessToken:
        values.name(name, "token's name")
        why = values.reason(reason)
        return self._database.write(lambda tx: tokens.revoke(tx, name, why))

    def _create(
        self, kind: Kind, name: str, role: str, scope: Scope | None, ttl: int | None
    ) -> tuple[AccessToken, str]:
        secret, address = _new_secret(), None if scope is None else scope._address
        return self._database.write(lambda tx: tokens.create(tx, secret, kind, name, role, address, ttl)), secret


def _new_secret() -> str:
    return _PREFIX + secrets.token_hex(32)
