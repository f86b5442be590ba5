import asyncio
import inspect
import threading

import pytest

import decklog
from support import wait_until


@pytest.fixture
def play(url):
    """Runs `story(scope)` on an async store."""

    def play(story, **options):
        async def main():
            async with await decklog.aio.open(url, embedder=None, **options) as store:
                return await story(store.agent("billing").subject("acme"))

        return asyncio.run(main())

    return play


@pytest.fixture
def acme(store):
    return store.agent("billing").subject("acme")


def public_names(handle):
    return sorted(name for name in dir(handle) if not name.startswith("_"))


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def assert_mirrors(sync, mirror):
    assert public_names(mirror) == public_names(sync)
    for name in public_names(sync):
        member = getattr(sync, name)
        if inspect.ismethod(member):
            assert parameters(getattr(mirror, name)) == parameters(member), name
            makes_a_handle = name in ("agent", "subject", "run", "claim", "next")
            assert inspect.iscoroutinefunction(getattr(mirror, name)) != makes_a_handle, name
        elif hasattr(member, "_core"):
            assert_mirrors(member, getattr(mirror, name))


def test_every_name_and_signature_is_that_of_the_sync_api(sqlite_url):
    async def main():
        with decklog.open(sqlite_url) as store, store.agent("a").run("one") as run:
            async with await decklog.aio.open(sqlite_url) as mirror, mirror.agent("a").run("two") as mirrored_run:
                assert_mirrors(store, mirror)
                assert_mirrors(store.agent("a"), mirror.agent("a"))
                assert_mirrors(run, mirrored_run)

    assert parameters(decklog.aio.open) == parameters(decklog.open)
    asyncio.run(main())


def test_a_run_takes_async_and_plain_functions_alike(play, acme):
    async def fetch():
        return (1, 2)

    async def story(scope):
        async with scope.run("monday") as run:
            assert await run.step("fetch", fetch) == [1, 2]
            assert await run.query("look", lambda: fetch()) == [1, 2]
            assert await run.effect("pay:1", lambda order: order + 1, args={"order": 1}) == 2
            assert (await scope.state.observe("rate", fetch, max_age=60)).value == [1, 2]
            await run.note("ACME is a partner", kind="correction")
            run.result = "paid"
        return (await scope.brief("anything")).text

    assert "ACME is a partner" in play(story)
    assert acme.runs.get("monday").result == "paid"


def test_gathered_effects_of_one_run_overlap_and_each_happens_once(play, acme):
    paid = []

    async def story(scope):
        everyone = asyncio.Barrier(100)

        async def pay(order):
            await everyone.wait()  # More calls than there are worker threads are under way at once.
            paid.append(order)
            return order

        async with scope.run("monday") as run:
            for _ in range(2):
                calls = [run.effect(f"pay:{order}", pay, args={"order": order}) for order in range(100)]
                assert await asyncio.gather(*calls) == list(range(100))

    play(story)
    assert sorted(paid) == list(range(100))
    assert acme.runs.get("monday").status == "success"


def test_neither_transactions_nor_plain_functions_run_on_the_event_loop(play):
    threads = set()

    def note_thread():
        threads.add(threading.current_thread())
        return 1_800_000_000

    async def story(scope):
        async with scope.claim("lock"), scope.run("monday") as run:
            await run.effect("pay:1", note_thread)
            await scope.memory.remember("ACME pays by invoice")

    play(story, clock=note_thread)  # Every transaction reads the clock.
    assert threads
    assert threading.main_thread() not in threads


def test_rule_2_a_cancelled_call_is_unknown_and_not_over(play, acme):
    async def story(scope):
        probe = decklog.Probe(lambda: decklog.Absent(), settle=0)
        called = asyncio.Event()

        async def hang():
            called.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(scope.effect("pay:1", hang, recover=probe, safe_errors=[asyncio.CancelledError]))
        await called.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        with pytest.raises(decklog.NeedsReview):
            await scope.effect("pay:1", pytest.fail, recover=probe)

    play(story)
    effect = acme.effects.get("pay:1")
    assert effect.status == "unknown"
    with pytest.raises(decklog.Refused):
        acme.effects.resolve("pay:1", happened=False, version=effect.version)


