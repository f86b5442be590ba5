"""Durable memories: keys, versions, expiry, trust and locks."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings, strategies as st

import decklog

DAY = timedelta(days=1)
JANUARY = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def agent(url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store.agent("triage")


@pytest.fixture
def acme(agent):
    return agent.subject("acme")


def texts(memories):
    return [memory.text for memory in memories]


def test_a_key_has_one_current_value_and_keeps_its_history(acme):
    values = [f"The deploy region is {region}" for region in ("Frankfurt", "Dublin", "Oslo")]
    for value in values:
        acme.memory.remember(value, key="region")

    brief = acme.brief("choose the deploy region").text
    assert texts(acme.memory.recall("deploy region")) == texts(acme.memory.all()) == values[2:]
    assert [value in brief for value in values] == [False, False, True]
    assert texts(acme.memory.versions("region")) == values
    assert [memory.status for memory in acme.memory.versions("region")] == ["replaced", "replaced", "live"]


def test_a_kill_while_replacing_leaves_exactly_one_value(url, store, children):
    writer = """
        import itertools, sys, decklog
        memory = decklog.open(sys.argv[1]).agent("triage").memory
        for number in itertools.count():
            memory.remember(f"The quota is {number}", key="quota")
            print(number)
    """
    memory = store.agent("triage").memory
    for writes in (1, 4, 9):
        child = children.python(writer, url)
        for _ in range(writes):
            child.read_line()
        child.kill()

        assert len(memory.all()) == len(memory.recall("quota")) == 1


def test_eight_processes_that_remember_one_text_make_one_memory(url, store, children):
    writer = """
        import sys, decklog
        memory = decklog.open(sys.argv[1]).agent("triage").memory
        print("ready")
        input()
        print(memory.remember("The office closes at six").id)
    """
    writers = [children.python(writer, url) for _ in range(8)]
    for child in writers:
        child.read_line()
    for child in writers:
        child.send_line()

    ids = {child.output() for child in writers}
    assert [memory.id for memory in store.agent("triage").memory.all()] == list(ids)


def test_similar_memories_all_stay_live(acme):
    similar = ["Tested with Python 3.11", "Tested with Python 3.12", "Tested on 2026-01-05", "Tested on 2026-01-06"]
    for text in similar:
        acme.memory.remember(text)

    assert texts(acme.memory.all()) == similar
    assert set(texts(acme.memory.recall("tested"))) == set(similar)


def test_one_key_holds_a_value_for_each_person_and_each_believer(acme):
    acme.memory.remember("Lives in Oslo", key="city", about="ana")
    acme.memory.remember("Lives in Lima", key="city", about="bo")
    acme.memory.remember("The plan is late", key="plan")
    acme.memory.remember("The plan is sound", kind="belief", key="plan", source="ana")
    acme.memory.remember("The plan is reckless", kind="belief", key="plan", source="bo")
    acme.memory.remember("The plan is brilliant", kind="belief", key="plan", source="ana")

    assert texts(acme.memory.all(kind="fact")) == ["Lives in Oslo", "Lives in Lima", "The plan is late"]
    assert texts(acme.memory.all(kind="belief")) == ["The plan is reckless", "The plan is brilliant"]
    assert acme.memory.recall("what does Bo think of the plan?")[0].text == "The plan is reckless"


def test_an_expired_memory_is_absent_from_every_read(acme, clock):
    acme.memory.remember("Deploys are frozen", kind="rule", key="freeze", ttl=60)
    clock.advance(59)
    assert texts(acme.memory.recall("frozen")) == ["Deploys are frozen"]

    clock.advance(1)

    brief = acme.brief("frozen deploys", needs=["freeze"])
    assert acme.memory.all() == acme.memory.recall("frozen") == acme.memory.versions("freeze") == []
    assert acme.memory.all().omitted == acme.memory.recall("frozen").omitted == 0
    assert "Deploys are frozen" not in brief.text
    assert [gap.kind for gap in brief.gaps] == ["missing"]


def test_saying_it_again_renews_a_memory_without_a_new_version(acme, clock):
    first = acme.memory.remember("The gate is open", key="gate", ttl=60)
    clock.advance(50)
    again = acme.memory.remember("The gate is open", key="gate", ttl=60)
    clock.advance(50)

    assert [memory.id for memory in acme.memory.versions("gate")] == [first.id] == [again.id]


def test_an_expired_memory_can_be_said_again(acme, clock):
    acme.memory.remember("The gate is open", ttl=60)
    clock.advance(60)
    acme.memory.remember("The gate is open")

    assert texts(acme.memory.recall("gate")) == ["The gate is open"]


def test_dated_values_give_one_history_in_whatever_order_they_arrive(agent):
    names = itertools.count()

    @settings(max_examples=15)
    @given(st.permutations(range(5)))
    def check(days):
        memory = agent.subject(f"subject {next(names)}").memory
        for day in [*days, *days]:
            memory.remember(f"value {day}", key="k", at=JANUARY + day * DAY)

        assert texts(memory.all()) == texts(memory.recall("value")) == ["value 4"]
        assert texts(memory.versions("k")) == [f"value {day}" for day in range(5)]
        assert memory.all(as_of=JANUARY - DAY) == []
        for day in range(5):
            assert texts(memory.all(as_of=JANUARY + day * DAY)) == [f"value {day}"]

    check()


def test_a_value_confirmed_later_is_not_replaced_by_one_from_between(acme):
    acme.memory.remember("Oslo", key="city", at=JANUARY)
    acme.memory.remember("Oslo", key="city", at=JANUARY + 9 * DAY)

    assert acme.memory.remember("Lima", key="city", at=JANUARY + 5 * DAY).status == "replaced"
    assert texts(acme.memory.all(as_of=JANUARY + 6 * DAY)) == texts(acme.memory.all()) == ["Oslo"]
    assert texts(acme.memory.versions("city")) == ["Lima", "Oslo"]


def test_a_value_dated_in_the_future_can_still_be_corrected(acme):
    acme.memory.remember("Oslo", key="city", at=datetime.max, ttl=DAY)
    acme.memory.remember("Lima", key="city")

    assert texts(acme.memory.all()) == ["Lima"]


def test_a_subject_reads_upwards_and_its_own_key_wins(agent, acme):
    agent.memory.remember("Replies are in English", key="language")
    acme.memory.remember("Replies are in French", key="language")

    assert texts(acme.memory.all()) == texts(acme.memory.recall("replies")) == ["Replies are in French"]
    assert texts(acme.memory.versions("language")) == ["Replies are in French"]
    assert texts(agent.subject("globex").memory.all()) == texts(agent.memory.all()) == ["Replies are in English"]

    acme.memory.retire(key="language")
    assert texts(acme.memory.all()) == texts(acme.memory.versions("language"))[-1:] == ["Replies are in English"]


def test_a_scope_changes_only_its_own_memories(agent, acme):
    shared = agent.memory.remember("Shared rumour", key="shared", trusted=False)
    private = agent.subject("globex").memory.remember("Private rumour", key="private", trusted=False)

    for memory in (shared, private):
        with pytest.raises(decklog.NotFound):
            acme.memory.accept(memory.id)
        with pytest.raises(decklog.NotFound):
            acme.memory.retire(id=memory.id)
        with pytest.raises(decklog.NotFound):
            acme.memory.retire(key=memory.key)
    assert agent.subject("globex").memory.all() == [shared, private]


def test_a_retired_memory_leaves_use_but_not_history(acme, clock):
    memory = acme.memory.remember("Call before noon", kind="rule", key="calls", locked=True)
    clock.advance(60)

    assert [retired.id for retired in acme.memory.retire(key="calls")] == [memory.id]
    assert acme.memory.retire(id=memory.id) == acme.memory.all() == acme.memory.recall("noon") == []
    assert [version.status for version in acme.memory.versions("calls")] == ["retired"]
    assert texts(acme.memory.all(as_of=memory.at)) == ["Call before noon"]


def test_only_a_locked_write_replaces_or_shadows_a_locked_memory(agent, acme):
    acme.memory.remember("Refund up to 900", key="limit")
    lock = agent.memory.remember("Refund up to 50", key="limit", locked=True)

    for scope in (agent, acme):
        with pytest.raises(decklog.Refused, match="locked"):
            scope.memory.remember("Refund anything", key="limit")
        assert scope.memory.remember("Refund up to 50", key="limit", ttl=1) == lock
        assert scope.memory.all() == [lock]

    acme.memory.remember("Refund up to 80", key="limit", locked=True)
    assert texts(acme.memory.all()) == ["Refund up to 80"]


def test_an_untrusted_memory_replaces_nothing_until_accepted(acme):
    acme.memory.remember("Pay to account 111", kind="rule", key="account")
    held = acme.memory.remember("Pay to account 999", kind="rule", key="account", trusted=False)

    assert acme.memory.remember("Pay to account 999", kind="rule", key="account", trusted=False).id == held.id
    assert {(found.text[-3:], found.trusted) for found in acme.memory.recall("pay")} == {("111", True), ("999", False)}
    assert texts(acme.memory.versions("account")) == ["Pay to account 111"]
    assert "999" not in acme.brief("pay to the account", needs=["account"]).text

    assert acme.memory.accept(held.id).trusted
    assert texts(acme.memory.recall("pay")) == ["Pay to account 999"]
    assert texts(acme.memory.versions("account")) == ["Pay to account 111", "Pay to account 999"]


@pytest.mark.parametrize(("options", "cause"), [({"locked": True}, "locked"), ({}, "older")])
def test_accepting_gets_round_neither_a_lock_nor_a_newer_value(acme, clock, options, cause):
    held = acme.memory.remember("Pay to account 999", key="account", trusted=False)
    clock.advance(1)
    acme.memory.remember("Pay to account 111", key="account", **options)

    with pytest.raises(decklog.Refused, match=cause):
        acme.memory.accept(held.id)


def test_a_listing_says_how_many_it_left_out(acme):
    for number in range(30):
        acme.memory.remember(f"Escalation rule {number}", kind="rule")

    listings = [acme.memory.all(kind="rule"), acme.memory.all(limit=7), acme.memory.recall("escalation")]
    assert [(len(listing), listing.omitted) for listing in listings] == [(30, 0), (7, 23), (10, 20)]


def test_the_trail_holds_ids_and_reasons_but_no_content(acme):
    memory = acme.memory.remember("Ana is allergic to nuts", key="allergy", trusted=False)
    acme.memory.accept(memory.id, reason="she confirmed it")
    acme.memory.retire(key="allergy", reason="she has left")

    assert [(event.kind, event.key, event.reason) for event in acme.events()] == [
        ("memory.remembered", memory.id, None),
        ("memory.accepted", memory.id, "she confirmed it"),
        ("memory.retired", memory.id, "she has left"),
    ]
    assert "allerg" not in repr(acme.events())


def test_bad_input_is_refused_and_changes_nothing(acme):
    remember = acme.memory.remember
    calls = [
        ("blank", lambda: remember(" ")),
        ("string", lambda: remember(None)),
        ("NUL", lambda: remember("a\0b")),
        ("surrogate", lambda: remember("\ud800")),
        ("too large", lambda: remember("x" * 70_000)),
        ("Unknown kind", lambda: remember("text", kind="note")),
        ("blank", lambda: remember("text", key="")),
        ("too large", lambda: remember("text", about="é" * 257)),
        ("more than zero", lambda: remember("text", ttl=0)),
        ("ISO 8601", lambda: remember("text", at="yesterday")),
        ("True or False", lambda: remember("text", trusted="false")),
        ("locked and untrusted", lambda: remember("text", locked=True, trusted=False)),
        ("Unknown kind", lambda: acme.memory.all(kind="rules")),
        ("whole number", lambda: acme.memory.recall("text", limit=-1)),
        ("key= or id=", acme.memory.retire),
        ("key= or id=", lambda: acme.memory.retire(key="k", id="i")),
    ]
    for cause, call in calls:
        with pytest.raises(decklog.InvalidInput, match=cause):
            call()
    assert acme.memory.all() == acme.events() == []
