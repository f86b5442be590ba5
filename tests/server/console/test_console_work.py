"""The overview, the lists of runs and effects, signals, schedules and limits."""

import contextlib
import re
from datetime import UTC, datetime

import depot
import pytest
from depot import DAY, HOUR, MINUTE
from playwright.sync_api import expect
from sheets import click, on_sqlite, press, read

import decklog
from decklog._limits import overview
from decklog._runs import backlog
from decklog._server.console.display import link
from support import served

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def support(store):
    return store.agent("support")


@pytest.fixture
def acme(support):
    return support.subject("acme")


def schedule(agent, name="digest"):
    worker = decklog.Worker(agent)
    worker.task(name, cron="0 * * * *")(lambda run: None)
    worker.run(until_idle=True)
    return worker


def pay(scope, key, amount, outcome="done", **options):
    ticket = scope.effects.begin(key, args={"note": "x" * 500, "amount": amount}, **options).ticket
    scope.effects.finish(ticket, outcome=outcome, **({} if outcome == "done" else {"error": "Card closed"}))


def wait_for_room(scope, key, amount):
    scope.runs.create(key)
    with contextlib.suppress(decklog.OverLimit), scope.run(key) as run:
        run.effect(f"pay-{key}", dict, spends={"refunds": amount})


def wait_for_signal(scope, key, **options):
    with contextlib.suppress(decklog.Waiting), scope.run(key) as run:
        return run.wait_for("parcel", **options)


def verdict(http, **query):
    return re.search(r"<title>(.*?) · ", http.get(link("overview", **query)).text)[1]


def keys(http, page, **query):
    return sorted(label for label, url in read(http, link(page, **query)).links if f"/{page[:-1]}?" in url)


@on_sqlite
def test_the_verdict_follows_each_thing_that_can_be_amiss(store, http, clock):
    def fails(agent):
        agent.runs.finish(agent.runs.begin("job").ticket, error="Boom")

    def pauses(agent):
        schedule(agent)
        agent.schedules.pause("digest")

    def spends(agent, amount):
        agent.limits.set("refunds", 100, per=DAY)
        pay(agent, "pay", amount, spends={"refunds": amount})

    good, watch, bad = "Healthy", "Working, with things to watch", "Needs attention"
    cases = [
        (lambda agent: agent.runs.create("job"), MINUTE, good, "The oldest due run is job"),
        (lambda agent: agent.runs.create("job"), HOUR, bad, "1 run is due, and no worker has taken it"),
        (lambda agent: wait_for_signal(agent, "job", timeout=30 * DAY), 9 * DAY, good, "1 Waiting"),
        (lambda agent: wait_for_signal(agent, "job"), 4 * DAY, bad, "1 run has been unfinished for days"),
        (fails, 0, watch, "1 run has failed"),
        (lambda agent: agent.runs.begin("job", lease=1), 2, watch, "1 run has failed"),
        (lambda agent: depot.give_up(agent, "job"), 0, bad, "1 alert is open"),
        (lambda agent: agent.effects.begin("pay", lease=1), 2, bad, "1 effect may or may not have happened"),
        (lambda agent: depot.ask_approval(agent, "pay", {}), 0, bad, "1 effect waits for approval"),
        (lambda agent: pay(agent, "pay", 1, "failed"), 4 * DAY, bad, "1 effect has been unfinished for days"),
        (lambda agent: agent.claims.begin("printer", lease=1), 2, bad, "1 claim was never let go"),
        (schedule, 2 * HOUR, bad, "1 schedule is overdue"),
        (pauses, 2 * HOUR, watch, "1 schedule is paused"),
        (lambda agent: spends(agent, 79), 0, good, "21 of 100 left"),
        (lambda agent: spends(agent, 80), 0, watch, "1 limit is near its end"),
        (lambda agent: spends(agent, 80), 2 * DAY, good, "100 of 100 left"),
    ]
    for number, (cause, wait, expected, words) in enumerate(cases):
        cause(store.agent(name := f"agent-{number}"))
        clock.advance(wait)
        page = read(http, link("overview", agent=name))
        assert (verdict(http, agent=name), words in page.text) == (expected, True), (number, page.text)
        if expected != good:
            behind = read(http, next(url for label, url in page.links if words in label))
            assert re.search(r"\b(job|pay|printer|digest|refunds)\b", behind.text), (number, behind.text)


