"""What the console's erase buttons take, and what they leave."""

import json

import pytest
from sheets import Sheet, click, on_sqlite, press, read

from decklog._server.console.display import link

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


@on_sqlite
def test_a_corrected_memory_without_a_key_is_erased_with_its_first_wording(acme, http):
    first = acme.memory.remember("The word is zanzibar")
    press(http, read(http, link("memory", **ACME, id=first.id)), "Save the correction", text="The word is secret")
    page = read(http, link("memory", **ACME, id=acme.memory.all()[0].id))
    assert "zanzibar" in page.text

    press(http, page, "Erase every version")

    assert not acme.memory.all()
    assert "zanzibar" not in read(http, link("subject", **ACME, past=1)).text


@on_sqlite
def test_every_version_means_those_about_the_same_person(acme, http):
    acme.memory.remember("Samir has 5550123", key="phone", about="Samir")
    for number in ("5550100", "5550101"):
        last = acme.memory.remember(f"Milton has {number}", key="phone", about="Milton")
    page = read(http, link("memory", **ACME, id=last.id))
    assert ("5550100" in page.text, "Samir" in page.text) == (True, False)

    press(http, page, "Erase every version")

    assert [memory.about for memory in acme.memory.versions("phone")] == ["Samir"]


def test_rest_narrows_an_erasure_and_follows_versions(acme, http):
    for about, number in (("Samir", "5550123"), ("Samir", "5550124"), ("Milton", "5550100")):
        acme.memory.remember(f"{about} has {number}", key="phone", about=about)

    def erased(**named):
        return http.post("/v1/memory/erase", params=ACME, json=named).json()

    assert erased(key="phone", about="Milton") == {"count": 1}
    assert erased(id=acme.memory.all()[0].id, versions=True) == {"count": 2}


def draw(scope, text, quote):
    scope.memory.consolidate(lambda prompt: json.dumps({"changes": [{"text": text, "kind": "fact", "quote": quote}]}))


def test_the_question_counts_the_versions_and_what_was_drawn_from_them(acme, http):
    acme.memory.remember("Milton lives in Berlin", key="home", about="Milton")
    last = acme.memory.remember("Milton moved to Lisbon in May", key="home", about="Milton")
    draw(acme, "His invoices need a Portuguese address", "moved to Lisbon")
    page = read(http, link("memory", **ACME, id=last.id))
    assert "1 other version stays" in click(http, page, "Erase this version").text

    question = click(http, page, "Erase every version")
    counted = "2 versions of the fact and 1 memory that was drawn from it"
    assert [words in question.text for words in (counted, "Berlin", "Portuguese address")] == [True] * 3
    acme.memory.remember("He has a flat by the river", key="flat")
    draw(acme, "He lives by the Tagus", "flat by the river")
    done = click(http, question, "Yes, erase")

    assert f"Erased {counted}" in done.text
    assert [memory.text for memory in acme.memory.all()] == ["He has a flat by the river", "He lives by the Tagus"]
    assert click(http, question, "Yes, erase").text == done.text


@on_sqlite
def test_nothing_is_erased_that_the_question_did_not_count(acme, http):
    first = acme.memory.remember("The code is 1111", key="code")
    page = read(http, link("memory", **ACME, id=first.id))
    question = click(http, page, "Erase every version")
    acme.memory.remember("The code is 2222", key="code")

    answers = [click(http, question, "Yes, erase"), click(http, page, "Erase every version")]

    assert [(each.status, "The code is 2222" in each.text) for each in answers] == [(409, True)] * 2
    assert len(acme.memory.versions("code")) == 2


@on_sqlite
def test_no_way_of_erasing_takes_what_is_about_someone_else(acme, http):
    acme.memory.remember("Samir has 5550123", key="phone", about="Samir")
    wrong = acme.memory.remember("Milton has 5550100", key="phone", about="Milton")
    by_key = Sheet(http.post(link("memory/erase", **ACME, key="phone"), data={"sure": "on"}))
    assert (by_key.status, len(acme.memory.all())) == (400, 2)
    acme.memory.remember("It is Samir who has 5550100", key="phone", about="Samir", replaces=wrong.id)

    press(http, read(http, link("memory", **ACME, id=wrong.id)), "Erase every version")

    assert [memory.about for memory in acme.memory.versions("phone")] == ["Samir", "Samir"]


