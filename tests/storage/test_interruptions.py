"""An exception at any moment, or a signal handler that uses the store, leaves nothing held and hangs nothing."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from decklog._storage import locks
from support.stores import raw_connection

# An interruption may drop a connection that is not yet in the pool, which is closed when it is collected.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def _a_leak_fails_soon(monkeypatch):
    monkeypatch.setattr(locks, "LOCK_TIMEOUT", 5.0)


def at_line(number, happen, call, places=("_storage", "psycopg/cursor.py", "psycopg/connection.py")):
    """Make `happen` run before the line with this number of those that `call` runs. Return whether it came to that."""
    lines = itertools.count()
    reached = []

    def trace(frame, event, argument):
        file = frame.f_code.co_filename
        if reached or file.endswith("values.py") or not any(place in file for place in places):
            return None
        if event == "line" and next(lines) == number:
            reached.append(True)
            happen()
        return trace

    outside = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(outside)
    return bool(reached)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("kind", ["read", "write", "refused write"])
def test_an_exception_at_any_line_leaves_nothing_held(store, url, kind):
    state = store.agent("a").state
    state.set("k", 0)

    def refused():
        with pytest.raises(decklog.NotFound):
            store.agent("a").runs.cancel("absent")

    call = {"read": lambda: state.get("k"), "write": lambda: state.set("k", -1), "refused write": refused}[kind]
    kept = []  # A traceback keeps its frames alive, so nothing here is mended by being collected.
    with decklog.open(url) as other, ThreadPoolExecutor(1) as thread:
        for number in itertools.count():
            try:
                if not at_line(number, interrupt, call):
                    break
            except KeyboardInterrupt as error:
                kept.append(error)
            other.agent("a").state.set("k", number)
            assert thread.submit(state.get, "k").result().value == number
            thread.submit(state.set, "k", -2).result()
            assert state.get("k").value == -2
    assert len(kept) > 50


def test_a_storm_of_real_signals_leaves_the_store_usable(url, children):
    code = """
        import random, signal, sys, threading, decklog

        state = decklog.open(sys.argv[1]).agent("a").state
        state.set("k", 0)
        random.seed(1)
        armed, caught = False, 0

        def handler(number, frame):
            if armed and frame.f_code.co_filename != "<string>":
                raise random.choice([KeyboardInterrupt, TimeoutError, RuntimeError])("from the handler")

        signal.signal(signal.SIGALRM, handler)
        while caught < 300:
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3), random.uniform(3e-5, 3e-4))
                while True:
                    state.set("k", state.get("k").value + 1)
            except (KeyboardInterrupt, TimeoutError, RuntimeError) as error:
                armed = False
                assert "from the handler" in str(error), error
                caught += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            state.get("k")
        thread = threading.Thread(target=state.set, args=("k", "from a thread"))
        thread.start()
        thread.join()
        print(state.get("k").value)
        input()
    """
    child = children.python(code, url)

    assert child.read_line() == "from a thread"
    with decklog.open(url) as store:
        assert store.agent("a").state.set("k", 1).value == 1
    if url.startswith("postgresql://"):
        with raw_connection(url) as server:
            assert server.execute("SELECT * FROM pg_locks WHERE locktype = 'advisory'").fetchall() == []


def test_a_handler_at_any_line_of_a_write_can_read_and_is_told_at_once_if_it_cannot_write(store, url):
    state, refusals = store.agent("a").state, []
    state.set("k", 0)

    def handler():
        assert state.get("k") is not None
        for handle in (store, other):
            try:
                handle.agent("a").state.set("k", -1)
            except decklog.Refused as refusal:
                refusals.append(str(refusal))

    with decklog.open(url) as other:
        for number in itertools.count(0, 3):
            if not at_line(number, handler, lambda: state.set("k", 1)):
                break

    assert refusals
    assert all("signal handler" in refusal for refusal in refusals)


@pytest.mark.parametrize("then_raises", [False, True])
def test_a_write_that_a_handler_puts_off_is_made_once_the_transaction_has_ended(store, then_raises):
    state, made = store.agent("a").state, []

    def handler():
        store._core.database.write_or_defer(made.append)
        if then_raises:
            raise KeyboardInterrupt

    state.set("k", 0)
    for count, number in enumerate(itertools.count(0, 3), 1):
        try:
            if not at_line(number, handler, lambda: state.set("k", 1)):
                break
        except KeyboardInterrupt:
            pass
        assert len(made) == count


def test_a_handler_may_close_the_store_in_the_middle_of_a_write(url):
    for number in itertools.count(0, 23):
        with decklog.open(url) as store:
            try:
                if not at_line(number, store.close, lambda: store.agent("a").state.set("k", number)):  # noqa: B023
                    break
            except decklog.Refused as refusal:
                assert "closed" in str(refusal)  # noqa: PT017


def test_a_handler_may_fork_in_the_middle_of_a_write(url, children):
    code = """
        import os, signal, sys, time, decklog

        def handler(*_):
            if (child := os.fork()) == 0:
                try:
                    print(store.agent("a").state.get("k").value)
                except decklog.StoreUnavailable as error:
                    print(error)
                store.close()
                os._exit(0)
            os.waitpid(child, 0)

        def clock():  # It is read inside the transaction.
            while signals:
                signal.raise_signal(signals.pop())
            return time.time()

        signals = []
        signal.signal(signal.SIGUSR1, handler)
        store = decklog.open(sys.argv[1], clock=clock)
        store.agent("a").state.set("k", "before")
        signals.append(signal.SIGUSR1)
        print(store.agent("a").state.set("k", "after").value)
    """

    in_child, in_parent = children.python(code, url).output(20).splitlines()

    assert in_child == "before" if url.startswith("postgresql://") else "forked in the middle" in in_child
    assert in_parent == "after"
