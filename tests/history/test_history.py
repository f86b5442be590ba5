import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

import decklog


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


def numbered(count, text="Line {}"):
    return [{"id": str(number), "speaker": "ana", "text": text.format(number)} for number in range(count)]


def ids(messages):
    return [message.id for message in messages]


def test_any_message_comes_back_word_for_word(acme):
    names = itertools.count()
    texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))

    @given(st.lists(texts, max_size=4))
    def check(said):
        conversation = f"c{next(names)}"
        assert acme.history.append(conversation, [{"speaker": "ana", "text": text} for text in said]) == len(said)
        assert [message.text for message in acme.history.read(conversation)] == said

    check()


def test_an_id_is_stored_once_however_many_append_it_at_once(acme):
    with ThreadPoolExecutor(8) as threads:
        added = list(threads.map(lambda _: acme.history.append("chat", numbered(30) * 2), range(8)))

    assert sum(added) == 30
    assert ids(acme.history.read("chat")) == [str(number) for number in range(30)]
    assert [each.messages for each in acme.history.conversations()] == [30]


def test_a_blank_message_is_kept_and_never_sent_to_the_embedder(url):
    asked = []

    def embed(texts):
        asked.extend(texts)
        return [[1.0, len(text)] for text in texts]

    with decklog.open(url, embedder=embed) as store:
        history = store.agent("support").history
        assert history.append("chat", [{"speaker": "ana", "text": text} for text in ("", "A photo", " \n")]) == 3
        store.reindex()

        assert [message.text for message in history.read("chat")] == ["", "A photo", " \n"]
        assert history.search("photo")[0].text == "A photo"
    assert all(text.strip() for text in asked)


def test_a_bad_message_stores_none_of_the_call(acme):
    for bad in ({"role": "user", "content": "hi"}, {"speaker": "ana", "text": None}, numbered(1)[0] | {"at": "soon"}):
        with pytest.raises(decklog.InvalidInput, match=r"essage 601|messages\[600\]"):
            acme.history.append("chat", [*numbered(600), bad])

    assert acme.history.conversations() == []


def test_a_hit_leads_to_its_neighbours_its_conversation_and_the_others(acme):
    acme.history.append("monday", [*numbered(20), {"id": "x", "speaker": "bo", "text": "The zeppelin is late"}])
    acme.history.append("monday", [{"id": "y", "speaker": "ana", "text": "Noted"}])
    acme.history.append("tuesday", numbered(2))

    hit = acme.history.search("zeppelin")[0]
    around = acme.history.read(hit.conversation, around=hit.id, context=2)
    tail = acme.history.read(hit.conversation, limit=3)

    assert (hit.speaker, hit.why) == ("bo", ("words: zeppelin",))
    assert (ids(around), around.omitted) == (["18", "19", "x", "y"], 18)
    assert (ids(tail), tail.omitted) == (["19", "x", "y"], 19)
    assert [(each.id, each.messages) for each in acme.history.conversations()] == [("monday", 22), ("tuesday", 2)]


def test_a_neighbour_that_is_no_reply_is_no_hit(acme):
    acme.history.append("chat", [{"speaker": "ana", "text": text} for text in ("Hello", "我们在北京开会", "Goodbye")])

    assert [hit.text for hit in acme.history.search("北京")] == ["我们在北京开会"]


def test_history_is_read_upwards_only(store, acme):
    agent = store.agent("support")
    agent.history.append("all", [{"id": "shared", "speaker": "ops", "text": "The zeppelin is grounded"}])
    acme.history.append("own", [{"id": "private", "speaker": "ana", "text": "Our zeppelin leaks"}])

    assert set(ids(acme.history.search("zeppelin"))) == {"shared", "private"}
    for other in (agent, agent.subject("acme2")):
        assert ids(other.history.search("zeppelin", abstain=False)) == ["shared"]
        assert other.history.read("own") == other.history.read("own", around="private") == []
        assert ids(other.history.conversations()) == ["all"]


