"""One deadline covers all that a call waits for, and a fork waits for what a child could not finish."""

import contextlib
import fcntl
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import decklog
from decklog._storage import locks
from support.stores import raw_connection, write, written
from support.waiting import PATIENCE

THREADS = 100  # With a deadline each, one after another, they would outlast the test's patience.


@pytest.fixture(autouse=True)
def _short_deadline(monkeypatch):
    monkeypatch.setattr(locks, "LOCK_TIMEOUT", 1.5)


@contextlib.contextmanager
def another_programs_transaction(url):
    with raw_connection(url) as other:
        other.execute("BEGIN; LOCK decklog_effects" if url.startswith("postgresql://") else "BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def a_frozen_writer(url):
    inside, go_on = threading.Event(), threading.Event()
    if not url.startswith("postgresql://"):
        with open(f"{url}-locks/write") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return

    def freeze(tx):
        tx.lock_scope(other.agent("writer")._address.id)
        tx.value("SELECT 1")
        inside.set()
        go_on.wait(PATIENCE)

    with decklog.open(url) as other, ThreadPoolExecutor(1) as thread:
        thread.submit(other._core.database.write, freeze)
        inside.wait(PATIENCE)
        try:
            yield
        finally:
            go_on.set()


@pytest.mark.parametrize("obstacle", [another_programs_transaction, a_frozen_writer])
def test_threads_behind_a_held_lock_give_up_together(store, url, obstacle):
    write(store, "before")

    with ThreadPoolExecutor(THREADS) as threads, obstacle(url):
        calls = [threads.submit(write, store, f"k{number}") for number in range(THREADS)]
        assert not wait(calls, timeout=12).not_done

    assert {type(call.exception()) for call in calls} == {decklog.StoreUnavailable}
    write(store, "after")
    assert written(store) == ["after", "before"]


def test_a_read_behind_a_locked_table_gives_up(postgres_url):
    with decklog.open(postgres_url) as store, another_programs_transaction(postgres_url):  # noqa: SIM117
        with pytest.raises(decklog.StoreUnavailable, match="holds a lock"):
            written(store)


def test_a_write_to_a_frozen_server_gives_up(postgres_server, postgres_url):
    with decklog.open(f"{postgres_url}&application_name=frozen") as store:
        write(store, "before")
        [(backend,)] = postgres_server.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'frozen'")
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(decklog.StoreUnavailable, match="did not answer in time"):
                write(store, "lost")
        finally:
            os.kill(backend, signal.SIGCONT)

        write(store, "after")
        assert written(store) == ["after", "before"]


def test_a_fork_does_not_wait_for_ever_for_a_stuck_transaction(url, children):
    code = """
        import os, sys, threading, time, decklog
        from decklog._storage import locks

        locks.LOCK_TIMEOUT = 0.5
        inside, go_on = threading.Event(), threading.Event()
        go_on.set()
        store = decklog.open(sys.argv[1], clock=lambda: (inside.set(), go_on.wait(), time.time())[-1])
        inside.clear(), go_on.clear()
        thread = threading.Thread(target=store.agent("a").state.set, args=("k", "kept"))
        thread.start()
        inside.wait()
        if (child := os.fork()) == 0:
            store.close()
            sys.exit()
        os.waitpid(child, 0)
        go_on.set()
        thread.join()
        print(store.agent("a").state.get("k").value)
    """

    assert children.python(code, url).output() == "kept"


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("decklog._store.scope", "open_store()"),
        ("decklog._repetition.wording", "open_store().agent('a').said.check('The parcel is late')"),
        ("numpy.linalg", "open_store().agent('a').history.search('parcel')"),
    ],
)
def test_a_child_forked_during_another_threads_first_use_can_do_the_same(sqlite_url, children, module, call):
    code = f"""
        import logging, os, signal, sys, threading, time, decklog

        importing = threading.Event()

        def slow_down(event, arguments):
            if event == "exec" and getattr(arguments[0], "co_filename", "").endswith(ENDINGS):
                importing.set()
                time.sleep(0.3)
                logging.getLogger("a library that logs")

        ENDINGS = tuple({module!r}.replace(".", "/") + end for end in (".py", "/__init__.py"))
        sys.addaudithook(slow_down)
        open_store = lambda: decklog.open(sys.argv[1])
        thread = threading.Thread(target=lambda: {call})
        thread.start()
        assert importing.wait(20)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            {call}
            os._exit(0)
        thread.join()
        print(os.waitpid(child, 0)[1])
    """
    with decklog.open(sqlite_url) as store:
        store.agent("a").said.record("The parcel has come")
        store.agent("a").history.append("chat", [{"speaker": "ana", "text": "The parcel is late"}])

    assert children.python(code, sqlite_url).output(25) == "0"


def test_a_child_can_use_a_cached_property_that_another_thread_was_computing(sqlite_url, children):
    code = """
        import os, signal, sys, threading, decklog

        inside, go_on = threading.Event(), threading.Event()

        def stop_inside(frame, event, argument):
            if frame.f_code.co_qualname == "Scope.memory":
                inside.set()
                go_on.wait()

        store = decklog.open(sys.argv[1])
        thread = threading.Thread(target=lambda: (sys.settrace(stop_inside), store.agent("a").memory))
        thread.start()
        assert inside.wait(20)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            store.agent("b").memory.all()
            os._exit(0)
        go_on.set()
        print(os.waitpid(child, 0)[1])
    """

    assert children.python(code, sqlite_url).output() == "0"