@on_sqlite
def test_the_first_releases_form_still_needs_its_tick(acme, http):
    acme.memory.remember("The code is 1111", key="code")
    url = link("memory/erase", **ACME, key="code")

    assert (http.post(url).status_code, len(acme.memory.all())) == (400, 1)
    assert (http.post(url, data={"sure": "on"}).status_code, acme.memory.all()) == (200, [])


def test_a_conversation_is_erased_after_a_question_with_its_count(store, acme, http):
    said = [{"speaker": "dana", "text": "I am allergic to peanuts"}, {"id": "r", "speaker": "agent", "text": "Noted"}]
    acme.history.append("dana-zanzibar", said)
    acme.history.rate("dana-zanzibar", "r", good=True)
    draw(acme, "Dana must avoid nuts", "allergic to peanuts")
    page = read(http, link("conversation", **ACME, name="dana-zanzibar"))
    early = click(http, page, "Erase the conversation")
    acme.history.append("dana-zanzibar", [{"speaker": "dana", "text": "Thanks"}])
    assert click(http, early, "Yes, erase the conversation").status == 409

    question = click(http, read(http, link("conversation", **ACME, name="dana-zanzibar")), "Erase the conversation")
    assert "3 messages, 1 memory that was drawn from it and 1 rating of a reply" in question.text
    done = click(http, question, "Yes, erase the conversation")

    assert ("Erased the conversation" in done.text, acme.history.conversations(), acme.memory.all()) == (True, [], [])
    assert "zanzibar" not in stored_forms(store)


def stored_forms(store):
    return repr(store._core.database.read(lambda tx: tx.all("SELECT * FROM decklog_submissions")))


def test_erasing_a_customer_takes_their_name_out_of_forms_about_others(store, http):
    agent, name = store.agent("support"), "Jürgen Zanzibar & Co"
    customer, namesake = agent.subject(name), agent.subject("Zanzibar")
    customer.memory.remember("Ships by rail")
    for label in ("Save the correction for everyone", "Erase"):
        shared = agent.memory.remember(f"Answer in a day, before {label}", kind="rule")
        page = read(http, link("memory", agent="support", subject=name, id=shared.id))
        assert press(http, page, label, text="Answer in an hour").status == 200
    for owner, typed in ((agent.subject("Jurgen Ltd"), "JURGEN"), (namesake, "Zanzibar")):
        owner.memory.remember("Send the quote", kind="todo")
        done = http.post(read(http, link("promises", subject=typed)).button("Done"))
    assert ("rgen+Zanzibar" in stored_forms(store), "JURGEN" in stored_forms(store)) == (True, True)

    customer.erase()

    assert "rgen" not in stored_forms(store).lower()
    assert "Marked as done" in read(http, str(done.url)).text


@on_sqlite
def test_erasing_the_version_in_use_says_so_and_leads_to_the_others(acme, http):
    first, last = (acme.memory.remember(f"The code is {code}", key="code") for code in (1111, 2222))
    harmless = click(http, read(http, link("memory", **ACME, id=first.id)), "Erase this version")
    question = click(http, read(http, link("memory", **ACME, id=last.id)), "Erase this version")
    assert ["No version will be in use" in each.text for each in (harmless, question)] == [False, True]

    done = click(http, question, "Yes, erase")
    press(http, read(http, done.link("See the versions that stay")), "Restore")

    assert [memory.text for memory in acme.memory.all()] == ["The code is 1111"]


@on_sqlite
def test_erasing_a_conversation_says_that_a_rule_goes_with_it(acme, http):
    acme.history.append("call", [{"speaker": "ana", "text": "From now on call me Dr Silva"}])
    change = {"text": "Address Ana as Dr Silva", "kind": "preference", "quote": "call me Dr Silva"}
    [proposed] = acme.memory.consolidate(lambda prompt: json.dumps({"changes": [change]})).waiting
    acme.memory.accept(proposed.memory.id)

    question = click(http, read(http, link("conversation", **ACME, name="call")), "Erase the conversation")

    assert "takes 1 standing rule out of every brief" in question.text


def test_a_memory_that_is_out_of_use_can_be_found(store, acme, http):
    for text in ("Ring Zoë on 5550100", "Ring Bo on 5550101", "Ring Zoë on 5550102"):
        acme.memory.remember(text, key="phone")
    globex = store.agent("support").subject("globex")
    globex.memory.retire(id=globex.memory.remember("Ring Zoë on 5550199").id)

    page = read(http, read(http, link("subject", **ACME, q="zoe 55501")).link("Search those no longer in use"))

    assert [label[-7:] for label, url in page.links if "/memory?" in url] == ["5550100"]
