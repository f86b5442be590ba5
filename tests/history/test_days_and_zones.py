import asyncio
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

import decklog
import decklog.aio

TOKYO_AFTERNOON = datetime.fromisoformat("2026-02-10T14:00+09:00").timestamp  # It is a Tuesday.


def say(history, *times, speaker="user"):
    for at in times:
        history.append(at, [{"speaker": speaker, "text": "The invoice is late", "at": at}])


def found(history, query="invoice", **options):
    return sorted(hit.conversation for hit in history.search(query, **options))


@pytest.mark.parametrize("day", ["2026-02-10", " 2026-02-10 ", "20260210", "2026-W07-2", date(2026, 2, 10)])
def test_a_bare_date_is_the_whole_day(scope, day):
    inside = ["2026-02-10T00:00Z", "2026-02-10T15:00Z", "2026-02-10T23:59:59.999999Z"]
    say(scope.history, "2026-02-09T23:59:59.999999Z", *inside, "2026-02-11T00:00Z")

    assert found(scope.history, since=day, until=day) == inside


def test_a_time_stays_a_moment_and_a_week_is_seven_days(scope):
    say(scope.history, "2026-02-10T00:00Z", "2026-02-15T15:00Z", "2026-02-16T00:00Z")

    for midnight in ("2026-02-10T00:00", datetime(2026, 2, 10), "2026-02-10T09:00+09:00"):
        assert found(scope.history, since=midnight, until=midnight, zone="Asia/Tokyo") == ["2026-02-10T00:00Z"]
    assert found(scope.history, since="2026-W07", until="2026-W07") == ["2026-02-10T00:00Z", "2026-02-15T15:00Z"]
    for zone in ("Asia/Tokyo", "America/Los_Angeles"):
        assert len(found(scope.history, since="0001-01-01", until="9999-12-31", zone=zone)) == 3


def test_each_message_is_in_its_own_day_and_no_other_when_the_clocks_change(sqlite_url):
    # Santiago changes at midnight, Lord Howe by half an hour, and Berlin in the usual way.
    changes = {"America/Santiago": ["2026-04-04", "2026-09-05"], "Australia/Lord_Howe": ["2026-04-04"]}
    changes["Europe/Berlin"] = ["2026-03-28", "2026-10-24"]
    cases = [(zone, datetime.fromisoformat(f"{day}T00:00Z")) for zone, days in changes.items() for day in days]
    times = sorted({start + timedelta(minutes=30 * step) for _, start in cases for step in range(-48, 192)})
    with decklog.open(sqlite_url) as store:
        history = store.agent("support").history
        history.append("chat", [{"speaker": "ana", "text": "invoice", "at": at} for at in times])

        @given(st.sampled_from(cases), st.integers(0, 2))
        def check(case, later):
            zone, day = case[0], case[1].date() + timedelta(later)
            expected = {at for at in times if at.astimezone(ZoneInfo(zone)).date() == day}
            assert {hit.at for hit in history.search("invoice", since=day, until=day, zone=zone, limit=99)} == expected
            hits = history.search(f"invoice on {day}", zone=zone, limit=len(times))
            assert {hit.at for hit in hits if "date named" in hit.why} == expected

        check()


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("today", "2026-02-10T08:15+09:00"),
        ("earlier today", "2026-02-10T08:15+09:00"),
        ("this morning", "2026-02-10T08:15+09:00"),
        ("on 10 February", "2026-02-10T08:15+09:00"),
        ("yesterday", "2026-02-09T23:30+09:00"),
        ("last night", "2026-02-09T23:30+09:00"),
        ("on Monday", "2026-02-09T23:30+09:00"),
        ("the day before yesterday", "2026-02-08T01:00+09:00"),
        ("two days ago", "2026-02-08T01:00+09:00"),
        ("2 weeks ago", "2026-01-26T01:00+09:00"),
        ("last year", "2025-01-01T01:00+09:00"),
    ],
)
def test_a_query_means_the_days_of_the_zone(sqlite_url, when, expected):
    with decklog.open(sqlite_url, clock=TOKYO_AFTERNOON, zone="Asia/Tokyo") as store:
        history = store.agent("support").history
        say(history, "2025-01-01T01:00+09:00", "2026-01-26T01:00+09:00", "2026-02-08T01:00+09:00")
        say(history, "2026-02-09T23:30+09:00", "2026-02-10T08:15+09:00")

        hits = history.search(f"What did we talk about {when}?")

        assert [hit.conversation for hit in hits if "date named" in hit.why] == [expected] == [hits[0].conversation]


