import pytest

import decklog
from decklog._memory import related

FACTS = [
    "Mira lives in Berlin",
    "Mira works as a nurse at the city hospital",
    "Mira drives an old Volvo",
    "Mira is allergic to peanuts",
    "Mira has a cat called Pixel",
    "Mira plays the cello on Thursdays",
]


def texts(memories):
    return [memory.text for memory in memories]


@pytest.fixture
def mira(real_model, url, _opened_at_once):
    with decklog.open(url) as store:
        yield store.agent("assistant").subject("mira")


def test_the_fact_that_a_change_outdates_is_the_nearest(mira):
    for fact in FACTS:
        mira.memory.remember(fact)

    assert texts(mira.memory.related("Mira has moved to Lisbon"))[0] == FACTS[0]
    assert texts(mira.memory.related("Mira sold her car", limit=1)) == [FACTS[2]]
    assert len(mira.memory.related("The compiler rejected a variable")) == 3


def test_a_scope_of_none_one_or_two_memories_has_neighbours_too(mira):
    assert mira.memory.related("Mira has moved to Lisbon") == []
    mira.memory.remember(FACTS[0])
    assert texts(mira.memory.related(FACTS[0])) == texts(mira.memory.related("Tax returns")) == FACTS[:1]
    mira.memory.remember(FACTS[3], kind="rule")
    assert texts(mira.memory.related("Mira has moved to Lisbon")) == [FACTS[0], FACTS[3]]
    assert texts(mira.memory.related("Mira can eat nuts again")) == [FACTS[3], FACTS[0]]
    assert mira.memory.related("  ") == []


def test_without_a_model_shared_words_come_first_and_then_the_newest(scope):
    for fact in FACTS:
        scope.memory.remember(fact)

    assert texts(scope.memory.related("The Volvo was sold")) == [FACTS[2], FACTS[5], FACTS[4]]
    assert scope.memory.related("The Volvo was sold").omitted == 3


def test_only_what_is_in_force_for_this_subject_is_related(timed, clock):
    agent = timed.agent("assistant")
    mira = agent.subject("mira")
    agent.subject("tom").memory.remember("Tom lives in Berlin")
    agent.memory.remember("The office is closed on Fridays")
    agent.memory.remember("Everyone lives in Berlin", key="home")
    mira.memory.remember("Lives in Berlin, Germany", key="home")
    mira.memory.remember("Her home is Lisbon", key="home")
    mira.memory.retire(id=mira.memory.remember("Lives near Berlin").id)
    mira.memory.remember("Talked about who lives in Berlin", kind="summary")
    for number in range(40):
        mira.memory.remember(f"Lives in Berlin for {number} days", ttl=60)
    clock.advance(61)

    assert texts(mira.memory.related("lives in Berlin")) == ["Her home is Lisbon", "The office is closed on Fridays"]


def test_a_stored_memory_is_not_embedded_again_to_find_its_neighbours(url):
    embedded = []

    def embedder(batch):
        embedded.extend(batch)
        return [[text.count(letter) - len(text) / 26 for letter in "abcdefghijklmnopqrstuvwxyz"] for text in batch]

    with decklog.open(url, embedder=embedder) as store:
        scope = store.agent("assistant")
        for fact in FACTS:
            scope.memory.remember(fact)
        scope.memory.remember("Mira lives in Bern!", trusted=False)
        new = scope.memory.remember("Mira lives in Bern")

        assert texts(related.to_memory(store._core, scope._address, new, 1)) == FACTS[:1]
    assert embedded.count("Mira lives in Bern") == 1


def test_a_model_that_fails_leaves_the_words(url):
    def embedder(batch):
        if any("sold" in text for text in batch):
            raise OSError("The service is down.")
        return [[len(text), text.count("a"), 1] for text in batch]

    with decklog.open(url, embedder=embedder) as store:
        scope = store.agent("assistant")
        for fact in FACTS:
            scope.memory.remember(fact)
        assert texts(scope.memory.related("The Volvo was sold", limit=1)) == [FACTS[2]]


@pytest.mark.parametrize(("text", "limit"), [(None, 3), (7, 3), ("x", -1), ("x", "3")])
def test_bad_arguments_are_refused(scope, text, limit):
    with pytest.raises(decklog.InvalidInput):
        scope.memory.related(text, limit=limit)
