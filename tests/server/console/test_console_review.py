"""The inbox's part in the review of memory."""

import re

import pytest
from sheets import press, read

from decklog._server.console.display import link
from decklog._server.console.model import memory_review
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
    assert press(http, stale, "Grant").status == 404
    assert "Nothing was erased" in press(http, inbox, "Erase it").text
    assert "Has asthma" in read(http, link()).text

    assert "All quiet" in press(http, inbox, "Erase it", sure="on").text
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
    press(http, read(http, url), "Accept in place of the rule")
    assert texts(acme) == ["Refunds are quick"]


def test_the_inbox_says_where_it_has_not_compared_rules(store, http, monkeypatch):
    monkeypatch.setattr(memory_review, "_SCOPES_COMPARED", 1)
    for subject in ("acme", "globex"):
        for text in OPPOSITES:
            store.agent("support").subject(subject).memory.remember(text, kind="rule")
    shown = read(http, link()).text
    assert ("leaves out 1 scope" in shown, "globex" in shown, "acme" in shown) == (True, True, False)
