"""Nothing that a worker does reads the runs that wait. These tests count what the database really reads."""

import pytest

import decklog
from decklog._storage.sqlite import SQLiteTransaction
from support import sleepers, wait_until
from support.desks import drain
from support.stores import raw_connection

SUBJECTS, SLEEPERS_EACH = 10, 1000
ROUNDS = 8  # PostgreSQL may keep one plan for a prepared statement from its sixth use.

ROWS_READ = """
    SELECT SUM(seq_tup_read + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid))
    FROM pg_stat_user_tables t WHERE relid = ANY (%s::regclass[])
"""
STATISTICS = {
    "none": [],
    "fresh": ["ANALYZE {tables}"],
    "from before they slept": [
        "UPDATE decklog_runs SET queue_state = 'ready'",
        "ANALYZE {tables}",
        "UPDATE decklog_runs SET queue_state = 'resting'",
        "VACUUM decklog_runs",
    ],
}


def work_among_sleepers(desk, clock):
    """Take runs through a sleep, a signal, an approval and a failure, beside a schedule and a run that nobody takes."""
    worker, customer = decklog.Worker(desk, concurrency=1), desk.subject("customer-3")
    worker.task("sleep")(lambda run: "woken")
    worker.task("hourly", cron="0 * * * *")(lambda run: None)

    @worker.task("refund")
    def refund(run):
        run.sleep("cool off", 60)
        run.wait_for("go")
        run.effect(run.key, dict, approval=True)
        assert run.attempt > 4

    def for_each_run(act):
        for number in range(ROUNDS):
            act(f"refund:{number}")
        drain(worker)

    customer.runs.create("for another worker")
    for_each_run(customer.runs.create)
    clock.advance(3600)
    drain(worker)
    for_each_run(lambda key: customer.runs.signal(key, "go"))
    for_each_run(lambda key: customer.effects.approve(key, version=customer.effects.get(key).version))
    clock.advance(60)
    drain(worker)
    assert (customer.runs.get("refund:0").status, customer.runs.get("sleep:1").status) == ("success", "waiting")


def test_on_sqlite(sqlite_url, clock, monkeypatch):
    steps, begin = {}, SQLiteTransaction.__init__

    def counting(tx, connection, *others):
        connection.set_progress_handler(lambda: steps.update({tx: steps.get(tx, 0) + 1}), 1)
        begin(tx, connection, *others)

    with decklog.open(sqlite_url, clock=clock) as store:
        sleepers.put_to_sleep(store.agent("desk"), SUBJECTS, SLEEPERS_EACH)
        monkeypatch.setattr(SQLiteTransaction, "__init__", counting)
        work_among_sleepers(store.agent("desk"), clock)

    assert 0 < max(steps.values()) < 3 * SLEEPERS_EACH  # Passing over a row takes at least three steps.


@pytest.mark.parametrize("statistics", STATISTICS)
def test_on_postgres_whatever_its_statistics(postgres_url, clock, statistics):
    url = f"{postgres_url}&application_name=counted"

    def rows_read():
        """A connection has reported its counts by the time that it is gone."""
        with raw_connection(postgres_url) as connection:
            still_open = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'counted'"
            wait_until(lambda: connection.execute(still_open).fetchone() is None)
            return connection.execute(ROWS_READ, [list(sleepers.TABLES)]).fetchone()[0]

    with decklog.open(url, clock=clock) as store, raw_connection(url) as connection:
        for table in sleepers.TABLES:
            connection.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        sleepers.put_to_sleep(store.agent("desk"), SUBJECTS, SLEEPERS_EACH)
        for statement in STATISTICS[statistics]:
            connection.execute(statement.format(tables=", ".join(sleepers.TABLES)))
    before = rows_read()
    with decklog.open(url, clock=clock) as store:
        work_among_sleepers(store.agent("desk"), clock)

    assert 0 < rows_read() - before < 2 * SLEEPERS_EACH
