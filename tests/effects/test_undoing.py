import contextlib

import pytest

import decklog
from decklog import testing
from decklog._effects import ordering
from support.desks import AccountClosed, approve, in_the_middle_of, raises, resolve
from support.store_contents import exported, leave_unknown, never, restore


@pytest.fixture
def scope(scope):
    scope.effect("charge", lambda: "receipt")
    return scope


def assert_nothing_can_follow(scope, **options):
    with pytest.raises(decklog.Refused, match="undone"):
        scope.effect("ship", never, after=["charge"], **options)


def test_an_undone_effect_keeps_its_result_and_nothing_can_follow_it(scope):
    scope.effect("mail", dict, after=["charge"])
    for _ in range(2):
        assert scope.effect("charge", never) == "receipt"
        assert scope.effect("mail", never, after=["charge"]) == {}
        assert scope.effect("refund", lambda: "refunded", undoes="charge", after=["charge"]) == "refunded"

    assert (scope.effects.get("charge").status, scope.effects.get("charge").undone_by) == ("done", "refund")
    assert_nothing_can_follow(scope)
    assert_nothing_can_follow(scope, approval=True)
    assert scope.alerts() == []


def test_an_approval_from_before_the_undo_does_not_let_a_follower_through(scope):
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("ship", never, after=["charge"], approval=True)
    approve(scope, "ship")
    scope.effect("refund", dict, undoes="charge")
    assert_nothing_can_follow(scope, approval=True)


def test_an_undo_that_only_waits_for_approval_or_room_stops_nothing(scope):
    scope.limits.set("refunds", 1, per=60)
    scope.effect("other", dict, spends={"refunds": 1})
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("refund", never, undoes="charge", approval=True)
    with pytest.raises(decklog.OverLimit):
        scope.effect("void", never, undoes="charge", spends={"refunds": 1})
    scope.effect("ship", dict, after=["charge"])


@pytest.mark.parametrize("status", ["started", "accepted", "unknown"])
@pytest.mark.parametrize("option", [{"after": ["charge"]}, {"undoes": "charge"}])
def test_it_is_refused_while_a_follower_or_another_undo_is_under_way(scope, status, option):
    ticket = scope.effects.begin("other", **option).ticket
    if status != "started":
        scope.effects.finish(ticket, outcome=status)

    with pytest.raises(decklog.Refused, match=f"'other'.* that is {status}"):
        scope.effect("refund", never, undoes="charge")

    resolve(scope, "other", happened=False, worker_stopped=True)
    scope.effect("refund", dict, undoes="charge")


def test_a_failed_or_rejected_undo_may_be_replaced_but_a_done_one_may_not(scope):
    with pytest.raises(ConnectionError):
        scope.effect("void", raises(ConnectionError), undoes="charge", safe_errors=[ConnectionError])
    assert_nothing_can_follow(scope)
    with pytest.raises(decklog.Rejected):
        scope.effect("refund", raises(AccountClosed), undoes="charge", final_errors=[AccountClosed])

    scope.effect("voucher", dict, undoes="charge")

    assert scope.effects.get("charge").undone_by == "voucher"
    with pytest.raises(decklog.Refused, match="already has the undo 'voucher'"):
        scope.effect("void", never, undoes="charge")


@pytest.mark.parametrize("first", ["ship", "refund"])
def test_of_a_follower_and_an_undo_that_race_only_one_starts(scope, monkeypatch, first):
    options, started = {"ship": {"after": ["charge"]}, "refund": {"undoes": "charge"}}, []

    def begin(key):
        with contextlib.suppress(decklog.Refused):
            scope.effects.begin(key, **options[key])
            started.append(key)

    [second] = options.keys() - {first}
    racing = in_the_middle_of(monkeypatch, ordering, "record_order", lambda: begin(second))
    begin(first)
    racing.join()

    assert started == [first]


@pytest.mark.parametrize("erased", ["before the undo", "after it", "both"])
def test_nothing_can_follow_it_even_after_erasure(scope, erased, tmp_path):
    if erased != "after it":
        scope.erase()
    scope.effect("refund", dict, undoes="charge")
    if erased != "before the undo":
        scope.erase()

    with testing.store() as copy:
        copy.agent(scope.agent_name).effect("charge", lambda: None)
        restore(copy, exported(decklog.Store(scope._core)), tmp_path)
        for each in (scope, copy.agent(scope.agent_name)):
            assert_nothing_can_follow(each)
            assert each.effect("charge", never) is None
            with pytest.raises(decklog.Refused):
                each.effect("refund again", never, undoes="charge")


def test_an_undo_that_a_probe_finds_after_a_restore_counts(scope):
    scope.effect("refund", never, undoes="charge", recover=decklog.Probe(decklog.Happened, always=True))
    assert_nothing_can_follow(scope)


def test_an_undo_that_a_person_marks_after_a_restore_counts_once_it_is_called_again(scope):
    scope.effects.resolve("refund", happened=True, version=0, result="refunded")

    assert scope.effect("refund", never, undoes="charge") == "refunded"

    assert_nothing_can_follow(scope)
    with pytest.raises(decklog.Refused, match="already has the undo 'refund'"):
        scope.effect("another refund", never, undoes="charge")


def test_only_an_effect_that_is_done_can_be_undone(scope):
    leave_unknown(scope, "lost")
    before = scope.events()
    for undoes, error, words in [
        ("lost", decklog.Refused, "which is unknown"),
        ("chrage", decklog.NotFound, "does not exist"),
        ("refund", decklog.InvalidInput, "cannot undo itself"),
        (["charge"], decklog.InvalidInput, "must be a string"),
    ]:
        with pytest.raises(error, match=words):
            scope.effect("refund", never, undoes=undoes)
    assert scope.events() == before


def test_a_resumed_runs_brief_says_that_an_effect_was_undone(scope):
    with scope.run("order") as run:
        run.effect("charge", never)
        run.effect("refund", dict, undoes="charge")
        assert '"refund" has set out to undo it' in run.brief("Ship the order").text
