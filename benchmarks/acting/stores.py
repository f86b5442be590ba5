"""Empty stores of both kinds, which sync to disk and are removed afterwards."""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import peers

DATABASES = ("SQLite", "PostgreSQL")


class Stores:
    def __init__(self, folder: str, server) -> None:
        self.folder = folder
        self._server = server
        self._numbers = itertools.count()

    def new(self, database: str) -> str:
        name = f"store_{next(self._numbers)}"
        if database == "SQLite":
            return os.path.join(self.folder, f"{name}.db")
        self._server.execute(f"CREATE DATABASE {name}")
        return self._server.url.replace("/postgres?", f"/{name}?")

    def settle(self) -> None:
        """Finish the writing that earlier work left behind, so that the next timing does not pay for it."""
        self._server.execute("CHECKPOINT")

    def log_syncs(self) -> int:
        """How often PostgreSQL has synced its log. A session adds its share as it ends, so this waits for them all."""
        others = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        while self._server.execute(others):
            time.sleep(0.05)
        if int(self._server.execute("SHOW server_version_num")[0][0]) >= 180_000:
            return int(self._server.execute("SELECT sum(fsyncs) FROM pg_stat_io WHERE object = 'wal'")[0][0])
        return self._server.execute("SELECT wal_sync FROM pg_stat_wal")[0][0]


@contextmanager
def throwaway() -> Iterator[Stores]:
    sys.path.append(str(peers.ROOT / "tests"))
    from support.postgres import PostgresServer

    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        os.environ["DECKLOG_LOCK_DIR"] = os.path.join(folder, "locks")
        yield Stores(folder, server)
