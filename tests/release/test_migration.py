"""An upgrade happens whole or not at all, and workers of format 1 live through it."""

import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from decklog._storage import migrate
from release.kept import database_of, put
from release.make_work_in_flight import customer, opened
from support.store_contents import never, tables
from support.stores import raw_connection
from support.waiting import wait_until

# It forks an opener that is killed after one statement of the upgrade, then one that is killed after two, and so on.
_KILLING = """
import itertools, os, signal, sys
import decklog
from decklog._storage.postgres_transaction import PostgresTransaction
from decklog._storage.sqlite import SQLiteTransaction

def dying(write):
    def then_die(tx, *args):
        global left
        write(tx, *args)
        tx.all("SELECT 1")  # Sends what PostgreSQL's transaction holds back.
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
    return then_die

for kind in (PostgresTransaction, SQLiteTransaction):
    kind.execute, kind.insert = dying(kind.execute), dying(kind.insert)
decklog.open
for left in itertools.count(1):
    if (child := os.fork()) == 0:
        decklog.open(sys.argv[1]).close()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    input()
"""


def stored_format(url):
    with raw_connection(url) as connection:
        return int(connection.execute("SELECT value FROM decklog_meta WHERE name = 'format'").fetchone()[0])


def assert_upgraded_whole(url, before):
    """Every row of format 1 is there with the values that it had."""
    after = tables(url)
    for name, rows in before.items():
        if name != "decklog_meta" and rows:
            kept = [{column: row[column] for column in rows[0]} for row in after[name]]
            assert sorted(kept, key=repr) == sorted(rows, key=repr), name
    assert stored_format(url) == migrate.FORMAT
    assert [row["key"] for row in after["decklog_effects"] if row["planned"]] == ["declined"]
    assert all(
        (row["sent_at"] == row["updated_at"]) == (row["status"] in ("started", "unknown", "accepted"))
        for row in after["decklog_effects"]
    )


def test_an_upgrade_that_is_killed_after_any_statement_changes_nothing_and_can_be_run_again(url, children):
    put("in-flight-1", url)
    before, kills = tables(url), 0

    opener = children.python(_KILLING, url)
    while (code := int(opener.read_line())) == -signal.SIGKILL:
        assert tables(url) == before
        kills += 1
        opener.send_line()

    assert code == 0
    assert kills > len(migrate.columns_added_since(1))
    assert_upgraded_whole(url, before)


def test_processes_that_open_an_old_store_together_all_get_it_upgraded(url, children):
    put("in-flight-1", url)
    before = tables(url)
    code = """
        import sys
        from decklog import open
        import decklog._storage.postgres, decklog._storage.sqlite
        print("ready")
        input()
        print(open(sys.argv[1]).agent("billing").subject("acme").effects.get("pending").handle)
    """
    openers = [children.python(code, url) for _ in range(4)]
    for opener in openers:
        opener.read_line()
    for opener in openers:
        opener.send_line()

    assert [opener.output() for opener in openers] == ["job-3"] * 4
    assert_upgraded_whole(url, before)


def test_an_old_store_that_cannot_be_written_is_refused_with_the_reason_and_left_alone(url, children):
    code = """
        import os, sys, decklog
        from support import accounts
        decklog.open(sys.argv[2]).close()  # Loads the code while it can be read.
        if os.path.exists(sys.argv[1]) and (account := accounts.unprivileged()):
            os.setuid(account[0])
        try:
            decklog.open(sys.argv[1])
        except decklog.StoreUnavailable as error:
            print(error)
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # One that another account can reach.
        if database_of(url) == "sqlite":
            put("in-flight-1", url := f"{folder}/old.db")
            os.chmod(folder, 0o777)
            os.chmod(url, 0o444)
            read_only = url
        else:
            put("in-flight-1", url)
            read_only = f"{url}%20-cdefault_transaction_read_only%3Don"

        said = children.python(code, read_only, f"{folder}/other.db").output()

        assert "has format 1, and this version of decklog must upgrade it" in said
        assert stored_format(url) == 1


def wait_for_the_upgrade_to_queue(server):
    wait_until(lambda: server.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'"))


@pytest.mark.parametrize("order", [("effects", "runs"), ("events", "effects"), ("runs", "events")], ids=" then ".join)
def test_an_upgrade_gives_way_to_an_old_worker_in_the_middle_of_a_transaction(postgres_url, postgres_server, order):
    put("in-flight-1", postgres_url)
    first, second = (f"UPDATE decklog_{table} SET reason = 'by the old worker'" for table in order)
    with ThreadPoolExecutor(1) as pool, raw_connection(postgres_url) as worker:
        worker.execute("BEGIN")
        worker.execute(first)
        opening = pool.submit(opened, postgres_url)
        wait_for_the_upgrade_to_queue(postgres_server)
        worker.execute(second)
        worker.execute("COMMIT")

        with opening.result() as store:
            assert customer(store).effects.get("token").status == "unknown"
    assert {row["reason"] for table in order for row in tables(postgres_url)[f"decklog_{table}"]} == {
        "by the old worker"
    }


def test_workers_go_on_while_an_upgrade_waits_for_a_backup_to_end(postgres_url, postgres_server):
    put("in-flight-1", postgres_url)
    with ThreadPoolExecutor(1) as pool, raw_connection(postgres_url) as backup, raw_connection(postgres_url) as worker:
        backup.execute("BEGIN; SELECT 1 FROM decklog_events")
        opening = pool.submit(opened, postgres_url)
        wait_for_the_upgrade_to_queue(postgres_server)

        worker.execute("UPDATE decklog_effects SET reason = 'meanwhile'; UPDATE decklog_events SET reason = NULL")

        assert not opening.done()
        backup.execute("COMMIT")
        opening.result().close()
    assert stored_format(postgres_url) == migrate.FORMAT


@pytest.mark.parametrize("name", ["format-1", "in-flight-1"])
def test_an_old_worker_that_is_still_running_can_add_every_kind_of_row(url, tmp_path, name):
    put(name, old := str(tmp_path / "old.db"))
    decklog.open(url).close()
    mark = "?" if database_of(url) == "sqlite" else "%s"
    written = {table: rows for table, rows in tables(old).items() if table != "decklog_meta"}

    with raw_connection(url) as worker:
        for table, rows in written.items():
            for row in rows:
                insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join([mark] * len(row))})"
                worker.execute(insert, list(row.values()))

    after = tables(url)
    assert {table: len(after[table]) for table in written} == {table: len(rows) for table, rows in written.items()}


def test_an_old_worker_that_starts_after_the_upgrade_is_refused(url, monkeypatch):
    put("in-flight-1", url)
    with opened(url) as store:
        assert customer(store).effect("held:first", never) == "receipt"
    monkeypatch.setattr(migrate, "FORMAT", 1)  # The first release makes the same check.

    with pytest.raises(decklog.Refused, match="from a newer version of decklog; this one reads up to format 1"):
        decklog.open(url)
