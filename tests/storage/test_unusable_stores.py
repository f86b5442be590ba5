"""A store that cannot be used gives an error that names the cause and the fix, and nothing changes."""

import os
import tempfile
import traceback
from pathlib import Path

import pytest

import decklog
from support import accounts
from support.stores import raw_connection, write, written

PASSWORD = "hunter2"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def as_printed(error):
    return "".join(traceback.format_exception(error))


@pytest.mark.parametrize(
    "location", ["", "  ", ":memory:", "a\0b", "\ud800", "sqlite:///a.db", "x" * 5000, 7], ids=range(8)
)
def test_a_location_that_is_no_path_or_url_is_refused(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(decklog.InvalidInput, match="location"):
        decklog.open(location)

    assert contents(tmp_path) == {}


def test_a_missing_folder_is_not_created(tmp_path):
    with pytest.raises(decklog.StoreUnavailable, match=r"unmounted does not exist\. Create it"):
        decklog.open(tmp_path / "unmounted" / "agent.db")

    assert contents(tmp_path) == {}


@pytest.mark.parametrize(("make", "kind"), [(os.mkdir, "folder"), (os.mkfifo, "pipe")])
def test_only_an_ordinary_file_can_be_a_store(make, kind, tmp_path):
    make(tmp_path / "thing")

    with pytest.raises(decklog.InvalidInput, match=f"is a .*{kind}"):
        decklog.open(tmp_path / "thing")

    assert os.listdir(tmp_path) == ["thing"]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_another_programs_database_is_left_byte_for_byte(journal, tmp_path):
    path = str(tmp_path / "shop.db")
    with raw_connection(path) as shop:
        shop.execute(f"PRAGMA journal_mode = {journal}")
        shop.execute("CREATE TABLE orders AS SELECT 4711 AS id")
    before = contents(tmp_path)

    with pytest.raises(decklog.InvalidInput, match=r"another program's database.*Choose another path"):
        decklog.open(path)

    assert contents(tmp_path) == before


@pytest.mark.parametrize("text", ["1", "buy milk\n", "buy milk\n" * 1000], ids=len)
def test_a_file_that_is_no_database_is_left_byte_for_byte(text, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text(text)

    with pytest.raises(decklog.InvalidInput, match=r"not a database.*Choose another path"):
        decklog.open(path)

    assert contents(tmp_path) == {path: text.encode()}


def test_a_damaged_store_is_reported(sqlite_url):
    decklog.open(sqlite_url).close()
    os.truncate(sqlite_url, 5000)

    with pytest.raises(decklog.StoreUnavailable, match=r"malformed.*backup"):
        decklog.open(sqlite_url)


def test_a_store_from_a_newer_version_is_refused(url):
    decklog.open(url).close()
    with raw_connection(url) as newer:
        newer.execute("UPDATE decklog_meta SET value = '999' WHERE name = 'format'")

        with pytest.raises(decklog.Refused, match=r"format 999, from a newer version.*Upgrade decklog"):
            decklog.open(url)

        assert newer.execute("SELECT value FROM decklog_meta WHERE name = 'format'").fetchall() == [("999",)]


def test_a_full_disk_stops_an_effect_before_it_is_sent_and_the_store_recovers(sqlite_url, children):
    code = """
        import resource, sys, decklog

        scope = decklog.open(sys.argv[1]).agent("writer")
        scope.effect("before", dict)
        roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, roomy[1]))
        try:
            scope.effect("large", lambda text: print("sent"), args={"text": "x" * 2**21})
        except decklog.StoreUnavailable as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
        scope.effect("after", dict)
    """

    [message] = children.python(code, sqlite_url).output().splitlines()

    assert sqlite_url in message
    assert "free space" in message
    with decklog.open(sqlite_url) as store:
        assert written(store) == ["after", "before"]
        assert store.agent("writer").effects.get("large") is None


def test_a_store_that_a_full_disk_kept_from_being_created_opens_later(sqlite_url, children):
    code = """
        import resource, sys, decklog

        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        try:
            decklog.open(sys.argv[1])
        except decklog.StoreUnavailable as error:
            print(error)
    """

    assert "free space" in children.python(code, sqlite_url).output()
    with decklog.open(sqlite_url) as store:
        assert write(store, "a", 1) == 1


@pytest.fixture
def reachable_folder():
    """A folder that the unprivileged user can reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.parametrize("exists", [False, True], ids=["new store", "existing store"])
def test_a_read_only_folder_is_reported(exists, reachable_folder, sqlite_url, children):
    code = """
        import os, sys, decklog
        from support import accounts
        from support.stores import write

        # This loads every module that is needed, while Python's own files are sure to be readable.
        write(decklog.open(sys.argv[2]), "a")
        if account := accounts.unprivileged():
            os.setgroups([])
            os.setgid(account[1])
            os.setuid(account[0])
        try:
            write(decklog.open(sys.argv[1]), "a")
        except decklog.StoreUnavailable as error:
            print(error)
    """
    path = reachable_folder / "agent.db"
    if exists:
        decklog.open(path).close()
    if account := accounts.unprivileged():
        for owned in [reachable_folder, *reachable_folder.rglob("*")]:
            os.chown(owned, *account)
    reachable_folder.chmod(0o500)
    before = contents(reachable_folder)

    message = children.python(code, path, sqlite_url).output()

    assert str(path) in message
    assert "may write to the file and to its folder" in message
    assert contents(reachable_folder) == before


def test_a_server_that_is_down_is_reported_until_it_is_back(own_postgres_server):
    url = own_postgres_server.url.replace("@", f":{PASSWORD}@")
    calls = []
    with decklog.open(url) as store:
        write(store, "before")
        own_postgres_server.stop(immediate=True)

        for attempt in (lambda: decklog.open(url), lambda: store.agent("writer").effect("a", lambda: calls.append(1))):
            with pytest.raises(decklog.StoreUnavailable, match="Check that the server is running") as raised:
                attempt()
            assert PASSWORD not in as_printed(raised.value)

        own_postgres_server.start()
        write(store, "after")
        assert calls == []
        assert store.agent("writer").effects.get("a") is None
        assert store.agent("writer").effects.get("before") is not None


def test_a_connection_lost_while_idle_is_replaced(postgres_server, postgres_url):
    with decklog.open(f"{postgres_url}&application_name=idler") as store:
        write(store, "before")
        ended = postgres_server.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'idler'"
        )

        write(store, "after")

        assert (True,) in ended
        assert written(store) == ["after", "before"]


def test_a_read_only_server_is_reported(postgres_url):
    with pytest.raises(decklog.StoreUnavailable, match=r"read-only.*primary server"):
        decklog.open(f"{postgres_url}%20-cdefault_transaction_read_only%3Don")


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://stranger:{password}@/postgres?host={host}",
        "postgresql://decklog:{password}@/absent?host={host}",
        "postgresql://decklog@/absent?host={host}&password={password}",
        "postgresql://decklog:{password}@/postgres?host={host}&no_such_option=1",
        "postgresql://decklog:{password}@/postgres?host={host}&connect_timeout=soon",
        "postgresql://decklog:{password}%zz@/postgres?host={host}",
        "postgresql://decklog:{password}%ff@/postgres?host={host}",
        "postgresql://decklog:a/{password}@/postgres?host={host}",
        "postgresql://decklog:a@b/{password}@/postgres?host={host}",
        "postgresql://decklog:{password}/postgres?host={host}",
        "postgresql+psycopg://decklog:{password}@/absent?host={host}",
        "postgresql:/decklog:{password}@/postgres?host={host}",
        "host={host} password={password}",
    ],
)
def test_no_error_shows_the_password(template, postgres_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(decklog.DecklogError) as raised:
        decklog.open(template.format(password=PASSWORD, host=postgres_server.folder))

    assert PASSWORD not in as_printed(raised.value)
    assert contents(tmp_path) == {}


def test_a_missing_driver_is_named_with_its_extra(children, tmp_path):
    code = """
        import sys, decklog

        sys.modules["psycopg"] = None
        try:
            decklog.open(sys.argv[1])
        except decklog.InvalidInput as error:
            print(error)
    """

    assert "[postgres]" in children.python(code, f"postgresql:///decklog?host={tmp_path}").output()
