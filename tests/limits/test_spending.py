import contextlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

import decklog
from decklog import testing
from support.desks import DAY, HOUR, AccountClosed, raises, resolve
from support.store_contents import exported, leave_unknown, restore, traces


def spend(scope, key, amount, fn=dict, **options):
    return scope.effect(key, fn, spends={"refunds": amount}, **options)


def left(scope):
    return scope.limits.get("refunds").left


@pytest.fixture
def desk(desk):
    desk.limits.set("refunds", 100, per=DAY)
    return desk


def test_the_window_rolls_and_the_error_says_when_there_is_room(desk, clock):
    began = clock.now
    for number, amount in enumerate([30, 30, 40]):
        spend(desk, f"pay:{number}", amount)
        clock.advance(HOUR)

    with pytest.raises(decklog.OverLimit) as refusal:
        spend(desk, "next", 50, raises(AssertionError))
    assert refusal.value.retry_at == datetime.fromtimestamp(began + HOUR + DAY, UTC)
    assert desk.effects.get("next") is None

    clock.now = refusal.value.retry_at.timestamp() - 1
    assert left(desk) == 30
    clock.advance(1)
    spend(desk, "next", 50)
    assert desk.limits.all() == [decklog.Limit("refunds", 100, DAY, spent=90, left=10, waiting=0, subject=None)]


def test_a_subjects_limit_and_the_agents_both_apply(desk):
    acme, globex = desk.subject("acme"), desk.subject("globex")
    acme.limits.set("refunds", 50, per=DAY)
    spend(acme, "pay", 40)
    with pytest.raises(decklog.OverLimit, match="desk/acme has no room"):
        spend(acme, "more", 20)

    spend(globex, "pay", 55)

    assert [left(scope) for scope in (desk, acme, globex)] == [5, 5, 5]
    with pytest.raises(decklog.OverLimit, match="desk has no room"):
        spend(acme, "more", 10)


def test_an_effect_takes_from_all_its_limits_or_from_none(desk):
    desk.limits.set("posts", 1, per=HOUR)
    desk.effect("first", dict, spends={"refunds": 10, "posts": 1})
    with pytest.raises(decklog.OverLimit, match="'posts'"):
        desk.effect("second", dict, spends={"refunds": 10, "posts": 1}, holds="till")
    with desk.claim("bank"):
        pass
    desk.claims.begin("till")
    with pytest.raises(decklog.Busy):
        spend(desk, "third", 10, holds="till")

    assert left(desk) == 90


def test_a_saved_result_is_given_whatever_the_limit_says(desk):
    spend(desk, "pay", 100, lambda: "receipt")
    desk.limits.remove("refunds")
    assert spend(desk, "pay", 100, raises(AssertionError)) == "receipt"


def test_what_failed_or_was_rejected_is_given_back(desk):
    with pytest.raises(ConnectionError):
        spend(desk, "pay", 60, raises(ConnectionError), safe_errors=[ConnectionError])
    with pytest.raises(decklog.Rejected):
        spend(desk, "other", 60, raises(AccountClosed), final_errors=[AccountClosed])
    assert left(desk) == 100

    spend(desk, "pay", 70)
    assert left(desk) == 30


def test_what_is_unknown_stays_spent_and_a_resend_spends_nothing_more(desk):
    leave_unknown(desk, "pay", spends={"refunds": 100}, recover=decklog.Token())
    with pytest.raises(ConnectionError):
        spend(desk, "pay", 100, raises(ConnectionError), recover=decklog.Token(), safe_errors=[ConnectionError])
    assert left(desk) == 0

    spend(desk, "pay", 100, recover=decklog.Token())

    assert desk.limits.get("refunds").spent == 100


def test_a_persons_word_gives_back_and_spends(desk):
    leave_unknown(desk, "pay", spends={"refunds": 60})
    resolve(desk, "pay", happened=False)
    spend(desk, "other", 70)

    resolve(desk, "pay", happened=True)

    assert (desk.limits.get("refunds").spent, left(desk)) == (130, 0)


def test_what_a_probe_finds_after_a_restore_is_spent(desk):
    spend(desk, "pay", 60, raises(AssertionError), recover=decklog.Probe(decklog.Happened, always=True))
    assert left(desk) == 40


