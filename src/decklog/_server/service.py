"""`Service`: one open store, as many callers see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from decklog._server.operations import OPERATIONS
from decklog._service import documents
from decklog._service.access_tokens import AccessTokens, Kind
from decklog._service.callers import Caller
from decklog._storage.database import acting_as
from decklog._store.scope import Scope
from decklog._store.store import Store


class Service:
    """Every method waits for the database, so an event loop calls it on a worker thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tokens = AccessTokens(store)

    def identify(self, secret: str, kind: Kind = "bearer") -> Caller | None:
        """Whose secret it is, if it is live."""
        token = self.tokens.find(secret, kind)
        return None if token is None else Caller(token.name, token.role, token.agent, token.subject)

    def check_health(self) -> None:
        """Raise `StoreUnavailable` unless a token could be looked up now."""
        self.tokens.find("")

    def scopes(self, caller: Caller) -> list[Scope]:
        """The scopes that hold anything and that the caller reaches, for reading."""
        return [scope for scope in self._store.scopes() if caller.reaches(scope.agent_name, scope.subject_name)]

    @contextmanager
    def within(self, caller: Caller, role: str, agent: str | None, subject: str | None) -> Iterator[Scope]:
        """The scope, if the caller has the role and reaches it. Inside the block, the trail names the caller."""
        caller.require(role)
        agent, subject = caller.place(agent, subject)
        scope = self._store.agent(agent)
        with acting_as(caller.name):
            yield scope if subject is None else scope.subject(subject)

    def call(
        self, caller: Caller, name: str, arguments: object, *, agent: str | None = None, subject: str | None = None
    ) -> dict[str, Any]:
        """Perform one of `OPERATIONS`, from JSON to JSON."""
        operation = OPERATIONS[name]
        with self.within(caller, operation.role, agent, subject) as scope:
            result = operation.perform(scope, arguments)
        document: dict[str, Any] = {} if result is None else documents.plain(result)
        return document
