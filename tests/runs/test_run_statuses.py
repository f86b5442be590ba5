from datetime import UTC, datetime

import pytest

import decklog
from support.workers import Calls, ask_approval


def leave_unknown(scope, **options):
    with pytest.raises(TimeoutError), scope.run("r") as run:
        run.effect("pay", Calls(TimeoutError()), **options)


def test_pending_run_starts_with_its_input(scope, clock):
    assert scope.runs.get("r") is None
    assert scope.runs.create("r", input={"ids": (1, 2)}).status == "pending"
    assert scope.runs.create("r", input={"ids": [1, 2]}).attempts == 0
    with pytest.raises(decklog.Refused, match="other input"):
        scope.runs.create("r", input={"ids": [3]})
    clock.advance(5)
    with scope.run("r") as run:
        assert (run.input, run.attempt) == ({"ids": [1, 2]}, 1)
        clock.advance(2)
    record = scope.runs.get("r")
    times = [datetime.fromtimestamp(clock.now - ago, UTC) for ago in (7, 2, 0)]
    assert [record.created_at, record.started_at, record.finished_at] == times


def test_run_in_progress_is_busy_and_names_its_holder(scope):
    with scope.run("r"):
        with pytest.raises(decklog.Busy, match="tester") as busy, scope.run("r", wait=0.02):
            pass
        record = scope.runs.get("r")
        assert (record.status, record.holder, record.attempts) == ("in_progress", busy.value.holder, 1)


def test_successful_run_is_not_entered_again_and_gives_its_result(scope):
    with scope.run("r") as run:
        run.result = {"sent": (1, 2)}
    with pytest.raises(decklog.AlreadyDone) as done, scope.run("r"):
        pass
    assert done.value.result == scope.runs.get("r").result == {"sent": [1, 2]}


@pytest.mark.parametrize("error", [RuntimeError("boom"), KeyboardInterrupt()])
def test_run_that_raised_is_failed_and_resumes(scope, error):
    with pytest.raises(type(error)), scope.run("r"):
        raise error
    assert scope.runs.get("r").status == "failed"
    assert type(error).__name__ in scope.runs.get("r").error
    with scope.run("r") as run:
        assert run.attempt == 2
    assert (scope.runs.get("r").status, scope.runs.get("r").error) == ("success", None)


def test_paused_run_waits_and_resumes_with_its_notes(scope):
    with scope.run("r") as run:
        run.note("The customer was asked for an invoice number")
        run.pause()
    assert scope.runs.get("r").status == "waiting"
    with scope.run("r") as run:
        assert "invoice number" in run.brief("go on").text
    assert scope.runs.get("r").status == "success"


def test_unknown_effect_keeps_its_run_for_review_until_it_is_settled(scope):
    leave_unknown(scope)
    assert [run.key for run in scope.runs.all(status="failed_with_side_effects")] == ["r"]
    assert scope.runs.all(status="failed") == []
    with pytest.raises(decklog.NeedsReview, match="'pay'"), scope.run("r"):
        pass
    scope.effects.resolve("pay", happened=True, version=scope.effects.get("pay").version)
    assert scope.runs.get("r").status == "failed"
    with scope.run("r"):
        pass
    assert scope.runs.get("r").status == "success"


def test_allow_unknown_blocks_only_that_key(scope):
    leave_unknown(scope)
    calls = Calls()
    with pytest.raises(decklog.Unfinished), scope.run("r", allow_unknown=True) as run:  # noqa: PT012
        with pytest.raises(decklog.NeedsReview):
            run.effect("pay", calls)
        run.effect("mail", calls, args={"to": "ann"})
    assert calls == [{"to": "ann"}]
    assert scope.runs.get("r").status == "failed_with_side_effects"


def test_unknown_effect_that_can_recover_needs_no_review(scope):
    leave_unknown(scope, recover=decklog.Repeat())
    assert scope.runs.get("r").status == "failed"
    with scope.run("r") as run:
        assert run.effect("pay", Calls(), recover=decklog.Repeat()) == "ok"