@pytest.mark.parametrize("forget_effects", [False, True])
def test_erasure_gives_nothing_back_and_keeps_no_name(timed, desk, url, tmp_path, forget_effects):
    zanzibar = desk.subject("zanzibar")
    zanzibar.limits.set("zanzibar", 5, per=DAY)
    zanzibar.effect("zanzibar", dict, spends={"refunds": 60, "zanzibar": 5})

    zanzibar.erase(forget_effects=forget_effects)

    assert (left(desk), traces(url, "zanzibar")) == (40, [])
    with testing.store(clock=timed._core.database._clock) as copy:
        restore(copy, exported(timed), tmp_path)
        assert left(copy.agent("desk")) == 40
    assert zanzibar.limits.set("zanzibar", 5, per=DAY).left == 0


def test_an_import_adds_what_the_other_store_has_spent_once(timed, desk, clock, tmp_path):
    spend(desk, "here", 10)
    with testing.store(clock=clock) as other:
        other.agent("desk").limits.set("refunds", 100, per=DAY)
        spend(other.agent("desk").subject("acme"), "there", 30)
        for _ in range(2):
            restore(timed, exported(other), tmp_path)
    assert left(desk) == 60


def test_racing_workers_cannot_overspend(url):
    def try_many(number):
        with decklog.open(url) as store:
            for attempt in range(10):
                with contextlib.suppress(decklog.OverLimit):
                    spend(store.agent("desk").subject(str(number)), str(attempt), 7, lambda: paid.append(7))

    paid = []
    with decklog.open(url) as store:
        store.agent("desk").limits.set("refunds", 100, per=DAY)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(try_many, range(4)))

    assert sum(paid) == 98


@pytest.mark.parametrize("approval", [False, True])
@pytest.mark.parametrize(
    ("spends", "error", "words"),
    [
        ({"refunds": 101}, decklog.Refused, "more than the whole limit"),
        ({"refund": 1}, decklog.NotFound, "decklog limits set refund"),
        ({"refunds": -1}, decklog.InvalidInput, "whole number"),
        ({"refunds": 12.5}, decklog.InvalidInput, "such as cents"),
        ({"refunds": True}, decklog.InvalidInput, "whole number"),
        (5, decklog.InvalidInput, "must map"),
    ],
)
def test_what_no_wait_could_mend_is_refused_and_nobody_is_asked(desk, spends, error, words, approval):
    before = desk.events()
    with pytest.raises(error, match=words):
        desk.effect("pay", raises(AssertionError), spends=spends, approval=approval)
    assert (desk.events(), desk.alerts()) == (before, [])


def test_a_bad_limit_is_not_stored(desk):
    for amount, per in [(-1, DAY), (1.5, DAY), ("5", DAY), (10**16, DAY), (5, 0), (5, "1d")]:
        with pytest.raises(decklog.InvalidInput):
            desk.limits.set("posts", amount, per=per)
    with pytest.raises(decklog.NotFound, match="no limit 'refunds' of its own"):
        desk.subject("acme").limits.remove("refunds")
    assert desk.limits.get("posts") is None


STEPS = st.one_of(
    st.tuples(st.just("spend"), st.sampled_from(["acme", "globex"]), st.integers(0, 40), st.booleans()),
    st.tuples(st.just("move the clock"), st.integers(-20, 60)),
    st.tuples(st.just("set"), st.sampled_from([None, "acme"]), st.integers(40, 100), st.integers(10, 100)),
)


@given(st.lists(STEPS, max_size=40))
def test_an_effect_starts_exactly_when_a_plain_sum_says_that_it_fits(steps):
    def room(subject):
        return min(
            amount - sum(cents for at, by, cents in paid if at > clock.now - per and owner in (None, by))
            for owner, (amount, per) in limits.items()
            if owner in (None, subject)
        )

    clock, paid, limits = testing.Clock(1e9), [], {None: (100, 50)}
    with testing.store(clock=clock) as store:
        desk = store.agent("desk")
        desk.limits.set("refunds", 100, per=50)
        for number, (kind, *details) in enumerate(steps):
            if kind == "move the clock":
                clock.now += details[0]
            elif kind == "set":
                owner, amount, per = details
                (desk.subject(owner) if owner else desk).limits.set("refunds", amount, per=per)
                limits[owner] = (amount, per)
            else:
                subject, cents, fails = details
                with contextlib.suppress(ConnectionError, decklog.OverLimit):
                    fn = raises(ConnectionError) if fails else dict
                    spend(desk.subject(subject), str(number), cents, fn, safe_errors=[ConnectionError])
                fits = cents == 0 or cents <= room(subject)
                assert (desk.subject(subject).effects.get(str(number)) is not None) == fits
                paid += [(clock.now, subject, cents)] * (fits and not fails)
            assert left(desk.subject("acme")) == max(0, room("acme"))