def test_filters_rule_messages_out(acme):
    for day, speaker in enumerate(["ana", "bo", "ana"], 1):
        message = {"id": str(day), "speaker": speaker, "text": "The invoice again", "at": f"2026-03-0{day}T12:00"}
        acme.history.append(f"day {day}", [message])

    assert ids(acme.history.search("invoice", speaker="bo")) == ["2"]
    assert ids(acme.history.search("invoice", since="2026-03-02", until=datetime(2026, 3, 3))) == ["2"]
    assert acme.history.search("invoice", speaker="nobody") == []


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("on 3 June 2025", "june"),
        ("on June 3rd, 2025", "june"),
        ("2025-06-03", "june"),
        ("last May", "may"),
        ("in may 2025", "older may"),
        ("in 2024", "2024"),
        ("yesterday", "yesterday"),
        ("last month", "november"),
    ],
)
def test_a_date_in_the_query_picks_the_message(url, when, expected):
    days = {"2024": "2024-02-29", "older may": "2025-05-10", "june": "2025-06-03", "may": "2026-05-20"}
    days |= {"november": "2026-11-02", "yesterday": "2026-12-24", "today": "2026-12-25"}
    with decklog.open(url, clock=datetime(2026, 12, 25, 0, 5, tzinfo=UTC).timestamp) as store:
        history = store.agent("support").history
        for name, day in days.items():
            history.append(name, [{"speaker": "ana", "text": "We reviewed the budget", "at": day}])

        assert history.search(f"the budget {when}")[0].conversation == expected
        assert history.search(f"what did we discuss {when}?")[0].conversation == expected


def test_results_are_the_same_in_any_time_zone(acme, monkeypatch):
    for day in ("2025-06-02T23:59", "2025-06-03T00:01", "2025-06-03T23:59", "2025-06-04T00:01"):
        acme.history.append(day, [{"speaker": "ana", "text": "Budget", "at": day}])
    seen = []
    for zone in ("UTC", "Pacific/Kiritimati", "America/Los_Angeles"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            seen.append(acme.history.search("budget on 3 June 2025"))
    time.tzset()

    assert seen[0] == seen[1] == seen[2]
    assert {hit.at.day for hit in seen[0][:2]} == {3}


def test_an_answer_is_found_through_its_question_and_its_speaker(acme):
    talk = [("Ana", "Which warehouse ships to Oslo?"), ("Bo", "The one in Malmö."), ("Ana", "Thanks")]
    acme.history.append("chat", [{"speaker": who, "text": text} for who, text in talk])
    acme.history.append("other", numbered(5))

    hit = acme.history.search("Which warehouse did Bo name?")[0]

    assert (hit.text, hit.why) == ("The one in Malmö.", ("near a message that matches", "speaker named"))


def test_a_search_sees_what_another_store_has_added_since(url, acme):
    with decklog.open(url) as other:
        for number in range(40):
            message = {"id": str(number), "speaker": "ana", "text": f"Parcel p{number}x arrived"}
            other.agent("support").subject("acme").history.append(f"c{number % 3}", [message])
            assert acme.history.search(f"p{number}x")[0].id == str(number)

    with decklog.open(url) as fresh:
        anew = fresh.agent("support").subject("acme").history
        assert anew.search("parcel p7x", limit=40) == acme.history.search("parcel p7x", limit=40)


def test_both_databases_rank_alike(sqlite_url, postgres_url):
    def ranked(url):
        with decklog.open(url) as store:
            history = store.agent("support").history
            for name, text in (("a", "Red parcel {}"), ("b", "A parcel, and a late red van number {}?")):
                history.append(name, [message | {"at": "2026-01-01"} for message in numbered(9, text)])
            return history.search("late red parcel 4", limit=18)

    assert ranked(sqlite_url) == ranked(postgres_url) != []


def test_a_query_is_only_text(acme):
    acme.history.append("chat", [{"speaker": "a%", "text": "Discounts stop at 15%"}])

    for query in ("", "%", "\0", "' OR 1=1; --", 'NEAR("x" y)* ^', "31 June 0000, 9999-99-99", "lorem ipsum " * 9000):
        assert acme.history.search(query) == []
    assert len(acme.history.search('"discount" AND (')) == 1
