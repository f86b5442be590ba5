"""Where a store is, when one is created, and what closing it means."""

import os
import stat
from pathlib import Path

import pytest

import decklog
from support.stores import raw_connection, write, written


def test_sixteen_processes_open_one_new_store_at_the_same_moment(url, children):
    code = """
        import sys, decklog
        from support.stores import write

        if sys.argv[1].startswith("postgresql://"):
            import psycopg
        input("ready\\n")
        with decklog.open(sys.argv[1]) as store:
            write(store, sys.argv[2])
    """
    keys = [f"worker:{number:02}" for number in range(16)]
    workers = [children.python(code, url, key) for key in keys]
    for worker in workers:
        assert worker.read_line() == "ready"

    for worker in workers:
        worker.send_line()

    assert [worker.output() for worker in workers] == [""] * 16
    with decklog.open(url, create=False) as store:
        assert written(store) == keys


def test_the_environment_names_the_store(url, monkeypatch):
    monkeypatch.setenv("DECKLOG_URL", url)
    with decklog.open() as store:
        write(store, "a")

    with decklog.open(url) as store:
        assert written(store) == ["a"]


def test_an_argument_wins_over_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("DECKLOG_URL", str(tmp_path / "environment.db"))

    decklog.open(tmp_path / "argument.db").close()

    assert [path.name for path in tmp_path.glob("*.db")] == ["argument.db"]


def test_the_default_store_is_the_same_from_any_working_folder(tmp_path, monkeypatch):
    with decklog.open() as store:
        write(store, "a")
    monkeypatch.chdir(tmp_path)

    with decklog.open() as store:
        assert written(store) == ["a"]
    assert Path(os.environ["XDG_DATA_HOME"], "decklog", "decklog.db").is_file()
    assert list(tmp_path.iterdir()) == []


def test_a_relative_path_keeps_its_meaning_when_the_working_folder_changes(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with decklog.open("agent.db") as store:
        monkeypatch.chdir("elsewhere")
        write(store, "a")

    with decklog.open(tmp_path / "agent.db") as store:
        assert written(store) == ["a"]
    assert os.listdir() == []


def test_create_false_opens_only_a_store_that_exists(url):
    for _ in range(2):
        with pytest.raises(decklog.NotFound, match="no store at"):
            decklog.open(url, create=False)
    decklog.open(url).close()

    with decklog.open(url, create=False) as store:
        assert write(store, "a", 1) == 1


def test_create_false_leaves_no_file_behind(tmp_path):
    for location in (tmp_path / "agent.db", None):
        with pytest.raises(decklog.NotFound):
            decklog.open(location, create=False)

    assert list(tmp_path.iterdir()) == []
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()


def test_a_new_store_is_readable_by_its_owner_only(tmp_path):
    umask = os.umask(0)
    try:
        with decklog.open(tmp_path / "agent.db") as store:
            write(store, "a")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    finally:
        os.umask(umask)

    assert modes["agent.db"] == modes["agent.db-wal"] == 0o600
    assert [name for name, mode in modes.items() if mode & 0o077] == []


def test_a_store_shares_a_postgres_schema_with_other_tables(postgres_url):
    with raw_connection(postgres_url) as application:
        application.execute("CREATE TABLE events AS SELECT 'theirs' AS owner")

        with decklog.open(postgres_url) as store:
            write(store, "a")

        assert application.execute("SELECT * FROM events").fetchall() == [("theirs",)]


def test_a_closed_store_refuses_every_call_and_calls_nothing(store):
    scope, calls = store.agent("writer"), []
    store.close()
    store.close()

    with pytest.raises(decklog.Refused, match="closed"):
        scope.effect("a", lambda: calls.append("sent"))
    with pytest.raises(decklog.Refused, match="closed"):
        scope.effects.get("a")
    assert calls == []


def test_closing_gives_back_every_descriptor(url):
    def use():
        with decklog.open(url) as store:
            write(store, os.urandom(4).hex())
        return store

    kept = [use()]
    before = len(os.listdir("/dev/fd"))
    kept += [use() for _ in range(5)]

    assert len(os.listdir("/dev/fd")) <= before
