"""Each kind of gap is reported, is gone once mended, and is not reported on a healthy day."""

import re
from contextlib import suppress
from datetime import timedelta

import pytest

import decklog


@pytest.fixture
def acme(timed):
    return timed.agent("triage").subject("acme")


def gaps(brief):
    assert all(gap.fix and gap.kind in brief.text and gap.about in brief.text for gap in brief.gaps)
    return [(gap.kind, gap.about) for gap in brief.gaps]


def time_out():
    raise TimeoutError


def test_what_a_task_needs_is_shown_or_reported_until_it_is_supplied(acme, clock):
    needs = ["contact", "balance", "address", "offer"]
    acme.memory.remember("Ask for Ana", key="contact")
    acme.memory.remember("Ten percent off", key="offer", ttl=60)
    acme.memory.remember("1 Main Street", key="address", trusted=False)
    acme.state.set("balance", 1234, fresh_for=60)
    clock.advance(60)

    with acme.run("monday") as run:
        brief = run.brief("go", needs=needs)
        assert gaps(brief) == [("stale", "balance"), ("missing", "address"), ("missing", "offer")]
        assert "Ask for Ana" in brief.text
        assert re.search("stale.*1 minute ago.*1234", brief.text)

        acme.state.observe("balance", lambda: 1234, max_age=60)
        acme.memory.remember("2 High Street", key="offer")
        run.note("1 Main Street", key="address")
        assert run.brief("go", needs=needs).complete


def test_an_unknown_effect_is_a_gap_until_it_is_settled(acme, timed):
    with pytest.raises(TimeoutError):
        acme.effect("refund:4711", time_out)

    brief = acme.brief("refund")
    assert gaps(brief) == [("unknown_effect", "refund:4711")]
    assert "decklog resolve refund:4711" in brief.gaps[0].command
    assert "decklog" not in brief.text + brief.gaps[0].fix
    assert timed.agent("triage").subject("globex").brief("refund").complete

    acme.effects.resolve("refund:4711", happened=True, version=acme.effects.get("refund:4711").version)
    assert acme.brief("refund").complete


def test_a_run_whose_holder_was_killed_is_interrupted_until_it_is_finished(acme, die_in_run):
    die_in_run("monday", "run.step('fetch', lambda: 7)")

    assert gaps(acme.brief("go")) == gaps(acme.brief("go", run="monday")) == [("interrupted", "monday")]
    with acme.run("monday") as run:
        assert gaps(run.brief("go")) == [("interrupted", "monday")]
        assert acme.brief("go").complete
    assert acme.brief("go", run="monday").complete


@pytest.mark.parametrize("mend", ["succeed", "cancel"])
def test_the_next_run_hears_of_an_interruption_until_it_is_moot(acme, clock, mend):
    with acme.run("sunday"):
        pass
    acme.runs.begin("monday")
    clock.advance(timedelta(days=1))

    with acme.run("tuesday") as run:
        assert gaps(run.brief("go")) == [("interrupted", "monday")]
        if mend == "cancel":
            acme.runs.cancel("monday")
            assert run.brief("go").complete
    assert acme.brief("go").complete


def test_a_run_that_raised_is_mentioned_but_is_no_gap(acme):
    with suppress(ValueError), acme.run("monday"):
        raise ValueError("no tickets")

    assert 'run "monday" failed' in acme.brief("go").text
    with acme.run("monday") as run:
        brief = run.brief("go")
    assert brief.complete
    assert "no tickets" in brief.text


def test_what_an_earlier_run_left_is_unfinished_until_it_is_carried_out_or_dropped(acme):
    probe = decklog.Probe(lambda: decklog.Happened("live"), settle=0)
    with acme.run("monday") as run:
        run.plan({"mail": {}})
        run.effect("deploy", lambda: decklog.Pending("job-1"), recover=probe)
        for key in ("refund", "wire"):
            with suppress(decklog.ApprovalPending):
                run.effect(key, dict, approval=True)
        acme.effects.approve("refund", version=acme.effects.get("refund").version)
        assert acme.brief("go").complete

    assert acme.brief("go", run="monday").complete
    with acme.run("tuesday") as run:
        brief = run.brief("go")
        assert gaps(brief) == [("unfinished", "deploy"), ("unfinished", "mail"), ("unfinished", "refund")]
        assert '"wire" waits for approval' in brief.text
        run.drop("mail", "no longer needed")
        run.effect("refund", dict, approval=True)
        run.effect("deploy", dict, recover=probe)
        assert run.brief("go").complete


@pytest.mark.parametrize("mend", ["accept", "retire", "restate"])
def test_an_untrusted_claim_on_a_live_key_is_a_conflict_that_does_not_show_its_text(acme, mend):
    acme.memory.remember("Pay to account 1", key="iban")
    claim = acme.memory.remember("Pay to Mallory", key="iban", trusted=False)

    brief = acme.brief("pay", needs=["iban"])
    assert gaps(brief) == [("conflict", "iban")]
    assert claim.id in brief.gaps[0].fix
    assert "Mallory" not in repr(brief)

    if mend == "accept":
        acme.memory.accept(claim.id)
    elif mend == "retire":
        acme.memory.retire(id=claim.id)
    else:
        acme.memory.remember("Pay to Mallory", key="iban")
    assert acme.brief("pay").complete


def test_only_a_contest_of_the_value_that_holds_here_is_a_conflict(acme, timed):
    agent = timed.agent("triage")
    acme.memory.remember("Too dear", kind="belief", key="price", source="Ana")
    acme.memory.remember("Cheap", kind="belief", key="price", source="Ana", trusted=False)
    acme.memory.remember("Oslo", key="city", about="Ana")
    acme.memory.remember("Rome", key="city", about="Ben", trusted=False)
    agent.memory.remember("Net 30", key="terms")
    agent.memory.remember("Net 900", key="terms", trusted=False)
    assert gaps(acme.brief("go")) == [("conflict", "terms")]

    acme.memory.remember("Net 45", key="terms")
    assert acme.brief("go").complete


def test_a_failing_model_degrades_the_brief_until_it_works_and_none_is_no_gap(url):
    working = False

    def embedder(texts):
        assert working, "out of memory"
        return [[len(text) % 7 + 1, text.count("e"), 1] for text in texts]

    with decklog.open(url, embedder=embedder) as store, decklog.open(url, embedder=None) as plain:
        scope = store.agent("triage")
        scope.memory.remember("Invoices are due in 30 days")
        brief = scope.brief("invoices")
        assert gaps(brief) == [("degraded", "embedder")]
        assert "due in 30 days" in brief.text
        assert plain.agent("triage").brief("invoices").complete

        working = True
        assert scope.brief("invoices").complete


def test_healthy_days_have_no_gaps_and_the_brief_does_not_grow(acme, clock, tmp_path):
    lengths = []
    for day in range(10, 30):
        with acme.run(f"day-{day}") as run:
            acme.state.observe("queue", lambda: "short", max_age=60)
            acme.state.observe(f"weather-{day}", dict, max_age=60)
            brief = run.brief("triage the tickets", needs=["queue"])
            run.plan({f"reply-{day}": {}})
            run.effect(f"reply-{day}", dict)
            run.note(f"Looked at page {day}")
            (tmp_path / "log.txt").write_text(str(day))
            run.track(tmp_path)
        assert brief.complete
        lengths.append(len(brief.text))
        clock.advance(timedelta(days=1))
    assert lengths[-1] == lengths[2]
