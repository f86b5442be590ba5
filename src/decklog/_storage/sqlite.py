"""SQLite: one file in WAL mode, with one lock over all the writers of all processes."""

from __future__ import annotations

import io
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from decklog._storage import locks
from decklog._storage.database import Clock, Column, Database, Mode, Obstacle, Row, Transaction, Work
from decklog._storage.pool import Pool
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, NotFound, StoreUnavailable

T = TypeVar("T")

_MIN_VERSION = (3, 35)  # This version added RETURNING.
_READERS = 8
_BUSY_SECONDS = 0.1  # SQLite's own wait ignores deadlines and signals, so it is short and repeated.
_TYPES = {"INTEGER": int, "REAL": float, "TEXT": str, "BLOB": bytes}
# Writers wait while a checkpoint waits for readers, so it tries often and briefly. Searches end well within the total.
_CHECKPOINT_TRIES, _CHECKPOINT_SECONDS = 10, 0.1
_PAGE_BYTES = 2048  # A commit logs each page that it touches whole. This saves 8% of its time, and less saves no more.
_REWRITTEN_BYTES = 32 * 1024 * 1024  # Rewriting this much keeps other writers waiting for about half a second.
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_ACCESS_FIX = "Check that this user may write to the file and to its folder, or choose another path."
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk has free space and is healthy, then try again.",
    sqlite3.SQLITE_BUSY: "Another program holds a transaction open on the file. End it, then try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}


_open_in_parent: set[tuple[str, ...]] = set()
"""The files that this process inherited open. SQLite shares its record of a file's locks among all connections."""


class _Connection:
    """A connection. The writer's also has the file lock that it holds during each write.

    SQLite before 3.51.3 can lose a commit when a checkpoint races a writer. Checkpoints happen inside commits, so under
    this lock they cannot. It is also fairer than SQLite's own back-off.
    """

    def __init__(self, path: str, identity: tuple[str, ...]) -> None:
        os.stat(path)  # If the file has been removed, SQLite would quietly make an empty one.
        self.driver = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        self.lock: io.FileIO | None = None
        self.mode: Mode | None = None
        self.streams: list[sqlite3.Cursor] = []
        self._identity = identity
        self._usable = True

    def reset(self) -> bool:
        if not self._usable:
            return False
        try:
            self._close_streams()
            self.driver.rollback()
        except sqlite3.Error:
            return False
        if self.lock is not None:
            locks.unlock_file(self.lock.fileno())
        return True

    def close(self) -> None:
        self._usable = False
        if self._identity not in _open_in_parent:
            self._close_streams()
            self.driver.close()
        if self.lock is not None:
            self.lock.close()

    def disown(self) -> None:
        import ctypes

        _open_in_parent.add(self._identity)
        # It must not be closed even at exit, since that would roll back in memory which the parent shares.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.driver))
        self.close()

    def _close_streams(self) -> None:
        while self.streams:  # A half-read cursor keeps its snapshot, even after a rollback.
            self.streams[-1].close()
            self.streams.pop()


class SQLiteTransaction(Transaction):
    now: int = 0

    def __init__(
        self, connection: sqlite3.Connection, streams: list[sqlite3.Cursor], actor: str, fixed_time: int | None
    ) -> None:
        super().__init__(actor)
        self.connection = connection
        self.streams = streams
        self.now = time.time_ns() // 1000 if fixed_time is None else fixed_time

    # There is only one writer at a time, so nothing needs locking.
    def lock(self, scope_id: str, kind: str, name: str = "") -> None: ...

    def lock_scope(self, scope_id: str) -> None: ...

    def execute(self, sql: str, *params: Any) -> None:
        self.connection.execute(sql, params)

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self.connection.execute(sql, params).fetchall()

    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        marks = ", ".join("?" * (into.count(",") + 1))
        self.connection.executemany(f"INSERT INTO {into} VALUES ({marks}) {conflict}", rows)


