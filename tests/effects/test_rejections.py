import contextlib

import pytest

import decklog
from decklog import testing
from support.desks import DAY, AccountClosed, alerts, approve, drain, raises, resolve
from support.store_contents import leave_unknown, never, traces


def refund(scope, fn, account, **options):
    args = {"account": account, **options.pop("args", {})}
    return scope.effect("refund", fn, args=args, final_errors=[AccountClosed], **options)


def test_a_final_error_is_repeated_without_calling_even_after_other_arguments_have_succeeded(scope):
    with pytest.raises(decklog.Rejected, match="AccountClosed") as first:
        refund(scope, raises(AccountClosed), "old", args={"note": "Sorry"}, may_vary=["note"])
    assert isinstance(first.value.__cause__, AccountClosed)
    assert (scope.effects.get("refund").status, alerts(scope)) == ("rejected", [])

    for _ in ("before", "after"):
        with pytest.raises(decklog.Rejected) as again:
            refund(scope, never, "old", args={"note": "Apologies"}, may_vary=["note"], after=["unheard of"])
        assert (str(again.value), again.value.reason) == (str(first.value), first.value.reason)
        assert refund(scope, lambda account: "receipt", "new") == "receipt"


def test_with_an_earlier_attempt_in_doubt_the_effect_stays_unknown_and_a_person_is_told(scope):
    leave_unknown(scope, "refund", args={"account": "old"}, recover=decklog.Token())

    with pytest.raises(AccountClosed):
        refund(scope, raises(AccountClosed), "old", recover=decklog.Token())

    assert (scope.effects.get("refund").status, alerts(scope)) == ("unknown", [("unknown_effect", "refund")])


def test_a_person_lifts_a_rejection(scope):
    with pytest.raises(decklog.Rejected):
        refund(scope, raises(AccountClosed), "old")
    resolve(scope, "refund", happened=False)
    assert refund(scope, lambda account: "receipt", "old") == "receipt"


def test_a_person_may_say_that_it_happened_after_all(scope):
    with pytest.raises(decklog.Rejected):
        refund(scope, raises(AccountClosed), "old")
    resolve(scope, "refund", happened=True, result="by hand")
    assert refund(scope, never, "old") == "by hand"


def test_an_approval_does_not_pass_to_other_arguments(scope):
    with pytest.raises(decklog.ApprovalPending):
        refund(scope, never, "old", approval=True)
    approve(scope, "refund")
    with pytest.raises(decklog.Rejected):
        refund(scope, raises(AccountClosed), "old", approval=True)
    with pytest.raises(decklog.ApprovalPending):
        refund(scope, never, "new")


def test_a_rejection_frees_the_claim_and_the_reserved_text(scope):
    with pytest.raises(decklog.Rejected):
        refund(scope, raises(AccountClosed), "old", holds="till", says="Your refund is on its way")
    scope.effect("other", dict, holds="till", says="Your refund is on its way")


def test_a_caller_with_a_ticket_can_report_a_rejection(scope):
    scope.effects.finish(scope.effects.begin("refund").ticket, outcome="rejected", error="The account is closed")
    with pytest.raises(decklog.Rejected, match="The account is closed"):
        scope.effects.begin("refund")


def test_an_erased_memory_is_taken_out_of_a_rejection(scope, url):
    def closed(account):
        raise AccountClosed("Milton lives on Zanzibar Street")

    memory = scope.memory.remember("Milton lives on Zanzibar Street")
    with pytest.raises(decklog.Rejected):
        refund(scope, closed, "old")
    scope.memory.erase(id=memory.id)
    assert traces(url, "Zanzibar") == []
    with pytest.raises(decklog.Rejected):
        refund(scope, never, "old")


def test_a_resumed_run_takes_the_same_branch_after_a_denial(desk, worker):
    @worker.task("job", max_attempts=1)
    def job(run):
        with contextlib.suppress(decklog.Denied):
            run.effect("refund", never, args={"cents": 900}, approval=True)
        run.effect("refund", dict, args={"cents": 100}, approval=True)
        run.sleep("follow-up", 1)

    desk.runs.create("job:1")
    drain(worker)
    desk.effects.deny("refund")
    drain(worker)
    approve(desk, "refund")
    testing.work_for(worker, DAY)

    assert desk.runs.get("job:1").status == "success"


def test_final_errors_must_be_exception_classes(scope):
    with pytest.raises(decklog.InvalidInput, match="`final_errors` must list exception classes"):
        scope.effect("refund", never, final_errors=["AccountClosed"])
