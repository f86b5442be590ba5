"""What the two databases have in common: how one is chosen, and how a transaction is run."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from decklog._storage import values
from decklog._storage.transaction import Clock, CommitThenRaise, Row, Transaction
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput

T = TypeVar("T")
Work: TypeAlias = Callable[[Transaction], T]
Mode: TypeAlias = Literal["read", "synced", "unsynced"]
Obstacle: TypeAlias = Literal["reader", "size"]

LOCK_TIMEOUT = 30.0
"""Seconds to wait for another writer. Transactions take milliseconds, so only a frozen process holds on this long."""

# A mistyped URL must not become the name of a new, empty store.
_NOT_A_PATH = re.compile(r"^:memory:$|://|^\W?(postgres(ql)?|sqlite|file):|(^|\s)(host|dbname|password)=")


class Column(NamedTuple):
    name: str
    type: type
    optional: bool


class Database(ABC):
    """A transaction is a function. It may be run more than once, so it must do nothing but use the transaction."""

    column_types: ClassVar[Mapping[str, str]]
    """How this database spells the column types that the migrations use."""

    location: str
    """Names the database in messages, without its password."""

    def __init__(self, actor: str, clock: Clock | None) -> None:
        self.actor = actor
        self.store_id = ""
        self.on_notices: Callable[[list[object]], None] = lambda notices: None
        self._clock = clock

    def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot. It blocks no writer."""
        return self._transact(work, "read")

    def write(self, work: Work[T], *, synced: bool = True, repeatable: bool = False) -> T:
        """Run `work` and commit.

        With `synced=False` a power cut may undo the commit, unless a synced one has followed it. `repeatable` says
        that running `work` again after it committed does no harm, so a commit in doubt can be tried again.
        """

        def keeping_refusals(tx: Transaction) -> tuple[T | CommitThenRaise, list[object]]:
            try:
                return work(tx), tx.notices
            except CommitThenRaise as refusal:
                return refusal, tx.notices

        mode: Mode = "synced" if synced else "unsynced"
        try:
            result, notices = self._transact(keeping_refusals, mode)
        except CommitInDoubt:
            if not repeatable:
                raise
            result, notices = self._transact(keeping_refusals, mode)
        if notices:
            self.on_notices(notices)
        if isinstance(result, CommitThenRaise):
            raise result.error
        return result

    def write_when_free(self, work: Work[object]) -> None:
        """Write now or, from a signal handler that interrupted a transaction, as soon as that one has ended."""
        self.write(work, repeatable=True)

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for two handles on one store. A copy or an import shares the `store_id`, but is another store."""
        return self.store_id, self.location

    @abstractmethod
    def has_table(self, tx: Transaction, name: str) -> bool: ...

    @abstractmethod
    def columns(self, tx: Transaction, table: str) -> list[Column]: ...

    @abstractmethod
    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        """The rows of a query, however many, without holding them all. Read one stream to its end before the next."""

    def clear_files(self, *, at_any_size: bool = False) -> Obstacle | None:
        """Take what was deleted out of the files too, if they are in reach, or return what stands in the way."""
        return None

    @abstractmethod
    def holders_folder(self) -> str:
        """Where the processes of this host keep the lock files that show them to be alive."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transact(self, work: Work[T], mode: Mode) -> T: ...

    def _fixed_time(self) -> int | None:
        return None if self._clock is None else round(self._clock() * values.SECOND)


def connect(url: str | os.PathLike[str] | None, *, actor: str, create: bool, clock: Clock | None) -> Database:
    """Open the store at `url`, else at `$DECKLOG_URL`, else in the user's data folder."""
    from decklog._storage import migrate

    database = _choose(_locate(url), actor, create, clock)
    try:
        migrate.prepare(database, create=create)
    except DecklogError:
        database.close()
        raise
    return database


def _locate(url: str | os.PathLike[str] | None) -> str | None:
    if url is None:
        return os.environ.get("DECKLOG_URL") or None
    location = os.fspath(url) if isinstance(url, os.PathLike) else url
    return values.text(location, "store's location", limit=4096)


def _choose(location: str | None, actor: str, create: bool, clock: Clock | None) -> Database:
    if location is not None and location.startswith(("postgresql://", "postgres://")):
        try:
            from decklog._storage.postgres import Postgres
        except ImportError as error:
            raise InvalidInput(
                f"PostgreSQL needs its driver ({error}). Install decklog with its extra: pip install '.[postgres]'"
            ) from None
        return Postgres(location, actor, clock)
    # The location is not quoted, since it may hold a password.
    if location is not None and _NOT_A_PATH.search(location):
        raise InvalidInput("The store's location must be a file path or a postgresql://… URL. Pass one of those.")
    from decklog._storage.sqlite import SQLite

    return SQLite(location, actor, clock, create=create)
