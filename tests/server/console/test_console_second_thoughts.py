"""A person changes their mind, while a worker acts on each decision at once."""

import depot
import pytest
from sheets import click, on_sqlite, press, read

import decklog
from decklog._server.console.display import link

ACME = {"agent": "support", "subject": "acme"}
EFFECT, RUN = link("effect", **ACME, key="refund"), link("run", **ACME, key="job")


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


@pytest.fixture
def work(store, acme, clock):
    """Has a worker do what is due. Its run needs approval for a refund, which times out, and then sleeps."""
    worker = decklog.Worker(store.agent("support"))

    def pay(cents):
        raise TimeoutError

    @worker.task("job")
    def job(run):
        run.effect("refund", pay, args={"cents": 900}, approval=True)
        run.sleep("follow-up", depot.DAY)

    def work():
        clock.advance(1)
        worker.run(until_idle=True)

    acme.runs.create("job")
    work()
    return work


def test_a_denial_that_ended_its_run_is_reversed_by_following_the_pages(acme, http, work):
    denied = press(http, read(http, link()), "Deny")
    work()

    too_late = press(http, denied, "Undo")
    assert "Take back the denial" not in dict(too_late.buttons)
    assert too_late.link("Go to run job") == RUN

    inbox = read(http, link())
    assert ("refund Denied cents 900" in inbox.text, inbox.link("refund")) == (True, EFFECT)
    question = click(http, inbox, "Reopen the run")
    assert ("will be refused refund again" in question.text, question.link("Go to refund")) == (True, EFFECT)

    assert "at once" not in click(http, read(http, EFFECT), "Approve").text
    approved = press(http, read(http, EFFECT), "Approve")
    assert "was given up, and will not call it until you reopen" in approved.text
    inbox = read(http, link())
    assert ("refund Approved cents 900" in inbox.text, "first approve it" in inbox.text) == (True, False)

    assert "refused" not in press(http, read(http, approved.link("Go to run job")), "Reopen the run").text
    work()
    assert acme.effects.get("refund").attempts == 1


@on_sqlite
def test_a_notice_says_so_when_the_run_sleeps_through_the_opposite_decision(http, work):
    assert "will not call it" not in press(http, read(http, link()), "Approve").text
    work()
    happened = press(http, read(http, link()), "It happened")
    work()

    undone = press(http, happened, "Undo")
    assert undone.link("Go to run job") == RUN
    assert "Its run job waits for something else" in press(http, undone, "It did not happen").text


@on_sqlite
def test_a_run_that_a_decision_has_just_woken_is_no_obstacle(http, work):
    undone = press(http, press(http, read(http, link()), "Approve"), "Undo")

    assert "will not call it" not in press(http, undone, "Approve").text


@pytest.mark.parametrize("word", ["It happened", "It did not happen"])
def test_an_effect_that_is_unknown_again_holds_its_claim_again(word, acme, http):
    depot.time_out(acme, "refund", {}, holds="account")
    notice = press(http, read(http, link()), word)
    assert acme.claims.get("account") is None

    assert "has been taken" not in press(http, notice, "Undo").text
    with pytest.raises(decklog.Busy):
        acme.effects.begin("another", holds="account")

    notice = press(http, read(http, link()), word)
    acme.effects.begin("another", holds="account")
    assert "Its claim account has been taken meanwhile, by another" in press(http, notice, "Undo").text
    press(http, read(http, link()), "It did not happen")
    assert acme.claims.get("account").effect == "another"
    assert acme.effect("refund", lambda: "paid", holds="other account") == "paid"


@on_sqlite
def test_a_receipt_beside_it_did_not_happen_is_pointed_out_and_kept(acme, http):
    depot.time_out(acme, "refund", {})

    question = click(http, read(http, link()), "It did not happen", receipt="2026.1200")

    assert 'You typed the receipt "2026.1200"' in question.text
    assert read(http, question.link("Go back")).fields["receipt"] == "2026.1200"
