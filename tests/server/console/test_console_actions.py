"""The four rules of the console's actions, over plain HTTP."""

import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor

import depot
import pytest
from click.testing import CliRunner
from fastapi.routing import iter_route_contexts
from sheets import Sheet, click, on_postgres, on_sqlite, press, read

import decklog
from decklog._cli.group import cli
from decklog._erasure import pruning
from decklog._server import app
from decklog._server.console.actions.declaration import ACTIONS
from decklog._server.console.display import link
from decklog._service.access_tokens import SESSION_SECONDS
from decklog._storage.database import acting_as
from support import served

ACME = {"agent": "support", "subject": "acme"}
REFUND = {"order": 4711, "amount": 89.9}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


def effect_page(http, key="refund"):
    return read(http, link("effect", **ACME, key=key))


def run_page(http, key="job"):
    return read(http, link("run", **ACME, key=key))


def status(scope, key="refund"):
    return scope.effects.get(key).status


def kinds(scope):
    return [event.kind for event in scope.events()]


def stored_forms(store):
    return str(store._core.database.read(lambda tx: tx.all("SELECT typed, notice FROM decklog_submissions")))


@on_sqlite
def test_every_post_route_but_signing_in_and_out_is_an_action(store):
    posts = {
        route.path: route.endpoint.__module__
        for route in iter_route_contexts(app.create(store).routes)
        if route.path.startswith("/console") and route.methods - {"GET", "HEAD"}
    }

    assert set(posts) == {link(path) for path in [*ACTIONS, "sign-in", "sign-out"]}
    assert {posts[link(path)] for path in ACTIONS} == {"decklog._server.console.forms"}


def test_clicks_at_the_same_instant_on_two_servers_act_once_and_all_say_so(store, url, clock, acme, server, connect):
    depot.ask_approval(acme, "refund", REFUND)
    http = connect(served.token(store, "bo", "operator"))
    yes = click(http, read(http, link()), "Approve").button("Yes, approve")
    with decklog.open(url, clock=clock) as other, served.in_thread(other) as second, ThreadPoolExecutor(6) as threads:
        pages = list(threads.map(lambda each: Sheet(http.post(each + yes)), [server, second] * 3))

    assert kinds(acme).count("effect.approved") == 1
    assert {(page.status, "Approved refund, with order 4711, amount 89.9" in page.text) for page in pages} == {
        (200, True)
    }


def test_a_change_between_the_first_look_and_the_transaction_stops_the_action(acme, http, monkeypatch):
    acme.runs.begin("job")
    page, perform = run_page(http), ACTIONS["run/release"].perform

    def take_over():
        acme.runs.release("job")
        with acting_as("worker-2"):
            acme.runs.begin("job")

    def after_a_takeover(form, thing):
        other = threading.Thread(target=take_over)
        other.start()
        other.join()
        perform(form, thing)

    monkeypatch.setattr(ACTIONS["run/release"], "perform", after_a_takeover)
    answer = press(http, page, "Oust its worker")

    assert (answer.status, "Run started by worker-2" in answer.text) == (409, True)
    assert acme.runs.get("job").holder == "worker-2"


@on_sqlite
@pytest.mark.parametrize("label", ["Reopen the run", "Cancel the run"])
def test_an_old_page_leaves_a_run_that_has_since_succeeded_alone(label, acme, http):
    depot.give_up(acme, "job")
    pages = [run_page(http), read(http, link())]
    acme.runs.reopen("job")
    acme.runs.finish(acme.runs.begin("job").ticket, result="paid")

    for page in pages:
        answer = press(http, page, label, reason="Looks stuck")
        assert (answer.status, "Run succeeded" in answer.text, "Looks stuck" in answer.text) == (409, True, True)
    assert acme.runs.get("job").result == "paid"
    assert re.search('will be wiped.*"paid"', click(http, run_page(http), "Reopen the run").text)


