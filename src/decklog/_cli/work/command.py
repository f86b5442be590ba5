"""The options of `work`, its log, and how its process ends."""

import asyncio
import contextvars
import inspect
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, TimedLogHandler, command
from decklog._cli.notify import notify_option, parse_endpoints
from decklog._cli.notify.senders import Senders
from decklog._cli.work import loading
from decklog._storage import values
from decklog._worker.worker import DEFAULT_GRACE_SECONDS, BaseWorker

log = logging.getLogger("decklog")

_EXIT_SECONDS = 3  # The program's own threads and exit handlers have this long to end once the worker has.


@command("work", scoped=False)
@click.argument("target", metavar="MODULE:NAME")
@click.option("--until-idle", is_flag=True, help="Do all that is due, and exit: for cron and serverless.")
@click.option(
    "--grace",
    type=float,
    default=DEFAULT_GRACE_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How long running attempts may go on after SIGTERM or Ctrl-C.",
)
@notify_option
def work(call: Invocation, target: str, until_idle: bool, grace: float, notify: tuple[str, ...]) -> None:
    """Run a worker until SIGTERM or Ctrl-C.

    MODULE is imported from the current folder, and NAME is its `decklog.Worker`, as in desk:worker. NAME() calls a
    function that returns one. The module opens the store; --store sets $DECKLOG_URL for it, and a worker on another
    store is then refused.

    MODULE may also be a file's path, and must not call `worker.run()` as it is imported. The worker, and a function
    that returns one, may be async. A second signal ends the wait of --grace.

    The log goes to standard error, unless the module sets up logging. The exit code is 0 however the runs went. It is 1
    if the worker cannot be loaded, or has too many threads that have timed out.

    An alert that cannot be delivered is tried again after a second, doubling up to a minute. With --until-idle, it
    tries what is pending before it exits, and leaves an endpoint for the next start after three failures in a row or
    ten seconds without a delivery. No URL is logged, and the store keeps only a hash of it.
    """
    values.parse_duration(grace, "--grace", zero=True)
    endpoints = parse_endpoints(notify)
    if call.store is not None:
        os.environ["DECKLOG_URL"] = call.store
    loop = click.get_current_context().with_resource(asyncio.Runner())
    exit_code = 1
    try:
        signal.signal(signal.SIGTERM, _terminate)  # While it runs, the worker has its own handler.
        worker = _load(call, target, loop)
        _set_up_log()
        agent = worker._agent
        place = agent._core.database.location
        log.info("Working for %s on %s. Tasks: %s.", agent.agent_name, place, ", ".join(worker._tasks) or "none")
        with Senders(agent._core, agent.agent_name, endpoints) as senders:
            try:
                if inspect.iscoroutine(running := worker.run(until_idle=until_idle, grace=grace)):
                    loop.run(running, context=contextvars.copy_context())
            finally:
                if not worker._was_stopped:
                    senders.flush()
        log.info("Stopped." if worker._was_stopped else "Nothing more is due.")
        exit_code = 0
    except _Terminated:
        sys.exit(exit_code := 0)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _exit_even_if_threads_hang(exit_code)
    if call.json:
        render.print_json({"agent": agent.agent_name, "status": "stopped" if worker._was_stopped else "idle"})


class _Terminated(BaseException):
    """It is no `SystemExit`, which would pass for a fault of the module that is being imported."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


def _load(call: Invocation, target: str, loop: asyncio.Runner) -> Any:
    found = loading.find(target)
    if inspect.iscoroutine(found):
        with loading.running_users_code(f"Calling {target}"):
            found = loop.run(found, context=contextvars.copy_context())
    if not isinstance(found, BaseWorker):
        raise decklog.InvalidInput(loading.not_a_worker(f"The result of {target}", found))
    database = found._agent._core.database
    if call.store is not None and call.open()._core.database.identity != database.identity:
        raise decklog.Refused(
            f"{target} works on {database.location}, which is not the store that --store names. Leave --store out, or "
            "have the module call decklog.open() with no address."
        )
    return found


def _set_up_log() -> None:
    """A program that has set up logging keeps its own handlers, and gets each line once."""
    others = [handler for handler in log.handlers if not type(handler).__module__.startswith("decklog.")]
    log.handlers = others if others or logging.root.handlers else [TimedLogHandler(logging.NOTSET)]
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


def _exit_even_if_threads_hang(code: int) -> None:
    """Python waits at exit for threads that a task started, and a supervisor cannot restart what does not end."""

    def leave() -> None:
        if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):
                    stream.flush()
            os._exit(code)

    timer = threading.Timer(_EXIT_SECONDS, leave)
    timer.daemon = True
    timer.start()
