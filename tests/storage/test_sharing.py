"""One store, used at once by threads, forked children and other programs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import decklog
from support.stores import raw_connection, write, written
from support.waiting import PATIENCE


def test_more_threads_than_connections_lose_nothing(store):
    threads = 20
    together = threading.Barrier(threads)

    def work(thread):
        together.wait(PATIENCE)
        keys = [f"{thread}:{number}" for number in range(5)]
        for key in keys:
            write(store, key, key)
            assert store.agent("writer").effects.get(key).result == key
        return keys

    with ThreadPoolExecutor(threads) as pool:
        keys = [key for some in pool.map(work, range(threads)) for key in some]

    assert written(store) == sorted(keys)


def test_a_forked_child_keeps_writing_after_its_parent_closes(url, children):
    code = """
        import os, sys, decklog
        from support.stores import write

        store = decklog.open(sys.argv[1])
        write(store, "before")
        closed, tell_closed = os.pipe()
        child = os.fork()
        for number in range(20):
            write(store, f"{'parent' if child else 'child'}:{number}")
        if child:
            store.close()
            os.write(tell_closed, b"!")
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os.read(closed, 1)
        write(store, "after")
        os._exit(0)
    """

    children.python(code, url).output()

    both = [f"{who}:{number}" for who in ("parent", "child") for number in range(20)]
    with decklog.open(url) as store:
        assert written(store) == sorted(["before", *both, "after"])


def test_forking_while_another_thread_writes_harms_neither(url, children):
    code = """
        import os, sys, threading, decklog
        from support.stores import write

        store = decklog.open(sys.argv[1])
        thread = threading.Thread(target=lambda: [write(store, f"thread:{number}") for number in range(100)])
        thread.start()
        for number in range(5):
            if (child := os.fork()) == 0:
                write(store, f"child:{number}")
                store.close()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        thread.join()
    """

    children.python(code, url).output()

    expected = [f"thread:{number}" for number in range(100)] + [f"child:{number}" for number in range(5)]
    with decklog.open(url) as store:
        assert written(store) == sorted(expected)


def test_a_reader_left_open_blocks_no_writer(store, url, children):
    code = """
        import sys, decklog
        from support.stores import write

        with decklog.open(sys.argv[1]) as store:
            write(store, "other process")
    """
    write(store, "before")
    with raw_connection(url) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT * FROM decklog_events").fetchone()

        write(store, "this process", "x" * 3_000_000)  # Large enough for SQLite to try a checkpoint.
        children.python(code, url).output()

        assert written(store) == ["before", "other process", "this process"]


def test_no_transaction_is_open_while_an_effect_is_called(store, url):
    def write_through_another_store():
        with decklog.open(url) as other:
            return write(other, "inner", "written")

    assert store.agent("writer").effect("outer", write_through_another_store) == "written"
