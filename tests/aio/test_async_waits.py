"""Slow functions, held locks and cancellations keep no outcome from being recorded, and leave nothing behind."""

import asyncio
import contextvars
import fcntl
import os
import subprocess
import sys
import threading
import time

import anyio
import pytest

import decklog
from decklog._storage import locks
from support.waiting import PATIENCE

CROWD = 80  # More than any lane has threads.


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


async def do_some_work(store):
    async with asyncio.timeout(10), store.agent("billing").run("monday") as run:
        assert await run.effect("pay", lambda: "receipt") == "receipt"


@pytest.mark.parametrize(
    ("slow", "crowd_calls"), [("embedder", "remember"), ("embedder", "says"), ("on_alert", "fail"), ("judge", "check")]
)
def test_slow_functions_of_the_user_hold_up_no_effect(url, slow, crowd_calls):
    entered, go_on = [], threading.Event()
    in_crowd = contextvars.ContextVar("in_crowd", default=False)

    def hang(*args):
        if in_crowd.get():  # Any call may be the one that delivers an alert, the run's too.
            entered.append(1)
            go_on.wait(PATIENCE)
        return [[1.0, len(text)] for text in args[0]] if slow == "embedder" else 0.0

    async def main():
        async with await decklog.aio.open(url, **{"embedder": None, slow: hang}) as store:
            scope = store.agent("support")
            await scope.said.record("Your parcel has left the depot in Leeds")
            call = {
                "remember": lambda n: scope.memory.remember(f"Parcel {n} is late"),
                "says": lambda n: scope.effect(f"mail:{n}", dict, says=f"Parcel {n} is late"),
                "fail": lambda n: scope.effect(f"mail:{n}", lambda: 1 / 0),
                "check": lambda n: scope.said.check(f"The depot in Leeds has sent parcel {n} on its way"),
            }[crowd_calls]
            in_crowd.set(True)
            crowd = asyncio.gather(*map(call, range(CROWD)), return_exceptions=True)
            in_crowd.set(False)
            try:
                await until(lambda: len(entered) >= CROWD // 2)
                await do_some_work(store)
            finally:
                go_on.set()
                await crowd

    asyncio.run(main())


def test_a_held_lock_holds_up_no_other_store_and_its_own_tasks_share_one_deadline(sqlite_url, tmp_path, monkeypatch):
    async def main():
        async with await decklog.aio.open(sqlite_url) as held, await decklog.aio.open(tmp_path / "free.db") as free:
            with open(f"{sqlite_url}-locks/write") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                calls = (held.agent("a").state.set("k", 1) for _ in range(CROWD * 10))
                crowd = asyncio.gather(*calls, return_exceptions=True)
                await asyncio.sleep(0)
                await do_some_work(free)
                async with asyncio.timeout(
                    PATIENCE
                ):  # Sixteen at a time, each with its own deadline, would take 100 s.
                    return await crowd

    monkeypatch.setattr(locks, "LOCK_TIMEOUT", 2.0)

    assert {type(outcome) for outcome in asyncio.run(main())} == {decklog.StoreUnavailable}


def test_a_cancel_scope_of_anyio_does_not_spin_the_loop(sqlite_url, monkeypatch):
    slow, callbacks = [], []

    def clock():
        time.sleep(slow.pop() if slow else 0)
        return time.time()

    async def main():
        loop = asyncio.get_running_loop()
        call_soon = loop.call_soon
        async with await decklog.aio.open(sqlite_url, clock=clock) as store:
            slow.append(0.5)
            monkeypatch.setattr(
                loop, "call_soon", lambda *args, **more: callbacks.append(1) or call_soon(*args, **more)
            )
            with anyio.move_on_after(0.01) as scope:
                await store.agent("a").effect("pay", pytest.fail)
            assert scope.cancelled_caught
            assert (await store.agent("a").effects.get("pay")).status == "failed"

    asyncio.run(main())

    assert len(callbacks) < 100


async def cancel_an_effect(url, key):
    called = asyncio.Event()

    async def hang():
        called.set()
        await asyncio.Event().wait()

    async with await decklog.aio.open(url) as store:
        task = asyncio.create_task(store.agent("a").effect(key, hang, recover=ABSENT))
        await called.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    return store


ABSENT = decklog.Probe(lambda: decklog.Absent(), settle=0)


def test_a_store_closed_after_a_cancelled_effect_keeps_no_descriptor_and_does_not_pass_for_dead(url):
    before = len(os.listdir("/dev/fd"))

    kept = [asyncio.run(cancel_an_effect(url, key)) for key in "abc"]

    assert len(os.listdir("/dev/fd")) <= before, kept
    with decklog.open(url) as store, pytest.raises(decklog.NeedsReview):
        store.agent("a").effect("a", pytest.fail, recover=ABSENT)


def test_a_cancelled_effect_is_over_once_its_process_has_exited_though_its_group_lives(store, url):
    code = "import asyncio, sys, test_async_waits as t; asyncio.run(t.cancel_an_effect(sys.argv[1], 'pay'))"
    folder = os.path.dirname(__file__)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([folder, os.path.dirname(folder)])}
    subprocess.run([sys.executable, "-c", code, url], check=True, env=environment, timeout=PATIENCE)

    assert store.agent("a").effect("pay", lambda: "sent", recover=ABSENT) == "sent"


@pytest.mark.parametrize(("safe", "status"), [([], "unknown"), ([StopIteration], "failed")])
def test_a_stop_iteration_from_a_plain_function_is_stored_as_itself(store, url, safe, status):
    async def main():
        async with await decklog.aio.open(url) as mirror:
            with pytest.raises(RuntimeError):  # No coroutine can raise StopIteration.
                await mirror.agent("a").effect("pay", lambda: next(iter([])), safe_errors=safe)

    asyncio.run(main())

    effect = store.agent("a").effects.get("pay")
    assert (effect.status, effect.error) == (status, "StopIteration")
