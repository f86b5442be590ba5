"""What a worker watches for besides its own work: holders that have vanished, and runs that no worker takes."""

import logging
import time
from collections.abc import Collection
from functools import partial

from decklog._core import Core
from decklog._effects import records as effect_records, transitions as effect_transitions
from decklog._leases import leases
from decklog._runs import dispatch, records, transitions, unfinished
from decklog._storage import Address, Transaction, scopes, values
from decklog._trail import alerts

_log = logging.getLogger("decklog")

_HOLDERS_SECONDS = 1.0
_UNTAKEN_SECONDS = 60.0
_COST_SHARE = 200  # A look is followed by this many times its length of rest, so a large store costs no more CPU.
_TASKS_REPORTED = 20


class Watch:
    def __init__(self, core: Core, agent: Address, tasks: Collection[str]) -> None:
        self._database = core.database
        self._agent = agent
        self._tasks = tasks
        self._mentioned: set[str] = set()
        self._runs_at = self._effects_at = self._untaken_at = 0.0

    def hold_off(self, seconds: float) -> None:
        """After an outage every lease may have run out, so their holders get time to renew them."""
        self._runs_at = self._effects_at = time.monotonic() + seconds

    def look_for_lost_holders(self, own_tickets: Collection[str]) -> None:
        if time.monotonic() >= self._runs_at:
            for scope, key in self._database.read(partial(_abandoned_runs, self._agent, own_tickets)):
                self._database.write(partial(_fail_run, scope, key), repeatable=True)
            for scope, key in self._database.read(
                lambda tx: _in_agent(tx, self._agent, dispatch.unknown_to_workers(tx))
            ):
                self._database.write(partial(dispatch.adopt, scope=scope, key=key), synced=False, repeatable=True)
            self._runs_at = time.monotonic() + _HOLDERS_SECONDS
        if (began := time.monotonic()) >= self._effects_at:
            lost = self._database.read(partial(_abandoned_effects, self._agent, own_tickets))
            rest = min(max(_HOLDERS_SECONDS, _COST_SHARE * (time.monotonic() - began)), _UNTAKEN_SECONDS)
            for scope, key in lost:
                self._database.write(partial(_mark_unknown, scope, key), repeatable=True)
            self._effects_at = time.monotonic() + rest

    def look_for_untaken_runs(self, *, is_last_look: bool = False) -> None:
        """Report one run of each task that this worker lacks, if no other worker has taken it either."""
        if time.monotonic() < self._untaken_at and not is_last_look:
            return
        self._untaken_at = time.monotonic() + _UNTAKEN_SECONDS
        now, found = self._database.read(
            lambda tx: (tx.now, dispatch.oldest_of_other_tasks(tx, self._agent, self._tasks, _TASKS_REPORTED))
        )
        for scope, key, due_at in found:
            task = records.task_of(key)
            if now - due_at >= (unfinished.RUN_STATES["queued"].overdue_after or 0):
                self._database.write(partial(_report_untaken, scope, key), repeatable=True)
            elif task not in self._mentioned and (is_last_look or now - due_at >= _UNTAKEN_SECONDS * values.SECOND):
                self._mentioned.add(task)
                _log.info("%s: run %r is left for another worker, since this one has no task %r.", scope, key, task)


def _abandoned_runs(agent: Address, own_tickets: Collection[str], tx: Transaction) -> list[tuple[Address, str]]:
    # The index holds only the leases that have a holder, so this reads no more than is being worked on.
    # Until PostgreSQL has analysed the table, it takes the test of the kind to make it use that index.
    rows = tx.all(f"SELECT scope, {leases.TABLE.columns} FROM decklog_leases WHERE holder IS NOT NULL AND kind = 'run'")
    held = ((row[0], leases.TABLE.build(agent, row[1:])) for row in rows)
    return _in_agent(
        tx,
        agent,
        [(at, each.name) for at, each in held if each.ticket not in own_tickets and not each.is_live(tx.now)],
    )


def _abandoned_effects(agent: Address, own_tickets: Collection[str], tx: Transaction) -> list[tuple[Address, str]]:
    rows = tx.all("SELECT scope, key, attempts FROM decklog_effects WHERE status <> 'done' AND status = 'started'")
    latest = ((at, key, effect_records.decode_attempts(attempts)[-1]) for at, key, attempts in rows)
    return _in_agent(
        tx,
        agent,
        [(at, key) for at, key, each in latest if each.run_ticket not in own_tickets and not each.is_live(tx.now)],
    )


def _in_agent(tx: Transaction, agent: Address, found: list[tuple[str, str]]) -> list[tuple[Address, str]]:
    query = "SELECT subject FROM decklog_scopes WHERE scope = ? AND agent = ?"
    return [(Address(agent.agent, subject), key) for at, key in found for (subject,) in tx.all(query, at, agent.agent)]


def _fail_run(scope: Address, key: str, tx: Transaction) -> None:
    run, lease = records.lock(tx, scope, key)
    if run is not None:
        transitions.fail_if_abandoned(tx, run, lease)


def _mark_unknown(scope: Address, key: str, tx: Transaction) -> None:
    effect = effect_records.lock(tx, scope, key)
    if effect.status == "started" and effect.status_at(tx.now) == "unknown":
        effect_transitions.mark_holder_lost(tx, effect)


def _report_untaken(scope: Address, key: str, tx: Transaction) -> None:
    run, _ = records.lock(tx, scope, key)
    if run is not None and run.queue_state == "ready" and run.due_at is not None:
        message = (
            f"Run {key!r} has been due since {values.format_time(run.due_at)}, and no worker has taken it. Start one "
            f"that has the task {run.task!r}, or run: {scopes.command_line(scope, 'cancel', key)}"
        )
        alerts.raise_alert(tx, scope, "overdue_run", key, message)
