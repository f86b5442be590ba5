"""A live process keeps its indexes in memory while the store is put back to an earlier state."""

import contextlib
import shutil
import sqlite3

import pytest

import decklog
from decklog._search import index
from support.stores import raw_connection


class SQLiteBackup:
    def __init__(self, url):
        self.url, self._copy = url, f"{url}.backup"

    def take(self):
        self._send(self.url, self._copy)

    def restore(self):
        self._send(self._copy, self.url)

    def _send(self, source, target):
        with contextlib.closing(sqlite3.connect(source)) as one, contextlib.closing(sqlite3.connect(target)) as other:
            one.backup(other)


class PostgresBackup:
    """A copy of the data folder, which takes the server's place as a lagging standby would."""

    def __init__(self, server):
        self.url, self._server = server.url, server
        self._data, self._copy = server.folder / "data", server.folder / "copy"

    def take(self):
        self._server.stop()
        shutil.copytree(self._data, self._copy)
        owner = self._data.stat()
        for path in (self._copy, *self._copy.rglob("*")):
            shutil.chown(path, owner.st_uid, owner.st_gid)
        self._server.start()

    def restore(self):
        self._server.stop(immediate=True)
        shutil.rmtree(self._data)
        self._copy.rename(self._data)
        self._server.start()


@pytest.fixture(params=["sqlite", "postgres"])
def backup(request):
    if request.param == "sqlite":
        return SQLiteBackup(request.getfixturevalue("sqlite_url"))
    return PostgresBackup(request.getfixturevalue("own_postgres_server"))


def write(scope, texts):
    for text in texts:
        scope.memory.remember(text)
        scope.history.append("chat", [{"speaker": "ana", "text": text, "at": "2025-01-01T00:00"}])
        scope.said.record(text)


def found(scope, word):
    recalled = [memory.text for memory in scope.memory.recall(word)]
    assert [hit.text for hit in scope.history.search(word)] == recalled
    return recalled


def as_format_1_wrote_them(url, scope_names):
    with raw_connection(url) as connection:
        scopes = f"SELECT scope FROM decklog_scopes WHERE agent IN ({', '.join(map(repr, scope_names))})"
        connection.execute(f"UPDATE decklog_entries SET stamps = NULL, checksum = NULL WHERE scope IN ({scopes})")


def test_searches_follow_a_store_that_went_back_however_far_it_has_come_since(backup):
    lost = ["Zebras graze slowly", "Violins need tuning", "Thanks again"]
    later = {
        "behind": ["Glaciers carve valleys"],
        "level": ["Glaciers carve valleys", "Pumpkins ripen late", "Thanks again"],
        "ahead": ["Glaciers carve valleys", "Pumpkins ripen late", "Thanks again", "Otters hold hands"],
    }
    # The first agent's rows get the very numbers that its lost ones had.
    agents = {f"{name} {age}": later[name] for name in ("level", "behind", "ahead") for age in ("old", "new")}
    old = [name for name in agents if name.endswith("old")]
    with decklog.open(backup.url) as live:
        for name in agents:
            write(live.agent(name), ["Invoices go out monthly"])
        backup.take()
        for name in agents:
            write(live.agent(name), lost)
        as_format_1_wrote_them(backup.url, old)
        for name in agents:
            assert found(live.agent(name), "zebras") == [lost[0]]
            assert live.agent(name).said.check("Zebras graze slowly!").level == "repeat"

        backup.restore()
        with decklog.open(backup.url) as other:
            for name, texts in agents.items():
                write(other.agent(name), texts)
        as_format_1_wrote_them(backup.url, old)

        for name in agents:
            agent = live.agent(name)
            assert found(agent, "zebras") == [], name
            assert found(agent, "glaciers") == ["Glaciers carve valleys"], name
            assert agent.said.check("Glaciers carve valleys!").level == "repeat", name
            assert agent.said.check("Zebras graze slowly!").level == "new", name


def test_a_reservation_under_way_sees_what_was_said_after_a_restore(sqlite_url):
    backup = SQLiteBackup(sqlite_url)

    def judge(earlier, new):
        if not restored:
            restored.append(True)
            backup.restore()
            with decklog.open(sqlite_url) as other:
                other.agent("poster").said.record("Glaciers carve valleys")
        return 0.0

    restored = []
    with decklog.open(sqlite_url, judge=judge) as live:
        said = live.agent("poster").said
        said.record("Invoices go out monthly")
        backup.take()
        said.record("Zebras graze slowly")

        with pytest.raises(decklog.Repeated):
            said.reserve("Glaciers carve valleys")


def test_ordinary_changes_never_make_a_process_read_an_index_again(store, monkeypatch):
    agent, starts, read = store.agent("assistant"), [], index.entries_after
    agent.memory.remember("The colour is teal", key="colour")
    agent.memory.recall("colour")
    monkeypatch.setattr(index, "entries_after", lambda *args: starts.append(args[4]) or read(*args))

    for colour in ("red", "green", "blue"):
        agent.memory.remember(f"The colour is not {colour}", key="colour")
        agent.memory.remember(f"The colour is {colour}", key="colour")
        assert [memory.text for memory in agent.memory.recall("colour")] == [f"The colour is {colour}"]
        agent.memory.recall("colour")

    assert len(starts) == 3
    assert 0 not in starts