def test_every_figure_of_runs_and_effects_is_the_length_of_the_list_behind_it(store, support, acme, http, clock):
    depot.fill(store, clock)
    support.limits.set("refunds", 100, per=MINUTE)
    pay(acme, "pay-1", 100, spends={"refunds": 100})
    pay(acme, "pay-2", 5, "rejected")
    wait_for_room(acme, "room", 50)
    acme.runs.create("lost")
    acme.runs.begin("lost", lease=1)
    acme.runs.create("later", not_before=datetime.fromtimestamp(clock() + DAY, UTC))
    clock.advance(2 * MINUTE)

    page = read(http, link("overview", agent="SUPP", part=1))
    figures = {url: int(label.split()[0]) for label, url in page.links if re.search(r"/(runs|effects)\?", url)
               and re.match(r"\d+ ", label)}  # fmt: skip
    days = [(label, url) for label, url in page.links if "status=" in url and "since=" in url and label.isdigit()]
    figures |= {url: int(label) for label, url in days}

    def length(url):
        return int(found[1]) if (found := re.search(r"(\d+) \w+, newest first", read(http, url).text)) else 0

    assert len(days) > 5
    assert {url: length(url) for url in figures} == figures
    due = store._core.database.read(lambda tx: backlog.measure(tx, "support"))
    assert keys(http, "runs", agent="support", status="due") == ["digest:week-52", "lost", "room"]
    assert (f"{due.runs} Due now" in page.text, "The oldest due run is digest:week-52" in page.text) == (True, True)


def test_one_customers_operator_sees_no_figure_of_another(store, support, acme, connect, clock):
    acme.runs.create("mine", not_before=datetime.fromtimestamp(clock() + DAY, UTC))
    own = connect(served.token(store, "bo", "operator", "support", "acme"))
    pages = ("overview", "runs", "effects", "limits", "schedules", "claims")
    clock.advance(3 * HOUR)
    before = [read(own, link(page)).text for page in pages]

    globex = support.subject("globex")
    support.limits.set("refunds", 100, per=DAY)
    schedule(support)
    pay(globex, "pay", 90, spends={"refunds": 90})
    wait_for_room(globex, "theirs", 50)
    globex.runs.create("due")
    globex.claims.begin("printer")
    depot.time_out(globex, "refund", {})

    assert [read(own, link(page)).text for page in pages] == before
    for subject in ("globex", ""):  # A blank customer means the caller's own, and never the whole agent.
        answer = press(own, read(own, link("limits")), "Add the limit", subject=subject, name="n", amount="1", per="1d")
        assert answer.status == (403 if subject else 200)
    assert (support.limits.get("n"), globex.limits.get("n"), acme.limits.get("n").amount) == (None, None, 1)
    assert own.post(link("schedule/pause", agent="support", name="digest")).status_code == 404


def test_effects_are_listed_by_status_with_their_amounts(support, acme, http, clock):
    pay(acme, "kept", 1250)
    pay(acme, "taken-back", 2)
    pay(acme, "undo", 2, undoes="taken-back")
    pay(acme, "refused", 3, "rejected")
    acme.effects.begin("lost", lease=1)
    acme.effects.begin("under-way")
    depot.ask_approval(acme, "lapsed", {})
    acme.effects.approve("lapsed", version=acme.effects.get("lapsed").version, ttl=1)
    pay(support.subject("globex"), "theirs", 4)
    clock.advance(2)

    expected = {
        "done": ["kept", "taken-back", "undo", "undo"],
        "undone": ["taken-back", "undo"],  # The second is the link to what undid it.
        "rejected": ["refused"],
        "unknown": ["lost"],
        "started": ["under-way"],
        "went_wrong": ["lost", "refused"],
        "awaiting_approval": ["lapsed"],
        "approved": [],
    }
    assert {status: keys(http, "effects", subject="ACM", part=1, status=status) for status in expected} == expected
    text = read(http, link("effects", **ACME)).text
    assert re.search(r"kept amount 1250 note", text)
    assert re.search(r"undone by undo Undone", text)


