from datetime import timedelta

import pytest

import decklog
from decklog.testing import Clock

MENTION = "Asked about sourdough starters"


@pytest.fixture
def clock():
    return Clock(1_800_000_000)


@pytest.fixture
def store(url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store


def texts(memories):
    return [memory.text for memory in memories]


def test_a_mention_fades_from_briefs_and_recall_still_finds_it(store, clock):
    ana = store.agent("chef").subject("ana")
    ana.memory.remember(MENTION, kind="mention")
    assert MENTION in ana.brief("sourdough tips").text
    assert MENTION not in ana.brief("book a flight").text

    clock.advance(timedelta(days=60))

    assert MENTION not in ana.brief("sourdough tips").text
    assert texts(ana.memory.recall("sourdough")) == [MENTION]


@pytest.mark.parametrize(
    ("gap", "source", "lasts"),
    [(timedelta(days=2), "ana", True), (timedelta(minutes=5), "ana", False), (timedelta(days=2), "chef", False)],
    ids=["on separate days", "in one sitting", "echoed by the agent"],
)
def test_only_a_person_on_separate_days_keeps_a_mention_alive(store, clock, gap, source, lasts):
    ana = store.agent("chef").subject("ana")
    ana.memory.remember(MENTION, kind="mention", source="ana")
    for _ in range(3):
        clock.advance(gap)
        ana.memory.recall("sourdough")
        ana.memory.remember(MENTION, kind="mention", source=source)

    clock.advance(timedelta(days=60))

    assert (MENTION in ana.brief("sourdough tips").text) is lasts


def test_a_question_about_a_belief_finds_whoever_holds_it(store):
    memory = store.agent("team").memory
    for source, about, text in [
        ("Ana", "Bo", "The plan is risky"),
        ("Bo", "Ana", "The plan is sound"),
        ("Cy", "Bo", "The plan is dull"),
    ]:
        memory.remember(text, kind="belief", key="plan", source=source, about=about)

    assert memory.recall("what does Ana think of Bo's plan?")[0].text == "The plan is risky"
    assert memory.recall("what does Bo think of Ana's plan?")[0].text == "The plan is sound"
    assert len(memory.all()) == 3


def test_an_agent_reads_the_siblings_that_it_names_for_the_same_subject(store):
    sales = store.agent("sales")
    for scope in (sales, sales.subject("acme"), sales.subject("globex")):
        scope.memory.remember(f"Zeppelin of {scope.subject_name}")
        scope.history.append("call", [{"speaker": "ana", "text": f"Zeppelin of {scope.subject_name}"}])
    reader = store.agent("support", reads=["sales"]).subject("acme")
    expected = {"Zeppelin of None", "Zeppelin of acme"}

    assert set(texts(reader.memory.recall("zeppelin"))) == set(texts(reader.history.search("zeppelin"))) == expected
    assert {memory.agent for memory in reader.memory.all()} == {"sales"}
    assert store.agent("support").subject("acme").memory.recall("zeppelin") == []
    with pytest.raises(decklog.NotFound):
        reader.memory.retire(id=reader.memory.all()[0].id)


def test_an_agents_own_key_wins_even_over_a_siblings_lock(store):
    store.agent("sales").subject("acme").memory.remember("Terms are 60 days", key="terms", locked=True)
    support = store.agent("support", reads=["sales"])

    support.memory.remember("Terms are 30 days", key="terms")

    assert texts(support.subject("acme").memory.recall("terms")) == ["Terms are 30 days"]
