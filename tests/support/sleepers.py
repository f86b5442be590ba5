"""A store that is crowded with sleeping runs."""

import decklog

_RUN_COLUMN = {"decklog_runs": "key", "decklog_leases": "name", "decklog_timers": "run", "decklog_events": "run"}
TABLES = tuple(_RUN_COLUMN)
"""The tables in which a sleeping run has rows."""


def put_to_sleep(agent: decklog.Scope, subjects: int, runs_each: int) -> None:
    """Let one run of each subject fall asleep for a month under a worker, and copy all its rows, which is far quicker.

    The subjects are named from `customer-0` on, and the runs from `sleep:0` on.
    """
    worker = decklog.Worker(agent)
    worker.task("sleep")(lambda run: run.sleep("rest", 30 * 86_400))
    for number in range(subjects):
        agent.subject(f"customer-{number}").runs.create("sleep:0")
    worker.run(until_idle=True)
    database = agent._core.database

    def copy(tx) -> None:
        for table, run in _RUN_COLUMN.items():
            others = ", ".join(each.name for each in database.columns(tx, table) if each.name not in ("seq", run))
            tx.execute(
                f"WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {runs_each - 1}) "
                f"INSERT INTO {table} ({run}, {others}) SELECT 'sleep:' || n, {others} FROM {table}, copies "
                f"WHERE {run} = 'sleep:0'"
            )

    database.write(copy, wait=600)
    assert len(agent.subject("customer-0").runs.all(status="waiting", limit=None)) == runs_each
