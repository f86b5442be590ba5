"""Signing in to the console, and what a person is told who cannot."""

import shlex

import depot
import pytest
from click.testing import CliRunner
from sheets import Sheet, on_postgres, on_sqlite, read

import decklog
from decklog._cli.group import cli
from decklog._server.console.display import link
from decklog._service.access_tokens import LINK_SECONDS, SESSION_SECONDS, AccessTokens
from support import served


@pytest.fixture
def person(connect, server):
    """A client that keeps cookies and names its origin, as a browser does."""
    http = connect(None)
    http.headers["Origin"] = server
    return http


def new_link(store, scope=None):
    return link("sign-in", code=AccessTokens(store).create_link(scope))


@on_sqlite
def test_a_preview_leaves_a_link_unused_and_gets_no_session(store, connect, person):
    address, preview = new_link(store, store.agent("support").subject("acme")), connect(None)

    pages = [Sheet(preview.get(address)) for _ in range(2)]

    assert [(page.status, "acme" in page.text) for page in pages] == [(200, False)] * 2
    assert preview.get(link()).status_code == 401
    assert "Inbox" in Sheet(person.post(read(person, address).button("Sign in"))).text
    assert (preview.get(address).status_code, preview.post(address).status_code) == (401, 401)
    assert [person.get(url).url.path for url in (address, "/console/", "/console/?only=alerts")] == ["/console"] * 3


@on_postgres
def test_a_second_click_on_sign_in_gets_the_same_session_and_nobody_else_does(store, connect):
    address = new_link(store)

    answers = [connect(None).post(address, data={"nonce": each * 32}).status_code for each in "aab"]

    assert answers == [200, 200, 401]


@on_sqlite
@pytest.mark.parametrize("how", ["link expired", "link used", "session ended", "signed out"])
def test_a_manager_is_told_a_command_that_makes_a_link_for_their_own_customer(how, store, clock, connect, person):
    address = new_link(store, store.agent("support").subject("o'neil & co"))
    if how != "link expired":
        person.post(address)
    clock.advance({"link expired": LINK_SECONDS, "session ended": SESSION_SECONDS}.get(how, 0))
    new_link(store)  # This clears out old links.

    if how == "signed out":
        page = person.post(link("sign-out"))
    else:
        page = person.get(link()) if how == "session ended" else connect(None).get(address)

    made = CliRunner().invoke(cli, shlex.split(Sheet(page).text.partition("run: decklog ")[2]))
    assert made.output.startswith(f"{person.base_url}".rstrip("/") + link("sign-in"))
    assert AccessTokens(store).find_past(made.output.strip().partition("=")[2]).subject == "o'neil & co"


@on_sqlite
def test_a_stranger_is_not_told_where_the_store_is(url, person):
    for page in (person.get(link()), person.get(link("sign-in", code="guess")), person.post(link("sign-in"))):
        assert (page.status_code, "--store" in page.text, "--subject" in page.text) == (401, False, True)


@on_sqlite
def test_two_consoles_on_one_host_keep_their_own_sessions(store, server, tmp_path, person):
    with decklog.open(tmp_path / "other.db") as other, served.in_thread(other) as second:
        person.post(new_link(store))
        person.post(second + new_link(other), headers={"Origin": second})
        assert [person.get(each + link(), headers={"Origin": each}).status_code for each in (server, second)] == [
            200,
            200,
        ]

        person.post(second + link("sign-out"), headers={"Origin": second})
        assert [person.get(each + link(), headers={"Origin": each}).status_code for each in (server, second)] == [
            200,
            401,
        ]


@on_sqlite
def test_text_typed_in_a_session_that_has_ended_is_handed_back_and_can_be_sent_again(store, clock, person):
    acme = store.agent("support").subject("acme")
    depot.time_out(acme, "refund:1", {})
    person.post(new_link(store))
    inbox, typed = read(person, link()), {"receipt": "R-1002", "reason": "Rang <the> bank"}
    clock.advance(SESSION_SECONDS)

    refused = Sheet(person.post(inbox.button("It happened"), data=typed))
    assert (refused.status, "R-1002" in refused.text, "Rang <the> bank" in refused.text) == (401, True, True)
    assert refused.fields == typed

    person.post(new_link(store))
    person.post(refused.button("Send it again"), data=refused.fields)
    assert acme.effects.get("refund:1").result == "R-1002"
