"""What all the handles of one open store share."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from decklog._handles.heartbeat import Beat, Heartbeat
from decklog._handles.notifier import Notifier
from decklog._handles.presence import Presence
from decklog._search import model
from decklog._storage import values
from decklog._storage.database import Database
from decklog._storage.scopes import Address
from decklog._storage.transaction import current_actor
from decklog._work import leases
from decklog._work.holders import Holder
from decklog._work.leases import Bid

if TYPE_CHECKING:
    from decklog._handles.searching import Searching


class Core:
    def __init__(
        self,
        database: Database,
        notifier: Notifier,
        embedder: model.Function | None,
        judge: Callable[[str, str], float] | None,
    ) -> None:
        self._embedder = embedder
        self.judge = judge
        self.database = database
        self.notifier = notifier
        self.presence = Presence(database)
        self.heartbeat = Heartbeat()
        database.on_notices = notifier.notice

    @cached_property
    def searching(self) -> "Searching":
        from decklog._handles.searching import Searching
        from decklog._search.embedding import Embedder

        return Searching(self.database, None if self._embedder is None else Embedder(self._embedder))

    def bid(self, lease: int) -> Bid:
        """A bid by this process, whose death ends the lease."""
        return Bid(self.presence.holder(), lease, values.new_id())

    def ticket_bid(self, lease: int) -> Bid:
        """A bid for a caller that acts itself. This process's death says nothing about that caller."""
        return Bid(Holder(current_actor(self.database.actor)), lease, values.new_id())

    def keep_lease(self, scope: Address, kind: leases.Kind, ticket: str, lease: int) -> Beat:
        def renew() -> bool:
            return self.database.write(lambda tx: leases.beat(tx, scope, kind, ticket), synced=False, repeatable=True)

        return self.heartbeat.start(lease, renew)

    def close(self) -> None:
        self.notifier.catch_up()
        self.heartbeat.close()
        self.database.close()
        self.presence.close()