def test_dates_are_days_of_the_stores_time_zone(url, clock):
    clock.advance(datetime(2041, 3, 30, 22, 30, tzinfo=UTC).timestamp() - clock())
    with decklog.open(url, clock=clock, zone="Europe/Berlin") as store, served.in_thread(store) as server:
        # In Berlin the 31st has 23 hours, from 23:00 to 22:00 UTC.
        for key, wait in [("before", HOUR), ("first", 22 * HOUR), ("last", HOUR), ("after", 0)]:
            with store.agent("a").run(key) as run:
                run.effect(key, dict)
            clock.advance(wait)
        with served.client(server, served.token(store, "ann", "operator")) as http:
            for page in ("runs", "effects"):
                assert keys(http, page, since="2041-03-31", until="2041-03-31") == ["first", "last"]
                assert keys(http, page, since="today") == ["after"]
                assert "in the time zone Europe/Berlin" in read(http, link(page)).text
            assert "Mon 1 Apr 1 1 0 Sun 31 Mar 2 2 0 Sat 30 Mar 1 1 0" in read(http, link("overview")).text

            refused = http.get(link("effects", since="2041-04-02", until="2041-03-01", prefix="kept"))
            assert (refused.status_code, "Swap them" in refused.text, 'value="kept"' in refused.text) == (
                400,
                True,
                True,
            )


@on_sqlite
def test_a_run_says_what_it_waits_for_and_until_when(support, acme, http, clock):
    support.limits.set("refunds", 100, per=HOUR)
    pay(acme, "pay", 100, spends={"refunds": 100})
    wait_for_room(acme, "room", 50)
    wait_for_signal(acme, "timed", timeout=3 * DAY)
    wait_for_signal(acme, "open")
    with contextlib.suppress(decklog.Waiting), acme.run("nap") as run:
        run.sleep("cool-off", 5 * HOUR)
    with contextlib.suppress(decklog.ApprovalPending), acme.run("ask") as run:
        run.effect("wire", dict, approval=True)

    listed = read(http, link("runs")).text
    for key, words in {
        "room": r"room under a limit for 'pay-room' , expected at .{20,30}\(in 60 min\)",
        "timed": r"signal 'parcel', until .{20,30}\(in 3 d\)",
        "open": r"signal 'parcel', with no deadline",
        "nap": r"the end of sleep 'cool-off', until .{20,30}\(in 5 h\)",
        "ask": r"approval of 'wire' , with no deadline",
    }.items():
        assert re.search(f"Waits for {words}", listed), listed
        assert re.search(f"Waits for {words}", read(http, link("run", **ACME, key=key)).text)


@pytest.mark.parametrize(
    ("typed", "value"),
    [({"value": "2026.1200"}, "2026.1200"), ({"value": '{"ok": 1}', "as_json": "on"}, {"ok": 1}), ({}, None)],
)
@on_sqlite
def test_a_signal_is_sent_as_typed_after_a_question(acme, http, typed, value):
    wait_for_signal(acme, "return")
    page = read(http, link("run", **ACME, key="return"))

    assert "does not wait for it now, but for parcel" in click(http, page, "Send the signal", name="parcle").text
    assert click(http, page, "Send the signal", name="parcel", value="{", as_json="on").status == 400
    question = click(http, page, "Send the signal", name="parcel", **typed)
    assert "signal.received" not in [event.kind for event in acme.events()]
    for _ in range(2):
        assert (
            "Sent signal parcel to run return"
            in click(http, question, "Yes, send the signal", name="parcel", **typed).text
        )

    late = press(http, read(http, link("run", **ACME, key="return")), "Send the signal", name="parcel", value="other")
    assert (late.status, "had that signal already" in late.text) == (409, True)
    with acme.run("return") as run:
        assert run.wait_for("parcel") == value


def test_a_schedule_is_paused_resumed_and_removed(support, http, clock):
    worker = schedule(support)
    clock.advance(HOUR)
    worker.run(until_idle=True)
    first, stored = read(http, link("schedules")), support.schedules.get("digest")
    assert all(f"{tick:%b %Y, %H:%M:%S} UTC" in first.text for tick in (stored.last_tick, stored.next_tick))

    paused = click(http, first, "Pause")
    assert ("Paused schedule digest" in paused.text, support.schedules.get("digest").paused) == (True, True)
    stale = press(http, first, "Remove the schedule")
    assert (stale.status, "Schedule paused by ann" in stale.text) == (409, True)
    assert "Resume this schedule?" in click(http, paused, "Undo").text
    assert support.schedules.get("digest").paused

    resumed = press(http, paused, "Resume")
    assert not support.schedules.get("digest").paused
    assert "Removed schedule digest" in press(http, resumed, "Remove the schedule").text
    assert support.schedules.all() == []


