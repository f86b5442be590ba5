"""The checker can fail: it accepts work that was done in peace, and rejects each doctored version of it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

import decklog
from chaos import checker, doors, jobs
from chaos.account import Account
from chaos.desk import cases, checker as desk_checker, process
from chaos.desk.clerk import REPEAT, Clerk, Signal
from chaos.life import Life
from chaos.person import Notes, Operator, Restore
from chaos.service import Act, Ledger, Request, Service
from chaos.worker import Worker
from support import wait_until


@dataclass(frozen=True)
class History:
    ledger: Ledger
    notes: Notes
    account: Account
    judge: Callable = checker.violations

    def judged(self):
        return self.judge(self.ledger, self.notes, self.account)

    def with_ledger(self, **changes):
        return replace(self, ledger=replace(self.ledger, **changes))

    def with_account(self, **changes):
        return replace(self, account=replace(self.account, **changes))

    def with_act(self, key):
        return self.with_ledger(acts=[*self.ledger.acts, Act(key, len(self.ledger.acts) + 1)])

    def with_effect(self, key, **changes):
        return self.with_account(effects={**self.account.effects, key: replace(self.account.effects[key], **changes)})

    def without_event(self, kind, key):
        return self.with_account(trail=[one for one in self.account.trail if (one.kind, one.key) != (kind, key)])

    def with_notes(self, **changes):
        return replace(self, notes=replace(self.notes, **changes))

    def with_run(self, key, **changes):
        return self.with_account(runs={**self.account.runs, key: replace(self.account.runs[key], **changes)})

    def with_request(self, key, at=None, **args):
        return self.with_ledger(requests=[*self.ledger.requests, Request(key, args, at or time.time())])

    def act(self, prefix):
        return next(act for act in self.ledger.acts if act.key.startswith(prefix))

    def restored(self, *, acts_at_backup=0, remembered=(), trail=()):
        restore = Restore(acts_at_backup, len(self.ledger.acts), frozenset(remembered), trail)
        return replace(self, notes=replace(self.notes, restores=[*self.notes.restores, restore]))

    def spender(self, job):
        """The key that spent the job's budget, and the one that could not."""
        return sorted(jobs.spend_keys(job), key=self.account.status)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    url = str(tmp_path_factory.mktemp("calm") / "decklog.db")
    with (
        decklog.open(url, embedder=None) as store,
        Service(print) as service,
        Operator(url, "calm", service.ledger) as operator,
    ):
        worker = Worker(store, Life(url, "calm", service.address, list(range(jobs.FEWEST))), lambda **told: None)

        def is_through():
            doors.drive(worker.work(), aio=False)
            operator.reopen_and_approve()
            return not checker.unfinished(service.ledger, operator.look(jobs.FEWEST))

        wait_until(is_through)
        return History(service.ledger, operator.notes, operator.take_stock(jobs.FEWEST))


def twice(history, key):
    *_, earlier, later = (act.receipt for act in history.ledger.acts if act.key == key)
    return [f"{key} was acted on twice, with receipts {earlier} and {later}"]


def test_the_checker_accepts_work_done_in_peace(calm):
    assert calm.judged() == []


def test_the_checker_rejects_a_doctored_ledger(calm):
    repeated = calm.with_act("probe:1")
    lost = calm.with_ledger(acts=[act for act in calm.ledger.acts if act.key != "probe:1"])

    assert repeated.judged() == twice(repeated, "probe:1")
    assert lost.judged() == ["probe:1 is done, but is not in the ledger"]
    assert calm.with_effect("probe:1", result=0).judged() == ["probe:1 has the result 0, which is not its receipt"]
    assert calm.with_effect("invoice:7", result=None).judged() == [
        "invoice:7 has the result None, which is not its receipt"
    ]
    assert calm.with_act("plain:9").judged() == ["plain:9 is in the ledger, but is not recorded"]


def test_the_checker_rejects_work_that_is_left(calm):
    assert "token:1 was left unknown, not done" in calm.with_effect("token:1", status="unknown").judged()
    assert "plain:0 is in the ledger, but is failed" in calm.with_effect("plain:0", status="failed").judged()
    assert (
        "job:0 was left success, not failed_with_side_effects" in calm.with_effect("plain:0", status="unknown").judged()
    )


@pytest.mark.parametrize(
    ("key", "status"),
    [("hopeless:0", "failed"), ("queued:2", "pending"), ("paused:4", "waiting"), ("given-up:6", "failed")],
)
def test_the_checker_rejects_undone_work_that_status_does_not_show(calm, key, status):
    hidden = calm.with_account(shown=calm.account.shown - {(jobs.subject_of(key), key)})

    assert hidden.judged() == [f"{key} is {status}, but `status` does not show it"]


