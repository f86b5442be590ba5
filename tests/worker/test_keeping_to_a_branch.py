"""A resumed task starts from the top, and must come to the same branch as before."""

import contextlib

import pytest

import decklog
from decklog import testing
from support.desks import DAY, HOUR, alerts, drain, raises, standing


class Declined(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"declined with {code}")


class Expired(Declined):
    pass


@pytest.mark.parametrize("accepted_from_day", [1, 2, 9])
def test_a_card_is_tried_once_for_each_drop_and_never_after_the_fallback(desk, worker, clock, accepted_from_day):
    began, ledger = clock.now, []

    def charge():
        day = (clock.now - began) // DAY
        ledger.append("charged" if day >= accepted_from_day else "declined")
        if day < accepted_from_day:
            raise Expired(54, retry=True)

    def collect(run):
        for day in range(3):
            try:
                return run.effect("charge", charge, safe_errors=[Declined])
            except Expired:
                run.drop("charge", "tomorrow")
                run.sleep(f"day-{day}", DAY)
        return run.effect("debit", lambda: ledger.append("debited"))

    @worker.task("bill")
    def bill(run):
        collect(run)
        run.sleep("follow-up", 10 * DAY)

    desk.runs.create("bill:1")
    testing.work_for(worker, 15 * DAY)

    assert ledger == ["declined"] * min(accepted_from_day, 3) + ["charged" if accepted_from_day < 3 else "debited"]
    assert desk.runs.get("bill:1").status == "success"


def test_a_request_that_was_dropped_is_not_put_to_a_person_again(desk, worker):
    @worker.task("transfer")
    def transfer(run):
        try:
            run.effect("transfer", lambda: "sent", approval=True)
        except decklog.ApprovalPending:
            run.sleep("patience", DAY)
            run.drop("transfer", "nobody answered")
        run.sleep("follow-up", DAY)

    desk.runs.create("transfer:1")
    testing.work_for(worker, 3 * DAY)

    assert standing(desk, "transfer:1") == ("success", 3)
    assert [event.kind for event in desk.events(key="transfer")].count("effect.awaiting_approval") == 1


def test_reopening_keeps_a_time_out_that_was_acted_on_and_restarts_the_one_that_was_not_caught(desk, worker):
    ledger = []

    @worker.task("order")
    def order(run):
        try:
            run.wait_for("shipped", timeout=DAY)
            run.effect("payout", lambda: ledger.append("payout"))
        except decklog.TimedOut:
            run.effect("refund", lambda: ledger.append("refund"))
        try:
            run.wait_for("settled", timeout=DAY)
        except decklog.TimedOut:
            run.effect("page", lambda: None)
            raise

    desk.runs.create("order:1")
    testing.work_for(worker, 3 * DAY)
    assert alerts(desk) == [("gave_up", "order:1")]
    for name in ("shipped", "settled"):
        desk.runs.signal("order:1", name)
    desk.runs.reopen("order:1")
    drain(worker)

    assert (ledger, desk.runs.get("order:1").status) == (["refund"], "success")


def test_a_denial_is_repeated_after_what_it_came_after_has_been_undone(desk, worker):
    @worker.task("order")
    def order(run):
        run.effect("charge", lambda: None)
        try:
            run.effect("payout", lambda: None, after=["charge"], approval=True)
        except decklog.Denied:
            refund = raises(ConnectionError) if run.attempt == 2 else lambda: "refunded"
            return run.effect("refund", refund, undoes="charge", safe_errors=[ConnectionError])

    desk.runs.create("order:1")
    drain(worker)
    desk.effects.deny("payout", "fraud")
    testing.work_for(worker, HOUR)

    assert desk.runs.get("order:1").result == "refunded"


def test_a_payment_whose_limit_was_lowered_while_it_waited_is_not_lost_with_the_error(desk, worker):
    @worker.task("pay", max_attempts=2)
    def pay(run):
        with contextlib.suppress(decklog.DecklogError):
            run.effect(run.key, lambda: "paid", spends={"refunds": 60})

    desk.limits.set("refunds", 100, per=DAY)
    for key in ("pay:1", "pay:2"):
        desk.runs.create(key)
        drain(worker)
    desk.limits.set("refunds", 50, per=DAY)
    testing.work_for(worker, DAY)
    assert alerts(desk) == [("gave_up", "pay:2")]

    desk.limits.set("refunds", 200, per=DAY)
    desk.runs.reopen("pay:2")
    drain(worker)
    assert desk.effects.get("pay:2").result == "paid"


def test_cancelling_a_run_reports_the_operation_that_nothing_polls_any_more(desk, worker):
    probe = decklog.Probe(lambda: decklog.Pending("transfer-1"))
    worker.task("pay")(lambda run: run.effect("wire", lambda: decklog.Pending("transfer-1"), recover=probe))
    desk.runs.create("pay:1")
    drain(worker)
    assert alerts(desk) == []

    desk.runs.cancel("pay:1")

    assert alerts(desk) == [("unwatched_effect", "wire")]
