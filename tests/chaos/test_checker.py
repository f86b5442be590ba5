"""The checker can fail: it accepts work that was done in peace, and rejects each doctored version of it."""

from dataclasses import dataclass, replace

import pytest

import decklog
from chaos import checker, doors, jobs
from chaos.account import Account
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

    def judged(self):
        return checker.violations(self.ledger, self.notes, self.account)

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
