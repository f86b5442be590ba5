import zlib

import pytest

import decklog
from decklog._audit import auditor
from support.stores import raw_connection

TEXTS = ["Invoices are sent monthly. Reminders follow weekly.", "Bo owns a red Toyota"]
SIZE = 64

FIRST = "WHERE seq IN (SELECT MIN(seq) FROM decklog_entries GROUP BY corpus)"
IN_SHAPE = {
    "vector cut": f"UPDATE decklog_entries SET vectors = substr(vectors, 1, 10) {FIRST}",
    "vector too long": f"UPDATE decklog_entries SET vectors = vectors || substr(vectors, 1, 7) {FIRST}",
    "vector empty": f"UPDATE decklog_entries SET vectors = substr(vectors, 1, 0) {FIRST}",
    "terms cut": f"UPDATE decklog_entries SET terms = substr(terms, 1, 7) {FIRST}",
    "terms gone": f"UPDATE decklog_entries SET terms = NULL {FIRST}",
    "traits too large": f"UPDATE decklog_entries SET traits = 70000 {FIRST}",
    "signature cut": "UPDATE decklog_indexes SET model = substr(model, 1, 7)",
    "signature gone": "UPDATE decklog_indexes SET model = NULL",
    "signature text": "UPDATE decklog_indexes SET model = 'abc'",
}
IN_CONTENT = {
    "other terms": f"UPDATE decklog_entries SET terms = substr(vectors, 1, 12) {FIRST}",
    "other vector": f"UPDATE decklog_entries SET vectors = (SELECT model FROM decklog_indexes LIMIT 1) {FIRST}",
}
FORMAT_1 = "UPDATE decklog_entries SET stamps = NULL, checksum = NULL"
DAMAGE = {name: [sql] for name, sql in (IN_SHAPE | IN_CONTENT).items()} | {
    f"{name} in format 1": [FORMAT_1, IN_SHAPE[name]] for name in ("vector cut", "terms cut", "signature cut")
}


def embed(texts):
    return [
        [sum(zlib.crc32(word.encode()) % SIZE == at for word in text.lower().split()) for at in range(SIZE)]
        for text in texts
    ]


def fill_and_damage(url, statements):
    with decklog.open(url, embedder=embed) as store:
        agent = store.agent("assistant")
        for text in TEXTS:
            agent.memory.remember(text)
            agent.history.append(text, [{"speaker": "ana", "text": text}])
            agent.said.record(text)
    with raw_connection(url) as connection:
        for statement in statements:
            connection.execute(statement)


def audited(store):
    return [finding.kind for finding in auditor.audit(store._core, [scope._address for scope in store.scopes()])]


def fixes(agent):
    return " ".join(gap.fix for gap in agent.brief("invoices").gaps if gap.kind == "degraded")


@pytest.mark.parametrize("statements", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_index_is_searched_says_so_and_is_repaired_by_reindexing(url, statements, caplog):
    fill_and_damage(url, statements)
    with decklog.open(url, embedder=embed) as store:
        agent = store.agent("assistant")
        assert "reindex" in fixes(agent)
        assert agent.memory.recall("Toyota")[0].text == agent.history.search("Toyota")[0].text == TEXTS[1]
        assert "The history index" in caplog.text
        verdict = agent.said.check(TEXTS[0])
        assert (verdict.level, verdict.degraded) == ("repeat", True)
        assert "reindex" not in verdict.reason  # A model reads it.
        assert audited(store) == ["index_outdated"] * 3

        store.reindex()

        assert fixes(agent) == ""
        assert agent.memory.recall("invoices")[0].text == TEXTS[0]
        assert agent.history.search(TEXTS[0])[0].why[1] == "meaning: 1.00"
        assert not agent.said.check(TEXTS[0]).degraded
        assert audited(store) == []


def test_reindexing_removes_the_damaged_entry_of_a_memory_that_has_ended(url):
    with decklog.open(url) as store:
        for colour in ("red", "teal"):
            store.agent("assistant").memory.remember(f"Invoices are {colour}", key="colour")
    with raw_connection(url) as connection:
        connection.execute("UPDATE decklog_entries SET terms = 'abcd' WHERE terms IS NULL")
    with decklog.open(url) as store:
        assert "reindex" in fixes(store.agent("assistant"))

        store.reindex()

        assert fixes(store.agent("assistant")) == ""


def test_a_reservation_survives_damage_that_came_after_the_index_was_read(url):
    fill_and_damage(url, [])
    with decklog.open(url, embedder=embed) as store:
        said = store.agent("assistant").said
        assert not said.check(TEXTS[0]).degraded
        with raw_connection(url) as connection:
            connection.execute(IN_SHAPE["vector cut"])

        with pytest.raises(decklog.Repeated, match="damaged"):
            said.reserve(TEXTS[0])
