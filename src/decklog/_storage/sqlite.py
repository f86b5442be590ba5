"""SQLite: one file in WAL mode, with one lock over all the writers of all processes."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from decklog._storage import locks
from decklog._storage.database import LOCK_TIMEOUT, Column, Database, Mode, Obstacle, Work
from decklog._storage.pool import Pool
from decklog._storage.transaction import Clock, Row, Transaction
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, NotFound, StoreUnavailable

T = TypeVar("T")

_READERS = 8
_TYPES = {"INTEGER": int, "REAL": float, "TEXT": str, "BLOB": bytes}
# Writers wait while a checkpoint waits for readers, so it tries often and briefly. Searches end well within the total.
_CHECKPOINT_TRIES, _CHECKPOINT_SECONDS = 10, 0.1
_REWRITTEN_BYTES = 32 * 1024 * 1024  # Rewriting this much keeps other writers waiting for about half a second.
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_ACCESS = "Check that this user may write to the file and to its folder, or choose another path."
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk has free space and is healthy, then try again.",
    sqlite3.SQLITE_BUSY: "Another program holds a transaction open on the file. End it, then try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}


class SQLiteTransaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, actor: str, fixed_time: int | None) -> None:
        super().__init__(actor, fixed_time)
        self._connection = connection
        self._began = time.time_ns() // 1000

    def lock(self, scope_id: str, kind: str, name: str = "") -> None:
        """The one writer has everything to itself already."""

    def lock_scope(self, scope_id: str) -> None:
        """As `lock`."""

    def execute(self, sql: str, *params: Any) -> None:
        self._connection.execute(sql, params)

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self._connection.execute(sql, params).fetchall()

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        return self._connection.execute(sql, params)

    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        marks = ", ".join("?" * (into.count(",") + 1))
        self._connection.executemany(f"INSERT INTO {into} VALUES ({marks}) {conflict}", rows)

    def _database_time(self) -> int:
        return self._began


class _Writer:
    """The connection that writes, with the lock that it holds while it does.

    SQLite before 3.51.3 can lose a commit when a checkpoint races a writer. Checkpoints happen inside commits, so
    under this lock they cannot. It also shares out turns more evenly than SQLite's own back-off.
    """

    def __init__(self, connection: sqlite3.Connection, lock: int) -> None:
        self.connection = connection
        self.lock = lock
        self.mode: Mode | None = None

    def close(self) -> None:
        self.connection.close()
        os.close(self.lock)


class SQLite(Database):
    column_types: ClassVar = {"SEQUENCE": "INTEGER PRIMARY KEY"}

    def __init__(self, path: str | None, actor: str, clock: Clock | None, *, create: bool) -> None:
        super().__init__(actor, clock)
        # Every spelling of the path must lead to one lock, whatever the working directory is by then.
        self.location = os.path.realpath(os.path.expanduser(path or _default_path()))
        self._create = create
        self._readers = Pool(self._connect, _READERS)
        self._writers = Pool(self._connect_writer, 1)
        try:
            if path is None and create:
                os.makedirs(os.path.dirname(self.location), mode=0o700, exist_ok=True)
            if not os.path.exists(self.location):
                self._create_file()
            self._refuse_other_files()
            self.read(self._refuse_other_databases)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise self._explain(error) from error
            raise

    def has_table(self, tx: Transaction, name: str) -> bool:
        return tx.one("SELECT 1 FROM sqlite_master WHERE name = ?", name) is not None

    def columns(self, tx: Transaction, table: str) -> list[Column]:
        rows = tx.all('SELECT name, type, "notnull" OR pk FROM pragma_table_info(?) ORDER BY cid', table)
        return [Column(name, _TYPES[kind], not required) for name, kind, required in rows]

    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        assert isinstance(tx, SQLiteTransaction)
        return tx.stream(sql, *params)

    def clear_files(self, *, at_any_size: bool = False) -> Obstacle | None:
        # `secure_delete` zeroes a row, but not the copy that an earlier move left in the unused part of another page.
        if not self._empty_log():
            return "reader"
        if not at_any_size and self.read(lambda tx: tx.value(_BYTES_IN_USE)) > _REWRITTEN_BYTES:
            return "size"
        time.sleep(_CHECKPOINT_SECONDS / 10)  # A turn for the writers that have waited.
        self._maintain("VACUUM", LOCK_TIMEOUT)
        return None if self._empty_log() else "reader"

    def holders_folder(self) -> str:
        return self.location + "-locks"

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    def _transact(self, work: Work[T], mode: Mode) -> T:
        try:
            return self._read(work) if mode == "read" else self._write(work, mode)
        except (sqlite3.DatabaseError, OSError) as error:
            if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
                raise  # A fault in decklog, which no advice about the disk would help with.
            raise self._explain(error) from error

    def _read(self, work: Work[T]) -> T:
        connection = self._readers.take()
        try:
            connection.execute("BEGIN")
            return work(SQLiteTransaction(connection, self.actor, self._fixed_time()))
        finally:
            try:
                connection.rollback()
            finally:
                self._readers.give_back(connection)

    def _write(self, work: Work[T], mode: Mode) -> T:
        writer = self._writers.take()
        connection = writer.connection
        try:
            self._lock(writer.lock)
            if writer.mode is None:
                self._switch_to_wal(connection)
            if writer.mode != mode:
                connection.execute(f"PRAGMA synchronous = {'FULL' if mode == 'synced' else 'NORMAL'}")
                writer.mode = mode
            connection.execute("BEGIN IMMEDIATE")
            result = work(SQLiteTransaction(connection, self.actor, self._fixed_time()))
            self._commit(connection)
            return result
        finally:
            try:
                connection.rollback()
            finally:
                locks.release(writer.lock)
                self._writers.give_back(writer)

    def _empty_log(self) -> bool:
        for _ in range(_CHECKPOINT_TRIES):
            if not self._maintain("PRAGMA wal_checkpoint(TRUNCATE)", _CHECKPOINT_SECONDS)[0][0]:
                return True
            time.sleep(_CHECKPOINT_SECONDS)
        return False

    def _maintain(self, statement: str, patience: float) -> list[Row]:
        """Run a statement that writes but cannot be in a transaction."""
        try:
            writer = self._writers.take()
            try:
                self._lock(writer.lock)
                writer.connection.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
                try:
                    return writer.connection.execute(statement).fetchall()
                finally:
                    writer.connection.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000:.0f}")
            finally:
                locks.release(writer.lock)
                self._writers.give_back(writer)
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._explain(error) from error

    def _commit(self, connection: sqlite3.Connection) -> None:
        try:
            connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_FSYNC:
                raise
            raise CommitInDoubt(
                f"The disk did not confirm a write to {self.location}. Check the disk, then read the record back."
            ) from error

    def _lock(self, descriptor: int) -> None:
        if not locks.acquire(descriptor, LOCK_TIMEOUT):
            raise StoreUnavailable(
                f"Another process has been writing to {self.location} for {LOCK_TIMEOUT:.0f} seconds, and may be "
                "frozen. Resume it or end it, then try again."
            )

    def _create_file(self) -> None:
        if not self._create:
            raise NotFound(f"There is no store at {self.location}. Check the path, or write to it to create one.")
        # A missing folder may be a volume that is not mounted, and a new store there would do everything again.
        if not os.path.isdir(folder := os.path.dirname(self.location)):
            raise StoreUnavailable(f"The store's folder {folder} does not exist. Create it, or choose another path.")
        lock = self._open_lock()
        try:
            self._lock(lock)
            if not os.path.exists(self.location):
                # Closing any descriptor of a database drops this process's SQLite locks on it, so the file gets its
                # name only once it is closed.
                draft = f"{self.location}-{os.urandom(6).hex()}"
                os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600))
                os.rename(draft, self.location)
        finally:
            locks.release(lock)
            os.close(lock)

    def _open_lock(self) -> int:
        os.makedirs(self.holders_folder(), mode=0o700, exist_ok=True)
        return locks.open_lock(os.path.join(self.holders_folder(), "write"))

    def _connect(self) -> sqlite3.Connection:
        os.stat(self.location)  # If the file has been removed, SQLite would quietly make an empty one.
        connection = sqlite3.connect(
            self.location, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA fullfsync = ON")
        return connection

    def _connect_writer(self) -> _Writer:
        return _Writer(self._connect(), self._open_lock())

    def _switch_to_wal(self, connection: sqlite3.Connection) -> None:
        # The switch needs the file to itself, and does not wait for readers as other statements do.
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                journal = connection.execute("PRAGMA journal_mode = WAL").fetchone()[0]
                break
            except sqlite3.OperationalError as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        if journal != "wal":
            raise StoreUnavailable(f"{self.location} cannot use a write-ahead log. Put it on a local disk.")

    def _refuse_other_files(self) -> None:
        if not os.path.isfile(self.location):
            kind = "a folder" if os.path.isdir(self.location) else "a device, pipe or socket"
            raise InvalidInput(f"{self.location} is {kind}, not a store. Name an ordinary file.")
        if os.path.getsize(self.location) == 1:  # SQLite takes such a file for an empty one, and overwrites it.
            raise self._not_a_database()

    def _not_a_database(self) -> InvalidInput:
        return InvalidInput(f"{self.location} is not a decklog store: it is not a database. Choose another path.")

    def _refuse_other_databases(self, tx: Transaction) -> None:
        if tx.one("SELECT 1 FROM sqlite_master") and not self.has_table(tx, "decklog_meta"):
            raise InvalidInput(
                f"{self.location} is another program's database, not a decklog store. Choose another path."
            )

    def _explain(self, error: Exception) -> DecklogError:
        code = _primary_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return self._not_a_database()
        cause = error.strerror if isinstance(error, OSError) else str(error)
        fix = _FIXES[sqlite3.SQLITE_FULL] if "space" in str(cause) else _FIXES.get(code, _ACCESS)
        return StoreUnavailable(f"Cannot use the store at {self.location}: {cause}. {fix}")


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _default_path() -> str:
    import platformdirs

    return os.path.join(platformdirs.user_data_dir("decklog"), "decklog.db")
