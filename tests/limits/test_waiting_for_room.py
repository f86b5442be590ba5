import contextlib

import pytest

import decklog
from decklog import testing
from support.desks import DAY, HOUR, alerts, approve, drain, raises, resolve, standing
from support.store_contents import exported, leave_unknown, restore


@pytest.fixture
def paid():
    return []


@pytest.fixture
def worker(desk, clock, paid):
    """Its task `pay` spends its input, and notes the key and the hour of each payment."""
    began, worker = clock.now, decklog.Worker(desk, concurrency=1)
    desk.limits.set("refunds", 100, per=DAY)

    @worker.task("pay", max_attempts=1)
    def pay(run):
        run.effect(
            run.key, lambda: paid.append((run.key[4:], (clock.now - began) / HOUR)), spends={"refunds": run.input}
        )

    return worker


def ask(worker, scope, **amounts):
    for name, amount in amounts.items():
        scope.runs.create(f"pay:{name}", input=amount)
        drain(worker)


def test_waiting_runs_get_room_oldest_first_and_are_entered_only_then(desk, worker, paid):
    ask(worker, desk.subject("zed"), first=100, a=60)
    ask(worker, desk.subject("acme"), b=60, c=30, d=30)
    assert desk.limits.get("refunds").waiting == 4
    assert [wait.kind for wait in desk.subject("acme").runs.get("pay:b").waits] == ["limit"]

    testing.work_for(worker, 5 * DAY)

    assert paid == [("first", 0), ("a", 24), ("b", 48), ("c", 48), ("d", 72)]
    assert [run.attempts for run in desk.subject("acme").runs.all()] == [2, 2, 2]


def test_small_amounts_cannot_keep_a_large_one_waiting(desk, worker, paid):
    for hour in range(48):
        ask(worker, desk, **{f"small-{hour}": 4}, **({"large": 90} if hour == 10 else {}))
        testing.work_for(worker, HOUR)

    assert dict(paid)["large"] == 24 + 8


def test_a_newcomer_may_take_room_that_no_waiter_needs(desk, worker, paid):
    ask(worker, desk, first=80, large=50, small=20)
    testing.work_for(worker, 2 * DAY)
    assert paid == [("first", 0), ("small", 0), ("large", 24)]


def test_room_that_is_set_aside_for_a_run_cannot_be_taken_before_it_is_entered(desk, worker, clock, paid):
    ask(worker, desk, first=100, waiting=100)
    clock.advance(DAY)
    other = decklog.Worker(desk)
    other.task("something else")(repr)
    for _ in ("before its turn is noticed", "after"):
        with pytest.raises(decklog.OverLimit):
            desk.effect("newcomer", raises(AssertionError), spends={"refunds": 1})
        drain(other)

    drain(worker)

    assert (paid[-1], desk.limits.get("refunds").spent) == (("waiting", 24), 100)


def test_a_subject_that_has_used_up_its_own_limit_holds_up_no_other(desk, worker, paid):
    acme = desk.subject("acme")
    acme.limits.set("refunds", 50, per=7 * DAY)
    ask(worker, acme, a1=50)
    ask(worker, desk.subject("globex"), g1=50)
    ask(worker, acme, a2=50)
    ask(worker, desk.subject("globex"), g2=100)

    testing.work_for(worker, 8 * DAY)

    assert paid[2:] == [("g2", 24), ("a2", 7 * 24)]


