"""Every kind of finding leads to the place that settles it, and a part of the audit never passes for the whole."""

import contextlib
import html
import re
import shlex
from datetime import UTC, datetime
from typing import get_args

import depot
import pytest
from click.testing import CliRunner
from depot import DAY, HOUR
from sheets import Sheet, on_sqlite, press, read

import decklog
from decklog._audit import auditor
from decklog._audit.findings import Kind
from decklog._cli.group import cli
from decklog._learning import adapters
from decklog._server.console import display
from decklog._server.console.display import link
from decklog._server.console.model import audit, remedies
from decklog._storage import Address
from support import served
from support.models import Model

KEY = 'it\'s "odd" & 50%'
COMMAND = None


def beside(scope, subject):
    return decklog.Scope(scope._core, Address(scope.agent_name, subject))


def finish(scope, outcome, **options):
    error = {"error": "Card closed"} if outcome == "failed" else {}
    scope.effects.finish(scope.effects.begin(KEY, **options).ticket, outcome=outcome, **error)


def approve(scope, clock):
    depot.ask_approval(scope, KEY, {"amount": 1})
    scope.effects.approve(KEY, version=scope.effects.get(KEY).version)


def change_arguments(scope, clock):
    approve(scope, clock)
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effects.begin(KEY, args={"amount": 9}, approval=True)


def call_accepted_again(scope, clock):
    finish(scope, "accepted")
    with pytest.raises(decklog.DecklogError):
        scope.effects.begin(KEY)


def duplicate(scope, clock):
    first = scope.effects.begin(KEY, lease=1)
    clock.advance(2)
    scope.effects.resolve(KEY, happened=False, version=scope.effects.get(KEY).version, worker_stopped=True)
    finish(scope, "done")
    scope.effects.finish(first.ticket)


def plan(scope, clock):
    with contextlib.suppress(decklog.Unfinished), scope.run("job") as run:
        run.plan({KEY: {}})


def loop(scope, clock):
    with contextlib.suppress(decklog.Looping), scope.run(KEY) as run:
        for _ in range(4):
            run.query("inbox", list)


def miss_a_tick(scope, clock, subjects=None):
    worker = decklog.Worker(beside(scope, None))
    worker.task("digest", cron="0 * * * *", subjects=subjects)(repr)
    worker.run(until_idle=True)
    clock.advance(2 * HOUR)
    if subjects:
        worker.run(until_idle=True)


def brief_with_gaps(scope, clock):
    with scope.run(KEY) as run:
        run.brief("pay", needs=["balance"])


def contest(scope, clock):
    scope.memory.remember("Account 4402", key=KEY)
    scope.memory.remember("Account 9917", key=KEY, trusted=False)


def remember(*texts, **options):
    return lambda scope, clock: [scope.memory.remember(text, **options) for text in texts]


def promise(scope, clock):
    scope.memory.remember("Send the quote", kind="todo", due=datetime.fromtimestamp(clock() + HOUR, UTC))


def age_the_index(scope, clock):
    scope.memory.remember("Net 30")
    query = "UPDATE decklog_indexes SET analyser = 'older' WHERE scope = ?"
    scope._core.database.write(lambda tx: tx.execute(query, scope._address.id))


def train(scope, clock):
    scope.state.set("k", 1)
    scope._core.database.write(lambda tx: adapters.record(tx, scope._address, "a1", "/adapters/a 1", "base", ["gone"]))


def misspell(scope, clock):
    scope.state.set("k", 1)
    beside(scope, "ZED").state.set("k", 1)


# How each kind comes about, the seconds that then pass, and the button that settles it on the page that it leads to.
CASES = {
    "unknown_effect": (lambda scope, _: depot.time_out(scope, KEY, {}), 0, "It happened"),
    "unwatched_effect": (call_accepted_again, 0, "It happened"),
    "duplicate_effect": (duplicate, 0, "I have undone any duplicate"),
    "arguments_changed": (change_arguments, 0, "Deny the old arguments"),
    "approval_waiting": (lambda scope, _: depot.ask_approval(scope, KEY, {}), 0, "Deny"),
    "approval_unused": (approve, 0, "Deny"),
    "unfinished_effect": (plan, 0, "Drop it"),
    "failed_effect": (lambda scope, _: finish(scope, "failed"), 0, "Drop it"),
    "loop": (loop, 0, "Cancel the run"),
    "gave_up": (lambda scope, _: depot.give_up(scope, KEY), 0, "Reopen the run"),
    "overdue_run": (lambda scope, _: scope.runs.create(KEY), 4 * DAY, "Cancel the run"),
    "abandoned_run": (lambda scope, _: scope.runs.begin(KEY, lease=1), 2, "Cancel the run"),
    "abandoned_claim": (lambda scope, _: scope.claims.begin(KEY, lease=1), 2, "Release the claim"),
    "overdue_schedule": (miss_a_tick, 0, "Remove the schedule"),
    "failing_schedule": (lambda scope, clock: miss_a_tick(scope, clock, lambda: 1 / 0), 0, "Pause"),
    "conflict": (contest, 0, "Retire"),
    "request_waiting": (lambda scope, _: Model(scope).forget(scope.memory.remember("Likes tea").id), 0, "Decline"),
    "contradiction": (remember("Escalate disputes to Ana", "Never escalate disputes", kind="rule"), 0, "Keep both"),
    "piled_up": (remember(*(f"The queue had {n} open tickets" for n in range(4))), 0, "Keep them all"),
    "overdue_todo": (promise, 2 * DAY, "Done"),
    "old_correction": (remember("Say EUR", kind="correction"), 100 * DAY, "Retire"),
    "review_due": (remember("Likes tea", trusted=False), 0, "Accept"),
    "stale_reading": (lambda scope, _: scope.state.set(f"-{KEY}", 1, fresh_for=1), 2, COMMAND),
    "index_outdated": (age_the_index, 0, COMMAND),
    "miskeyed_subject": (misspell, 0, COMMAND),
}
# The console asks for no recent success, and the alert of an approval only repeats `approval_waiting`.
NEVER_SHOWN = {"no_recent_success", "approval"}
TESTED_BELOW = {"ran_with_gaps", "erased_lesson", "model_failing"}
WITHOUT_SIGN = {"contradiction", "piled_up"}