class SQLite(Database):
    column_types: ClassVar = {"SEQUENCE": "INTEGER PRIMARY KEY"}

    def __init__(self, path: str | None, actor: str, clock: Clock | None, *, create: bool) -> None:
        super().__init__(actor, clock)
        if sqlite3.sqlite_version_info < _MIN_VERSION:
            raise StoreUnavailable(
                f"This Python uses SQLite {sqlite3.sqlite_version}, and decklog needs {_MIN_VERSION[0]}."
                f"{_MIN_VERSION[1]} or later. Use a Python with a newer SQLite, such as one from uv or conda-forge, or "
                "use PostgreSQL."
            )
        # Every spelling of the path must lead to one lock, whatever the working directory is by then.
        self.location = os.path.realpath(os.path.expanduser(path or _default_path()))
        self._create = create
        self._readers = Pool(self._connect, _READERS, self.location)
        self._writers = Pool(self._connect_writer, 1, self.location)
        try:
            if path is None and create:
                os.makedirs(os.path.dirname(self.location), mode=0o700, exist_ok=True)
            if not os.path.exists(self.location):
                self._create_file()
            self._refuse_other_files()
            file = os.stat(self.location)
            self.identity = ("sqlite", str(file.st_dev), str(file.st_ino))
            self.read(self._refuse_other_databases)
        except BaseException as error:
            self.close()
            if _is_storage_error(error):
                raise self._translate_error(error) from error
            raise

    def has_table(self, tx: Transaction, name: str) -> bool:
        return tx.one("SELECT 1 FROM sqlite_master WHERE name = ?", name) is not None

    def columns(self, tx: Transaction, table: str) -> list[Column]:
        rows = tx.all('SELECT name, type, "notnull" OR pk FROM pragma_table_info(?) ORDER BY cid', table)
        return [Column(name, _TYPES[kind], not required) for name, kind, required in rows]

    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        assert isinstance(tx, SQLiteTransaction)
        tx.streams.append(tx.connection.cursor())
        return tx.streams[-1].execute(sql, params)

    def purge_files(self, *, at_any_size: bool = False) -> Obstacle | None:
        # `secure_delete` zeroes a row, but not the copy that an earlier move left in the unused part of another page.
        if not self._truncate_wal():
            return "reader"
        if not at_any_size and self.read(lambda tx: tx.value(_BYTES_IN_USE)) > _REWRITTEN_BYTES:
            return "size"
        time.sleep(_CHECKPOINT_SECONDS / 10)  # Waiting writers go first.
        self._run_outside_transaction("VACUUM")
        return None if self._truncate_wal() else "reader"

    def lock_folder(self) -> str:
        return self.location + "-locks"

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    def _transact(self, work: Work[T], mode: Mode, deadline: float, optimistic: bool = False) -> T:
        def read(reader: _Connection) -> T:
            reader.driver.execute("BEGIN")
            return work(SQLiteTransaction(reader.driver, reader.streams, self.actor, self._fixed_time()))

        def write(writer: _Connection) -> T:
            if writer.mode != mode:
                self._set_mode(writer, mode)
            writer.driver.execute("BEGIN IMMEDIATE")
            result = work(SQLiteTransaction(writer.driver, writer.streams, self.actor, self._fixed_time()))
            self._commit(writer.driver)
            return result

        return self._use(self._readers, read, deadline) if mode == "read" else self._use(self._writers, write, deadline)

    def _use(self, pool: Pool[_Connection], work: Callable[[_Connection], T], deadline: float) -> T:
        """Run `work`, under the lock if it writes, and again for as long as another program keeps the file busy."""

        def locked(connection: _Connection) -> T:
            if connection.lock is not None:
                self._lock(connection.lock, deadline)
            return work(connection)

        while True:
            try:
                return pool.use(locked, deadline)
            except (sqlite3.DatabaseError, OSError) as error:
                if not _is_storage_error(error):
                    raise
                if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() >= deadline:
                    raise self._translate_error(error) from error
            time.sleep(_BUSY_SECONDS / 10)

    def _truncate_wal(self) -> bool:
        for _ in range(_CHECKPOINT_TRIES):
            if not self._run_outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                return True
            time.sleep(_CHECKPOINT_SECONDS)
        return False

    def _run_outside_transaction(self, statement: str) -> list[Row]:

        def run(writer: _Connection) -> list[Row]:
            return writer.driver.execute(statement).fetchall()

        return self._as_writer(lambda deadline: self._use(self._writers, run, deadline))

    def _commit(self, connection: sqlite3.Connection) -> None:
        self._refuse_inherited_file()
        try:
            connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_FSYNC:
                raise
            raise CommitInDoubt(
                f"The disk did not confirm a write to {self.location}. Check the disk, then read the record back."
            ) from error

    def _lock(self, lock: io.FileIO, deadline: float) -> None:
        if not locks.lock_file(lock.fileno(), deadline):
            raise StoreUnavailable(
                f"Another process has been writing to {self.location} for {locks.LOCK_TIMEOUT:.0f} seconds, and may be "
                "frozen. Resume it or end it, then try again."
            )

    def _create_file(self) -> None:
        if not self._create:
            raise NotFound(f"There is no store at {self.location}. Check the path, or write to it to create one.")
        # A missing folder may be a volume that is not mounted, and a new store there would do everything again.
        if not os.path.isdir(folder := os.path.dirname(self.location)):
            raise StoreUnavailable(f"The store's folder {folder} does not exist. Create it, or choose another path.")
        with self._open_lock() as lock:
            self._lock(lock, time.monotonic() + locks.LOCK_TIMEOUT)
            if not os.path.exists(self.location):
                # Closing any descriptor of a database drops this process's SQLite locks on it, so the file gets its
                # name only once it is closed.
                temporary = f"{self.location}-{os.urandom(6).hex()}"
                os.close(os.open(temporary, os.O_CREAT | os.O_EXCL, 0o600))
                os.rename(temporary, self.location)
            locks.unlock_file(lock.fileno())  # Closing is not enough if a child was forked meanwhile.

    def _open_lock(self) -> io.FileIO:
        os.makedirs(self.lock_folder(), mode=0o700, exist_ok=True)
        return locks.open_lock_file(os.path.join(self.lock_folder(), "write"))

    def _connect(self) -> _Connection:
        self._refuse_inherited_file()
        connection = _Connection(self.location, self.identity)
        connection.driver.execute("PRAGMA secure_delete = ON")
        connection.driver.execute("PRAGMA fullfsync = ON")
        return connection

    def _connect_writer(self) -> _Connection:
        writer = self._connect()
        writer.driver.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # Only a file that is still empty takes this.
        writer.lock = self._open_lock()
        return writer

    def _set_mode(self, writer: _Connection, mode: Mode) -> None:
        if writer.mode is None and writer.driver.execute("PRAGMA journal_mode = WAL").fetchall() != [("wal",)]:
            raise StoreUnavailable(f"{self.location} cannot use a write-ahead log. Put it on a local disk.")
        writer.mode = None  # An interruption here must not leave an unsynced connection that passes for a synced one.
        writer.driver.execute(f"PRAGMA synchronous = {'FULL' if mode == 'synced' else 'NORMAL'}")
        writer.mode = mode

    def _refuse_inherited_file(self) -> None:
        if _open_in_parent and self.identity in _open_in_parent:
            raise StoreUnavailable(
                f"This process was forked in the middle of a transaction on {self.location}, so it cannot use that "
                "file safely. Fork outside signal handlers and long exports, or start the process with `spawn`."
            )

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

    def _translate_error(self, error: BaseException) -> DecklogError:
        code = _primary_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return self._not_a_database()
        cause = error.strerror if isinstance(error, OSError) else str(error)
        fix = _FIXES[sqlite3.SQLITE_FULL] if "space" in str(cause) else _FIXES.get(code, _ACCESS_FIX)
        return StoreUnavailable(f"Cannot use the store at {self.location}: {cause}. {fix}")


def _is_storage_error(error: BaseException) -> bool:
    """Exclude bugs in decklog and a signal handler's `TimeoutError`, which say nothing about the disk."""
    if isinstance(error, OSError):
        return error.errno is not None
    faults = sqlite3.IntegrityError | sqlite3.ProgrammingError
    return isinstance(error, sqlite3.DatabaseError) and not isinstance(error, faults)


def _primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _default_path() -> str:
    import platformdirs

    return os.path.join(platformdirs.user_data_dir("decklog"), "decklog.db")
