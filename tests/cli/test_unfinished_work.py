"""`status`, `audit` and the brief agree on what is not over, and no command invents a scope in silence."""

import json
import time
from contextlib import suppress

import pytest

import decklog

DAY = 86_400
pytestmark = pytest.mark.usefixtures("on_both")


class Past:
    """A clock that stands some days before the command's own."""

    days = 0

    def __call__(self):
        return time.time() - self.days * DAY


@pytest.fixture
def past():
    return Past()


@pytest.fixture
def billing(url, past, _opened_at_once):
    with decklog.open(url, clock=past) as store:
        yield store.agent("billing")


def decline():
    raise ValueError("card declined")


def fail_effect(scope, key):
    with suppress(ValueError):
        scope.effect(key, decline, safe_errors=[ValueError])


def fail_run(scope, key):
    with suppress(ValueError), scope.run(key):
        decline()


def succeed(scope, key):
    with scope.run(key):
        pass


def findings(cli, *words):
    ended = cli("audit", "--json", *words)
    found = json.loads(ended.stdout)["findings"]
    assert ended.returncode == any(each["severity"] != "info" for each in found)
    return {(each["severity"], each["kind"], each["subject"], each["about"]) for each in found}


def test_status_shows_every_kind_of_work_that_is_not_over(cli, billing, past):
    past.days = 1
    billing.runs.create("poison")
    with suppress(ValueError), billing.runs.next(max_attempts=1):
        decline()
    billing.runs.create("queued")
    billing.runs.begin("lost")
    fail_run(billing, "failed")
    with billing.run("paused") as run:
        run.plan({"planned": {}})
        run.pause()
    with billing.run("waiting") as run:
        for key in ("asked", "allowed"):
            with suppress(decklog.ApprovalPending):
                run.effect(key, dict, approval=True)
    billing.effects.approve("allowed", version=billing.effects.get("allowed").version)
    fail_effect(billing, "declined")
    billing.effect("accepted", lambda: decklog.Pending("job"))
    with suppress(ValueError):
        billing.effect("doubtful", decline)
    succeed(billing, "over")

    lists = cli.json("status")
    items = [item for each in lists.values() if isinstance(each, list) for item in each if item["kind"] != "alert"]
    assert {item["key"]: item["state"] or item["status"] for item in items} == {
        "poison": "given_up",
        "queued": "queued",
        "lost": "interrupted",
        "failed": "failed",
        "paused": "paused",
        "waiting": "waiting",
        "planned": "planned",
        "asked": "awaiting_approval",
        "allowed": "approved",
        "declined": "failed",
        "accepted": "accepted",
        "doubtful": "unknown",
    }
    assert all(item["at"] and item["commands"] for item in items)
    cli.shell(" && ".join(item["commands"][-1] for item in items if item["key"] in ("planned", "lost")))
    assert (billing.effects.get("planned").status, billing.runs.get("lost").status) == ("dropped", "cancelled")


def test_the_trail_shows_the_error_and_step_of_each_failed_attempt(cli, billing):
    for step in ("fetch", "charge"):
        with suppress(ValueError), billing.run("monday") as run:
            run.step(step, decline)

    shown = cli("events", "--agent", "billing").stdout
    assert "in fetch: ValueError: card declined" in shown
    assert "in charge: ValueError: card declined" in shown


def test_status_counts_what_it_leaves_out(cli, billing):
    for number in range(30):
        billing.subject(f"customer {number % 2}").runs.create(f"job {number}")
        fail_effect(billing, f"pay {number}")

    shown = cli.json("status")
    assert (len(shown["queued"]), len(shown["failed_effects"]), shown["omitted"]) == (20, 20, 20)
    assert shown["omitted_from"] == {"failed": 0, "failed_effects": 10, "planned": 0, "queued": 10, "waiting": 0}
    assert "Queued runs (30)" in cli("status").stdout
    assert cli.json("status", "--limit", 30)["omitted"] == 0


def test_a_failed_effect_is_shown_everywhere_until_it_is_dropped(cli, billing):
    with billing.run("monday") as run:
        fail_effect(run, "refund")
    succeed(billing, "tuesday")

    assert [(gap.kind, gap.about) for gap in billing.brief("go").gaps] == [("unfinished", "refund")]
    assert findings(cli) == {("info", "failed_effect", None, "refund")}
    shown = cli("status").stdout
    assert "card declined" in shown

    assert cli.shell(shown.splitlines()[-1]).returncode == 0
    assert billing.brief("go").complete
    assert not findings(cli)
    assert cli("status").stdout == "Nothing waits for a person.\n"


def test_work_that_lies_too_long_fails_the_audit_even_if_it_keeps_failing(cli, billing, past):
    past.days = 30
    for key in ("queued", "revived"):
        billing.runs.create(key)
    billing.runs.cancel("revived")
    with billing.run("paused") as run:
        run.pause()
    fail_run(billing, "failed")
    fail_run(billing, "failing")
    fail_effect(billing, "refund")
    past.days = 1
    fail_run(billing, "failing")
    billing.runs.reopen("revived")
    succeed(billing, "other")

    old = {("warning", "overdue_run", None, key) for key in ("queued", "paused", "failed", "failing")}
    old.add(("warning", "failed_effect", None, "refund"))
    assert findings(cli) == old
    assert findings(cli, "--overdue-after", 3600) == {*old, ("warning", "overdue_run", None, "revived")}
    assert findings(cli, "--overdue-after", 31 * DAY) == {("info", "failed_effect", None, "refund")}


def test_an_idle_customer_is_healthy_but_a_stuck_one_or_a_silent_agent_is_not(cli, billing, past):
    past.days = 10
    for name in ("idle", "stuck", "just asked"):
        succeed(billing.subject(name), "first")
    past.days = 1
    succeed(billing.subject("busy"), "first")
    billing.subject("just asked").runs.create("second")
    assert not findings(cli, "--success-within", 2 * DAY)

    fail_run(billing.subject("stuck"), "second")
    assert findings(cli, "--success-within", 2 * DAY) == {("critical", "no_recent_success", "stuck", "runs")}

    for name in ("stuck", "just asked"):
        billing.subject(name).runs.cancel("second")
    assert findings(cli, "--success-within", 3600) == {("critical", "no_recent_success", "busy", "runs")}


def test_an_accepted_effect_with_no_probe_is_never_called_unknown(cli, billing):
    for _ in range(2):
        with suppress(decklog.NeedsReview):
            billing.effect("deploy", lambda: decklog.Pending("job"))
        shown = cli("status").stdout + cli("audit").stdout + billing.brief("go").text
        assert "accepted" in shown
        assert "unknown" not in shown
        assert "may or may not" not in shown


@pytest.mark.parametrize("line", ["resolve pay --happened --version 0", "correct Stop --all-subjects"])
def test_a_decision_does_not_invent_the_default_agent(cli, billing, store, line):
    billing.subject("acme").state.set("seen", True)

    refused = cli(*line.split())
    assert (refused.returncode, "'billing'" in refused.stderr) == (1, True)
    assert len(store.scopes()) == 1


def test_a_command_says_so_when_it_creates_a_scope_and_only_then(cli, billing):
    billing.subject("acme").state.set("seen", True)
    resolve = ("resolve", "pay", "--happened", "--version", 0, "--agent", "billing", "--subject")

    assert cli(*resolve, "acme").stderr == ""
    assert "Created the new scope billing/acne" in cli(*resolve, "acne").stderr
    assert "Created the new scope sales" in cli("remember", "Net 30", "--agent", "sales").stderr
    assert "Created" not in cli("runs", "--agent", "nobody").stderr
