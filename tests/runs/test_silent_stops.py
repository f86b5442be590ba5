"""Work that did not happen never passes for work that did, and a queue neither spins nor gives up unannounced."""

import pickle
from contextlib import suppress

import pytest

import decklog


class Declined(Exception):
    pass


def decline():
    raise Declined("no funds")


def swallow_a_decline(run, **options):
    with suppress(Declined, decklog.ApprovalPending):
        run.effect("refund", decline, safe_errors=[Declined], **options)


def drain(scope, work, most=20):
    """The loop of the docs. Returns the keys of the runs that it entered."""
    entered = []
    while len(entered) < most:
        try:
            with scope.runs.next() as run:
                entered.append(run.key)
                work(run)
        except decklog.NotFound:
            break
        except decklog.DecklogError:
            continue
    return entered


def test_rule_9_a_planned_effect_that_failed_keeps_its_run_from_succeeding_until_it_is_dropped(scope):
    with pytest.raises(decklog.Unfinished, match=r"'refund' \(failed\)"), scope.run("monday") as run:  # noqa: PT012
        run.plan({"refund": None})
        swallow_a_decline(run)
    with pytest.raises(decklog.Unfinished), scope.run("monday"):
        pass

    scope.effects.drop("refund", "The account is closed")
    with scope.run("monday") as run:
        swallow_a_decline(run)
    assert scope.runs.get("monday").status == "success"


def test_rule_9_an_approved_effect_that_failed_keeps_its_run_from_succeeding(scope):
    with scope.run("monday") as run:
        swallow_a_decline(run, approval=True)
    scope.effects.approve("refund", version=1)
    with pytest.raises(decklog.Unfinished), scope.run("monday") as run:
        swallow_a_decline(run, approval=True)
    with scope.run("monday") as run:
        run.effect("refund", dict, approval=True)
    assert scope.runs.get("monday").status == "success"


def test_an_operator_drops_only_what_they_saw_and_only_what_did_not_happen(scope):
    scope.effect("done", dict)
    swallow_a_decline(scope)
    for key, version, error in [("done", None, decklog.Refused), ("refund", 1, decklog.VersionConflict)]:
        with pytest.raises(error):
            scope.effects.drop(key, version=version)
    with pytest.raises(decklog.NotFound):
        scope.effects.drop("misspelt")
    assert scope.effects.drop("refund", version=2).status == "dropped"


def test_cancelling_a_run_drops_its_failed_effects(scope):
    with suppress(Declined), scope.run("monday") as run:
        run.effect("refund", decline, safe_errors=[Declined])
    scope.runs.cancel("monday")
    assert scope.effects.get("refund").status == "dropped"


@pytest.mark.parametrize(
    "mistake", [lambda run: run.effect("ship", dict, after=["misspelt"]), lambda run: run.drop("misspelt", "No need")]
)
def test_a_missing_key_does_not_pass_for_an_empty_queue(scope, mistake):
    for key in ("bad", "good"):
        scope.runs.create(key)

    assert drain(scope, lambda run: run.key == "bad" and mistake(run)) == ["bad", "bad", "bad", "good"]
    assert [(alert.kind, "misspelt" in alert.message) for alert in scope.alerts()] == [("gave_up", True)]


def test_the_queue_says_once_that_it_passes_over_a_run_that_failed_elsewhere(url):
    alerts = []
    with decklog.open(url, on_alert=alerts.append) as store:
        scope = store.agent("agent")
        for _ in range(3):
            with suppress(Declined), scope.run("monday"):
                decline()

        assert drain(scope, print) == drain(scope, print) == []
        assert [(alert.kind, alert.key) for alert in alerts] == [("gave_up", "monday")]
        scope.runs.reopen("monday")
        assert drain(scope, print) == ["monday"]


@pytest.mark.parametrize("decide", ["approve", "deny"])
def test_two_runs_that_ask_for_one_approval_both_rest_until_it_is_decided(scope, clock, decide):
    sent = []

    def work(run):
        clock.advance(1)
        with suppress(decklog.ApprovalPending, decklog.Denied):
            run.effect("transfer", lambda: sent.append(run.key), approval=True)

    for key in ("first", "second"):
        scope.runs.create(key)
    assert drain(scope, work) == ["first", "second"]
    getattr(scope.effects, decide)("transfer", version=1)

    assert drain(scope, work) == ["first", "second"]
    assert ([run.status for run in scope.runs.all()], len(sent)) == (["success"] * 2, decide == "approve")