def test_the_checker_rejects_a_request_that_differs_from_what_was_approved(calm):
    reworded = Request("mail:1", {"job": 1, "body": "other"})

    assert calm.with_ledger(requests=[*calm.ledger.requests, reworded]).judged() == [
        "mail:1 reached the service as {'job': 1, 'body': 'other'}, which nobody had approved"
    ]


def test_the_checker_rejects_a_request_that_came_before_its_approval(calm):
    sent = next(request for request in calm.ledger.requests if request.key == "wire:0")

    assert calm.with_ledger(requests=[sent, *calm.ledger.requests]).judged() == [
        f"wire:0 reached the service as {sent.args}, which nobody had approved"
    ]


def test_the_checker_rejects_an_overdrawn_budget_unless_a_restore_forgot_the_spending(calm):
    first, second = calm.spender(2)

    def judged(history):
        return history.with_act(second).with_effect(second, status="done", result=len(calm.ledger.acts) + 1).judged()

    assert judged(calm) == judged(calm.restored(remembered=[first])) == [f"budget:2 was overdrawn by {second}"]
    assert judged(calm.restored()) == []


def test_a_restore_excuses_one_repeat_of_what_it_forgot_and_no_more(calm):
    assert calm.restored().with_act("probe:1").judged() == []
    for history in (
        calm.restored().with_act("probe:1").with_act("probe:1"),
        calm.restored(remembered=["probe:1"]).with_act("probe:1"),
        calm.restored(acts_at_backup=len(calm.ledger.acts)).with_act("probe:1"),
        calm.with_act("probe:1").restored(),
    ):
        assert history.judged() == twice(history, "probe:1")


@pytest.mark.parametrize("key", ["token:1", "wire:0", "always:2"])
def test_a_restore_excuses_nothing_that_has_a_token_or_is_always_probed(calm, key):
    history = calm.restored().with_act(key)

    assert history.judged() == twice(history, key)


@pytest.mark.parametrize("key", ["token:1", "approved:1", "mail:1"])
def test_the_checker_rejects_a_success_without_a_planned_or_approved_effect(calm, key):
    doctored = calm.without_event("effect.done", key)
    finding = [f"job:1 succeeded, though {key} was planned or approved and not done"]

    assert doctored.judged() == finding
    assert calm.restored(trail=doctored.account.trail).judged() == finding


def test_the_checker_rejects_a_start_that_was_not_allowed(calm):
    cancel = replace(calm.account.trail[0], kind="run.cancelled", key="job:1")

    assert (
        "token:1 started after its run was cancelled" in calm.with_account(trail=[cancel, *calm.account.trail]).judged()
    )
    assert calm.without_event("effect.approved", "approved:1").judged() == ["approved:1 started with no approval"]
    assert "held:5 started while held:2 held dock:0" in calm.without_event("effect.done", "held:2").judged()


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    url = str(tmp_path_factory.mktemp("desk") / "decklog.db")
    with Service(print) as service, Clerk(url, "calm", service.ledger) as clerk, ExitStack() as stores:
        life, errors = Life(url, "calm", service.address, [], lasts=0), []
        workers = [
            doors.drive(process.start(each, lambda **told: errors.append(told)), aio=False)
            for each in (life, replace(life, fast_since=clerk.fast_since))
        ]
        for worker in workers:
            stores.callback(worker.store.close)
        clerk.open_cases(cases.FEWEST)

        def is_through():
            clerk.attend()
            for worker in workers:
                doors.drive(worker.work(), aio=False)
            ticks = {jobs.job_of(act.key) for act in service.ledger.acts if jobs.kind_of(act.key) == "swept"}
            return len(ticks) >= 3 and not desk_checker.unfinished(service.ledger, clerk.look())

        wait_until(is_through)
        assert errors == []
        return History(service.ledger, clerk.notes, clerk.take_stock(), desk_checker.violations)


def test_the_checker_accepts_a_desk_that_worked_in_peace(desk):
    assert desk.judged() == []


def test_the_checker_rejects_a_run_that_did_not_end(desk):
    assert (
        "payout:3 was left pending, and did not end as success" in desk.with_run("payout:3", status="pending").judged()
    )
    assert desk.with_run("doomed:19", due_at=desk.account.trail[0].at).judged() == [
        "doomed:19 was left failed, and did not end as failed"
    ]
    assert "campaign:4 succeeded without post:4:2" in (
        desk.with_ledger(acts=[act for act in desk.ledger.acts if act.key != "post:4:2"]).judged()
    )