@pytest.mark.parametrize("how", ["raised", "given back", "first cancelled", "first erased", "own limit removed"])
def test_room_that_comes_free_wakes_the_run_at_once(desk, worker, paid, how):
    acme, globex = desk.subject("acme"), desk.subject("globex")
    if how == "own limit removed":
        acme.limits.set("refunds", 60, per=DAY)
    leave_unknown(acme, "lost", spends={"refunds": 50})
    if how != "own limit removed":
        ask(worker, globex, large=100)
    ask(worker, acme, small=20)
    assert paid == []

    {
        "raised": lambda: desk.limits.set("refunds", 170, per=DAY),
        "given back": lambda: (resolve(acme, "lost", happened=False), desk.limits.set("refunds", 120, per=DAY)),
        "first cancelled": lambda: globex.runs.cancel("pay:large"),
        "first erased": globex.erase,
        "own limit removed": lambda: acme.limits.remove("refunds"),
    }[how]()
    drain(worker)

    assert ("small", 0) in paid


def test_a_failure_wakes_the_run_that_waited_for_its_room(desk, worker, paid):
    leave_unknown(desk, "lost", spends={"refunds": 100})
    ask(worker, desk, next=100)
    resolve(desk, "lost", happened=False)
    drain(worker)
    assert paid == [("next", 0)]


@pytest.mark.parametrize("change", ["lowered", "removed"])
def test_a_run_that_can_no_longer_get_room_fails_where_people_see_it(desk, worker, change):
    ask(worker, desk, first=100, large=80)
    desk.limits.set("refunds", 50, per=DAY) if change == "lowered" else desk.limits.remove("refunds")
    drain(worker)
    assert alerts(desk) == [("gave_up", "pay:large")]


def test_a_run_that_drops_the_effect_does_not_wait(desk, worker):
    @worker.task("post")
    def post(run):
        try:
            run.effect("post", raises(AssertionError), spends={"refunds": 1})
        except decklog.OverLimit:
            run.drop("post", "It would be stale by then")

    ask(worker, desk, first=100)
    desk.runs.create("post:1")
    drain(worker)

    assert (standing(desk, "post:1"), desk.effects.get("post").status) == (("success", 1), "dropped")
    assert desk.limits.get("refunds").waiting == 0


def test_room_that_a_woken_run_does_not_use_goes_to_the_next(desk, worker, paid):
    worker.task("fickle")(lambda run: run.attempt == 1 and run.effect("x", dict, spends={"refunds": 100}))
    ask(worker, desk, first=100)
    desk.runs.create("fickle:1")
    ask(worker, desk, next=100)

    testing.work_for(worker, 2 * DAY)

    assert paid[-1] == ("next", 24)


def test_an_effect_that_is_approved_or_has_failed_before_may_wait_for_room(desk, worker):
    @worker.task("job", max_attempts=2)
    def job(run):
        send = raises(ConnectionError) if run.attempt == 2 else dict
        run.effect("x", send, approval=True, spends={"refunds": 100}, safe_errors=[ConnectionError])

    desk.runs.create("job:1")
    drain(worker)
    approve(desk, "x")
    drain(worker)
    ask(worker, desk, other=100)
    testing.work_for(worker, 2 * DAY)

    assert (standing(desk, "job:1"), alerts(desk)) == (("success", 4), [])


@pytest.mark.parametrize("made_by", ["create", "a block"])
def test_the_queue_of_runs_honours_a_wait_for_room(desk, worker, clock, made_by):
    ask(worker, desk, first=100)
    if made_by == "create":
        desk.runs.create("job")
    with pytest.raises(decklog.OverLimit), desk.run("job") as run:
        run.effect("x", dict, spends={"refunds": 100})
    clock.advance(DAY - 1)
    with pytest.raises(decklog.NotFound), desk.runs.next():
        pass

    clock.advance(1)
    with desk.runs.next() as run:
        run.effect("x", dict, spends={"refunds": 100})

    assert standing(desk, "job") == ("success", 2)


def test_a_block_that_nobody_resumes_keeps_no_room_from_others(desk, worker, clock, paid):
    ask(worker, desk, first=100)
    with contextlib.suppress(decklog.OverLimit), desk.run("forgotten") as run:
        run.effect("x", dict, spends={"refunds": 100})
    clock.advance(DAY)
    ask(worker, desk, next=100)
    assert paid[-1] == ("next", 24)


