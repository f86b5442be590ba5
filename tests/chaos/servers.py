"""PostgreSQL as fleets meet it: over a network, behind a pooler, and with a standby. All of it runs in the hub."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from chaos import faults
from chaos.faults import Outside
from chaos.network import HUB, Machine
from support import PostgresServer, accounts, wait_until
from support.waiting import PATIENCE

Target = tuple[str, list[Outside]]

_LOOPBACK = ("127.0.0.1", "127.0.0.2")  # Only replication goes this way, so it can be cut by itself.
_UNREPLICATED_SECONDS = 1.0  # How long a primary goes on after it has lost its standby: time for many intents.

# Fewer connections than workers, so that each passes from one worker to another.
_PGBOUNCER = """
[databases]
postgres = host={folder} user=decklog
[pgbouncer]
listen_addr = {address}
listen_port = 6432
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_login_retry = 0.2
"""


@contextmanager
def direct(count: int) -> Iterator[Target]:
    with _Server(0) as server:
        yield f"postgresql://decklog@{HUB[0]}/postgres", faults.of_server(server, count)


@contextmanager
def pooled(count: int) -> Iterator[Target]:
    with _Server(0) as server, _Pooler(server) as pooler:
        killed = Outside("PgBouncer killed", max(1, min(150, count // 2)), pooler.kill_and_restart)
        yield f"postgresql://decklog@{HUB[0]}:6432/postgres", [*faults.of_server(server, count), killed]


@contextmanager
def replicated(count: int, hub: Machine, *, synchronous: bool) -> Iterator[Target]:
    # A promoted standby keeps this setting, so it confirms no intent until it has a standby of its own.
    settings = {"synchronous_standby_names": "*" if synchronous else ""}
    with _Server(0, settings) as first, _Server(1, settings, primary=first) as second:
        pair = [first, second]

        def fail_over() -> bool:
            primary, standby = pair
            hub.ignore(_LOOPBACK, PATIENCE)
            time.sleep(_UNREPLICATED_SECONDS)
            primary.stop(immediate=True)
            standby.promote()
            hub.listen_again(_LOOPBACK)
            primary.follow(standby)
            pair.reverse()
            return True

        url = f"postgresql://decklog@{','.join(HUB)}/postgres?target_session_attrs=read-write"
        yield url, [Outside("failover", max(1, min(150, count // 2)), fail_over)]


class _Server(PostgresServer):
    def __init__(self, number: int, settings: Mapping[str, str] | None = None, primary: Self | None = None) -> None:
        super().__init__({"listen_addresses": f"{HUB[number]},{_LOOPBACK[number]}", **(settings or {})})
        self._loopback = _LOOPBACK[number]
        self._primary = primary

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "--wait")

    def follow(self, primary: Self) -> None:
        """Start again as a standby, from a new copy of the primary."""
        shutil.rmtree(self._data)
        self._primary = primary
        self.start()

    def start(self) -> None:
        super().start()
        if primary := self._primary:
            wait_until(lambda: primary.execute("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))

    def _create(self) -> None:
        if self._primary is None:
            super()._create()
            self._append("pg_hba.conf", "host all all samenet trust")
            return
        if self._account:
            os.chown(self.folder, *self._account)
        source = f"--dbname=host={self._primary._loopback} user=decklog"
        self._run("pg_basebackup", source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        self._append("postgresql.conf", f"listen_addresses = '{self._settings['listen_addresses']}'")
        self._append("postgresql.conf", f"unix_socket_directories = '{self.folder}'")

    def _append(self, name: str, line: str) -> None:
        with (self._data / name).open("a") as file:
            print(line, file=file)


class _Pooler:
    def __init__(self, server: PostgresServer) -> None:
        self._settings = server.folder / "pgbouncer.ini"
        self._settings.write_text(_PGBOUNCER.format(folder=server.folder, address=HUB[0]))

    def __enter__(self) -> Self:
        user, group = accounts.unprivileged() or (None, None)
        self._process = subprocess.Popen(
            ["pgbouncer", self._settings], user=user, group=group, stderr=subprocess.PIPE, text=True
        )
        said = ""
        while "process up" not in said:
            if not (line := self._process.stderr.readline()):
                raise RuntimeError(f"PgBouncer did not start:\n{said}")
            said += line
        self._process.stderr.close()  # It ignores a closed pipe, but would stop at a full one.
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()

    def kill_and_restart(self) -> bool:
        self.__exit__()
        self.__enter__()
        return True
