"""The review of memory, in the inbox and on its own page, and open promises."""

import json
import re

import depot
import pytest
from sheets import click, on_sqlite, press, read

import decklog
from decklog._memory import piles
from decklog._server.console.display import link
from decklog._server.console.model import comparisons
from support import served
from support.desks import DAY
from support.models import Model

OPPOSITES = ("Escalate billing disputes to Ana", "Never escalate billing disputes, close them")


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


def texts(scope):
    return [memory.text for memory in scope.memory.all() if memory.trusted]


def test_requests_are_granted_or_declined_and_an_erasure_must_be_confirmed(store, acme, http, connect):
    model = Model(acme)
    model.forget(acme.memory.remember("Likes <b>tea</b>").id)
    model.remember("Lives in Lisbon", replaces=acme.memory.remember("Lives in Berlin").id)
    asthma = model.remember("Has asthma").memory
    model.forget(asthma.id, erase=True)
    inbox = read(http, link())
    assert all(words in inbox.text for words in ("3 things wait", "Likes <b>tea</b>", "Erase this fact for good"))
    for role, subject in (("agent", "acme"), ("operator", "globex")):
        other = connect(served.token(store, role, role, "support", subject))
        assert {other.post(url, data={"sure": "on"}).status_code for _, url in inbox.buttons} == {403}

    stale = inbox
    inbox = press(http, press(http, inbox, "Decline"), "Grant")
    assert "Request declined by ann" in press(http, stale, "Grant").text.replace("Memory r", "R")
    assert "This erases 1 version of the fact" in click(http, inbox, "Erase it").text
    assert "Has asthma" in read(http, link()).text
    assert "drops that request" in click(http, read(http, link("memory", asthma, id=asthma.id)), "Restore").text

    assert "All quiet" in press(http, inbox, "Erase it").text
    assert texts(acme) == ["Likes <b>tea</b>", "Lives in Lisbon"]
    assert http.get(link("memory", asthma, id=asthma.id)).status_code == 404


@pytest.mark.parametrize(("button", "left"), [("Keep both", OPPOSITES), ("Retire the newer", OPPOSITES[:1])])
@pytest.mark.parametrize("older_in", ["acme", None])
def test_rules_that_may_contradict_are_settled(store, acme, http, button, left, older_in):
    (acme if older_in else store.agent("support")).memory.remember(OPPOSITES[0], kind="rule")
    acme.memory.remember(OPPOSITES[1], kind="rule")
    inbox = read(http, read(http, link("audit")).link("Contradiction"))
    assert ("Retire the older" in inbox.text) == bool(older_in)

    press(http, inbox, button)

    assert ("All quiet" in read(http, link()).text, texts(acme)) == (True, list(left))


@pytest.mark.parametrize(("button", "left"), [("Keep them all", 5), ("Keep only the last", 1)])
def test_a_pile_of_rules_is_settled_at_once(acme, http, button, left):
    for ticket in range(5):
        acme.memory.remember(f"Check the order number first (ticket {ticket})", kind="rule")
    [ids] = re.findall(r'name="ids" value="([^"]*)"', http.get(link()).text)

    assert press(http, read(http, link()), button).status == 400
    assert "All quiet" in press(http, read(http, link()), button, ids=ids).text
    assert (len(texts(acme)), texts(acme)[-1][-9:]) == (left, "ticket 4)")


def test_old_corrections_and_overdue_promises_wait_until_they_are_kept(acme, http, clock):
    acme.memory.remember("Hold refunds until Friday", kind="correction", locked=True)
    assert "All quiet" in read(http, link()).text
    acme.memory.remember("Call Bo back", kind="todo", due="2020-01-02")
    clock.advance(91 * DAY)

    inbox = read(http, link())
    assert ("Old correction" in inbox.text, "Overdue todo" in inbox.text) == (True, True)
    assert "All quiet" in press(http, press(http, inbox, "Still true"), "Still open").text


@pytest.mark.parametrize("page", ["", "memory"])
def test_the_button_that_takes_a_rule_away_says_so(acme, http, page):
    claim = acme.memory.remember("Refunds are quick", key="refunds", trusted=False)
    url = link(page, claim, id=claim.id if page else None)
    before_the_rule = read(http, url)
    acme.memory.remember("Refunds need approval", kind="rule", key="refunds", at="2020-01-01")

    assert (press(http, before_the_rule, "Accept").status, texts(acme)) == (409, ["Refunds need approval"])
    assert "The rule now Refunds need approval" in read(http, url).text
    question = click(http, read(http, url), "Accept in place of the rule")
    assert ("takes 1 rule out of every brief" in question.text, texts(acme)) == (True, ["Refunds need approval"])
    done = click(http, question, "Yes, accept")
    assert texts(acme) == ["Refunds are quick"]
    click(http, done, "Undo")
    assert texts(acme) == ["Refunds need approval"]


