"""DBOS: a workflow, with a step for each payment."""

import sqlite3
import time
from contextlib import closing

import psycopg  # noqa: F401
import sqlalchemy.dialects.postgresql.psycopg
import sqlalchemy.dialects.sqlite  # noqa: F401
from benchmarks.acting.engines import Agent, is_postgres
from dbos import DBOS, SetWorkflowID

POLL_SECONDS = 0.05  # Its default is a second.


class Engine:
    def __init__(self, store: str, worker: str, agent: Agent, lease: float = 30) -> None:
        if not is_postgres(store):
            # DBOS leaves SQLite's journal as it finds it, and the default one takes four syncs for a commit.
            with closing(sqlite3.connect(store, timeout=30)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            store = f"sqlite:///{store}"
        DBOS(
            config={
                "name": "bench",
                "system_database_url": store,
                "executor_id": worker,
                "application_version": "1",
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )

        @DBOS.step()
        def pay(payee: str, amount: int) -> object:
            return agent.pay(payee, amount)

        @DBOS.workflow()
        def pay_all(payments: int) -> None:
            for payee, amount in agent.plan[:payments]:
                agent.before_payment(payee)
                pay(payee, amount)

        @DBOS.workflow()
        def pay_one(payee: str, amount: int) -> None:
            pay(payee, amount)

        self._agent, self._pay_all, self._pay_one, self._queue = agent, pay_all, pay_one, None
        DBOS.launch()

    def run(self, key: str, payments: int) -> None:
        with SetWorkflowID(key):
            self._pay_all(payments)

    def drain(self, key: str, runs: int) -> None:
        # The queue has no limit on concurrency, which would hold it to so many runs for each poll.
        self._queue = self._queue or DBOS.register_queue("payments", polling_interval_sec=POLL_SECONDS)
        for payee, amount in self._agent.plan[:runs]:
            with SetWorkflowID(f"{key}:{payee}"):
                self._queue.enqueue(self._pay_one, payee, amount)
        while DBOS.list_queued_workflows(limit=1, load_input=False):
            time.sleep(POLL_SECONDS / 5)
