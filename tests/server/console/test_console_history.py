"""The console's conversations, hits and ratings."""

import re

import pytest
from hypothesis import given, strategies as st
from sheets import click, on_sqlite, read

from decklog._history import ratings
from decklog._search.marks import split_at_matches
from decklog._server.console.display import link
from support import served

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


def test_conversations_are_listed_by_date_with_their_first_line_and_size(acme, http):
    imported = "6710c3f2-9a1e-4c55-8d0b-2f6e1a7b9c3d"
    for name, day, count in [("ticket-2", "2024-02-01", 1), (imported, "2024-03-05", 3), ("ticket-1", "2024-01-01", 2)]:
        acme.history.append(name, [{"speaker": "dana", "text": f"\nSaid on {day}\nUnseen", "at": day}] * count)

    page = read(http, link("search", **ACME))

    assert re.findall(r"(\d \w+ 2024).*?Said on.*?(\d) message", page.text) == [
        ("5 Mar 2024", "3"),
        ("1 Feb 2024", "1"),
        ("1 Jan 2024", "2"),
    ]
    assert (imported in page.link("Said on 2024-03-05"), "Unseen" in page.text) == (True, False)


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("We paid the VAT on both refunds.", "pay vat for the refund", ["paid", "VAT", "refunds"]),
        ("Le CAFÉ est fermé", "cafe", ["CAFÉ"]),
        ("Нужны возвраты денег", "возврат", ["возвраты"]),
        ("昨日ｶﾞｽの点検をした", "ガス", ["ｶﾞｽ"]),
        ("我的猫叫小白", "猫", ["猫"]),
        ("注文A123の返金です", "a123 返金", ["A123", "返金"]),
        ("ฉันแพ้ถั่วลิสงมาก", "ถั่วลิสง", ["ถั่วลิสง"]),
        ("저는 땅콩을 못 먹어요", "땅콩", ["땅콩"]),
        ("मुझे मूंगफली पसंद है", "मूंगफली", ["मूंगफली"]),
    ],
)
def test_a_match_is_marked_as_a_search_reads_it(text, query, marked):
    assert split_at_matches(text, query)[1::2] == marked


@given(st.text("aé 猫ｶﾞ้ถ\u3099\u200d㌔.1") | st.text(), st.integers(0, 5))
def test_marking_changes_no_text(text, start):
    assert "".join(split_at_matches(text, text[start : start + 4])) == text


@on_sqlite
def test_a_match_far_down_is_shown_in_a_memory_and_opened_in_a_message(acme, http):
    text = "今天天气很好。" * 300 + "我吃花生酱会过敏。" + "今天天气很好。" * 300
    acme.memory.remember(text)
    acme.history.append("call", [{"speaker": "dana", "text": text}])
    assert "<mark>花生酱</mark>" in http.get(link("subject", **ACME, q="花生酱")).text

    [url] = [url for _, url in read(http, link("search", **ACME, q="花生酱")).links if "around" in url]

    assert 0 < http.get(url).text.partition('id="here"')[2].index("<mark>花生酱") < 600


def test_a_reply_is_rated_and_the_rating_is_shown_and_can_be_changed(store, acme, http):
    acme.history.append("call", [{"speaker": "dana", "text": "Where is it?"}, {"speaker": "agent", "text": "No idea"}])

    def taught():
        lessons, _ = store._core.database.read(lambda tx: ratings.read_lessons(tx, acme._address))
        return [lesson.messages[-1]["content"] for lesson in lessons]

    first = read(http, link("conversation", **ACME, name="call"))
    assert [label for label, _ in first.buttons].count("Good") == 1
    good = click(http, first, "Good")
    assert taught() == ["No idea"]
    page = click(http, good, "Undo")
    assert ("Rated good" in page.text, taught()) == (False, [])

    page = click(http, page, "Bad", better="I will <b>find</b> out")
    assert ("Better I will <b>find</b> out" in page.text, taught()) == (True, ["I will <b>find</b> out"])
    stale = click(http, good, "Bad", better="Another wording")
    assert (stale.status, "Another wording" in stale.text) == (409, True)

    question = click(http, page, "Good", better="I will <b>find</b> out")
    assert "Drop the better wording?" in question.text
    click(http, question, "Yes, good", better="I will <b>find</b> out")
    assert taught() == ["No idea"]


@on_sqlite
def test_one_customers_operator_can_neither_rate_nor_erase_an_agent_wide_conversation(store, connect):
    store.agent("support").history.append("handbook", [{"id": "r", "speaker": "agent", "text": "Refunds take a week"}])
    http = connect(served.token(store, "bo", "operator", "support", "acme"))

    assert read(http, link("conversation", **ACME, name="handbook")).buttons == []
    for path in ("reply/good", "conversation/erase"):
        assert http.post(link(path, **ACME, name="handbook", message="r"), data={"sure": "on"}).status_code == 404


@on_sqlite
def test_a_good_reply_with_a_better_wording_is_not_called_wrong(acme, http):
    acme.history.append("call", [{"speaker": "dana", "text": "Hello"}, {"speaker": "assistant", "text": "Hi"}])

    done = click(http, read(http, link("conversation", **ACME, name="call")), "Good", better="Hi, Dana")

    assert "Rated good: the reply “Hi”. Better still is “Hi, Dana”." in done.text
