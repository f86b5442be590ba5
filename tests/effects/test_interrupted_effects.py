"""A signal's handler can raise anywhere. The effect is then neither sent twice nor left busy."""

import ast
import contextvars
import itertools
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import decklog
from support.waiting import wait_until

SOURCE = str(Path(decklog.__file__).parent)


class Interrupt(ValueError):
    """An ordinary error, which the tests also list as safe."""


def interrupted_at(line, action):
    """Run the action with an error raised at its nth line of decklog's handles. Returns whether it had so many."""
    seen = itertools.count()
    reached = []

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(SOURCE) or "_storage" in frame.f_code.co_filename:
            return None
        if event == "line" and next(seen) == line:
            reached.append(frame)
            raise Interrupt
        return trace

    sys.settrace(trace)
    try:
        with suppress(Interrupt, decklog.InvalidInput):
            contextvars.copy_context().run(action)  # A block that is never left must not reach other tests.
    finally:
        sys.settrace(None)
    return bool(reached)


@pytest.mark.parametrize("ending", ["returns", "declines", "times out"])
def test_rule_5_an_error_at_any_line_leaves_an_effect_settled_or_unknown(url, ending):
    with decklog.open(url) as store:
        scope, sent = store.agent("billing"), []
        scope.effect("first", dict)

        def pay(key):
            if ending == "declines":
                raise ValueError
            sent.append(key)
            if ending == "times out":
                raise TimeoutError

        def call(key):
            with suppress(ValueError, TimeoutError):
                scope.effect(key, pay, args={"key": key}, safe_errors=[ValueError])

        statuses = set()
        for line in itertools.count():
            key = f"refund:{line}"
            if not interrupted_at(line, lambda: call(key)):  # noqa: B023
                break
            status = getattr(scope.effects.get(key), "status", None)
            statuses.add(status)
            assert status in (("done", "unknown") if key in sent else (None, "failed", "unknown")), line
            with suppress(decklog.NeedsReview):
                call(key)
            assert sent.count(key) <= 1, line
        assert {None, "failed", "unknown"} <= statuses


@pytest.mark.parametrize("kind", ["run", "claim"])
def test_an_error_while_entering_or_leaving_a_block_does_not_keep_others_out(sqlite_url, kind):
    with decklog.open(sqlite_url) as store:
        scope, held = store.agent("billing"), []

        def enter(key):
            with getattr(scope, kind)(key):
                pass

        enter("first")
        for line in itertools.count():
            if not interrupted_at(line, lambda: enter(f"key:{line}")):  # noqa: B023
                break
            try:
                with suppress(decklog.AlreadyDone):
                    enter(f"key:{line}")
            except decklog.Busy:
                held.append(line)
        assert line > 50
        assert len(held) <= 2, "Only an error before the `try` of `__exit__` leaves it to the heartbeat."


@pytest.mark.parametrize("kind", ["run", "claim"])
def test_the_heartbeat_lets_go_of_a_block_whose_exit_was_interrupted_before_its_first_line(url, kind):
    def interrupt_the_next_call(frame, event, argument):
        raise Interrupt

    def leave_badly():
        with suppress(Interrupt), getattr(scope, kind)("nightly", lease=0.3):
            sys.settrace(interrupt_the_next_call)
        wait_until(lambda: scope.events(key="nightly")[-1].kind in ("run.failed", "claim.finished"))
        with getattr(scope, kind)("nightly"):
            pass
        scope.effect("refund", dict)  # The block that was lost no longer fences this thread's effects.

    with decklog.open(url) as store:
        scope = store.agent("billing")
        contextvars.copy_context().run(leave_badly)
        assert scope.effects.get("refund").status == "done"


