"""Tasks that call several things at once, call one inside another, or swallow what is raised."""

import asyncio
import contextlib

import pytest

import decklog
from decklog import testing
from support.desks import DAY, HOUR, alerts, approve, drain, elsewhere, standing


@pytest.mark.parametrize("slow_kind", ["effect", "step"])
def test_an_attempt_ends_only_after_the_calls_that_gather_has_left_running(desk, worker, slow_kind):
    calls = []

    @worker.task("order")
    async def order(run):
        has_begun = asyncio.Event()

        async def slow():
            has_begun.set()
            await asyncio.sleep(0.2)
            calls.append("slow")

        async def needs_approval():
            if run.attempt == 1:
                await has_begun.wait()
            await run.effect("refund", lambda: calls.append("refund"), approval=True)

        await asyncio.gather(getattr(run, slow_kind)("slow", slow), needs_approval())

    desk.runs.create("order:1")
    drain(worker)
    assert (calls, standing(desk, "order:1")) == (["slow"], ("waiting", 1))
    approve(desk, "refund")
    drain(worker)

    assert (calls, standing(desk, "order:1")) == (["slow", "refund"], ("success", 2))


def test_a_call_that_outlives_its_task_is_still_timed_out(desk, worker):
    @worker.task("order", timeout=0.2)
    async def order(run):
        has_begun = asyncio.Event()

        async def hang():
            has_begun.set()
            await asyncio.sleep(3600)

        order.left_running = asyncio.ensure_future(run.effect("hangs", hang))
        await has_begun.wait()

    desk.runs.create("order:1")
    drain(worker)

    assert desk.runs.get("order:1").status == "failed_with_side_effects"


def test_an_effect_whose_function_waits_for_another_approval_rests_between_attempts(desk, worker):
    @worker.task("order")
    def order(run):
        assert run.attempt < 5
        run.effect(
            "outer", lambda: run.effect("inner", lambda: "paid", approval=True), safe_errors=[decklog.ApprovalPending]
        )

    desk.runs.create("order:1")
    drain(worker)
    assert standing(desk, "order:1") == ("failed", 1)
    approve(desk, "inner")
    testing.work_for(worker, HOUR)

    assert standing(desk, "order:1") == ("success", 2)


def test_runs_that_share_a_done_effect_are_still_given_up(desk):
    worker = decklog.Worker(desk, concurrency=1)

    @worker.task("order", max_attempts=4)
    def order(run):
        run.effect("shared", lambda: None)
        if run.attempt % 2:
            elsewhere(lambda: replay_in_another_run(run.attempt))
        raise ValueError("It always fails.")

    def replay_in_another_run(number):
        with desk.run(f"other:{number}") as other:
            other.effect("shared", lambda: None)

    desk.runs.create("order:1")
    testing.work_for(worker, HOUR)

    assert ("gave_up", "order:1") in alerts(desk)


@pytest.mark.parametrize("handling", ["swallowed", "wrapped"])
def test_an_effect_that_met_a_busy_claim_is_tried_again_whoever_hid_the_error(desk, worker, handling):
    @worker.task("order", max_attempts=1)
    def order(run):
        try:
            run.effect("ship", lambda: "shipped", holds="warehouse")
        except decklog.Busy as busy:
            if handling == "wrapped":
                raise RuntimeError("The tool has failed.") from busy

    desk.runs.create("order:1")
    with desk.claim("warehouse"):
        elsewhere(lambda: drain(worker))
    assert standing(desk, "order:1") == ("waiting", 1)
    testing.work_for(worker, HOUR)

    assert desk.runs.get("order:1").status == "success"
    assert desk.effects.get("ship").result == "shipped"


def test_a_task_may_drop_an_effect_that_met_a_busy_claim(desk, worker):
    @worker.task("order")
    def order(run):
        try:
            run.effect("ship", lambda: "shipped", holds="warehouse")
        except decklog.Busy:
            run.drop("ship", "someone else is at it")

    desk.runs.create("order:1")
    with desk.claim("warehouse"):
        elsewhere(lambda: drain(worker))

    assert standing(desk, "order:1") == ("success", 1)


def test_asking_the_same_after_each_sleep_is_no_loop_but_asking_on_and_on_is(desk, worker):
    @worker.task("watch")
    def watch(run):
        run.query("status", lambda: "open")
        for day in range(6):
            run.sleep(f"day-{day}", DAY)
        assert not alerts(desk)
        with contextlib.suppress(decklog.Looping):
            for _ in range(4):
                run.query("status", lambda: "open")
            return "unnoticed"
        return "noticed"

    desk.runs.create("watch:1")
    testing.work_for(worker, 7 * DAY)

    assert desk.runs.get("watch:1").result == "noticed"