def test_rule_5_a_plain_function_that_outlives_its_cancelled_caller_still_reports(play, acme):
    called, go_on = threading.Event(), threading.Event()

    def pay():
        called.set()
        go_on.wait()
        return "receipt"

    async def story(scope):
        task = asyncio.create_task(scope.effect("pay:1", pay))
        await asyncio.to_thread(called.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        status = (await scope.effects.get("pay:1")).status
        go_on.set()
        await asyncio.to_thread(wait_until, lambda: acme.effects.get("pay:1").status == "done")
        return status

    assert play(story) == "unknown"
    assert acme.effects.get("pay:1").result == "receipt"


@pytest.mark.parametrize("what", ["effect", "run"])
def test_a_cancel_during_the_first_transaction_leaves_nothing_held_or_in_doubt(play, acme, what):
    inside, go_on = threading.Event(), threading.Event()
    go_on.set()

    def slow_clock():
        inside.set()
        go_on.wait()
        return 1_800_000_000

    async def story(scope):
        inside.clear()
        go_on.clear()
        task = asyncio.create_task(scope.effect("k", pytest.fail) if what == "effect" else scope.run("k").__aenter__())
        await asyncio.to_thread(inside.wait)
        task.cancel()
        await asyncio.sleep(0)
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    play(story, clock=slow_clock)
    assert (acme.effects if what == "effect" else acme.runs).get("k").status == "failed"


def test_a_lost_claim_stops_the_effects_of_its_task_only(play):
    async def story(scope):
        released = asyncio.Event()

        async def bystander():
            await released.wait()
            return await scope.effect("outside", lambda: "fine")

        other = asyncio.create_task(bystander())
        with pytest.raises(decklog.LeaseLost):  # noqa: PT012
            async with scope.claim("deploy"):
                await scope.claims.release("deploy")
                released.set()
                assert await other == "fine"
                await asyncio.gather(scope.effect("inside", pytest.fail))
        return await scope.effects.get("inside")

    assert play(story) is None


def test_waiting_for_a_run_lets_its_holder_go_on(play):
    async def story(scope):
        async def hold():
            async with scope.run("monday", wait=30) as run:
                await run.step("nap", asyncio.sleep, args={"delay": 0.05})

        return await asyncio.gather(hold(), hold(), return_exceptions=True)

    assert sorted(type(outcome).__name__ for outcome in play(story)) == ["AlreadyDone", "NoneType"]


def test_an_async_alert_callback_that_fails_loses_nothing(play):
    seen = []

    async def broken(alert):
        raise ConnectionError

    async def working(alert):
        await asyncio.sleep(0.01)
        seen.append(alert.key)

    async def story(scope):
        with pytest.raises(ZeroDivisionError):
            await scope.effect("pay:1", lambda: 1 / 0)

    async def nothing(scope):
        pass

    play(story, on_alert=broken)
    play(nothing, on_alert=working)
    play(nothing, on_alert=working)
    assert seen == ["pay:1"]


def test_a_coroutine_or_generator_in_place_of_a_function_records_nothing(play, acme):
    async def pay():
        pass

    async def stream():
        yield

    async def story(scope):
        for wrong in (pay(), stream):
            with pytest.raises(decklog.InvalidInput):
                await scope.effect("pay:1", wrong)

    play(story)
    assert acme.events() == []


def test_tickets_give_async_runs(play):
    async def story(scope):
        ticket = (await scope.runs.begin("monday")).ticket
        assert await (await scope.runs.resume(ticket)).step("fetch", lambda: 7) == 7
        return await scope.runs.finish(ticket)

    assert play(story).status == "success"