def test_a_limit_shows_its_room_and_queue_and_raising_it_asks_first(support, acme, http):
    support.limits.set("refunds", 1000, per=DAY)
    pay(acme, "pay", 900, spends={"refunds": 900})
    wait_for_room(acme, "big", 700)
    page = read(http, link("limits"))
    assert all(words in page.text for words in ("Room left 100", "Spent 900", "1,000 per 1d", "needs 700 for pay-big"))
    assert "1 run, newest first" in read(http, page.link("1 effect")).text

    for amount, per in [("12.50", "1d"), ("1,50", "1d"), ("-1", "1d"), ("5", "soon"), ("5", "7")]:
        assert click(http, page, "Set the limit", amount=amount, per=per).status == 400
    for amount, per, words in [
        ("2,000", "1d", "1,000 more"),
        ("2,000", "1d", "Now 1 effect waits, for 700 in all."),
        ("1000", "1H", "1,000 per 1h"),
        ("500", "1d", "will fail"),
    ]:
        assert words in click(http, page, "Set the limit", amount=amount, per=per).text
    assert support.limits.get("refunds").amount == 1000

    raised = press(http, page, "Set the limit", amount="2,000", per="1d")
    assert ("Set limit refunds to 2,000 per 1d" in raised.text, support.limits.get("refunds").amount) == (True, 2000)
    assert press(http, page, "Set the limit", amount="9000", per="1d").status == 409
    removed = press(http, press(http, raised, "Undo"), "Remove the limit")
    assert support.limits.get("refunds") is None
    press(http, removed, "Undo")
    assert (support.limits.get("refunds").amount, support.limits.get("refunds").per) == (1000, DAY)


@on_sqlite
def test_a_new_limit_never_replaces_one_unseen(support, acme, http):
    page, typed = read(http, link("limits")), {**ACME, "name": "refunds", "per": "1d"}
    question = click(http, page, "Add the limit", **typed, amount="50")
    assert "Nothing is stored for support/acme yet" in question.text
    acme.limits.set("refunds", 70, per=DAY)

    assert click(http, question, "Yes, add the limit", **typed, amount="50").status == 409
    assert "has this limit already" in click(http, page, "Add the limit", **typed, amount="50").text
    assert acme.limits.get("refunds").amount == 70


def test_the_list_of_all_limits_agrees_with_each_scopes_own(store, support, clock):
    support.limits.set("refunds", 1000, per=DAY)
    for number in range(1, 5):
        customer = support.subject(f"c{number}")
        for name in ("refunds", "mails"):
            customer.limits.set(name, 400, per=number * HOUR)
        pay(customer, "pay", 1, spends={"refunds": 90 * number, "mails": number})
        clock.advance(HOUR)
    wait_for_room(customer, "big", 300)

    listed = [limit for _, limit in store._core.database.read(overview.list_limits)]

    assert listed == [limit for scope in store.scopes() for limit in scope.limits.all()]
    assert ({limit.spent for limit in listed}, sum(limit.waiting for limit in listed)) == ({0, 3, 4, 270, 360, 900}, 1)


@on_sqlite
def test_on_a_phone_the_overview_leads_to_a_customers_effects_and_a_run_is_signalled(support, acme, clock, sign_in):
    pay(acme, "old", 1)
    clock.advance(3 * DAY)
    pay(acme, "new", 1250)
    pay(support.subject("globex"), "theirs", 2)
    wait_for_signal(acme, "return")
    page = sign_in()
    page.set_viewport_size({"width": 360, "height": 640})

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", name="Healthy")).to_be_visible()
    expect(page.get_by_role("img", name="Effects by day: 3 in 14 days")).to_be_visible()
    page.get_by_title("2 effects").click()
    expect(page.get_by_label("From date")).to_have_value(f"{datetime.fromtimestamp(clock(), UTC):%Y-%m-%d}")
    page.get_by_label("Customer").fill("ACM")
    page.keyboard.press("Enter")
    expect(page.locator(".rows li")).to_have_text([re.compile(r"new\s+amount 1250")])

    for name in ("Runs", "return"):
        page.get_by_role("link", name=name).click()
    page.get_by_label("Value (optional)").fill("R-1002")
    page.get_by_role("button", name="Send the signal").click()
    page.get_by_role("button", name="Yes, send the signal").click()
    expect(page.get_by_role("status")).to_contain_text("Sent signal parcel to run return")
    expect(page.get_by_role("status")).to_be_in_viewport()
    with acme.run("return") as run:
        assert run.wait_for("parcel") == "R-1002"