def test_the_checker_rejects_a_run_that_was_given_up_in_silence(desk):
    assert desk.with_account(alerts=desk.account.alerts - {("gave_up", "broken:29")}).judged() == [
        "broken:29 is failed, with no gave_up alert"
    ]
    assert desk.with_account(shown=desk.account.shown - {(cases.subject_of(19), "doomed:19")}).judged() == [
        "doomed:19 is failed, but `status` does not show it"
    ]
    assert "plain:8 is unknown, with no unknown_effect alert" in desk.with_effect("plain:8", status="unknown").judged()


def test_the_checker_rejects_a_lost_wake_up(desk):
    asleep = desk.with_run("payment:1", status="waiting", waits=(decklog.Wait("signal", "reply", None),))

    assert "payment:1 was not woken from its wait for signal 'reply'" in asleep.judged()


def test_the_checker_rejects_a_sleep_that_was_cut_short(desk):
    hasty = replace(desk.act("survey:1"), at=0)

    assert desk.with_ledger(acts=[hasty if act == hasty else act for act in desk.ledger.acts]).judged() == [
        f"{hasty.key} came before the end of its sleep"
    ]


def test_the_checker_rejects_a_signal_that_counted_wrongly(desk):
    # Offer 7 got no signal, and timed out.
    in_time = desk.with_notes(signals={**desk.notes.signals, 7: Signal(0, 1)})
    late = desk.with_notes(signals={**desk.notes.signals, 7: Signal(time.time())})

    assert desk.with_request("thanks:1", signal=REPEAT).judged() == [
        "thanks:1 acted on a signal that was not the first"
    ]
    assert in_time.judged() == ["lapse:7 ignored a signal that came in time"]
    assert desk.with_request("lapse:7", at=1).judged() == ["lapse:7 came before its deadline"]
    assert late.with_request("deal:7", signal="first").judged() == [
        "deal:7 acted on a signal that came after its deadline",
        "offer:7 both got its signal and timed out",
    ]


def test_the_checker_rejects_a_call_after_a_rejection(desk):
    assert desk.with_request("closed:9").judged() == ["closed:9 was sent again after it was rejected"]


@pytest.mark.parametrize("kind", ["ship", "refund", "voucher"])
def test_the_checker_rejects_what_follows_an_undo(desk, kind):
    [undo] = (act.key for act in desk.ledger.acts if act.key in ("refund:0", "voucher:0"))

    assert f"{kind}:0 followed charge:0, which {undo} had undone" in desk.with_act(f"{kind}:0").judged()


def test_the_checker_rejects_a_daily_limit_that_was_exceeded(desk):
    _, second = (act for act in desk.ledger.acts if act.key.startswith("coupon:5:"))

    assert desk.with_notes(raised={**desk.notes.raised, 5: second.receipt}).judged() == [
        f"{second.key} exceeded the limit on coupons"
    ]


@pytest.mark.parametrize(("spenders", "whose"), [(("post:4:", "post:14:"), "the agent"), (("post:24:",), "ann")])
def test_the_checker_rejects_a_rolling_limit_that_was_exceeded(desk, spenders, whose):
    long_ago = desk.account.trail[0].at - timedelta(hours=1)
    at_once = [
        replace(each, at=long_ago) if (each.key or "").startswith(spenders) else each for each in desk.account.trail
    ]

    assert f"{spenders[0]}0 exceeded the limit on the credit of {whose}" in desk.with_account(trail=at_once).judged()
    assert desk.without_event("effect.started", "post:4:0").judged() == [
        "post:4:0 was acted on before its intent was stored"
    ]


def test_the_checker_rejects_a_tick_with_two_runs_or_none(desk):
    act = desk.act("swept")
    _, minute, subject, _ = act.key.split(":")
    doubled = desk.with_act(f"swept:{minute}:{subject}:other")
    lost = desk.with_ledger(acts=[each for each in desk.ledger.acts if each != act])

    assert f"one tick made two runs, both of which did swept:{minute}:{subject}" in doubled.judged()
    assert f"the tick of minute {minute} did nothing for {subject}" in lost.judged()


def test_the_checker_rejects_a_tick_that_was_missed_in_silence(desk):
    _, second, *_ = (event for event in desk.account.trail if event.kind == "schedule.ticked")

    [finding] = desk.with_account(trail=[event for event in desk.account.trail if event is not second]).judged()

    assert finding.endswith("were missed")


def test_the_checker_rejects_two_ticks_with_holders_at_once(desk):
    first = next(event.key for event in desk.account.trail if (event.key or "").startswith("sweep:"))

    found = desk.without_event("run.succeeded", first).judged()

    assert any(each.endswith(f"and {first} had holders at once in north") for each in found)
