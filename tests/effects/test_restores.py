"""A restore from backup forgets what was sent. A token, or a probe that is always asked, makes up for that."""

import shutil
import sqlite3
from contextlib import closing, suppress
from decimal import Decimal

import pytest

import decklog
from decklog.integrations import once
from support.payments import ARGS, KEY, Declined, leave_unknown


@pytest.fixture
def twins(sqlite_url, tmp_path, _opened_at_once):
    """A scope, and the same scope after a backup that was made beforehand has been restored."""
    with decklog.open(sqlite_url) as store:
        with closing(sqlite3.connect(sqlite_url)) as source:
            source.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
        with decklog.open(shutil.copy(tmp_path / "backup.db", tmp_path / "restored.db")) as restored:
            yield store.agent("billing"), restored.agent("billing")


def test_a_reworded_effect_has_the_same_token_after_a_restore(twins, bank):
    for scope, note in zip(twins, ("Sorry", "Our apologies"), strict=True):
        scope.effect(KEY, bank.pay, args={**ARGS, "note": note}, may_vary=["note"], recover=decklog.Token())
    assert (len(bank.requests), bank.paid) == (2, 1)


def test_a_tool_has_the_same_token_after_a_restore_and_a_deploy(twins, bank):
    before, after = (once(scope, "refund:{order}", may_vary=["note"], recover=decklog.Token("key")) for scope in twins)
    before(lambda order, note, key: bank.pay(idempotency_key=key))(7, "Sorry")
    after(lambda order, note, key, currency="EUR": bank.pay(idempotency_key=key))("7", "Our apologies")
    assert (len(bank.requests), bank.paid) == (2, 1)


def declining(bank):
    def decline(**args):
        bank.pay(**args)
        raise Declined

    return decline


def test_a_token_is_never_sent_with_two_wordings(scope, bank):
    for note in ("Sorry", "Our apologies"):
        with pytest.raises(Declined):
            scope.effect(
                KEY,
                declining(bank),
                args={"note": note},
                may_vary=["note"],
                recover=decklog.Token(),
                safe_errors=Declined,
            )
    assert bank.requests[0] == bank.requests[1]


def test_a_new_token_follows_a_certain_failure_and_nothing_else(scope, bank):
    options = {"args": ARGS, "recover": decklog.Token(new_after_failure=True), "safe_errors": Declined}
    for _ in range(2):
        with pytest.raises(Declined):
            scope.effect(KEY, declining(bank), **options)
    with pytest.raises(TypeError):
        scope.effect(KEY, lambda: "takes no order, so it is never entered", **options)
    leave_unknown(scope, bank.pay_then_time_out, **options)
    with pytest.raises(Declined):
        scope.effect(KEY, declining(bank), **options)  # The attempt before it is still in doubt.
    scope.effects.resolve(KEY, happened=False, version=scope.effects.get(KEY).version)
    scope.effect(KEY, bank.pay, **options)

    tokens = [request["idempotency_key"] for request in bank.requests]
    assert [tokens.index(token) for token in tokens] == [0, 1, 2, 2, 2]


def test_a_probe_that_is_always_asked_finds_what_a_restore_forgot(twins, bank):
    for scope in twins:
        with scope.run("monday") as run:
            run.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(always=True))
    effect = twins[1].effects.get(KEY)
    assert (bank.paid, effect.result, effect.args, effect.run) == (1, {"found": 4711}, ARGS, "monday")


def plan(scope):
    with suppress(decklog.Unfinished), scope.run("monday") as run:
        run.plan({KEY: ARGS})


def fail(scope):
    with suppress(KeyError):
        scope.effect(KEY, lambda order: {}[order], args=ARGS, safe_errors=KeyError)


def ask(scope):
    with suppress(decklog.ApprovalPending):
        scope.effect(KEY, dict, args=ARGS, approval=True)


def approve(scope):
    ask(scope)
    scope.effects.approve(KEY, version=1)


def deny(scope):
    ask(scope)
    scope.effects.deny(KEY)


@pytest.mark.parametrize("as_in_the_backup", [lambda scope: None, plan, fail, ask, approve, deny])
def test_what_the_probe_finds_comes_before_any_condition(scope, bank, as_in_the_backup):
    as_in_the_backup(scope)
    balance = scope.state.set("balance", 500)
    scope.state.set("balance", 400)
    bank.pay(**ARGS)

    conditions = {"approval": True, "requires": [balance], "invalidates": ["balance"], "after": ["never"]}
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(always=True), **conditions) == {"found": 4711}
    assert (bank.paid, list(scope.alerts()), scope.state.get("balance").stale) == (1, [], True)


@pytest.mark.parametrize("answer", [decklog.Absent(), decklog.Failed("an earlier one bounced")])
def test_the_first_probe_is_asked_once_and_with_no_wait(scope, bank, answer):
    asked = []
    probe = decklog.Probe(lambda order: asked.append(order) or answer, settle=3600, always=True)
    for _ in range(2):
        assert scope.effect(KEY, bank.pay, args=ARGS, recover=probe) == {"receipt": 1}
    assert asked == [4711]


def test_nothing_is_sent_while_the_first_probe_gives_no_answer(scope, bank):
    with pytest.raises(decklog.NeedsReview, match="did not send it"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(bank.time_out, always=True))
    assert (bank.paid, [alert.kind for alert in scope.alerts()]) == (0, ["unknown_effect"])

    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(always=True)) == {"receipt": 1}
    assert scope.alerts() == []


def test_a_forgotten_operation_that_is_under_way_is_followed_to_its_end(scope, bank):
    probe = decklog.Probe(lambda order: decklog.Pending("job-7"), poll=decklog.Happened, always=True)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=probe, holds="account") == decklog.Pending("job-7")
    assert scope.claims.get("account").effect == KEY
    assert (scope.effect(KEY, bank.pay, args=ARGS, recover=probe), bank.paid) == ("job-7", 0)


def test_a_first_absence_is_void_if_the_effect_changed_while_the_probe_ran(scope, bank):
    def overtaken(order):
        answer = bank.find(order)
        if not bank.paid:
            with suppress(Declined):
                scope.effect(KEY, declining(bank), args=ARGS, safe_errors=Declined)
        return answer

    assert scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(overtaken, always=True)) == {"found": 4711}
    assert bank.paid == 1


def test_a_plain_tool_has_the_token_of_a_plain_effect_as_in_the_first_release(twins, bank):
    twins[0].effect("refund:7", bank.pay, args={"order": 7, "amount": "100"}, recover=decklog.Token())
    tool = once(twins[1], "refund:{order}", recover=decklog.Token())
    tool(lambda order, amount, idempotency_key: bank.pay(idempotency_key=idempotency_key))(7, Decimal("100.0"))
    assert (len(bank.requests), bank.paid) == (2, 1)


def test_dropping_a_failed_effect_lets_its_wording_change(scope, bank):
    options = {"may_vary": ["note"], "recover": decklog.Token(), "safe_errors": Declined}
    with pytest.raises(Declined):
        scope.effect(KEY, bank.decline, args={"note": "Far too long"}, **options)
    scope.effects.drop(KEY)
    scope.effect(KEY, bank.pay, args={"note": "Short"}, **options)
    assert bank.requests[0]["note"] == "Short"