def test_the_zone_of_a_search_overrides_the_stores_which_overrides_the_environments(url, monkeypatch):
    def today(opened=None, searched=None):
        with decklog.open(url, clock=TOKYO_AFTERNOON, zone=opened) as store:
            return found(store.agent("support").history, "What did we talk about today?", zone=searched)

    with decklog.open(url) as store:
        say(store.agent("support").history, "2026-02-10T08:15+09:00")

    assert not today()
    assert today(searched="Asia/Tokyo")
    monkeypatch.setenv("DECKLOG_ZONE", "Asia/Tokyo")
    assert today()
    assert not today(opened="UTC")
    assert today(opened="UTC", searched="Asia/Tokyo")


def test_memories_are_recalled_by_the_stores_days_too(sqlite_url):
    with decklog.open(sqlite_url, clock=TOKYO_AFTERNOON, zone="Asia/Tokyo") as store:
        memory = store.agent("support").memory
        memory.remember("Invoice 1 was paid", at="2026-02-10T08:15+09:00")
        memory.remember("Invoice 2 was paid", at="2026-02-09T20:00+09:00")

        assert memory.recall("the invoice paid today")[0].text == "Invoice 1 was paid"


def test_a_message_with_a_bare_date_is_found_on_that_date(sqlite_url):
    with decklog.open(sqlite_url, zone="America/Los_Angeles") as store:
        history = store.agent("support").history
        say(history, "2026-02-10")

        (hit,) = history.search("invoice", since="2026-02-10", until="2026-02-10")

    assert hit.at == datetime(2026, 2, 10, 8, tzinfo=UTC)


def test_the_async_store_takes_a_zone(sqlite_url):
    async def search():
        async with await decklog.aio.open(sqlite_url, clock=TOKYO_AFTERNOON, zone="Asia/Tokyo") as store:
            history = store.agent("support").history
            await history.append("chat", [{"speaker": "ana", "text": "Hello", "at": "2026-02-10T08:15+09:00"}])
            return [len(await history.search("What did we say today?", zone=zone)) for zone in (None, "UTC")]

    assert asyncio.run(search()) == [1, 0]


@pytest.mark.parametrize(
    "zone", ["Mars/Olympus", "", "Europe", "../etc/passwd", "zone.tab", "UTC+9", "a\0", 9, "x" * 999]
)
def test_an_unknown_zone_is_refused_with_the_fix(sqlite_url, zone):
    with pytest.raises(decklog.InvalidInput, match=r"IANA name, such as 'Europe/Berlin'"):
        decklog.open(sqlite_url, zone=zone)
    with decklog.open(sqlite_url) as store, pytest.raises(decklog.InvalidInput, match="IANA name"):
        store.agent("support").history.search("invoice", zone=zone)


def test_a_mistyped_zone_in_the_environment_is_named_with_the_likely_one(sqlite_url, monkeypatch):
    monkeypatch.setenv("DECKLOG_ZONE", "tokyo")

    with pytest.raises(decklog.InvalidInput, match=r"\$DECKLOG_ZONE is 'tokyo'.*Did you mean 'Asia/Tokyo'"):
        decklog.open(sqlite_url)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("user", "User"), ("USER", "user"), ("Zoë", "ZOE\u0308"), ("Ana  Li", " ana li"), ("İpek", "ipek")],
)
def test_a_speaker_is_found_in_any_case_or_form(scope, stored, asked):
    say(scope.history, "2026-01-01", speaker=stored)
    say(scope.history, "2026-01-02", speaker=asked)
    say(scope.history, "2026-01-03", speaker="users")

    assert found(scope.history, speaker=asked) == ["2026-01-01", "2026-01-02"]
