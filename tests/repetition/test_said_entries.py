"""Recording, reserving, releasing and dismissing, with keys, channels and windows."""

import asyncio
import pickle
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings, strategies as st

import decklog

POINT = "Retries without jitter cause a thundering herd."
OTHER = "The session cookie lacks the Secure flag."


def test_a_point_is_reserved_once_and_the_refusal_shows_the_earlier_text(scope):
    entry = scope.said.reserve(POINT)
    with pytest.raises(decklog.Repeated, match="thundering herd") as held:
        scope.said.reserve(POINT.upper() + "!!")

    (match,) = pickle.loads(pickle.dumps(held.value)).verdict.matches
    assert (held.value.code, match.id, match.text, match.at) == ("repeated", entry.id, POINT, entry.at)
    assert scope.said.all() == [entry]


def test_a_check_records_nothing_and_a_record_checks_nothing(scope):
    assert (scope.said.check(POINT).level, scope.said.all()) == ("new", [])
    ids = [scope.said.record(POINT).id for _ in range(3)]
    newest = scope.said.all(limit=2)
    assert ([entry.id for entry in newest], newest.omitted) == (ids[1:], 1)


def test_without_a_model_near_copies_are_caught_and_the_verdict_says_what_is_missing(scope):
    scope.said.record(POINT)
    verdict = scope.said.check("Retries without jitter will cause thundering herds")
    assert (verdict.level, verdict.degraded) == ("repeat", True)
    assert "only near copies" in verdict.reason


def test_block_similar_holds_back_an_opposite_too(scope):
    scope.said.record("We should merge the billing branch")
    with pytest.raises(decklog.Repeated, match="contradict"):
        scope.said.reserve("We should not merge the billing branch", block="similar")
    scope.said.reserve("We should not merge the billing branch")


def test_no_other_scope_counts_or_can_be_reached_by_id(scope):
    acme, globex = scope.subject("acme"), scope.subject("globex")
    scope.said.record(OTHER)
    entry = acme.said.record(POINT, key="k")

    assert acme.said.check(OTHER).level == "new"
    for other in (scope, globex):
        assert (other.said.check(POINT).level, other.said.check(POINT, key="k").level) == ("new", "new")
        with pytest.raises(decklog.NotFound):
            other.said.release(entry.id)
        with pytest.raises(decklog.NotFound):
            other.said.dismiss(entry.id, "not ours")


def test_with_a_key_only_keys_are_compared(scope):
    scope.said.reserve(POINT, key="herd:api.py")
    scope.said.reserve(POINT, key="herd:cron.py")
    with pytest.raises(decklog.Repeated, match="same key"):
        scope.said.reserve(OTHER, key="herd:api.py")
    assert len(scope.said.check(POINT).matches) == 2


@pytest.mark.parametrize("key", [None, "k"])
def test_channels_and_windows_narrow_what_counts(scope, clock, key):
    scope.said.record(POINT, channel="forum", key=key)
    clock.advance(3600)

    def level(**options):
        return scope.said.check(POINT, key=key, **options).level

    assert [level(), level(channel="forum"), level(within=timedelta(hours=2))] == ["repeat"] * 3
    assert [level(channel="chat"), level(within=3599)] == ["new"] * 2
    assert (len(scope.said.all(channel="forum")), scope.said.all(channel="chat")) == (1, [])


def test_copies_in_other_channels_do_not_crowd_out_the_one_that_counts(scope):
    for number in range(20):
        scope.said.record(POINT, channel=f"thread {number}")
    assert {match.channel for match in scope.said.check(POINT, channel="thread 7").matches} == {"thread 7"}


@pytest.mark.parametrize("key", [None, "k"])
def test_a_dismissal_outlasts_every_window_and_gives_its_reason(scope, clock, key):
    entry = scope.said.record(POINT, channel="forum", key=key)
    assert scope.said.dismiss(entry.id, "We know, it is by design").dismissed == "We know, it is by design"
    clock.advance(timedelta(days=999))

    with pytest.raises(decklog.Repeated, match="by design"):
        scope.said.reserve(POINT, key=key, within=60, channel="chat")
    with pytest.raises(decklog.Refused, match="for good"):
        scope.said.release(entry.id)


def test_a_released_point_may_be_made_again_even_by_a_process_that_had_seen_it(scope, url):
    entry = scope.said.reserve(POINT)
    with decklog.open(url) as elsewhere:
        said = elsewhere.agent("agent").said
        assert said.check(POINT).level == "repeat"
        scope.said.release(entry.id)
        scope.said.reserve(OTHER)
        assert (said.check(POINT).level, said.check(OTHER).level) == ("new", "repeat")


def test_the_trail_has_each_change_and_none_of_the_text(scope):
    scope.said.release(scope.said.reserve(POINT).id, reason="not sent")
    scope.said.dismiss(scope.said.record(POINT).id, "known")

    trail = [(event.kind, event.reason) for event in scope.events()]
    assert trail == [
        ("said.reserved", None),
        ("said.released", "not sent"),
        ("said.recorded", None),
        ("said.dismissed", "known"),
    ]
    assert "herd" not in repr(scope.events())


def test_what_was_said_survives_a_reindex(store):
    said = store.agent("agent").said
    said.record(POINT)
    said.release(said.record(OTHER).id)
    store.reindex()
    assert (said.check(POINT).level, said.check(OTHER).level) == ("repeat", "new")


@pytest.mark.parametrize(
    "options",
    [
        {"text": " \n"},
        {"text": None},
        {"text": "x" * 300_000},
        {"block": "new"},
        {"block": "REPEAT"},
        {"within": -1},
        {"key": ""},
        {"channel": 7},
    ],
    ids=lambda options: repr(options)[:24],
)
def test_bad_input_is_refused_and_stores_nothing(sqlite_url, options):
    with decklog.open(sqlite_url) as store:
        with pytest.raises(decklog.InvalidInput):
            store.agent("agent").said.reserve(**{"text": POINT} | options)
        assert store.scopes() == []


def test_any_text_is_a_repeat_of_itself(sqlite_url):
    letters = st.characters(codec="utf-8", exclude_characters="\0")
    phrases = st.sampled_from(["Hi Ana, ", "Thanks! ", "not ", "1,200.5 ", ". ", "\n", "内存", "Best\nBo", POINT])
    with decklog.open(sqlite_url) as store:
        said = store.agent("agent").said

        @settings(phases=[Phase.generate])  # The store remembers each example, so none can be replayed.
        @given(st.lists(st.text(letters) | phrases).map("".join).filter(str.strip))
        def holds(text):
            assert 0 <= said.check(text).score <= 1
            said.record(text)
            assert said.check(text).score == 1

        holds()


def test_the_async_api_reserves_and_awaits_an_async_judge(sqlite_url):
    async def judge(a, b):
        await asyncio.sleep(0)
        return 1.0

    async def story():
        async with await decklog.aio.open(sqlite_url, judge=judge) as store:
            scope = store.agent("agent")
            await scope.effect("post", lambda: None, says=POINT)
            with pytest.raises(decklog.Repeated, match="judge finds"):
                await scope.said.reserve("Retries need jitter.")
            return await scope.said.all()

    assert [entry.effect for entry in asyncio.run(story())] == ["post"]
