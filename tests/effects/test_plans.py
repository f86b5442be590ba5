import pytest

import decklog
from support.workers import Calls, approve, ask_approval


def statuses(scope):
    return {effect.key: effect.status for effect in scope.effects.all()}


def test_run_cannot_succeed_until_each_planned_effect_is_done_or_dropped(scope):
    calls = Calls()
    plan = {"a": {"n": 1}, "b": {"n": 2}, "c": None}
    with pytest.raises(decklog.Unfinished, match=r"'b'.*'c'"), scope.run("r") as run:  # noqa: PT012
        run.plan(plan)
        run.effect("a", calls, args={"n": 1})
    assert scope.runs.get("r").status == "failed"
    with scope.run("r") as run:
        run.plan(plan)
        assert statuses(scope) == {"a": "done", "b": "planned", "c": "planned"}
        run.effect("b", calls, args={"n": 3})
        run.drop("c", "no longer needed")
    assert (calls, scope.runs.get("r").status) == ([{"n": 1}, {"n": 3}], "success")
    assert scope.events(key="c")[-1].reason == "no longer needed"


def test_neither_plan_nor_drop_makes_a_sent_effect_callable_again(scope):
    run = scope.runs.begin("r")
    run.effect("done", Calls())
    run.effect("accepted", Calls(decklog.Pending("job")))
    scope.effects.begin("started")
    with pytest.raises(TimeoutError):
        run.effect("unknown", Calls(TimeoutError()))
    keys = ["done", "accepted", "started", "unknown"]
    run.plan({key: {"other": "args"} for key in keys})
    for key in keys:
        with pytest.raises(decklog.Refused, match=f"is {key}"):
            run.drop(key, "changed my mind")
    assert [(effect.status, effect.args) for effect in scope.effects.all()] == [(key, {}) for key in keys]
    with pytest.raises(decklog.NotFound):
        run.drop("missing", "changed my mind")


def test_withdrawn_request_frees_the_run_but_not_the_effect(scope):
    with scope.run("r") as run:
        ask_approval(run, "pay", amount=10)
        run.drop("pay", "wrong amount")
    assert (scope.runs.get("r").status, scope.alerts()) == ("success", [])
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("pay", Calls(), args={"amount": 20})


def test_new_plan_does_not_inherit_an_approval_for_other_arguments(scope):
    run = scope.runs.begin("r")
    ask_approval(run, "pay", amount=10)
    approve(scope, "pay")
    with pytest.raises(KeyError):
        run.effect("pay", Calls(KeyError()), args={"amount": 10}, safe_errors=[KeyError])
    run.plan({"pay": {"amount": 10_000}})
    with pytest.raises(decklog.ApprovalPending):
        run.effect("pay", Calls(), args={"amount": 10_000})


def test_cancel_voids_plans_and_approvals(scope):
    with scope.run("r") as run:
        run.plan({"planned": None})
        ask_approval(run, "asked")
        ask_approval(run, "approved")
    approve(scope, "approved")
    scope.runs.cancel("r")
    assert (set(statuses(scope).values()), scope.alerts()) == ({"dropped"}, [])
    with pytest.raises(decklog.Refused):
        approve(scope, "asked")
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("approved", Calls())
