"""What a query finds, and what it does not."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

from decklog._search import analyser

SENTENCES = {
    "退款": "客户要求在周五之前退款到原账户",
    "猫": "她养了一只猫和两条狗",
    "東京": "来週は東京で会議があります",
    "서울": "내일 서울에서 만납시다",
    "กาแฟ": "ฉันชอบดื่มกาแฟตอนเช้า",
    "МОСКВА": "Встреча пройдёт в Москве",
    "пройдет": "Встреча пройдёт в Москве",
    "cafe": "Rendez-vous au Café de Flore",
    "CAFE\u0301": "Rendez-vous au Café de Flore",
    "lodz": "Biuro jest w mieście Łódź",
    "STRASSE": "Die Straße ist gesperrt",
    "αθηνα": "Πάμε στην Αθήνα",
    "किताब": "यह किताब अच्छी है",
    "كتاب": "هذا كِتَاب جديد",
    "refunding": "Ana’s refunds were approved",
    "ana": "Ana’s refunds were approved",
    "iphone": "新しいｉＰｈｏｎｅを買った",
    "4711": "See order#4711, please",
}


@pytest.fixture
def agent(store):
    return store.agent("triage")


def found(scope, query):
    return [memory.text for memory in scope.memory.recall(query)]


def test_a_word_is_found_inside_a_sentence_in_any_script(agent):
    for sentence in SENTENCES.values():
        agent.memory.remember(sentence)

    assert {query: found(agent, query) for query in SENTENCES} == {q: [text] for q, text in SENTENCES.items()}
    assert found(agent, "款项") == []


def test_one_shared_common_word_is_no_match(agent):
    agent.memory.remember("It is a good time for the roses")
    for product in ("boots", "kettles", "lamps", "maps", "tents"):
        agent.memory.remember(f"The customer bought {product}")

    assert found(agent, "what is the capital of Peru?") == []
    assert found(agent, "time to rotate certificates") == []
    assert found(agent, "customer lawsuit deadline") == []
    assert found(agent, "customer kettle complaint") == ["The customer bought kettles"]
    assert len(found(agent, "customers")) == 5


def test_the_memory_that_shares_most_comes_first(agent):
    for text in ("Invoices are sent monthly", "Overdue invoices go to collections", "The library book is overdue"):
        agent.memory.remember(text)

    assert found(agent, "overdue invoice")[0] == "Overdue invoices go to collections"


def test_another_subject_cannot_move_a_ranking(agent):
    acme = agent.subject("acme")
    for text in ("Apples ripen", "Pears ripen", "Pears rot"):
        acme.memory.remember(text)
    before = found(acme, "apples pears")

    for number in range(40):
        agent.subject("globex").memory.remember(f"Apples {number}")

    assert found(acme, "apples pears") == before == ["Apples ripen", "Pears rot", "Pears ripen"]


def test_a_query_is_only_text(agent):
    agent.memory.remember("Discounts stop at 15%")
    huge = " ".join(f"w{number}" for number in range(20_000))

    for query in ("", "  ", "%", "?", "' OR 1=1; --", 'NEAR("a" b)* ^', huge):
        assert found(agent, query) == []
    assert found(agent, f'{huge} "discount" AND (') == ["Discounts stop at 15%"]


def test_an_index_from_another_analyser_is_reported_and_mended(store, agent, monkeypatch):
    acme = agent.subject("acme")
    with monkeypatch.context() as older:
        older.setattr(analyser, "version", lambda: "older")
        older.setattr(analyser, "terms", str.split)
        agent.memory.remember("Refunds need approval")
        acme.memory.remember("Refunds are rare")

    assert {gap.kind for gap in acme.brief("refund").gaps} == {"degraded"}
    store.reindex()
    assert set(found(acme, "refund")) == {"Refunds need approval", "Refunds are rare"}
    assert acme.brief("refund").complete


def test_threads_can_write_and_search_at_once(agent):
    def write_and_search(number):
        agent.memory.remember(f"Shipments {number} are running", key=f"slot{number % 2}")
        return len(found(agent, "shipment runs"))

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(write_and_search, range(40))) <= {1, 2}
    assert len(found(agent, "shipment")) == 2


def test_any_text_is_kept_exactly_and_found_by_itself_until_retired(agent):
    names = itertools.count()

    @given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
    def check(noise):
        scope, text = agent.subject(f"subject {next(names)}"), f"{noise} walrus"
        memory = scope.memory.remember(text)
        assert found(scope, text) == [text]
        scope.memory.retire(id=memory.id)
        assert found(scope, text) == []

    check()
