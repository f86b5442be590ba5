"""Keeps workers busy under faults until enough have hit, lets them finish in peace, and calls the checker."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from chaos import faults
from chaos.backups import Backups, OfPostgres, OfSQLite
from chaos.desk.trial import DeskTrial
from chaos.faults import Outside
from chaos.host import Host
from chaos.job_trial import JobTrial
from chaos.trial import Plan, Report
from support import PostgresServer

WORKS = ("jobs", "desk")


@contextmanager
def target(store: str, count: int) -> Iterator[tuple[str, list[Outside], Backups | None]]:
    """The URL for `store`, and the faults and restores that it may suffer if it is the harness's own."""
    if store == "sqlite":
        with tempfile.TemporaryDirectory(prefix="decklog-chaos-") as folder:
            path = os.path.join(folder, "decklog.db")
            yield path, [], OfSQLite(path)
    elif store == "postgres":
        with PostgresServer({"fsync": "on"}) as server:
            yield server.url, faults.of_server(server, count), OfPostgres(server)
    else:
        yield store, [], None


def run(
    url: str,
    count: int,
    seed: int,
    *,
    work: str = "jobs",
    prefixes: Sequence[Sequence[str]] = ((),) * 4,
    backups: Backups | None = None,
    **options: Any,
) -> Report:
    """Inflict `count` faults on a new agent in the store, with one worker at a time behind each prefix command.

    The options are those of `Plan`. Only the jobs are restored from `backups`.
    """
    logging.getLogger("decklog").addHandler(logging.NullHandler())
    plan = Plan(url, f"chaos-{os.urandom(4).hex()}", count, seed, **options)
    with ExitStack() as stack:
        env = {"DECKLOG_LOCK_DIR": stack.enter_context(tempfile.TemporaryDirectory(prefix="decklog-chaos-locks-"))}
        hosts = [stack.enter_context(Host(prefix, env)) for prefix in prefixes]
        return (DeskTrial(plan, hosts) if work == "desk" else JobTrial(plan, hosts, backups)).carry_out()
