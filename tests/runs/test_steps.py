import sqlite3
from threading import Barrier

import pytest

import decklog
from support import wait_until
from support.stores import raw_connection
from support.workers import Calls, race


def test_step_is_called_once_and_replays_the_same_value(scope):
    fetch = Calls({1: (2, 3)})
    with scope.run("r") as run:
        first = run.step("fetch", fetch, args={"a": 1, "b": 2})
        run.pause()
    with scope.run("r") as run:
        assert run.step("fetch", fetch, args={"b": 2, "a": 1}) == first == {"1": [2, 3]}
    assert len(fetch) == 1


def test_step_is_computed_again_for_other_arguments_and_in_other_runs(scope):
    fetch = Calls(None)
    with scope.run("r") as run:
        for page in (1, 1, 2, 2):
            run.step("fetch", fetch, args={"page": page})
    with scope.run("other") as run:
        run.step("fetch", fetch, args={"page": 2})
    assert [call["page"] for call in fetch] == [1, 2, 2]


def test_step_that_raises_or_is_not_json_saves_nothing(scope):
    with scope.run("r") as run:
        with pytest.raises(KeyError):
            run.step("fetch", Calls(KeyError()))
        with pytest.raises(decklog.InvalidInput):
            run.step("fetch", object)
        assert run.step("fetch", Calls()) == "ok"


def test_racing_threads_get_one_result_for_a_step(scope):
    all_inside = Barrier(4)
    with scope.run("r") as run:
        results = race(4, lambda _: run.step("pick", all_inside.wait))
    assert len(set(results)) == 1


def fill_runs(url, sizes):
    """Give each run one real step and effect, and copies of them, since making so many for real would be slow."""
    with decklog.open(url) as store:
        for key in sizes:
            with pytest.raises(KeyError), store.agent("agent").run(key) as run:  # noqa: PT012
                run.step("step", Calls())
                run.effect(key, Calls())
                raise KeyError
    with raw_connection(url) as connection:
        for table, share in (("decklog_steps", 1), ("decklog_effects", 10)):
            names = [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
            copied = ", ".join(name for name in names if name not in ("seq", "key"))
            for key, size in sizes.items():
                connection.execute(
                    f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {size // share}) "
                    f"INSERT INTO {table} (key, {copied}) SELECT key || i, {copied} FROM {table}, n WHERE run = '{key}'"
                )
        if url.startswith("postgresql://"):
            connection.execute("ANALYZE decklog_steps, decklog_effects")


def resume(url, key):
    with decklog.open(url) as store, store.agent("agent").run(key) as run:
        assert run.step("step7", Calls("again")) == run.effect(key, Calls("again")) == "ok"
        run.step("new", Calls())
        run.effect(f"new:{key}", Calls())
        run.pause()


def test_huge_run_resumes_with_as_little_work_as_a_small_one_on_sqlite(sqlite_url, monkeypatch):
    fill_runs(sqlite_url, {"small": 10, "huge": 100_000})
    instructions, connect = [], sqlite3.connect

    def counting(*args, **options):
        connection = connect(*args, **options)
        connection.set_progress_handler(lambda: instructions.append(1), 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    resume(sqlite_url, "small")
    small = len(instructions)
    resume(sqlite_url, "huge")
    assert 0 < len(instructions) - small < 1.2 * small


def test_huge_run_resumes_without_reading_its_past_on_postgres(postgres_url, postgres_server):
    url = f"{postgres_url}&application_name=counted"

    def rows_read():
        # A connection's counts are published by the time that it has gone.
        wait_until(
            lambda: not postgres_server.execute("SELECT 1 FROM pg_stat_activity WHERE application_name = 'counted'")
        )
        query = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE schemaname = current_schema"
        with raw_connection(postgres_url) as connection:
            return connection.execute(query).fetchone()[0]

    fill_runs(url, {"huge": 20_000})
    before = rows_read()
    resume(url, "huge")
    assert 0 < rows_read() - before < 200
