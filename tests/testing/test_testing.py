import asyncio
import signal
from contextlib import suppress

import pytest

import decklog
from decklog import testing


def careful_agent(store, bank):
    def find(order):
        return decklog.Happened() if order in bank else decklog.Absent()

    with suppress(decklog.AlreadyDone), store.agent("billing").run("monday") as run:
        for order in run.step("fetch", lambda: [1, 2]):
            probe = decklog.Probe(find, settle=0)
            run.effect(f"pay:{order}", lambda order: bank.append(order), args={"order": order}, recover=probe)


def careless_agent(store, bank):
    with suppress(decklog.AlreadyDone), store.agent("billing").run("monday") as run:
        run.step("pay", lambda: bank.append(1))


def ledgers(agent):
    found = {}
    for crash in testing.crashes():
        bank = []
        with crash as store:
            agent(store, bank)
        agent(crash.restart(), bank)
        found[crash.point] = bank
    return found


def test_a_careful_agent_pays_once_wherever_it_crashes():
    found = ledgers(careful_agent)
    assert {"before effect.done of 'pay:1'", "after effect.started of 'pay:2'", None} <= set(found)
    assert all(bank == [1, 2] for bank in found.values())


def test_the_crashes_expose_an_agent_that_pays_in_a_step():
    assert [point for point, bank in ledgers(careless_agent).items() if bank != [1]] == ["before step.done of 'pay'"]


def test_a_simulated_crash_writes_nothing_on_its_way_out(url, store):
    bank = []
    with pytest.raises(testing.Crashed):
        careful_agent(testing.crash_at(decklog.open(url), "before effect.done", key="pay:2"), bank)
    billing = store.agent("billing")
    assert bank == [1, 2]
    assert [effect.status for effect in billing.effects.all()] == ["done", "unknown"]
    assert billing.events()[-1].kind == "effect.started"
    assert "vanished" in billing.runs.get("monday").error


def test_a_crash_can_be_a_real_signal(url, store, children):
    code = """
        import signal, sys, decklog
        store = decklog.testing.crash_at(decklog.open(sys.argv[1]), "after effect.started", signal=signal.SIGKILL)
        store.agent("billing").effect("pay:1", lambda: print("paid"))
    """
    ended = children.python(code, url).wait()
    assert (ended.returncode, ended.stdout) == (-signal.SIGKILL, "")
    assert store.agent("billing").effects.get("pay:1").status == "unknown"


def test_an_async_agent_can_be_crashed_too():
    async def agent(crash):
        async with crash.arm(await decklog.aio.open(crash.url)) as store:
            await store.agent("billing").effect("pay:1", asyncio.sleep, args={"delay": 0})

    statuses = []
    for crash in testing.crashes():
        with crash:
            asyncio.run(agent(crash))
        statuses.append([effect.status for effect in crash.restart().agent("billing").effects.all()])
    assert statuses == [[], ["unknown"], ["unknown"], ["done"], ["done"]]


def test_the_throwaway_store_follows_the_clock():
    clock = testing.Clock()
    with testing.store(clock=clock) as store:
        state = store.agent("a").state
        assert not state.set("rate", 1, fresh_for=60).stale
        clock.advance(61)
        assert state.get("rate").stale


def test_a_misspelt_point_is_refused(store):
    with pytest.raises(decklog.InvalidInput, match="before"):
        testing.crash_at(store, "during the call")
