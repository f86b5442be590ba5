"""DBOS: a workflow, with a step for each payment."""

import sqlite3
from contextlib import closing

import psycopg  # noqa: F401
import sqlalchemy.dialects.postgresql.psycopg
import sqlalchemy.dialects.sqlite  # noqa: F401
from benchmarks.acting.engines import Agent, is_postgres
from dbos import DBOS, SetWorkflowID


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

        self._pay_all = pay_all
        DBOS.launch()

    def run(self, key: str, payments: int) -> None:
        with SetWorkflowID(key):
            self._pay_all(payments)