def test_swallowed_unknown_outcome_still_fails_the_run(scope):
    with pytest.raises(decklog.Unfinished, match="'pay'"), scope.run("r") as run:  # noqa: PT012
        run.note("All refunds went out", keep=True)
        with pytest.raises(TimeoutError):
            run.effect("pay", Calls(TimeoutError()))
    assert scope.runs.get("r").status == "failed_with_side_effects"
    assert scope.memory.all() == []


def test_effect_still_under_way_fails_the_run(scope):
    with pytest.raises(decklog.Unfinished, match="started"), scope.run("r") as run:
        scope.effects.begin("pay", run=run.ticket)
    assert scope.runs.get("r").status == "failed"


def test_swallowed_safe_failure_lets_the_run_succeed(scope):
    with scope.run("r") as run, pytest.raises(KeyError):
        run.effect("pay", Calls(KeyError()), safe_errors=[KeyError])
    assert scope.runs.get("r").status == "success"


def test_open_approval_leaves_the_run_waiting_whether_raised_or_swallowed(scope):
    with pytest.raises(decklog.ApprovalPending), scope.run("raised") as run:
        run.effect("a", Calls(), approval=True)
    with scope.run("swallowed") as run:
        run.plan({"later": None})
        ask_approval(run, "b")
    assert [run.key for run in scope.runs.all(status="waiting")] == ["raised", "swallowed"]


def test_after_a_cancel_nothing_starts_and_a_clean_exit_raises(scope):
    calls = Calls()
    with pytest.raises(decklog.Cancelled), scope.run("r") as run:  # noqa: PT012
        run.step("saved", Calls())
        run.effect("done", Calls())
        scope.runs.cancel("r")
        for call, key in [(run.step, "saved"), (run.step, "new"), (run.query, "q"), (run.effect, "done")]:
            with pytest.raises(decklog.Cancelled):
                call(key, calls)
        with pytest.raises(decklog.Cancelled):
            run.effect("new", calls)
    with pytest.raises(decklog.Cancelled), scope.run("r"):
        pass
    assert (calls, scope.runs.get("r").status, scope.effects.get("new")) == ([], "cancelled", None)


def test_cancel_during_an_effect_still_records_its_outcome(scope):
    with pytest.raises(decklog.Cancelled), scope.run("r") as run:
        run.effect("pay", lambda: scope.runs.cancel("r").status)
    effect = scope.effects.get("pay")
    assert (effect.status, effect.result) == ("done", "cancelled")


def test_users_own_error_is_not_hidden_by_a_cancel(scope):
    with pytest.raises(KeyError), scope.run("r"):  # noqa: PT012
        scope.runs.cancel("r")
        raise KeyError
    assert scope.runs.get("r").status == "cancelled"


def test_reopened_run_keeps_what_it_has_done_and_shuts_out_its_old_holder(scope):
    calls = Calls()
    old = scope.runs.begin("r")
    old.effect("pay", calls)
    scope.runs.cancel("r")
    assert scope.runs.reopen("r").status == "pending"
    with pytest.raises(decklog.LeaseLost):
        old.effect("other", calls)
    for _ in range(2):
        with scope.run("r") as run:
            run.effect("pay", calls)
        scope.runs.reopen("r")
    assert len(calls) == 1


def test_decisions_that_do_not_apply_are_refused(scope):
    for decide in (scope.runs.cancel, scope.runs.reopen, scope.runs.release):
        with pytest.raises(decklog.NotFound):
            decide("missing")
    with scope.run("r"), pytest.raises(decklog.Busy):
        scope.runs.reopen("r")
    with pytest.raises(decklog.Refused):
        scope.runs.cancel("r")
    assert scope.runs.release("r").status == "success"


def test_listing_filters_by_exact_prefix_and_says_what_it_left_out(scope):
    for key in ("a%1", "ab", "a%2", "A%3", "a%3"):
        scope.runs.create(key)
    listed = scope.runs.all(prefix="a%", limit=2)
    assert ([run.key for run in listed], listed.omitted) == (["a%2", "a%3"], 1)