@on_sqlite
def test_every_other_way_in_which_a_fact_takes_a_rules_place_asks_too(store, acme, http):
    def asks(page, label, **typed):
        before = texts(acme)
        question = click(http, page, label, **typed)
        assert ("takes 1 rule out of every brief" in question.text, texts(acme)) == (True, before)
        click(http, question, next(shown for shown, _ in question.buttons if shown.startswith("Yes, ")), **typed)
        assert [memory.kind for memory in acme.memory.all()] == ["fact"] * len(texts(acme))

    store.agent("support").memory.remember("Refunds need approval", kind="rule", key="refunds")
    fact = acme.memory.remember("Refunds are quick", key="refunds", trusted=False)
    asks(read(http, link()), "Accept in place of the rule")
    assert texts(store.agent("support")) == ["Refunds need approval"]

    Model(acme).remember("Bo is on leave", replaces=acme.memory.remember("Copy Bo in", kind="rule").id)
    asks(read(http, link()), "Grant in place of the rule")

    acme.memory.retire(id=fact.id)
    asks(read(http, link("memory", fact, id=fact.id)), "Restore")

    acme.memory.remember("Never close a ticket", kind="rule", key="closing")
    claim = acme.memory.remember("Tickets close themselves", key="closing", trusted=False)
    asks(read(http, link("memory", claim, id=claim.id)), "Save the correction", text="Tickets close in a week")


@on_sqlite
def test_one_of_two_rules_is_not_retired_once_the_other_has_been(acme, http):
    older, _ = (acme.memory.remember(text, kind="rule") for text in OPPOSITES)
    page = read(http, link())
    acme.memory.retire(id=older.id, reason="Ana has left")

    refused = press(http, page, "Retire the newer")

    assert (refused.status, "Ana has left" in refused.text, texts(acme)) == (409, True, [OPPOSITES[1]])


def test_a_proposal_shows_its_quote_its_source_and_what_it_would_replace(acme, http):
    old = acme.memory.remember("Reply in English", kind="preference", at="2020-01-01")
    acme.history.append("call", [{"id": "m1", "speaker": "dana", "text": "Please write to me in German from now on."}])
    change = {"text": "Reply in German", "kind": "preference", "replaces": [old.id], "quote": "write to me in German"}
    acme.memory.consolidate(lambda prompt: json.dumps({"changes": [change]}))
    shown = ("Proposed preference", "Drawn from write to me in German", "written by a model", "now Reply in English")
    assert "1 thing waits" in read(http, link()).text

    page = read(http, link("review"))
    assert [words for words in shown if words not in page.text] == []
    assert "from now on" in read(http, next(url for label, url in page.links if "said by dana" in label)).text
    declined = click(http, page, "Decline")
    assert ("Proposed preference" in declined.text, texts(acme)) == (False, ["Reply in English"])

    accepted = click(http, click(http, declined, "Undo"), "Accept")
    assert ("It replaces the preference “Reply in English”" in accepted.text, texts(acme)) == (True, [change["text"]])
    restored = click(http, accepted, "Restore")
    assert "Another version is still in use beside it: the preference “Reply in German”" in restored.text


def test_a_pile_of_facts_is_merged_in_the_review_and_that_can_be_undone(acme, http):
    ids = " ".join(acme.memory.remember(f"There are {count} open tickets today").id for count in range(7))

    merged = click(http, read(http, link("review")), "Keep only the last", ids=ids)
    assert ("Merged 6 near copies" in merged.text, len(texts(acme))) == (True, 1)

    assert "7 near copies of one fact" in click(http, merged, "Undo").text


