"""Effects, runs and the trail, by date and across an agent's subjects."""

import asyncio
import contextlib
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

import decklog
import decklog.aio
from support import served

TOKYO = ZoneInfo("Asia/Tokyo")
NOW = datetime(2026, 3, 11, 10, 0, tzinfo=TOKYO)  # A Wednesday.
PAID_AT = {
    "last year": datetime(2025, 12, 31, 12, 0, tzinfo=TOKYO),
    "february": datetime(2026, 2, 28, 12, 0, tzinfo=TOKYO),
    "monday": datetime(2026, 3, 9, 23, 59, 59, 999_999, tzinfo=TOKYO),
    "dawn": datetime(2026, 3, 10, 0, 0, tzinfo=TOKYO),
    "dusk": datetime(2026, 3, 10, 23, 59, 59, 999_999, tzinfo=TOKYO),
    "today": datetime(2026, 3, 11, 0, 0, tzinfo=TOKYO),
}


def pay_at(url, moment, key, subject, agent="desk"):
    with decklog.open(url, clock=moment.timestamp) as store:
        scope = store.agent(agent) if subject is None else store.agent(agent).subject(subject)
        with scope.run(key) as run:
            run.effect(key, dict, args={"cents": len(key)})


@pytest.fixture
def desk(url, _opened_at_once):
    for number, (key, moment) in enumerate(PAID_AT.items()):
        pay_at(url, moment, key, [None, "acme", "globex"][number % 3])
    pay_at(url, PAID_AT["dusk"], "foreign", "acme", agent="another")
    with decklog.open(url, clock=NOW.timestamp, zone="Asia/Tokyo") as store:
        yield store.agent("desk")


PERIODS = [
    ("yesterday", "Yesterday", "dawn dusk"),
    ("2026-03-10", date(2026, 3, 10), "dawn dusk"),
    ("10 March", "Mar 10, 2026", "dawn dusk"),
    ("monday", "2 days ago", "monday"),
    ("this week", None, "monday dawn dusk today"),
    ("february", "2026-02", "february"),
    ("1 March", "31 March", "monday dawn dusk today"),
    ("31 December", "last month", "last year february"),
    ("10h", "now", "today"),
    ("11 hours ago", None, "dusk today"),
    ("yesterday 23:00", "0:00", "dusk today"),
    (None, "2026-03-10 00:00", "last year february monday dawn"),
    ("2026-03-10T15:00Z", NOW, "today"),
]


def test_dates_mean_whole_days_of_the_stores_zone_in_every_list(desk):
    for since, until, expected in PERIODS:
        period = {"since": since, "until": until, "all_subjects": True}
        done = [event for event in desk.events(**period) if event.kind == "effect.done"]

        for found in (desk.effects.all(**period), desk.runs.all(**period), done):
            assert " ".join(each.key for each in found) == expected, (since, until)


def test_only_all_subjects_reaches_below_the_agent_and_says_whose_each_is(desk):
    assert [effect.key for effect in desk.effects.all()] == ["last year", "dawn"]
    for found in (desk.effects.all(all_subjects=True, limit=3), desk.runs.all(all_subjects=True, limit=3)):
        assert ([each.subject for each in found], found.omitted) == ([None, "acme", "globex"], 3)
    assert {event.subject for event in desk.subject("acme").events()} == {"acme"}
    with pytest.raises(decklog.InvalidInput, match="one subject"):
        desk.subject("acme").effects.all(all_subjects=True)


