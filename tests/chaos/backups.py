"""Backing up a store that is in use, and putting the backup in its place, as the manual says to."""

import os
import sqlite3
import subprocess
from contextlib import closing, suppress
from typing import Protocol

from support import PostgresServer


class Backups(Protocol):
    def take(self) -> None: ...

    def restore(self) -> None:
        """Put back the last one that was taken. Nobody may have the store open."""


class OfSQLite:
    def __init__(self, path: str) -> None:
        self._path = path
        self._backup = f"{path}.backup"

    def take(self) -> None:
        _remove(self._backup)
        with closing(sqlite3.connect(self._path, timeout=60)) as connection:
            connection.execute("VACUUM INTO ?", [self._backup])

    def restore(self) -> None:
        _remove(f"{self._path}-wal")
        _remove(f"{self._path}-shm")
        os.replace(self._backup, self._path)


class OfPostgres:
    def __init__(self, server: PostgresServer) -> None:
        self._server = server
        self._backup = str(server.folder / "backup.dump")

    def take(self) -> None:
        self._run("pg_dump", "--format=custom", "--table=decklog_*", f"--file={self._backup}")

    def restore(self) -> None:
        self._run("pg_restore", "--no-owner", "--clean", "--single-transaction", self._backup)

    def _run(self, program: str, *args: str) -> None:
        subprocess.run([self._server.programs / program, f"--dbname={self._server.url}", *args], check=True)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