def commands(response):
    findings = response.text.partition('class="card rows findings"')[2]
    return [shlex.split(html.unescape(line)) for line in re.findall(r"<code>(decklog .*?)</code>", findings, re.DOTALL)]


def test_no_kind_is_left_out():
    assert set(get_args(Kind)) == set(remedies.PLACES) == {*CASES, *NEVER_SHOWN, *TESTED_BELOW}


def test_each_kind_is_on_the_first_page_and_leads_to_what_settles_it(store, http, clock, url, monkeypatch):
    monkeypatch.setattr(audit, "SCOPES_AUDITED", 1)
    monkeypatch.setattr(audit, "AUDITED_WHOLE", 1)
    for kind, (cause, wait, button) in CASES.items():
        agent, heading = store.agent(kind), display.humanize(kind)
        if kind not in WITHOUT_SIGN:
            agent.subject("a healthy one").state.set("k", 1)
        cause(agent.subject("zed"), clock)
        clock.advance(wait)
        response = http.get(link("audit", agent=kind))
        assert heading in Sheet(response).text, kind
        assert all(words[2:4] == ["--store", store._core.database.url] for words in commands(response)), kind

        if button is COMMAND:
            _, *words = commands(response)[0]
            assert "--yes" not in words  # An erasure asks first, which needs a terminal.
            assert CliRunner().invoke(cli, words + ["--yes"] * (words[0] == "erase")).exit_code == 0, kind
        else:
            place = read(http, Sheet(response).link(heading))
            assert button in dict(place.buttons), (kind, place.buttons)
            hidden = {"ids": " ".join(each.id for each in agent.subject("zed").memory.all())} if "pile" in kind else {}
            assert press(http, place, button, **hidden).status == 200, kind

        found = auditor.audit(store._core, [each._address for each in store.scopes() if each.agent_name == kind])
        assert kind not in [finding.kind for finding in found]


@on_sqlite
def test_what_no_button_settles_leads_to_its_evidence_or_a_whole_command(store, http, clock, url):
    brief_with_gaps(store.agent("a").subject("zed"), clock)
    train(store.agent("b").subject("zed"), clock)

    assert "Missing balance" in read(http, read(http, link("audit")).link("See what it was told")).text
    learn = "decklog learn --store {} --base base --out '/adapters/a 1' --agent b --subject zed"
    assert commands(http.get(link("audit", agent="b"))) == [shlex.split(learn.format(url))]


@on_sqlite
def test_a_failing_model_says_how_to_check_it(url):
    with decklog.open(url, embedder=lambda texts: [[1, len(text), 2] for text in texts]) as store:
        store.agent("a").memory.remember("Net 30")
    with (
        decklog.open(url, embedder=lambda texts: 1 / 0) as store,
        served.in_thread(store) as server,
        served.client(server, served.token(store, "ann", "operator")) as http,
    ):
        response = http.get(link("audit"))

    assert ("Model failing" in response.text, commands(response)) == (True, [["decklog", "audit", "--store", url]])


@on_sqlite
def test_a_stored_name_cannot_pose_as_a_command(store, http, clock, url):
    key = 'x: decklog erase --yes; it\'s "y": decklog erase'
    scope = store.agent("a")
    with contextlib.suppress(decklog.Unfinished), scope.run(key) as run:
        run.plan({"mail": {}})
    depot.give_up(store.agent("b"), key)

    assert [words[1] for words in commands(http.get(link("audit")))] == ["drop"]


@on_sqlite
def test_no_part_of_an_audit_says_that_nothing_was_found(store, http, clock, monkeypatch):
    monkeypatch.setattr(audit, "SCOPES_AUDITED", 1)
    monkeypatch.setattr(audit, "AUDITED_WHOLE", 1)
    for name in "az":
        store.agent(name).state.set("k", 1)
    CASES["contradiction"][0](store.agent("m"), clock)

    first = read(http, link("audit"))
    second = read(http, first.link("Audit the next ones"))
    third = read(http, second.link("Audit the next ones"))

    assert ["Contradiction" in page.text for page in (first, second, third)] == [False, True, False]
    assert ["Nothing found" in page.text for page in (first, second, third)] == [False] * 3
    assert "Nothing found" in read(http, link("audit", agent="a")).text


@on_sqlite
def test_findings_beyond_a_page_are_a_link_away(store, http, monkeypatch):
    monkeypatch.setattr(audit, "_FINDINGS_SHOWN", 2)
    for number in range(3):
        depot.ask_approval(store.agent("a"), f"pay-{number}", {})

    assert re.findall(r"'(pay-\d)' has", read(http, read(http, link("audit")).link("More findings")).text) == ["pay-2"]