def test_the_queue_survives_an_export(timed, clock, paid, desk, worker, tmp_path):
    with testing.store(clock=clock) as other:
        source = decklog.Worker(other.agent("desk"))
        source._tasks = worker._tasks
        other.agent("desk").limits.set("refunds", 100, per=DAY)
        ask(source, other.agent("desk").subject("acme"), first=100, a=70, b=70)
        restore(timed, exported(other), tmp_path)

    testing.work_for(worker, 3 * DAY)

    assert paid == [("first", 0), ("a", 24), ("b", 48)]


def test_a_run_that_went_on_without_an_effect_does_not_pay_it_when_it_is_resumed(desk, worker, paid):
    @worker.task("either")
    def either(run):
        try:
            run.effect("refund", lambda: paid.append("refund"), spends={"refunds": 60})
        except decklog.OverLimit:
            run.drop("refund", "a voucher will do")
            run.effect("voucher", lambda: paid.append("voucher"))
        run.sleep("follow-up", 3 * DAY)

    ask(worker, desk, first=100)
    desk.runs.create("either:1")
    testing.work_for(worker, 4 * DAY)

    assert paid[1:] == ["voucher"]
    assert standing(desk, "either:1") == ("success", 2)


def test_a_dropped_effect_may_be_asked_for_again_with_less(desk, worker, paid):
    @worker.task("haggle")
    def haggle(run):
        def pay(cents):
            run.effect("refund", lambda cents: paid.append(cents), args={"cents": cents}, spends={"refunds": cents})

        try:
            pay(60)
        except decklog.OverLimit:
            run.drop("refund", "a part will do")
            pay(10)
        run.sleep("follow-up", 3 * DAY)

    ask(worker, desk, first=90)
    desk.runs.create("haggle:1")
    testing.work_for(worker, 4 * DAY)

    assert paid[1:] == [10]
    assert standing(desk, "haggle:1") == ("success", 2)


def test_a_run_that_needs_two_limits_is_not_starved_by_those_that_need_one(desk, worker, clock):
    desk.limits.set("mails", 1, per=5 * HOUR)
    desk.limits.set("posts", 1, per=3 * HOUR)

    @worker.task("say")
    def say(run):
        try:
            run.effect(run.key, lambda: None, spends=run.input)
        except decklog.OverLimit:
            if len(run.input) > 1:
                raise
            run.drop(run.key, "it would be stale")

    for half_hour in range(24):
        desk.runs.create(f"say:mail-{half_hour}", input={"mails": 1})
        desk.runs.create(f"say:post-{half_hour}", input={"posts": 1})
        if half_hour == 1:
            desk.runs.create("say:both", input={"mails": 1, "posts": 1})
        testing.work_for(worker, HOUR / 2)

    assert standing(desk, "say:both") == ("success", 2)


def test_a_long_wait_under_one_limit_does_not_hold_up_another(desk, worker, paid):
    desk.limits.set("posts", 1, per=HOUR)
    worker.task("say")(lambda run: run.effect(run.key, lambda: None, spends=run.input))
    ask(worker, desk, first=100)
    desk.runs.create("say:both", input={"refunds": 1, "posts": 1})
    drain(worker)

    desk.runs.create("say:post", input={"posts": 1})
    drain(worker)

    assert standing(desk, "say:post") == ("success", 1)


def test_the_amount_that_is_spent_is_that_of_the_arguments_that_are_sent(desk, worker, paid):
    def pay(cents):
        options = {"may_vary": ["cents"], "approval": True, "spends": {"refunds": cents}}
        desk.effect("refund", lambda cents: paid.append(cents), args={"cents": cents}, **options)

    with pytest.raises(decklog.ApprovalPending):
        pay(90)
    approve(desk, "refund")
    pay(1)

    assert paid == [90]
    assert desk.limits.get("refunds").left == 10
