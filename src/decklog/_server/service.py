"""Authenticates callers, and performs operations in the scopes that they may access."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from decklog._server.operations import OPERATIONS
from decklog._service import serialization
from decklog._service.access_tokens import AccessTokens, Kind
from decklog._service.callers import Caller, Forbidden
from decklog._storage.database import acting_as
from decklog._store.scope import Scope
from decklog._store.store import Store


class Service:
    """Every method waits for the database, so an event loop calls it on a worker thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tokens = AccessTokens(store)

    def authenticate(self, secret: str, kind: Kind = "bearer") -> Caller | None:
        token = self.tokens.find(secret, kind)
        return None if token is None else Caller(token.name, token.role, token.agent, token.subject)

    def check_health(self) -> None:
        """Raise `StoreUnavailable` unless a token could be looked up now."""
        self.tokens.find("")

    @contextmanager
    def open_scope(self, caller: Caller, role: str, agent: str | None, subject: str | None) -> Iterator[Scope]:
        """Check the caller's role and access. Inside the block, the trail names the caller."""
        caller.require_role(role)
        agent, subject = caller.resolve_scope(agent, subject)
        scope = self._store.agent(agent)
        with acting_as(caller.name):
            yield scope if subject is None else scope.subject(subject)

    def call(
        self, caller: Caller, name: str, arguments: object, *, agent: str | None = None, subject: str | None = None
    ) -> dict[str, Any]:
        """Both the arguments and the result are JSON values."""
        operation = OPERATIONS[name]
        with self.open_scope(caller, operation.role, agent, subject) as scope:
            for argument in operation.for_operators:
                if isinstance(arguments, dict) and arguments.get(argument) and not caller.has_role("operator"):
                    raise Forbidden(
                        f"Token {caller.name!r} has the role {caller.role!r}, and `{argument}` needs 'operator', so "
                        "nothing was changed. Leave it out, or use a token with that role."
                    )
            result = operation.perform(scope, arguments)
        return {} if result is None else serialization.serialize(result)