@on_sqlite
@pytest.mark.parametrize(
    ("silence", "then", "is_ousted"),
    [(5, "renews", True), (5, "falls quiet", True), (5, "works", False), (50, "renews", False)],
)
def test_a_worker_is_ousted_unless_it_has_worked_or_broken_a_silence(silence, then, is_ousted, acme, http, clock):
    run = acme.runs.begin("job", lease=60)
    clock.advance(silence)
    question = click(http, run_page(http), "Oust its worker")
    assert f"last heard from {silence} s ago" in question.text

    {
        "renews": lambda: acme.runs.resume(run.ticket),
        "falls quiet": lambda: clock.advance(40),
        "works": lambda: run.step("fetch", lambda: 1),
    }[then]()

    assert ("Another worker can take the run" in click(http, question, "Yes, oust its worker").text) == is_ousted
    assert (acme.runs.get("job").holder is None) == is_ousted


@on_sqlite
def test_a_runaway_run_is_cancelled_however_busy_its_worker_is(acme, http):
    run = acme.runs.begin("job")
    question = click(http, run_page(http), "Cancel the run")
    acme.effects.begin("refund", run=run.ticket)

    assert "refund may have happened" in click(http, question, "Yes, cancel the run").text
    assert acme.runs.get("job").status == "cancelled"


@on_sqlite
def test_an_effect_whose_worker_has_come_back_is_not_settled_from_an_old_page(acme, http, clock):
    sent = acme.effects.begin("refund", lease=60)
    clock.advance(61)
    inbox = read(http, link())
    acme.effects.renew(sent.ticket)

    assert (press(http, inbox, "It did not happen", worker_stopped="on").status, status(acme)) == (409, "started")


@on_sqlite
def test_a_worker_that_waits_pays_once_after_its_approval_is_withdrawn_and_given_again(store, acme, http):
    paid, worker = [], decklog.Worker(store.agent("support"))

    @worker.task("job")
    def job(run):
        run.effect("refund", lambda **args: paid.append(args), args=REFUND, approval=True)

    acme.runs.create("job")
    worker.run(until_idle=True)
    press(http, press(http, read(http, link()), "Approve"), "Undo")
    worker.run(until_idle=True)
    assert (paid, acme.runs.get("job").status) == ([], "waiting")

    press(http, read(http, link()), "Approve")
    worker.run(until_idle=True)
    assert (paid, acme.runs.get("job").status) == ([REFUND], "success")


@on_sqlite
def test_notices_about_a_run_name_the_unknown_effect_that_blocks_it(acme, http):
    acme.effects.begin("refund", args=REFUND, run=acme.runs.begin("job").ticket)
    assert "refund (started): order 4711, amount 89.9" in click(http, run_page(http), "Oust its worker").text

    for label in ("Oust its worker", "Reopen the run", "Cancel the run"):
        page = press(http, run_page(http), label)
        assert "Another worker" not in page.text
        assert page.link("Settle refund") == link("effect", **ACME, key="refund")
    assert "Reopen this run?" in click(http, page, "Undo").text


@on_sqlite
@pytest.mark.parametrize(
    ("typed", "result"),
    [
        *[({"receipt": text}, text) for text in ("R-1002", "2026.1200", "null", '{"a": 1}', "领收书 ٣")],
        ({"receipt": '{"a": 1}', "as_json": "on"}, {"a": 1}),
        ({"result": "12"}, 12),
    ],
)
def test_a_receipt_reaches_the_worker_as_it_was_typed(typed, result, acme, http):
    depot.time_out(acme, "refund", REFUND)

    press(http, read(http, link()), "It happened", **typed)

    assert acme.effects.begin("refund", args=REFUND).result == result


@on_sqlite
def test_a_receipt_is_added_later_and_survives_a_refusal(acme, http):
    depot.time_out(acme, "refund", REFUND)
    page = read(http, press(http, read(http, link()), "It happened").link("Add a receipt"))

    refused = press(http, page, "Save the receipt", receipt=' "R-1002 ', as_json="on")
    assert (refused.status, refused.fields["receipt"]) == (400, ' "R-1002 ')
    press(http, refused, "It happened", receipt="R-1002")
    press(http, effect_page(http), "Save the receipt", reason="Checked again")

    assert acme.effects.get("refund").result == "R-1002"