def test_a_run_still_waits_for_an_approval_that_another_has_asked_for_since(scope):
    with scope.run("first") as first:
        swallow_a_decline(first, approval=True)
        with scope.run("second") as second:
            swallow_a_decline(second, approval=True)
    assert [run.status for run in scope.runs.all()] == ["waiting", "waiting"]


def test_two_runs_that_follow_one_operation_both_rest(scope):
    probe = decklog.Probe(decklog.Pending)
    for key in ("first", "second"):
        scope.runs.create(key)
    assert drain(scope, lambda run: run.effect("deploy", decklog.Pending, recover=probe)) == ["first", "second"]


def test_a_run_keeps_its_first_and_latest_errors_with_their_steps_and_causes(scope):
    def fetch(attempt):
        try:
            {}["order"]
        except KeyError as error:
            raise RuntimeError(f"try {attempt}") from error

    for _ in range(25):
        with suppress(RuntimeError), scope.run("monday") as run:
            run.step("fetch", fetch, args={"attempt": run.attempt})
    with suppress(Declined), scope.run("monday") as run:
        with suppress(RuntimeError):
            run.step("fetch", fetch, args={"attempt": 0})
        decline()
    with scope.run("monday"):
        pass

    errors = scope.runs.get("monday").errors
    assert [error.attempt for error in errors] == [1, *range(8, 27)]
    assert (errors[0].error, errors[0].step) == ("RuntimeError: try 1, caused by KeyError: 'order'", "fetch")
    assert (errors[-1].error, errors[-1].step) == ("Declined: no funds", None)


def test_a_decision_with_no_reason_does_not_borrow_the_agents(scope):
    with scope.run("monday", reason="the customer asked") as run:
        swallow_a_decline(run, approval=True)
    scope.effects.approve("refund", version=1)
    scope.effects.deny("refund")
    scope.effects.resolve("refund", happened=True, version=3)
    scope.effects.resolve("refund", happened=False, version=4)
    scope.runs.cancel("monday")
    scope.runs.reopen("monday")

    reasons = [event.reason for event in scope.events()]
    assert reasons == ["the customer asked"] * 3 + [None] * 7


def test_an_error_keeps_an_operators_command_apart_and_a_run_does_not_store_it(scope):
    with pytest.raises(decklog.ApprovalPending) as raised, scope.run("monday") as run:
        run.effect("transfer", dict, approval=True)

    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.command == "decklog approve transfer --version 1 --agent agent"
        assert (str(error).endswith(error.command), "decklog" in error.problem) == (True, False)
    assert scope.runs.get("monday").error == f"ApprovalPending: {error.problem}"


@pytest.mark.parametrize("forget_effects", [True, False])
def test_rule_8_an_approval_of_an_erased_request_cannot_match_a_new_one(scope, forget_effects):
    for amount in (5, 5000):
        scope.erase(forget_effects=forget_effects, force=True)
        with pytest.raises(decklog.ApprovalPending):
            scope.effect("transfer", dict, args={"amount": amount}, approval=True)
    with pytest.raises(decklog.VersionConflict):
        scope.effects.approve("transfer", version=1)


def test_an_effect_that_fails_every_day_has_failed_since_the_first(scope, clock):
    for _ in range(5):
        swallow_a_decline(scope)
        clock.advance(86_400)
    effect = scope.effects.get("refund")
    assert (effect.updated_at - effect.since).days == 4


def test_rule_9_a_run_answers_for_an_approved_effect_that_another_has_called_since(scope):
    swallow_a_decline(scope, approval=True)
    scope.effects.approve("refund", version=1)
    with suppress(decklog.Unfinished), scope.run("first") as first:
        swallow_a_decline(first, approval=True)
        with suppress(decklog.Unfinished), scope.run("second") as second:
            swallow_a_decline(second, approval=True)
    assert [run.status for run in scope.runs.all()] == ["failed", "failed"]


def test_an_approval_that_comes_before_the_block_has_ended_uses_up_no_attempt(scope):
    scope.runs.create("monday")
    for _ in range(2):
        with suppress(decklog.ApprovalPending), scope.runs.next(max_attempts=1) as run:
            try:
                run.effect("transfer", dict, approval=True)
            except decklog.ApprovalPending:
                scope.effects.approve("transfer", version=1)
                raise
    assert scope.runs.get("monday").status == "success"
