"""The audit: each finding, its severity, and the exit code for monitoring."""

import json
import shlex
from contextlib import suppress
from datetime import timedelta

import pytest

import decklog
from decklog._audit import auditor
from decklog._search import analyser
from support.stores import raw_connection


@pytest.fixture
def acme(timed):
    return timed.agent("triage").subject("acme")


def audit(store, **options):
    found = auditor.audit(store._core, [scope._address for scope in store.scopes()], **options)
    assert all(finding.message and finding.fix for finding in found)
    return [(finding.severity, finding.kind, finding.about) for finding in found]


def time_out():
    raise TimeoutError


def test_a_healthy_store_has_no_findings(timed, acme):
    acme.memory.remember("Net 30", key="terms")
    with acme.run("monday") as run, acme.claim("inbox"):
        run.brief("go", needs=["balance"])
        acme.state.set("balance", 1, fresh_for=60)
        run.brief("go", needs=["balance"])
        run.plan({"mail": {}})
        assert audit(timed) == []
        run.effect("mail", dict)

    assert audit(timed, success_within=60) == []


def test_a_killed_worker_leaves_an_unknown_effect_and_an_abandoned_run_and_claim(timed, acme, die_in_run):
    die_in_run("monday", "held = scope.claim('inbox'); held.__enter__(); run.effect('pay', lambda: input('in\\n'))")

    assert audit(timed) == [
        ("critical", "unknown_effect", "pay"),
        ("warning", "abandoned_run", "monday"),
        ("warning", "abandoned_claim", "inbox"),
    ]
    acme.effects.resolve("pay", happened=True, version=acme.effects.get("pay").version)
    acme.claims.release("inbox")
    acme.runs.cancel("monday")
    assert audit(timed) == []


def test_an_abandoned_run_needs_nobody_once_a_later_one_has_succeeded(timed, acme, clock):
    acme.runs.begin("monday")
    clock.advance(timedelta(days=1))
    with acme.run("tuesday"):
        pass

    assert audit(timed) == [("info", "abandoned_run", "monday")]


def test_approvals_and_plans_that_are_left_lying(timed, acme, clock):
    with acme.run("monday") as run, suppress(decklog.ApprovalPending):
        run.plan({"mail": {}})
        run.effect("wire", dict, approval=True)
    assert audit(timed) == [("warning", "approval_waiting", "wire"), ("info", "unfinished_effect", "mail")]

    acme.effects.approve("wire", version=acme.effects.get("wire").version)
    assert {severity for severity, _, _ in audit(timed)} == {"info"}
    clock.advance(timedelta(days=2))
    assert audit(timed) == [("warning", "unfinished_effect", "mail"), ("warning", "approval_unused", "wire")]


def test_a_loop_is_found_with_a_whole_command(timed, acme):
    with suppress(decklog.Looping), acme.run("Mr. Smith") as run:
        for _ in range(4):
            run.query("inbox", list)

    (finding,) = auditor.audit(timed._core, [acme._address])
    assert (finding.kind, finding.needs_person) == ("loop", True)
    assert "decklog cancel 'Mr. Smith'" in finding.fix


def test_an_approved_effect_that_is_called_with_other_arguments_is_found_until_it_is_denied(timed, acme):
    def wire(amount):
        acme.effect("wire", lambda amount: pytest.fail("It was sent."), args={"amount": amount}, approval=True)

    with pytest.raises(decklog.ApprovalPending):
        wire(10)
    acme.effects.approve("wire", version=acme.effects.get("wire").version)
    with pytest.raises(decklog.ArgumentsChanged):
        wire(99)

    (finding,) = [each for each in auditor.audit(timed._core, [acme._address]) if each.needs_person]
    assert (finding.severity, finding.kind, finding.about) == ("warning", "arguments_changed", "wire")
    assert "other arguments" in finding.message
    assert "decklog deny wire" in finding.fix
    acme.effects.deny("wire")
    assert audit(timed) == []


