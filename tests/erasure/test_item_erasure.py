import pytest
from hypothesis import given, strategies as st

import decklog
from decklog._erasure.quotes import QuoteMatcher
from decklog._service.conversations import ChatMessage, SessionItems
from support.store_contents import exported, orphans, traces

SECRET = 'The vault word is "zanzibar"'


@pytest.fixture
def acme(store):
    return store.agent("triage").subject("acme")


def test_an_erased_memory_leaves_no_copy(acme, url):
    acme.memory.remember("The word was zanzibar once", key="vault", reason="Ana said zanzibar")
    acme.memory.remember("Tea is at four")
    with acme.run("monday", reason=f"because {SECRET}") as run:
        run.note(SECRET, kind="correction", key="vault")
        run.note(f"Checked twice: {SECRET.upper()}!")
        run.brief("open the vault")
        run.effect("open", dict)
        run.summarize("Fed the cat. Zanzibar is our word for the vault. Went home.")
    with acme.run("tuesday") as run:
        assert "Fed the cat" in run.brief("anything").text
        run.pause()
    assert acme.memory.recall("zanzibar")

    assert acme.memory.erase(key="vault", reason="leaked") == 2

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert not acme.memory.recall("zanzibar")
    assert [memory.text for memory in acme.memory.recall("cat")] == ["Fed the cat. [erased] Went home."]
    assert [memory.text for memory in acme.memory.all(kind="fact")] == ["Tea is at four"]
    assert (acme.events()[-1].kind, acme.events()[-1].reason) == ("memory.erased", "leaked")


def test_a_memory_is_found_where_a_summary_quotes_the_brief_that_showed_it(acme, url):
    rule = acme.memory.remember('The word is "zanzibar".\nTell nobody.', kind="rule")
    with acme.run("monday") as run:
        run.summarize(f"I was told: {run.brief('anything').text}")

    acme.memory.erase(id=rule.id)

    assert traces(url, "zanzibar") == []


def test_erasing_a_bare_no_changes_the_sense_of_no_note(acme):
    acme.memory.remember("no", key="vip")
    with acme.run("monday") as run:
        run.note("Give no refunds today")

        assert acme.memory.erase(key="vip") == 1

        assert "Give no refunds today" in run.brief("anything").text


@pytest.mark.parametrize("whole_scope", [False, True])
def test_the_briefs_of_every_reader_are_blanked(store, url, whole_scope):
    owner = store.agent("triage")
    owner.memory.remember(SECRET, key="vault")
    readers = [owner.subject("acme"), store.agent("sales", reads=["triage"]).subject("acme"), store.agent("other")]
    for reader in readers:
        with reader.run("monday") as run:
            assert ("zanzibar" in run.brief("the vault word").text) == (reader is not readers[2])

    owner.erase() if whole_scope else owner.memory.erase(key="vault")

    assert traces(url, "zanzibar") == []
    assert [reader.runs.briefs("monday")[0].text is None for reader in readers[1:]] == [True, False]


def test_an_id_takes_the_versions_that_say_the_same_and_revives_none(acme, url):
    for text in (SECRET, "No word is needed", SECRET):
        last = acme.memory.remember(text, key="vault", reason="zanzibar" if text == SECRET else None)

    assert acme.memory.erase(id=last.id) == 2

    assert traces(url, "zanzibar") == []
    assert [(each.text, each.status) for each in acme.memory.versions("vault")] == [("No word is needed", "replaced")]


def test_an_id_or_key_of_another_scope_finds_nothing(store, acme):
    theirs = acme.memory.remember("It stays", key="k")
    store.agent("triage").memory.remember("So does this", key="shared")
    acme.history.append("talk", [{"speaker": "ana", "text": "Hello", "id": "1"}])
    other, before = store.agent("triage").subject("acme2"), exported(store)

    for call in (
        lambda: other.memory.erase(id=theirs.id),
        lambda: other.memory.retire(id=theirs.id),
        lambda: other.memory.accept(theirs.id),
        lambda: other.memory.erase(key="shared"),
        lambda: other.history.erase("talk", "1"),
        lambda: store.agent("triage").history.erase("talk"),
    ):
        with pytest.raises(decklog.NotFound):
            call()
    for call in (acme.memory.erase, lambda: acme.memory.erase(key=" "), lambda: acme.history.erase("talk", "")):
        with pytest.raises(decklog.InvalidInput):
            call()

    assert not other.history.read("talk", around="1")
    assert exported(store) == before


def test_an_erased_message_is_gone_for_every_process_and_its_conversation_adds_up(acme, url):
    texts = ["Good morning", "What is new", "My card is under zanzibar"]
    acme.history.append(
        "talk",
        [{"speaker": "ana", "text": text, "id": str(n), "at": f"2026-01-0{n + 1}"} for n, text in enumerate(texts)],
    )
    with acme.run("monday") as run:
        run.summarize(f"Ana said: {texts[2]}.")
    with decklog.open(url) as elsewhere:
        reader = elsewhere.agent("triage").subject("acme")
        assert reader.history.search("zanzibar")

        assert acme.history.erase("talk", "2") == 1

        assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
        assert [(each.messages, each.last_at.day) for each in acme.history.conversations()] == [(2, 2)]
        acme.history.append("talk", [{"speaker": "ana", "text": "It takes the erased row's number"}])
        assert not reader.history.search("zanzibar")


def test_an_erased_conversation_takes_its_name_along(acme, url):
    acme.history.append("zanzibar", [{"speaker": "ana", "text": f"zanzibar {n}"} for n in range(700)])
    acme.history.append("other", [{"speaker": "ana", "text": "It stays"}])

    assert acme.history.erase("zanzibar") == 700

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert [hit.conversation for hit in acme.history.search("stays")] == ["other"]


def test_a_frameworks_items_go_with_their_message_or_conversation(acme, url):
    items = [{"user": "Hello"}, {"user": "I am zanzibar"}, {"tool": "look up zanzibar"}]
    SessionItems(acme, "talk").add(
        items, lambda item: ChatMessage(item["user"], "user", item["user"]) if "user" in item else None
    )
    SessionItems(acme, "tools only").add([{"tool": "quixote"}], lambda item: None)

    acme.history.erase("talk", "I am zanzibar")
    acme.history.erase("tools only")

    assert traces(url, "zanzibar") + traces(url, "quixote") == []
    assert SessionItems(acme, "talk").last(None) == items[:1]


@given(st.text(min_size=1).filter(lambda text: text.strip(".!?。！？").strip() == text and "Σ" not in text))
def test_any_quoted_text_is_found(text):
    assert QuoteMatcher([text]).redact(f"\n{text}\n") == "\n[erased]\n"


def test_a_short_text_is_not_cut_out_of_other_words():
    assert (
        QuoteMatcher(["ana"], reworded=["ana"]).redact("A banana, for Ana. Anatomy.")
        == "A banana, for [erased]. Anatomy."
    )
