"""What all the handles of one open store share."""

from collections.abc import Callable
from datetime import tzinfo
from functools import cached_property
from typing import TYPE_CHECKING

from decklog._runtime.heartbeat import Heartbeat
from decklog._runtime.holders import Holder, ProcessLock
from decklog._search import model
from decklog._storage import Database, Work
from decklog._trail.notifier import Notifier

if TYPE_CHECKING:
    from decklog._search.engine import SearchEngine
    from decklog._search.index import Corpus


class Core:
    def __init__(
        self,
        database: Database,
        notifier: Notifier,
        embedder: model.EmbedFunction | None,
        judge: Callable[[str, str], float] | None,
        holders_in_use: Work[list[Holder | None]],
        corpora: Callable[[], "list[Corpus]"],
        zone: tzinfo,
    ) -> None:
        self._embedder = embedder
        self.judge = judge
        self.corpora = corpora
        self.zone = zone
        self.database = database
        self.notifier = notifier
        self.process_lock = ProcessLock(database, holders_in_use)
        self.heartbeat = Heartbeat()
        database.on_notices = notifier.handle_notices

    @cached_property
    def search(self) -> "SearchEngine":
        from decklog._search.embedding import Embedder
        from decklog._search.engine import SearchEngine

        embedder = None if self._embedder is None else Embedder(self._embedder)
        return SearchEngine(self.database, embedder, self.corpora, self.zone)

    def close(self) -> None:
        self.notifier.deliver_pending()
        self.heartbeat.close()
        self.database.close()
        self.process_lock.close()
