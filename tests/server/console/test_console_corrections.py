"""Correcting and restoring memories in the console."""

import pytest
from sheets import click, on_sqlite, press, read

from decklog._server.console.display import link
from support import served

ACME = {"agent": "support", "subject": "acme"}
RULE = "Refunds go to the general queue"
FOR_ONE, FOR_ALL = "Save the correction for this customer only", "Save the correction for everyone"


@pytest.fixture
def support(store):
    return store.agent("support")


@pytest.fixture
def acme(support):
    return support.subject("acme")


def texts(scope):
    return [memory.text for memory in scope.memory.all()]


def rule_page(http):
    return read(http, read(http, link("subject", **ACME)).link(RULE))


def test_a_correction_for_everyone_counts_the_customers_whose_own_it_overrides(support, acme, http):
    support.memory.remember(RULE, kind="rule", key="queue")
    for name, how in {"globex": {}, "initech": {}, "locked": {"locked": True}, "other": {"about": "Bo"}}.items():
        support.subject(name).memory.remember(f"Own of {name}", kind="rule", key="queue", **how)
    page = rule_page(http)
    assert "would override 2 customers' own memories" in page.text
    early = click(http, page, FOR_ALL, text="Use the fast queue")
    support.subject("hooli").memory.remember("Own of hooli", kind="rule", key="queue")
    refused = click(http, early, "Yes, save the correction", text="Use the fast queue")
    assert (refused.status, "Use the fast queue" in refused.text, texts(acme)) == (409, True, [RULE])

    question = click(http, rule_page(http), FOR_ALL, text="Use the fast queue")
    assert "3 customers' own memories. globex hooli initech" in question.text
    done = click(http, question, "Yes, save the correction", text="Use the fast queue")
    assert [texts(support.subject(name)) for name in ("globex", "locked")] == [
        ["Use the fast queue"],
        ["Own of locked"],
    ]

    undone = click(http, done, "Undo")
    assert (texts(acme), texts(support.subject("globex"))) == ([RULE], ["Own of globex"])
    assert "would override 3 customers' own memories" in click(http, undone, "Restore").text


@on_sqlite
@pytest.mark.parametrize("locked", [False, True])
def test_a_customers_own_operator_can_correct_an_agent_wide_rule_for_them_alone(store, support, acme, connect, locked):
    support.subject("globex").memory.remember("Own of globex", kind="rule", key="queue", about="refunds")
    support.memory.remember(RULE, kind="rule", key="queue", about="refunds", locked=locked)
    http = connect(served.token(store, "bo", "operator", "support", "acme"))
    page = rule_page(http)
    assert ([label for label, _ in page.buttons], "override" in page.text) == ([FOR_ONE], False)

    done = click(http, page, FOR_ONE, text="Use the fast queue")

    assert ("for this customer only" in done.text, texts(acme), texts(support)) == (
        True,
        ["Use the fast queue"],
        [RULE],
    )


@on_sqlite
def test_a_rule_without_a_key_is_not_said_to_be_hidden_from_one_customer(support, acme, http):
    support.memory.remember(RULE, kind="rule")

    done = click(http, rule_page(http), FOR_ONE, text="Use the fast queue")

    assert ("briefs still have" in done.text, texts(acme)) == (True, [RULE, "Use the fast queue"])


@on_sqlite
def test_a_correction_that_is_added_for_the_whole_agent_counts_the_customers_too(support, acme, http):
    acme.memory.remember("Own of acme", kind="rule", key="queue")

    question = click(http, read(http, link("subject", agent="support")), "Add the correction", text="New", key="queue")

    assert ("would override 1 customer's own memory" in question.text, texts(acme)) == (True, ["Own of acme"])


def test_the_key_to_replace_finds_its_about_and_the_notice_says_what_happened(acme, http):
    def add(text, **fields):
        return click(http, read(http, link("subject", **ACME)), "Add the correction", text=text, **fields)

    acme.memory.remember("Call Milton first", kind="rule", key="call", about="Milton")
    assert "It replaces the rule about Milton “Call Milton first”" in add("Write to Milton", key=" Call ").text

    acme.memory.remember("Call Samir last", kind="rule", key="call", about="Samir")
    for about in ("", "Lena"):
        refused = add("Write to Samir", key="call", about=about)
        assert (refused.status, "Milton, Samir" in refused.text, "Write to Samir" in refused.text) == (400, True, True)
    add("Write to Samir", key="call", about="samir")
    assert texts(acme) == ["Write to Milton", "Write to Samir"]

    mistyped = add("Never call", key="cal")
    assert ("so nothing was replaced" in mistyped.text, "It replaces" in mistyped.text) == (True, False)
    click(http, mistyped, "Undo")
    assert texts(acme) == ["Write to Milton", "Write to Samir"]


@on_sqlite
def test_a_correction_of_letter_case_alone_is_stored_as_typed(acme, http):
    memory = acme.memory.remember("ask mcdonald first", kind="rule")

    click(http, read(http, link("memory", memory, id=memory.id)), "Save the correction", text="Ask McDonald first")

    assert texts(acme) == ["Ask McDonald first"]


@on_sqlite
@pytest.mark.parametrize(
    "long", ["返金は必ず上長の承認を得てから行うこと。" * 35, "Возврат только после проверки. " * 36]
)
def test_a_rule_that_fits_no_brief_is_flagged_when_saved_and_wherever_it_is_listed(acme, http, long):
    flag = "Too long: fits no default brief"
    acme.memory.remember(long, key="as-a-fact")
    assert flag not in read(http, link("subject", **ACME)).text

    done = click(http, read(http, link("subject", **ACME)), "Add the correction", text=long)
    assert "It is too long for a brief" in done.text
    acme.memory.remember(f"{long}!!!1", kind="rule", trusted=False)

    urls = done.link("Shorten it"), link("subject", **ACME, kind="correction"), link("subject", **ACME, q=long[:7])
    assert [flag in read(http, url).text for url in (*urls, link(), link("review"))] == [True] * 5


def test_an_earlier_version_is_restored_in_place_of_the_one_that_was_shown(acme, http, clock):
    acme.memory.remember("Lives in Berlin", key="home")
    clock.advance(1)  # Versions of the same instant are listed in no particular order.
    second = acme.memory.remember("Lives in Lisbon", key="home")
    stale = read(http, link("memory", second, id=second.id))
    page = click(http, stale, "Save the correction", text="Lives in Porto")
    assert "stored by ann" in page.text
    assert (click(http, stale, "Restore").status, texts(acme)) == (409, ["Lives in Porto"])

    assert "in place of a locked memory" in click(http, page, "Restore").text
    done = press(http, page, "Restore")
    assert texts(acme) == ["Lives in Lisbon"]

    acme.memory.remember("Lives in Faro", key="home")
    assert (click(http, done, "Undo").status, texts(acme)) == (409, ["Lives in Faro"])


@on_sqlite
def test_a_stale_correction_shows_the_new_value_once(acme, http):
    old = acme.memory.remember("The code is 1111", key="code")
    page = read(http, link("memory", agent="support", subject="acme", id=old.id))
    acme.memory.remember("The code is 2222", key="code", locked=True)

    refused = press(http, page, "Save the correction", text="The code is 3333")

    assert (refused.status, refused.text.count("The code is 2222")) == (409, 1)
