"""A run's timeline tells the truth about when its worker was last alive."""

import re

import pytest
from sheets import on_sqlite, press, read

from decklog._server.console.display import link
from decklog._storage.database import acting_as

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


@pytest.fixture
def renewing(acme, clock):
    """A worker that records one step, and then only renews its lease of 30 s, for 40 s."""
    with acting_as("worker-1"):
        run = acme.runs.begin("job", lease=30)
        run.step("fetch", dict)
        for _ in range(2):
            clock.advance(20)
            acme.runs.resume(run.ticket)
    return run


def page(http):
    return read(http, link("run", **ACME, key="job"))


def story(http):
    """The trail's pauses and changes of holder, in order."""
    trail = page(http).text.partition("The same events in words")[2]
    return re.findall(
        r"\d+ \w+ (?:with no sign|with no worker|since its)|ousted|to be gone|Taken over|Signalled", trail
    )


def marks(http):
    return re.search(r'role="img" aria-label="(.*?)"', http.get(link("run", **ACME, key="job")).text)[1].strip()


def test_the_silence_before_an_oust_runs_from_the_last_renewal_to_the_oust(acme, http, clock, renewing):
    clock.advance(7)
    acme.runs.release("job")
    clock.advance(41)
    acme.runs.begin("job")

    assert story(http) == ["7 s with no sign", "ousted", "41 s with no worker", "Taken over"]
    assert marks(http) == "Entered. Worker ousted. Taken over."


def test_a_lost_worker_is_silent_from_its_last_renewal_before_and_after_anyone_notices(acme, http, clock, renewing):
    clock.advance(5)
    acme.runs.signal("job", "go")  # What others do is no sign of the worker.
    clock.advance(45)
    assert (story(http), marks(http)) == (["Signalled", "50 s with no sign"], "Entered. Worker lost.")

    clock.advance(10)
    acme.runs.begin("job")

    assert story(http) == ["Signalled", "60 s with no sign", "to be gone", "Taken over"]
    assert marks(http) == "Entered. Worker lost. Taken over."


@on_sqlite
def test_a_worker_that_renews_its_lease_is_not_silent(http, renewing):
    assert (story(http), marks(http)) == ([], "Entered.")


@on_sqlite
def test_an_effect_is_drawn_as_under_way_while_its_worker_renews(acme, http, clock, renewing):
    acme.effects.begin("refund:1", run=renewing.ticket)
    clock.advance(20)
    acme.runs.resume(renewing.ticket)
    clock.advance(7)
    acme.runs.release("job")

    bars = re.findall(r"<title>(\w+: \d+ s)</title>", http.get(link("run", **ACME, key="job")).text)

    assert bars == ["Started: 20 s", "Unknown: 7 s"]


@on_sqlite
def test_an_event_of_the_first_release_claims_no_silence(acme, http, clock, renewing):
    clock.advance(7)
    acme.runs.release("job")
    as_it_was = """UPDATE decklog_events SET detail = '{"attempt": 1}' WHERE kind = 'run.released'"""
    acme._core.database.write(lambda tx: tx.execute(as_it_was))

    assert story(http) == ["47 s since its", "ousted"]


@on_sqlite
def test_nothing_says_that_a_worker_can_take_a_run_which_an_unknown_effect_blocks(acme, http, renewing):
    acme.effects.begin("refund:1", args={"amount": 5}, run=renewing.ticket)

    after = press(http, page(http), "Oust its worker")

    assert "Another worker can take" not in after.text
    assert "No worker takes this run until you say whether refund:1 happened" in after.text
    assert "It happened" in dict(read(http, after.link("refund:1")).buttons)