@pytest.mark.parametrize("kind", ["run", "claim"])
def test_a_block_that_is_entered_by_hand_stays_held(sqlite_url, kind):
    with decklog.open(sqlite_url) as store, ExitStack() as stack:
        scope = store.agent("billing")
        stack.enter_context(getattr(scope, kind)("by-stack", lease=0.15))
        block = getattr(scope, kind)("for-good", lease=0.15)
        assert hasattr(block, "__exit__")
        contextvars.copy_context().run(block.__enter__)
        del block
        time.sleep(0.5)
        assert {event.kind for event in scope.events()} <= {"run.started", "claim.taken"}


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("style", ["plain", "deletes its arguments", "uninstalls itself"])
def test_rule_4_what_a_handler_raises_inside_the_function_is_never_a_safe_error(scope, bank, error, style):
    def handler(*received):
        if style == "deletes its arguments":
            del received
        if style == "uninstalls itself":
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise error

    def pay():
        bank.pay()
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(error):
            scope.effect("refund", pay, safe_errors=[error])
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert scope.effects.get("refund").status == "unknown"


def test_real_interrupts_at_random_moments_neither_hang_nor_repeat_nor_leave_an_effect_busy(children, url):
    code = """
        import random, signal, sys, time
        import decklog

        scope, sent, armed = decklog.open(sys.argv[1]).agent("billing"), [], False
        chance = random.Random(1)

        def handler(number, frame):
            if armed:
                raise chance.choice([KeyboardInterrupt, ValueError])

        def call(key):
            scope.effect(key, lambda: sent.append(key), safe_errors=[ValueError])

        signal.signal(signal.SIGALRM, handler)
        hits = 0
        for number in range(100_000):
            began = time.monotonic()
            call(f"timed:{number}")
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, time.monotonic() - began))
                call(f"refund:{number}")
                armed = False
            except (KeyboardInterrupt, ValueError, decklog.InvalidInput):
                armed = False
                hits += 1
            try:
                call(f"refund:{number}")
            except decklog.NeedsReview:
                pass
            if hits == 300:
                break
        print(len(sent) - len(set(sent)), len(scope.effects.all(status="started")))
    """
    assert children.python(code, url).output(120) == "0 0"


def test_a_handler_can_pause_its_run_in_the_middle_of_a_write(children, url):
    code = """
        import signal, sys, time
        import decklog

        def clock():
            if armed:
                armed.pop()
                signal.raise_signal(signal.SIGTERM)
            return time.time()

        armed = []
        scope = decklog.open(sys.argv[1], clock=clock).agent("billing")
        with scope.run("monday") as run:
            signal.signal(signal.SIGTERM, lambda *received: run.pause("shutting down"))
            armed.append(True)
            run.effect("refund", dict)
        print(scope.runs.get("monday").status, scope.effects.get("refund").status)
    """
    assert children.python(code, url).output() == "waiting done"


def test_a_handler_that_comes_too_late_to_pause_changes_nothing(scope):
    with scope.run("monday") as run:
        pass
    before = signal.signal(signal.SIGUSR1, lambda *received: run.pause())
    try:
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert scope.runs.get("monday").status == "success"


def test_an_error_at_any_line_of_an_observation_keeps_no_other_observer_waiting(sqlite_url, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("It waited for an observer that had gone."))
    with decklog.open(sqlite_url) as store:
        state = store.agent("billing").state
        state.observe("first", dict, max_age=0)
        for line in itertools.count():
            if not interrupted_at(line, lambda: state.observe("balance", dict, max_age=0)):
                break
            state.observe("balance", dict, max_age=0)
        assert line > 30


def test_no_flow_is_subscripted_at_every_call():
    """An interrupt inside the subscript of a generic alias can crash CPython 3.11."""
    for file in Path(SOURCE).rglob("*.py"):
        text = file.read_text()
        outer = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        nested = (node for each in outer for part in each.body for node in ast.walk(part))
        returns = [ast.unparse(node.returns) for node in nested if getattr(node, "returns", None)]
        assert "import annotations" in text or not any(each.startswith(("Flow[", "Work[")) for each in returns), file
