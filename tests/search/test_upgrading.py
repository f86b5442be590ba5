"""Entries that the first release wrote answer at once, and searches bring them up to date."""

from contextlib import contextmanager

import pytest

import decklog
from decklog._search import analyser, forms, index, reindexing, upgrading
from support.stores import raw_connection

TEXTS = ["testRefundWebhookSignature fails", "ฉันแพ้ถั่วลิสงมาตั้งแต่เด็ก", "Tôi dị ứng nặng với đậu phộng"]


@pytest.fixture
def first_release(monkeypatch):
    """Inside this context, entries are written as the first release wrote them."""
    build_entry = index.build_entry

    def build_old_entry(document, vectors=None):
        entry = build_entry(document, vectors)
        terms = b"".join(map(analyser.term_code, analyser.terms(document.text)))
        return entry._replace(terms=terms, traits=entry.traits & 0xF)

    @contextmanager
    def writing():
        with monkeypatch.context() as patch:
            patch.setattr(index, "build_entry", build_old_entry)
            yield

    return writing


def say(scope, *texts):
    scope.history.append("chat", [{"speaker": "user", "text": text} for text in texts])


def best(scope, query):
    return [hit.text for hit in scope.history.search(query, limit=1)]


def test_a_search_upgrades_old_entries_and_keeps_their_vectors(url, first_release):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return [[text.count(letter) for letter in "aeiou"] for text in texts]

    with decklog.open(url, embedder=embed) as store:
        agent = store.agent("a")
        with first_release():
            say(agent, *TEXTS)
            agent.memory.remember("The deposit is 12,500")

        assert "words: webhook, signature" in agent.history.search("webhook signature")[0].why
        assert [memory.text for memory in agent.memory.recall("12500")] == ["The deposit is 12,500"]
        assert embedded.count(TEXTS[0]) == 1
        assert agent.brief("deposit").complete


def test_what_the_first_release_goes_on_writing_is_upgraded_too(store, first_release):
    agent = store.agent("a")
    for number in range(3):
        with first_release():
            say(agent, f"We owe {number + 1}2,500")

        assert best(agent, f"{number + 1}2500") == [f"We owe {number + 1}2,500"]


def test_old_entries_answer_while_newer_ones_take_their_turn(store, first_release, monkeypatch):
    monkeypatch.setattr(upgrading, "_BATCH_ENTRIES", 2)
    agent = store.agent("a")
    with first_release():
        say(agent, *TEXTS, *(f"Filler {letter}" for letter in "bcdefghj"))

    assert best(agent, "ถั่วลิสง") == [TEXTS[1]]
    assert best(agent, "Tôi bị dị ứng với gì?") == [TEXTS[2]]
    assert [best(agent, "webhook signature") for _ in range(4)] == [[], [], [], [TEXTS[0]]]


def test_a_search_of_old_entries_does_not_wait_for_another_writer(sqlite_url, first_release):
    with decklog.open(sqlite_url) as store:
        agent = store.agent("a")
        with first_release():
            say(agent, *TEXTS)

        with raw_connection(sqlite_url) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert best(agent, "testRefundWebhookSignature") == [TEXTS[0]]
            writer.execute("ROLLBACK")


def test_a_message_that_is_erased_during_its_upgrade_stays_gone(store, url, first_release, monkeypatch):
    agent = store.agent("a")
    with first_release():
        say(agent, TEXTS[0])
        agent.history.append("other", [{"speaker": "user", "text": "Lunch was good"}])
    document_terms = forms.document_terms

    def erase_meanwhile(*arguments):
        monkeypatch.setattr(forms, "document_terms", document_terms)
        agent.history.erase("chat")
        return document_terms(*arguments)

    monkeypatch.setattr(forms, "document_terms", erase_meanwhile)

    assert best(agent, "webhook signature") == []
    with raw_connection(url) as connection:
        assert connection.execute("SELECT COUNT(*) FROM decklog_entries").fetchone() == (1,)


def test_reindexing_long_texts_takes_them_a_few_at_a_time_and_misses_none(store, first_release, monkeypatch):
    monkeypatch.setattr(reindexing, "_BATCH_CHARACTERS", 30)
    monkeypatch.setattr(upgrading, "_BATCH_ENTRIES", 0)
    agent, texts = store.agent("a"), [f"The deposit is {number},500" for number in range(11, 18)]
    with first_release():
        say(agent, *texts)

    store.reindex()

    assert [best(agent, f"{number}500") for number in range(11, 18)] == [[text] for text in texts]