def test_it_did_not_happen_asks_with_the_amount_and_is_taken_back_until_an_attempt_starts(acme, http, clock):
    acme.limits.set("eur", 100, per=3600)
    depot.time_out(acme, "refund", REFUND, spends={"eur": 90})
    since = acme.effects.get("refund").since
    clock.advance(60)
    question = click(http, read(http, link()), "It did not happen")
    assert "amount 89.9 (spending 90 of eur)" in question.text
    assert status(acme) == "unknown"

    press(http, click(http, question, "Yes, it did not happen"), "Undo")
    assert (status(acme), acme.effects.get("refund").since) == ("unknown", since)
    assert [alert.kind for alert in acme.alerts()] == ["unknown_effect"]
    with pytest.raises(decklog.NeedsReview):
        acme.effects.begin("refund", args=REFUND)
    with pytest.raises(decklog.OverLimit):
        acme.effects.begin("another", spends={"eur": 90})

    notice = press(http, read(http, link()), "It did not happen")
    assert "Take it back" in dict(effect_page(http).buttons)
    acme.effects.finish(acme.effects.begin("refund", args=REFUND).ticket, outcome="failed")
    assert (press(http, notice, "Undo").status, status(acme)) == (409, "failed")
    assert "Take it back" not in dict(effect_page(http).buttons)


@on_sqlite
def test_taking_back_a_word_keeps_the_doubt_about_a_worker_that_may_still_act(acme, http, clock):
    sent = acme.effects.begin("refund", lease=1)
    clock.advance(2)
    press(http, press(http, read(http, link()), "It happened", receipt="R-1"), "Undo")
    assert (status(acme), acme.effects.get("refund").result) == ("unknown", None)
    press(http, press(http, read(http, link()), "It did not happen", worker_stopped="on"), "Undo")

    refused = press(http, read(http, link()), "It did not happen")
    assert (refused.status, status(acme)) == (409, "unknown")
    command = shlex.split(re.search(r"decklog (resolve .* --subject acme)", refused.text)[1])
    assert (CliRunner().invoke(cli, command).exit_code, status(acme)) == (0, "failed")
    assert acme.effects.finish(sent.ticket, result="R-2").status == "done"


def test_an_approval_shows_its_expiry_through_a_failed_attempt_and_can_be_withdrawn(acme, http):
    depot.ask_approval(acme, "refund", REFUND)
    press(http, read(http, link()), "Approve", ttl="86400")
    acme.effects.finish(acme.effects.begin("refund", args=REFUND, approval=True).ticket, outcome="failed")
    assert re.search("In force until .* UTC ?: it expires in 24 h", effect_page(http).text)
    inbox = read(http, link())
    assert re.search("Approvals in force.*refund Its last attempt failed.*expires in 24 h", inbox.text)

    assert "1 thing waits" in press(http, inbox, "Withdraw the approval").text

    with pytest.raises(decklog.ApprovalPending):
        acme.effects.begin("refund", args=REFUND, approval=True)


@on_sqlite
def test_the_approval_of_an_unknown_effect_can_be_withdrawn_before_it_is_tried_again(acme, http):
    depot.ask_approval(acme, "refund", REFUND)
    press(http, read(http, link()), "Approve")
    depot.time_out(acme, "refund", REFUND, approval=True)

    press(http, press(http, effect_page(http), "Withdraw the approval"), "It did not happen")

    with pytest.raises(decklog.ApprovalPending):
        acme.effects.begin("refund", args=REFUND)


@on_sqlite
def test_an_approval_or_a_denial_is_undone_unless_the_run_has_gone_on(acme, http, clock):
    run = acme.runs.begin("job")
    depot.ask_approval(acme, "refund", REFUND, run=run.ticket)
    acme.runs.finish(run.ticket)
    for label in ("Approve", "Deny"):
        inbox = read(http, link())
        press(http, press(http, inbox, label), "Undo")
        assert "This has since been undone" in press(http, inbox, label).text  # The old page is sent again.
        with pytest.raises(decklog.ApprovalPending):
            acme.effects.begin("refund", args=REFUND, approval=True)

    notice = press(http, read(http, link()), "Deny")
    clock.advance(1)
    acme.runs.begin("job")
    assert ("may have acted on it" in press(http, notice, "Undo").text, status(acme)) == (True, "denied")


