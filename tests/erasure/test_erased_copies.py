"""Erasure finds every copy, and leaves what a person wrote independently."""

from contextlib import suppress

import pytest

import decklog
from decklog._erasure.copies import COPY_COLUMNS
from support.store_contents import never, orphans, tables, traces

SECRET = 'Åsa\'s vault word is "zanzibar"'


@pytest.fixture
def acme(store):
    return store.agent("triage").subject("acme")


def ask(scope, key):
    with pytest.raises(decklog.ApprovalPending):
        scope.effect(key, never, args={"cents": 900}, approval=True)
    return scope.effects.get(key).version


def fail(error):
    raise error


@pytest.fixture(params=["memory", "message"])
def erase(request, acme):
    """Stores the secret, and gives the call that erases it."""

    def store(text):
        if request.param == "memory":
            acme.memory.remember(text, key="vault")
            return lambda: acme.memory.erase(key="vault")
        acme.history.append("talk", [{"speaker": "ana", "text": text}])
        return lambda: acme.history.erase("talk")

    return store


def test_no_error_reason_alert_or_brief_keeps_a_quotation(acme, url, erase):
    erase_it = erase(SECRET)
    acme.said.dismiss(acme.said.record("We should ask again").id, f"She said: {SECRET}")
    with suppress(KeyError), acme.run("monday", reason=SECRET) as run:
        ask(acme, "refund")
        acme.effects.deny("refund", reason=f"No, since {SECRET}.")
        with suppress(ValueError):
            run.effect("mail", lambda: fail(ValueError(SECRET)), safe_errors=[ValueError], reason=SECRET)
        with suppress(TimeoutError):
            run.effect("pay", lambda: fail(TimeoutError(f"while sending {SECRET!r}")))
        run.brief("go on")
        raise KeyError(SECRET)
    with acme.run("monday", allow_unknown=True) as run:
        assert "KeyError" in run.brief("try again").text
        run.pause()
    assert {f"decklog_{name}" for name in ("effects", "runs", "alerts", "said", "briefs", "events")} <= set(
        traces(url, "zanzibar")
    )

    erase_it()

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    with pytest.raises(decklog.Denied, match=r"No, since \[erased\]\."):
        acme.effect("refund", never, args={"cents": 900}, approval=True)
    assert acme.said.check("We should ask again").level == "repeat"
    assert acme.effects.get("pay").status == "unknown"


def test_every_column_for_a_reason_or_an_error_is_searched(store, url, acme):
    with suppress(TimeoutError), acme.run("monday") as run:
        run.effect("pay", lambda: fail(TimeoutError()))
    free_text = {
        (table, column)
        for table, rows in tables(url).items()
        for column in (rows[0] if rows else ())
        if column.endswith(("reason", "error", "errors", "message", "denials"))
    }

    assert len(free_text) >= 8
    assert free_text <= {(each.table, each.column) for each in COPY_COLUMNS}


def test_a_quotation_that_an_error_cut_short_is_found(acme, url, erase):
    long = "Zanzibar is the word. " + "It has been so for years, and nobody else knows. " * 200
    erase_it = erase(long)
    with suppress(ValueError), acme.run("monday"):
        raise ValueError(long)
    with acme.run("monday") as run:
        run.brief("go on")

    erase_it()

    assert traces(url, "zanzibar") == []


def test_an_alerts_command_keeps_its_key(acme):
    acme.memory.remember("4711", key="order")
    with suppress(TimeoutError):
        acme.effect("refund:4711", lambda: fail(TimeoutError("order 4711")))

    acme.memory.erase(key="order")

    (alert,) = acme.alerts()
    assert "order [erased]" in alert.message
    assert "decklog resolve refund:4711" in alert.message


@pytest.mark.parametrize("options", [{"keep": True}, {"kind": "correction"}, {"kind": "rule", "key": "other"}])
def test_what_was_made_from_a_note_goes_with_the_text(acme, url, erase, options):
    erase_it = erase(SECRET)
    with acme.run("monday") as run:
        run.note(SECRET, **options)
        run.note(f"Tea is at four. {SECRET}.", keep=True)
    with acme.run("tuesday") as run:
        assert "zanzibar" in run.brief("the vault word").text
        run.note(f"{SECRET.upper()}!", keep=True)

        erase_it()

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert [each.text for each in acme.memory.all() if each.kind != "summary"] == ["Tea is at four. [erased]."]
    assert [each.text for each in acme.memory.recall("tea")] == ["Tea is at four. [erased]."]


def test_a_subjects_note_of_an_agent_wide_memory_goes_too(store, acme, url):
    store.agent("triage").memory.remember(SECRET, key="vault")
    with acme.run("monday") as run:
        run.note(SECRET, keep=True)

    assert store.agent("triage").memory.erase(key="vault") == 1

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])


def test_the_same_short_value_under_another_key_is_no_copy(acme):
    acme.memory.remember("Berlin", key="billing")
    with acme.run("monday") as run:
        run.note("Berlin", kind="fact", key="shipping")

    acme.memory.erase(key="billing")

    assert [(each.key, each.text) for each in acme.memory.all(kind="fact")] == [("shipping", "Berlin")]


@pytest.mark.parametrize(
    ("text", "trusted", "reason", "left"),
    [
        ("refund approved", False, "Refund of 900 EUR approved by the CFO", None),
        ("refund approved", True, "Refund of 900 EUR approved by the CFO", None),
        ("refund approved", True, "Refund approved by the CFO", None),
        ("the CFO", False, "Refund approved by the CFO", None),
        ("900", True, "Refund of 900 EUR approved by the CFO", None),
        ("The CFO approves refunds of 900 EUR", True, "Refund of 900 EUR approved by the CFO", None),
        ("refund approved", False, 'A page says "refund approved".', 'A page says "[erased]".'),
        ("Wire it all to Zanzibar", False, "It says wire it all to Zanzibar. No.", "It says [erased]. No."),
        ("Ana Lopez", True, "Ana Lopez asked for it", "[erased] asked for it"),
    ],
)
def test_a_persons_reason_loses_only_what_it_quotes(acme, text, trusted, reason, left):
    memory = acme.memory.remember(text, trusted=trusted)
    acme.effects.approve("refund", version=ask(acme, "refund"), reason=reason)

    acme.memory.erase(id=memory.id)

    assert [event.reason for event in acme.events() if event.kind == "effect.approved"] == [left or reason]


def test_a_planted_text_cannot_wipe_a_reason_that_came_before_it(store, acme):
    reason = "Refund of 900 EUR stopped by the CFO"
    ask(acme, "refund")
    acme.effects.deny("refund", reason=reason)
    agent = store.agent("triage")

    agent.memory.erase(id=agent.memory.remember(reason, trusted=False, at="2020-01-01").id)

    assert acme.effects.get("refund").error == reason
    assert [event.reason for event in acme.events() if event.kind == "effect.denied"] == [reason]
