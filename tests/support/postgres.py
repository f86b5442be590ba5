"""A throwaway PostgreSQL server that listens only on a socket in its own folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from support import accounts

_SETTINGS = {"listen_addresses": "", "max_connections": "300", "shared_buffers": "64MB"}


class PostgresUnavailable(Exception):
    """This machine lacks the server's programs or the driver."""


class PostgresServer:
    """As a context manager, it runs inside the block and leaves nothing behind.

    `settings` are added to its configuration. It syncs to disk unless they turn `fsync` off.
    """

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        if find_spec("psycopg") is None:
            raise PostgresUnavailable("the PostgreSQL driver is not installed: pip install '.[postgres]'")
        self.programs = _find_programs()
        self._settings = {**_SETTINGS, **(settings or {})}
        self._account = accounts.unprivileged()
        # Not under $TMPDIR: a socket's path has about 100 bytes, and the server's account must be able to reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="decklog-pg-", dir="/tmp"))
        self._data = self.folder / "data"
        self.url = f"postgresql://decklog@/postgres?host={quote(str(self.folder))}&port=5432"

    def start(self) -> None:
        if not self._data.exists():
            self._create()
        self._run("pg_ctl", "start", "--wait", "--log", "server.log")

    def stop(self, *, immediate: bool = False) -> None:
        """Stop it if it is running. An immediate stop is a crash: the next start recovers from the log."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", "immediate" if immediate else "fast")

    def restart(self, *, immediate: bool = True) -> None:
        self.stop(immediate=immediate)
        self.start()

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        """Run SQL as the superuser, and return the rows if there are any."""
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    @contextlib.contextmanager
    def schema(self) -> Iterator[str]:
        """The URL of an empty schema, which costs far less than a database."""
        name = f"store_{os.urandom(6).hex()}"
        self.execute(f"CREATE SCHEMA {name}")
        try:
            yield f"{self.url}&options=-csearch_path%3D{name}"
        finally:
            self.execute(f"SET lock_timeout = '30s'; DROP SCHEMA {name} CASCADE")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self.folder)

    def _create(self) -> None:
        if self._account:
            os.chown(self.folder, *self._account)
        self._run("initdb", "--username=decklog", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        settings = {**self._settings, "unix_socket_directories": str(self.folder), "port": "5432"}
        with (self._data / "postgresql.conf").open("a") as configuration:
            configuration.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _run(self, program: str, *args: str) -> None:
        user, group = self._account or (None, None)
        ended = subprocess.run(
            [self.programs / program, *args, "--pgdata", self._data],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            user=user,
            group=group,
            extra_groups=[] if self._account else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if ended.returncode != 0:
            log = self.folder / "server.log"
            tail = log.read_text()[-2000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{ended.stdout}{ended.stderr}{tail}")


def _find_programs() -> Path:
    for folder in _likely_folders():
        if all((folder / program).exists() for program in ("initdb", "pg_ctl", "postgres")):
            return folder
    raise PostgresUnavailable("PostgreSQL's server is not installed (no initdb and pg_ctl), so nothing ran against it")


def _likely_folders() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    if pg_config := shutil.which("pg_config"):
        yield Path(subprocess.run([pg_config, "--bindir"], capture_output=True, text=True).stdout.strip())
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