@on_postgres
@pytest.mark.parametrize("label", ["Its conversation", "The latest conversation before it"])
def test_an_approval_leads_to_its_run_its_brief_and_its_conversation(label, acme, http, clock):
    said = {"ticket-1": "My pump leaks", "ticket-2": "Where is my invoice?"}
    for name, text in said.items():
        acme.history.append(name, [{"speaker": "dana", "text": text}])
    acme.runs.create("job", {"ticket": "ticket-1"} if label == "Its conversation" else None)
    run = acme.runs.begin("job")
    run.brief("refund")
    depot.ask_approval(acme, "refund", REFUND, run=run.ticket)
    clock.advance(1)
    acme.history.append("ticket-3", [{"speaker": "dana", "text": "Said later"}])

    inbox = read(http, link())

    assert inbox.link("Its run") == inbox.link("Its brief") == link("run", **ACME, key="job")
    assert said["ticket-1" if label == "Its conversation" else "ticket-2"] in read(http, inbox.link(label)).text


@on_sqlite
def test_a_rejection_is_lifted_after_a_question_and_an_undone_effect_leads_to_its_undo(acme, http):
    acme.effects.finish(acme.effects.begin("refund", args=REFUND).ticket, outcome="rejected", error="closed account")
    question = click(http, effect_page(http), "Let it be tried again")
    assert ("amount 89.9" in question.text, status(acme)) == (True, "rejected")
    click(http, question, "Yes, let it be tried again")

    acme.effect("refund", lambda **args: None, args=REFUND)
    acme.effect("recall", lambda: None, undoes="refund")

    assert "refund Done Undone" in effect_page(http).text
    assert "Undoes refund" in read(http, effect_page(http).link("recall")).text


@on_sqlite
def test_a_decision_returns_to_its_filter_and_page_and_only_its_maker_sees_the_notice(store, acme, http, connect):
    for number in range(22):
        depot.ask_approval(acme, f"pay-{number}", {})
    second = link(**ACME, only="approvals", start=20)

    answer = http.post(read(http, second).button("Deny"))

    assert re.fullmatch(re.escape(second) + r"&done=\w+#form-1", answer.history[0].headers["location"])
    assert re.search("Denied pay-20.*For support / acme", Sheet(answer).text)
    assert "Denied" not in read(connect(served.token(store, "bo", "operator")), str(answer.url)).text


@on_sqlite
def test_the_first_releases_requests_still_act_and_cannot_lead_off_the_console(acme, http):
    depot.ask_approval(acme, "refund", REFUND)
    acme.runs.create("job")
    seen = re.search(r"seen=(\w+)", effect_page(http).button("Approve"))[1]

    assert http.post(link("effect/approve", **ACME, key="refund")).status_code == 400
    approved = http.post(link("effect/approve", **ACME, key="refund", seen=seen, inbox="agent=support"))
    cancelled = http.post(link("run/cancel", **ACME, key="job", back="/v1/runs"))

    assert (approved.url.path, approved.url.params["agent"], cancelled.url.path) == (link(), "support", link("run"))
    assert (status(acme), acme.runs.get("job").status) == ("approved", "cancelled")


def test_typed_text_is_kept_only_until_an_erasure_or_the_end_of_a_session(store, acme, http, clock):
    def leave_a_draft():
        depot.ask_approval(acme, "refund", REFUND)
        click(http, read(http, link()), "Approve", reason="zanzibar")
        assert "zanzibar" in stored_forms(store)

    memory, other = acme.memory.remember("The word is zanzibar"), store.agent("support").subject("globex")
    leave_a_draft()
    acme.memory.erase(id=memory.id)
    assert "zanzibar" not in stored_forms(store)

    leave_a_draft()
    clock.advance(SESSION_SECONDS)
    other.runs.create("job")
    http.post(link("run/cancel", other._address, key="job"))
    assert "zanzibar" not in stored_forms(store)

    leave_a_draft()
    for seconds, dry_run, is_kept in [(SESSION_SECONDS - 1, False, True), (1, True, True), (0, False, False)]:
        clock.advance(seconds)
        pruning.prune(store._core, acme._address, {}, dry_run=dry_run, reason=None)
        assert ("zanzibar" in stored_forms(store)) == is_kept

    leave_a_draft()
    page = read(http, link())
    acme.erase(force=True)
    gone = click(http, page, "Approve", reason="zanzibar")
    assert (gone.status, "zanzibar" in gone.text, "zanzibar" in stored_forms(store)) == (404, True, False)