def test_decay_of_knowledge(timed, acme, clock):
    acme.memory.remember("Net 30", key="terms")
    acme.memory.remember("Net 900", key="terms", trusted=False)
    acme.state.set("balance", 1, fresh_for=60)
    clock.advance(60)
    with acme.run("monday") as run:
        run.brief("go", needs=["balance"])

    assert audit(timed) == [
        ("warning", "conflict", "terms"),
        ("info", "ran_with_gaps", "monday"),
        ("info", "stale_reading", "balance"),
        ("info", "review_due", "memory"),
    ]


def test_a_flood_of_notices_is_counted(timed, acme, clock):
    for number in range(25):
        acme.state.set(str(number), 1, fresh_for=1)
    clock.advance(1)

    found = auditor.audit(timed._core, [acme._address])
    assert len(found) == 20
    assert "5 more" in found[-1].message


def test_silence_is_found_only_past_the_time_given(timed, acme, clock):
    silent = [("critical", "no_recent_success", "runs")]
    assert audit(timed, success_within=60) == silent
    timed.agent("triage").memory.remember("Sign as Sam", kind="rule")
    with acme.run("monday"):
        pass
    clock.advance(61)

    assert audit(timed) == audit(timed, success_within=timedelta(hours=1)) == []
    assert audit(timed, success_within=60) == silent


def test_subjects_that_look_miskeyed(timed):
    for name in ("Acme", "acme ", "acme2", "a-b", "a_b", "None"):
        timed.agent("triage").subject(name).state.set("seen", True)
    timed.agent("sales").subject("ACME2").state.set("seen", True)

    found = {about: severity for severity, _, about in audit(timed)}
    assert found == {"Acme": "warning", "acme ": "warning", "None": "warning", "a-b": "info", "a_b": "info"}


@pytest.mark.parametrize("cause", ["embedder", "release"])
def test_an_index_is_out_of_date_until_it_is_rebuilt(url, cause, monkeypatch):
    def of_size(size):
        return lambda texts: [[(len(text) * place) % 5 - 2 for place in range(size)] for text in texts]

    with decklog.open(url, embedder=of_size(8)) as store:
        store.agent("triage").memory.remember("Net 30")
        assert audit(store) == []
    if cause == "release":
        monkeypatch.setattr(analyser, "version", lambda: "later")
    with decklog.open(url, embedder=of_size(9 if cause == "embedder" else 8)) as store:
        assert audit(store) == [("warning", "index_outdated", "memory index")]
        store.reindex()
        assert audit(store) == []


def test_a_damaged_index_is_found_until_it_is_rebuilt(store, url):
    agent = store.agent("triage")
    agent.memory.remember("Invoices are due in 30 days")
    assert audit(store) == []
    with raw_connection(url) as connection:
        connection.execute("UPDATE decklog_entries SET terms = substr(terms, 1, 7)")

    (finding,) = auditor.audit(store._core, [agent._address])
    assert (finding.severity, finding.kind, finding.about) == ("warning", "index_outdated", "memory index")
    assert "damaged" in finding.message
    assert "decklog reindex" in finding.fix
    store.reindex()
    assert audit(store) == []


def test_the_command_exits_with_1_until_its_own_fix_has_been_run(store, url, children):
    def command(*words):
        return children.start("decklog", "audit", "--store", url, *words).wait()

    store.agent("sales").state.set("seen", True)
    with suppress(TimeoutError):
        store.agent("triage").subject("acme").effect("pay\x1b[2J", time_out)

    shown, listed = command(), command("--json")
    assert (shown.returncode, listed.returncode) == (1, 1)
    assert "unknown_effect  triage/acme" in shown.stdout
    assert "\x1b" not in shown.stdout
    assert (command("--agent", "sales").returncode, command("--agent", "typo").returncode) == (0, 1)

    (finding,) = json.loads(listed.stdout)["findings"]
    children.start(*shlex.split(finding["fix"].partition(": ")[2])).output()
    mended = command("--json")
    assert (mended.returncode, json.loads(mended.stdout)) == (0, {"healthy": True, "findings": []})
