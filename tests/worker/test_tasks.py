"""Which runs a worker takes, and what its tasks are given."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import decklog
from decklog import testing
from decklog._audit.auditor import audit
from support import wait_until
from support.desks import DAY, HOUR, alerts, drain, elsewhere, raises, standing


def test_a_task_works_on_the_runs_of_its_name_in_every_subject(desk, worker):
    worker.task("greet")(lambda run: [run.scope.subject_name, run.input])
    desk.runs.create("greet", input=0)
    desk.subject("acme").runs.create("greet:1:a", input=1)
    desk.runs.create("greeting:1")

    drain(worker)

    assert desk.runs.get("greet").result == [None, 0]
    assert desk.subject("acme").runs.get("greet:1:a").result == ["acme", 1]
    assert standing(desk, "greeting:1") == ("pending", 0)


def test_an_async_task_gets_the_async_run(desk, worker):
    @worker.task("job")
    async def job(run):
        async def pay(cents):
            return cents

        await run.scope.runs.create("other:1")
        run.result = await run.effect("pay", pay, args={"cents": await run.step("price", lambda: 5)})

    desk.runs.create("job:1")
    drain(worker)

    assert desk.runs.get("job:1").result == 5
    assert desk.runs.get("other:1").status == "pending"


def test_the_async_worker_runs_its_tasks_on_the_callers_loop(url):
    async def main():
        async with await decklog.aio.open(url) as store:
            desk, loop = store.agent("desk"), asyncio.get_running_loop()
            worker, began = decklog.aio.Worker(desk), asyncio.Event()

            @worker.task("job")
            async def job(run):
                began.set()
                await asyncio.sleep(0.05)
                return asyncio.get_running_loop() is loop

            await desk.runs.create("job:1")
            working = asyncio.create_task(worker.run())
            await began.wait()
            working.cancel()
            with pytest.raises(asyncio.CancelledError):
                await working
            return (await desk.runs.get("job:1")).result

    assert asyncio.run(main()) is True


def test_it_takes_no_run_of_another_agent_and_none_that_a_block_began(timed, desk, worker):
    worker.task("job")(repr)
    timed.agent("other").runs.create("job:1")
    with contextlib.suppress(ValueError), desk.run("job:2"):
        raise ValueError

    testing.work_for(worker, HOUR)

    assert standing(timed.agent("other"), "job:1") == ("pending", 0)
    assert standing(desk, "job:2") == ("failed", 1)


def test_it_goes_on_with_a_created_run_that_a_block_left_failed(desk, worker):
    worker.task("job")(lambda run: run.step("first", raises(AssertionError)))
    desk.runs.create("job:1")
    with contextlib.suppress(ValueError), desk.runs.next() as run:
        run.step("first", lambda: "saved")
        raise ValueError

    testing.work_for(worker, HOUR)

    assert desk.runs.get("job:1").result == "saved"


def test_a_run_of_a_task_that_no_worker_has_is_reported_once_overdue(desk, worker, clock):
    worker.task("job")(repr)
    desk.runs.create("jbo:1")
    desk.runs.create("jbo:2")
    testing.work_for(worker, DAY)
    assert alerts(desk) == []

    testing.work_for(worker, 2 * DAY)
    assert alerts(desk) == [("overdue_run", "jbo:1")]
    assert [(found.kind, found.about) for found in audit(desk._core, [desk._address])] == [
        ("overdue_run", "jbo:1"),
        ("overdue_run", "jbo:2"),
    ]

    worker.task("jbo")(repr)
    drain(worker)
    assert alerts(desk) == []


def test_a_run_is_not_taken_before_its_time(desk, worker, clock):
    worker.task("job")(lambda run: clock.now)
    start = clock.now + 30 * DAY
    desk.runs.create("job:1", not_before=datetime.fromtimestamp(start, UTC))

    testing.work_for(worker, 29 * DAY)
    with pytest.raises(decklog.NotFound), desk.runs.next():
        pass
    assert audit(desk._core, [desk._address]) == []

    testing.work_for(worker, 2 * DAY)
    assert desk.runs.get("job:1").result == start


def test_one_subjects_backlog_does_not_starve_another(desk):
    worker, order = decklog.Worker(desk, concurrency=1), []
    for name in ("import", "reply"):
        worker.task(name)(lambda run: order.append((run.scope.subject_name, run.key)))
    backlog = [f"{('import', 'reply')[number % 2]}:{number}" for number in range(30)]
    for key in backlog[:15]:
        desk.subject("big").runs.create(key)
    for subject in ("small", "tiny"):
        desk.subject(subject).runs.create("reply:1")
    for key in backlog[15:]:
        desk.subject("big").runs.create(key)

    drain(worker)

    assert {subject for subject, _ in order[:3]} == {"big", "small", "tiny"}
    assert [key for subject, key in order if subject == "big"] == backlog


def test_no_more_attempts_run_at_once_than_its_concurrency(desk):
    worker, together, running, seen = decklog.Worker(desk, concurrency=3), threading.Barrier(3), set(), []

    @worker.task("job")
    def job(run):
        running.add(run.key)
        together.wait(30)
        seen.append(len(running))
        together.wait(30)
        running.remove(run.key)

    for number in range(9):
        desk.runs.create(f"job:{number}")
    drain(worker)

    assert seen == [3] * 9


def test_several_workers_enter_each_run_once(url):
    entered = []

    def work():
        with decklog.open(url) as store:
            worker = decklog.Worker(store.agent("desk"))
            worker.task("job")(lambda run: entered.append((run.scope.subject_name, run.key)))
            drain(worker)

    with decklog.open(url) as store:
        made = [(f"customer-{number % 7}", f"job:{number}") for number in range(120)]
        for subject, key in made:
            store.agent("desk").subject(subject).runs.create(key)
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(work) for _ in range(3)]:
            future.result()

    assert sorted(entered) == sorted(made)


def test_every_effect_in_an_attempt_belongs_to_its_run(desk, worker):
    acme = desk.subject("acme")

    @worker.task("job")
    def job(run):
        run.scope.effect("by its scope", dict)
        acme.effect("by another handle", dict)
        elsewhere(lambda: run.scope.effect("from a thread", dict))
        acme.effects.finish(acme.effects.begin("with a ticket").ticket)

    acme.runs.create("job:1")
    drain(worker)

    assert [effect.run for effect in acme.effects.all()] == ["job:1"] * 4


def test_every_effect_in_an_attempt_is_fenced_by_its_run(desk, worker):
    refusals = []

    @worker.task("job")
    def job(run):
        def in_a_run_of_its_own():
            with desk.run("inner") as inner:
                inner.effect("pay", raises(AssertionError))

        desk.runs.cancel(run.key)
        for call in (run.effect, run.scope.effect, desk.effect, lambda *_: in_a_run_of_its_own()):
            try:
                call("pay", raises(AssertionError))
            except decklog.DecklogError as error:
                refusals.append(error.code)

    desk.runs.create("job:1")
    drain(worker)

    assert refusals == ["cancelled"] * 4
    assert desk.effects.all() == []


def test_an_effect_of_another_scope_is_refused(desk, worker):
    worker.task("job", max_attempts=1)(lambda run: desk.subject("globex").effect("pay", raises(AssertionError)))
    desk.subject("acme").runs.create("job:1")

    drain(worker)

    assert (
        "is of desk/globex, but was called in run 'job:1' of desk/acme" in desk.subject("acme").runs.get("job:1").error
    )
    assert desk.subjects() == ["acme"]


def test_an_alerts_callback_may_act_in_a_scope_of_its_own(url):
    def page(alert):
        store.agent("pager").effect(f"page:{alert.key}", dict)

    with decklog.open(url, on_alert=page) as store:
        worker = decklog.Worker(store.agent("desk"))
        worker.task("job")(lambda run: run.effect("pay", dict, approval=True))
        store.agent("desk").runs.create("job:1")
        drain(worker)
        assert store.agent("pager").effects.get("page:pay").status == "done"


def test_a_running_worker_takes_new_work_until_it_is_stopped(store):
    desk = store.agent("desk")
    worker = decklog.Worker(desk)
    worker.task("job")(lambda run: run.wait_for("go"))
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        desk.runs.create("job:1")
        wait_until(lambda: desk.runs.get("job:1").status == "waiting")
        desk.runs.signal("job:1", "go", 7)
        wait_until(lambda: desk.runs.get("job:1").result == 7)
    finally:
        worker.stop()
        thread.join(30)
    assert not thread.is_alive()


def test_a_worker_pays_once_wherever_it_crashes():
    def work(store):
        desk = store.agent("desk")
        worker = decklog.Worker(desk)

        @worker.task("job")
        def job(run):
            run.effect("pay", lambda idempotency_key: paid.add(idempotency_key), recover=decklog.Token())
            return run.wait_for("settled")

        desk.runs.create("job:1")
        drain(worker)
        desk.runs.signal("job:1", "settled", "yes")
        drain(worker)
        return desk.runs.get("job:1").result

    points = []
    for crash in testing.crashes():
        paid = set()
        with crash as store:
            work(store)
        assert (work(crash.restart()), len(paid)) == ("yes", 1), crash
        points.append(crash.point)
    assert "before effect.done of 'pay'" in points


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "a:b"}, "has a colon"),
        ({"name": " "}, "blank"),
        ({"name": repr}, "with the brackets"),
        ({"name": "taken"}, "already has a task"),
        ({"cron": "61 9 * * *"}, "bad minute"),
        ({"cron": "0 9 * *"}, "does not have 5 fields"),
        ({"cron": "0 0 9 * * *"}, "does not have 5 fields"),
        ({"cron": "0 9 31 2 *"}, "bad day-of-month"),
        ({"cron": "0 9 * * *", "zone": "Europe/Berln"}, "Europe/Berlin"),
        ({"cron": "0 9 * * *", "subjects": "acme"}, "must be a list"),
        ({"subjects": ["acme"]}, "belong to a schedule"),
        ({"max_attempts": 0}, "1 or more"),
        ({"backoff": 5}, "shortest and the longest"),
        ({"backoff": (9, 1)}, "shorter rest first"),
        ({"timeout": -1}, "more than zero"),
    ],
)
def test_a_bad_task_is_refused_when_it_is_defined(options, words):
    with testing.store() as store:
        worker = decklog.Worker(store.agent("desk"))
        worker.task("taken")(repr)
        with pytest.raises(decklog.InvalidInput, match=words):
            worker.task(**{"name": "job", **options})
        drain(worker)
        assert store.scopes() == []


def test_a_worker_needs_an_agent_and_tasks_that_take_the_run():
    with testing.store() as store:
        desk = store.agent("desk")
        for make, words in [
            (lambda: decklog.Worker(desk.subject("acme")), "serves an agent"),
            (lambda: decklog.Worker(store), "serves an agent"),
            (lambda: decklog.Worker(desk, concurrency=0), "1 or more"),
            (lambda: decklog.Worker(desk).task("job")(lambda: None), "one argument"),
            (lambda: decklog.Worker(desk).run(), "no tasks"),
            (lambda: testing.work_for(decklog.Worker(desk), 1), "no clock"),
        ]:
            with pytest.raises(decklog.InvalidInput, match=words):
                make()


def test_a_task_that_did_nothing_does_not_hide_the_summary_of_one_that_did(desk, worker, clock):
    worker.task("ticket")(lambda run: run.effect("refund:1", lambda: "paid"))
    worker.task("tidy")(lambda run: None)
    for key in ("ticket:1", "tidy:1"):
        desk.runs.create(key)
        worker.run(until_idle=True)
        clock.advance(60)

    assert [memory.run for memory in desk.memory.all(kind="summary")] == ["ticket:1"]