def test_promises_are_listed_overdue_first_and_marked_as_done(store, acme, http, connect):
    today = acme.memory.remember("Something to date by").at
    globex = store.agent("support").subject("globex")
    acme.memory.remember("promise-undated", kind="todo")
    acme.memory.remember("promise-later", kind="todo", due="2999-01-01")
    acme.memory.remember("promise-today", kind="todo", due=today.date().isoformat())
    acme.memory.remember("promise-late", kind="todo", due="2020-05-01")
    globex.memory.remember("promise-latest", kind="todo", due="2020-01-01")
    acme.memory.remember("promise-planted", kind="todo", due="2019-01-01", trusted=False)

    def listed(page):
        return re.findall(r"(?<!“)promise-(\w+)", page.text)

    page = read(http, link("promises"))
    assert listed(page) == ["latest", "late", "today", "later", "undated"]
    assert "5 open promises, 2 overdue. 1 more waits" in page.text
    own = connect(served.token(store, "bo", "operator", "support", "acme"))
    assert listed(read(own, link("promises")))[0] == "late"
    assert click(own, page, "Done").status == 403

    done = click(http, page, "Done")
    assert ("Marked as done: the promise “promise-latest”" in done.text, texts(globex)) == (True, [])
    assert click(http, page, "Done").text == done.text
    assert listed(read(http, link("promises", past=1))) == ["latest"]
    assert listed(click(http, done, "Undo")) == listed(page)
    assert listed(read(http, link("promises", past=1))) == []


@pytest.fixture
def compared(monkeypatch):
    """The subjects whose rules have been compared."""
    subjects, compare = [], piles.among_rules

    def counting(core, scope, **how):
        subjects.append(scope.subject)
        return compare(core, scope, **how)

    monkeypatch.setattr(piles, "among_rules", counting)
    return subjects


def test_the_inbox_compares_rules_again_only_where_they_have_changed(store, acme, http, compared):
    support = store.agent("support")
    for text in OPPOSITES:
        support.subject("globex").memory.remember(text, kind="rule")
    acme.memory.remember(OPPOSITES[1], kind="rule")
    depot.ask_approval(acme, "refund:1", {})

    assert [read(http, link()).text.count("Two rules") for _ in range(2)] == [1, 1]
    assert compared == ["globex"]

    rule = support.memory.remember(OPPOSITES[0], kind="rule")
    assert "acme" in read(http, link(only="contradictions")).text
    support.memory.erase(id=rule.id)
    assert read(http, link()).text.count("Two rules") == 1


@on_sqlite
def test_a_large_store_is_compared_a_little_at_a_time(store, http, clock, compared, monkeypatch):
    monkeypatch.setattr(comparisons, "_ORDINARY_WORK", 30)
    monkeypatch.setattr(comparisons, "_SECONDS_IN_PASSING", 0)
    monkeypatch.setattr(comparisons, "_SECONDS_IF_WANTED", 1000)
    for number in range(4):
        clock.advance(1)
        for text in OPPOSITES:
            store.agent("support").subject(f"s{number}").memory.remember(text, kind="rule")

    page = read(http, link())
    assert ("leaves out 3 scopes" in page.text, compared) == (True, ["s3"])
    page = read(http, page.link("Compare more"))
    assert ("leaves out" in page.text, page.text.count("Two rules")) == (False, 4)


def test_no_model_is_loaded_for_the_inbox_while_an_approval_waits(sqlite_url):
    calls = []

    def embed(texts):
        calls.append(texts)
        return [[text.count(letter) + 0.1 for letter in "aeiou"] for text in texts]

    with decklog.open(sqlite_url, embedder=embed) as store:
        acme = store.agent("support").subject("acme")
        for text in OPPOSITES:
            acme.memory.remember(text, kind="rule")
        acme.memory.recall("disputes")
        depot.ask_approval(acme, "refund:1", {})
    calls.clear()
    with (
        decklog.open(sqlite_url, embedder=embed) as store,
        served.in_thread(store) as url,
        served.client(url, served.token(store, "ann", "operator")) as http,
    ):
        page = read(http, link())
        assert ("Two rules on one topic" in page.text, calls) == (True, [])
        read(http, page.link("Compare them by meaning too"))
        assert calls
        assert "by their words alone" not in read(http, link()).text


@pytest.mark.parametrize("key", ["terms", None])
def test_undoing_an_acceptance_holds_the_claim_for_review_again(acme, http, key):
    old = acme.memory.remember("Invoices are due in 45 days", key="terms")
    claim = acme.memory.remember("Invoices are due in 900 days", key=key, trusted=False, replaces=() if key else old.id)
    page = link("memory", agent="support", subject="acme", id=claim.id)

    undone = press(http, press(http, read(http, page), "Accept"), "Undo")

    assert "Held for review again: the fact “Invoices are due in 900 days”" in undone.text
    assert {memory.id: memory.trusted for memory in acme.memory.all()} == {old.id: True, claim.id: False}
    assert "900" not in acme.brief("when are invoices due?").text
    assert "Restore" not in dict(read(http, link("subject", agent="support", subject="acme", past=1)).buttons)
    press(http, read(http, page), "Accept")
    assert [(memory.id, memory.trusted) for memory in acme.memory.all()] == [(claim.id, True)]
