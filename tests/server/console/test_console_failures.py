"""Failed work in the console and over REST."""

import re
from contextlib import suppress
from datetime import timedelta

from sheets import read

from decklog._server.console.display import link
from support import served

ACME = {"agent": "support", "subject": "acme"}


def fail_refund(store):
    def decline():
        raise ValueError("card declined")

    acme = store.agent("support").subject("acme")
    with suppress(ValueError), acme.run("monday") as run:
        run.effect("refund", decline, safe_errors=[ValueError])
    return acme


def test_a_failed_effect_is_in_the_audit_and_then_the_inbox_until_it_is_dropped(store, clock, http):
    acme = fail_refund(store)
    assert re.search(r"decklog drop --store \S+ refund", read(http, link("audit")).text)
    assert "All quiet" in read(http, link()).text
    clock.advance(timedelta(days=3))

    inbox = read(http, link())
    assert "card declined" in inbox.text
    assert "card declined" in read(http, link("run", **ACME, key="monday")).text.partition("Errors by attempt")[2]
    assert "Dropped" in http.post(dict(inbox.buttons)["Drop it"], data={"reason": "paid by hand"}).text
    assert acme.effects.get("refund").status == "dropped"
    assert "All quiet" in read(http, link()).text


def test_only_an_operator_drops_an_effect_and_only_as_it_was_seen(store, http, connect):
    seen = {"key": "refund", "version": fail_refund(store).effects.get("refund").version}
    agent = connect(served.token(store, "bot", "agent", "support"))

    assert agent.post("/v1/effects/drop", params=ACME, json=seen).status_code == 403
    assert http.post("/v1/effects/drop", params=ACME, json={**seen, "version": 99}).status_code == 409
    assert http.post("/v1/effects/drop", params=ACME, json=seen).json()["status"] == "dropped"