def test_an_effect_counts_on_the_day_that_it_was_done_not_asked_for(scope, clock):
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("pay", dict, approval=True)
    clock.advance(timedelta(days=2))
    scope.effects.approve("pay", version=1)
    scope.effect("pay", dict, approval=True)

    assert (len(scope.effects.all(since="today")), len(scope.effects.all(until="yesterday"))) == (1, 0)

    clock.advance(timedelta(days=1))
    scope.effect("pay-back", dict, undoes="pay")
    assert [effect.key for effect in scope.effects.all(since="yesterday", until="yesterday")] == ["pay"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_what_is_no_date_is_refused(desk):
    for bad in ("", "soon", "03/04/2026", "2026-02-30", "yesterday or so", "last week 9:00", "25:00", 1_700_000_000):
        with pytest.raises(decklog.InvalidInput, match="`since` is"):
            desk.runs.all(since=bad)
    with pytest.raises(decklog.InvalidInput, match="after `until`"):
        desk.events(since="today", until="yesterday")

    @given(st.lists(st.sampled_from([*"0 1 99 9999 - : T Z + . d w ago last march at".split(), " "])).map("".join))
    def anything_is_a_date_or_bad_input(text):
        with contextlib.suppress(decklog.InvalidInput):
            desk.effects.all(since=text, until=text)

    anything_is_a_date_or_bad_input()


def test_what_we_refunded_yesterday_is_one_command(cli, on_both, url):
    now = datetime.now(UTC)
    pay_at(url, now - timedelta(days=3), "refund:old", "acme")
    for key, subject in (("refund:1", "acme"), ("refund:22", "globex"), ("mail:1", "acme")):
        pay_at(url, now - timedelta(days=1), key, subject)
    day = (now - timedelta(days=1)).astimezone(TOKYO).date()
    words = ["--agent", "desk", "--prefix", "refund:", "--on", day, "--zone", "Asia/Tokyo"]

    table = cli("effects", *words, "--all-subjects").stdout.splitlines()
    listed = cli.json("effects", *words, "--all-subjects")["effects"]

    assert [line.split()[:4] for line in table[1:]] == [
        ["acme", "refund:1", "done", str(day)],
        ["globex", "refund:22", "done", str(day)],
    ]
    assert table[2].endswith('{"cents": 9}')
    assert [(each["subject"], each["args"]) for each in listed] == [("acme", {"cents": 8}), ("globex", {"cents": 9})]
    assert "--all-subjects" in cli("effects", *words).stderr
    assert len(cli.json("runs", *words, "--all-subjects")["runs"]) == 2


def test_a_list_that_cannot_be_what_was_meant_says_why(cli):
    with decklog.open() as store:
        store.agent("desk").effect("pay", dict)

    assert "It has 'desk'" in cli("effects").stderr
    assert "pay" in cli("effects", "--agent", "desk", "--status", "Done", "--since", "1h", "--until", "now").stdout
    for flags in ("--on 7d", "--on today --since monday", "--all-subjects --subject acme"):
        ended = cli("effects", "--agent", "desk", *flags.split())
        assert (ended.returncode, flags.split()[0] in ended.stderr) == (1, True), ended.stderr


def test_the_async_lists_take_the_same_filters(desk, url):
    async def yesterday():
        async with await decklog.aio.open(url, clock=NOW.timestamp, zone="Asia/Tokyo") as store:
            agent = store.agent("desk")
            lists = agent.effects.all, agent.runs.all, agent.events
            return [await each(since="yesterday", until="yesterday", all_subjects=True) for each in lists]

    for found in asyncio.run(yesterday()):
        assert {(each.subject, each.key) for each in found if each.key in PAID_AT} == {(None, "dawn"), ("acme", "dusk")}


def test_the_trail_of_all_subjects_has_each_ones_own_error(cli):
    with decklog.open() as store:
        for name in ("acme", "globex"):
            with contextlib.suppress(ValueError), store.agent("default").subject(name).run("job"):
                raise ValueError(f"bad {name}")

    failed = [line for line in cli("events", "--all-subjects").stdout.splitlines() if "run.failed" in line]

    assert [(line.split()[0], line.split()[-1]) for line in failed] == [("acme", "acme"), ("globex", "globex")]


def test_rest_has_the_same_lists_and_keeps_a_subjects_token_to_its_subject(desk):
    store, query = decklog.Store(desk._core), {"since": "yesterday", "until": "yesterday", "all_subjects": "true"}
    wide, narrow = served.token(store, "wide", "read", "desk"), served.token(store, "narrow", "read", "desk", "globex")

    with served.in_thread(store) as server, served.client(server, wide) as http, served.client(server, narrow) as one:
        for path in ("/v1/effects", "/v1/runs", "/v1/events"):
            assert {each["subject"] for each in http.get(path, params=query).json()["items"]} == {None, "acme"}
            assert one.get(path, params=query).status_code == 400
            assert http.get(path, params={"since": "soon"}).status_code == 400
