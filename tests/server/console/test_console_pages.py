"""What the console's pages list, leave out and refuse."""

import json
import re

import depot
import pytest
from hypothesis import given, strategies as st
from sheets import PAGE_PATHS, Sheet, crawl, on_postgres, on_sqlite, paths, press, read

from decklog._memory.review import untrusted_and_old_facts
from decklog._server.console import display
from decklog._server.console.display import link
from decklog._server.console.model import audit
from support import served

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


def through(http, url, label):
    """Each page of a list."""
    while url:
        yield (sheet := read(http, url))
        url = dict(sheet.links).get(label)


def trail(store):
    return [event for scope in store.scopes() for event in scope.events() if not event.kind.startswith("token.")]


@on_postgres  # The test of stored markup walks every page on SQLite.
def test_every_link_leads_to_a_page_and_one_subjects_operator_meets_only_their_own(store, clock, http, connect):
    depot.fill(store, clock)
    store.agent("support").history.append("handbook", [{"speaker": "ops", "text": "Refunds take a week"}])
    store.agent("support").subject("ACME").state.set("k", 1)  # The audit finds that the names look alike.
    before = trail(store)
    everything = crawl(http)
    assert paths(everything) == PAGE_PATHS
    assert "'ACME'" in everything[link("audit")].text

    own = connect(served.token(store, "bo", "operator", "support", "acme"))
    seen = crawl(own, link("search", q="refunds"))
    text = " ".join(sheet.text for sheet in seen.values())
    assert paths(seen) == PAGE_PATHS
    assert all(word in text for word in ("refund:4711", "Never promise a delivery date", "Refunds take a week"))
    assert re.findall("globex|initech|payables|ACME|March", text) == []

    reader = connect(served.token(store, "cy", "read"))
    buttons = {url for sheet in everything.values() for _, url in sheet.buttons}
    others = {url for url in buttons if re.search("subject=(?!acme)", url)}
    assert len(others) > 20
    fields = {"text": "Mine now", "sure": "on"}
    assert {own.post(url, data=fields).status_code for url in others} == {403}
    assert {own.get(url).status_code for url in everything if re.search("subject=(?!acme)", url)} == {403}
    assert {reader.post(url, data=fields).status_code for url in buttons} == {403}
    assert trail(store) == before


@on_sqlite
def test_an_empty_store_says_so_on_every_page(http):
    expected = {
        link(): "All quiet",
        link(agent="typo"): "Nothing waits under that name",
        link("runs"): "No runs yet",
        link("memories"): "Nothing is remembered yet",
        link("subject", **ACME): "Nothing is remembered here",
        link("history"): "No conversations yet",
        link("search", **ACME, q="refund"): "Nothing relevant was said",
        link("conversation", **ACME, name="gone", around="1"): "There is nothing to read here",
        link("audit"): "Nothing was audited",
    }
    assert [url for url, words in expected.items() if words not in read(http, url).text] == []


def test_the_inbox_is_emptied_by_its_own_buttons(store, clock, http, acme):
    depot.fill(store, clock)
    due = untrusted_and_old_facts(store._core, store.agent("support")._address, None)
    inbox = read(http, link(agent="support"))
    assert "4 things wait" in inbox.text
    assert [memory.text in inbox.text for memory in due] == [True, True]
    assert "The value now Refunds go to the account ending in 4402" in inbox.text

    for label in ("It did not happen", "Reopen the run", "Accept", "Still true"):
        inbox = press(http, inbox, label)

    assert "All quiet" in inbox.text
    assert acme.effects.get("refund:4711").status == "failed"
    assert acme.memory.versions("refund-account")[-1].text.endswith("9917")
    assert "1 thing waits" in read(http, link()).text


@on_sqlite
def test_a_duplicate_is_acknowledged_from_the_inbox(acme, http, clock):
    first = acme.effects.begin("pay", lease=1)
    clock.advance(2)
    refused = press(http, read(http, link()), "It did not happen")
    assert (refused.status, "may yet happen" in refused.text) == (409, True)
    press(http, read(http, link()), "It did not happen", worker_stopped="on")
    acme.effects.finish(acme.effects.begin("pay").ticket)
    acme.effects.finish(first.ticket)

    assert "All quiet" in press(http, read(http, link()), "I have undone any duplicate").text
    assert acme.alerts() == []


def test_an_approval_that_lapses_is_back_in_the_inbox(acme, http, clock):
    depot.ask_approval(acme, "pay", {})
    press(http, read(http, link("effect", **ACME, key="pay")), "Approve", ttl="3600")
    assert "All quiet" in read(http, link()).text
    clock.advance(3601)
    assert "1 thing waits" in read(http, link()).text


@on_sqlite
def test_arguments_are_approved_only_where_all_of_them_can_be_seen(acme, http):
    depot.ask_approval(acme, "mail", {"body": "x" * 50_000, "to": "a\u200bna\u202e"})
    inbox = read(http, link())
    assert "Approve" not in dict(inbox.buttons)

    whole = read(http, inbox.link("Read them and decide"))
    assert "x" * 50_000 in whole.text
    assert r'"a\u200bna\u202e"' in whole.text
    assert "Approved" in press(http, whole, "Approve", ttl="").text


@given(st.recursive(st.text() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_a_value_is_shown_exactly_and_with_nothing_invisible(value):
    shown = display.as_json(value)

    assert json.loads(shown) == value
    assert shown.replace("\n", "").isprintable()


def test_runs_are_filtered_by_their_status_as_it_reads_now(acme, http, clock):
    acme.runs.begin("job-lost", lease=1)
    acme.runs.begin("job-live")
    acme.runs.create("job-queued")
    clock.advance(2)

    def listed(status):
        return re.findall(r"job-\w+", read(http, link("runs", status=status)).text)

    assert [listed(each) for each in ("in_progress", "failed", "pending")] == [
        ["job-live"],
        ["job-lost"],
        ["job-queued"],
    ]
    assert "Worker lost" in read(http, link("run", **ACME, key="job-lost")).text
    page = read(http, link("run", **ACME, key="job-live"))
    for label, status in [
        ("Oust its worker", "failed"),
        ("Cancel the run", "cancelled"),
        ("Reopen the run", "pending"),
    ]:
        page = press(http, page, label)
        assert acme.runs.get("job-live").status == status


@on_sqlite
def test_long_lists_are_paged_and_lose_nothing(store, http, monkeypatch):
    monkeypatch.setattr(audit, "SCOPES_AUDITED", 30)
    monkeypatch.setattr(audit, "AUDITED_WHOLE", 30)
    names = [f"s{number:02}" for number in range(55)]
    for name in names:
        scope = store.agent("a").subject(name)
        scope.runs.create(f"run-{name}")
        depot.ask_approval(scope, f"pay-{name}", {})
        store.agent("a").subject("s00").memory.remember(f"note-{name}")

    for url, label, pattern, left_out in [
        (link(), "Next page", r"pay-(s\d+)", "35 more not shown"),
        (link("runs"), "Older runs", r"run-(s\d+)", "5 older runs not shown"),
        (link("memories"), "Next page", r"\b(s\d+)", "5 more scopes not shown"),
        (link("subject", agent="a", subject="s00"), "Older memories", r"note-(s\d+)", "5 older memories not shown"),
        (link("audit"), "Audit the next ones", r"'pay-(s\d+)' has waited", "covers 30 of 55 scopes"),
    ]:
        pages = list(through(http, url, label))
        assert left_out in pages[0].text
        assert sorted(name for page in pages for name in re.findall(pattern, page.text)) == names, url


@on_sqlite
def test_a_partial_audit_begins_with_what_is_open(store, http, monkeypatch):
    monkeypatch.setattr(audit, "SCOPES_AUDITED", 1)
    monkeypatch.setattr(audit, "AUDITED_WHOLE", 1)
    store.agent("a").state.set("k", 1)
    depot.time_out(store.agent("z"), "refund:1", {})

    assert "'refund:1' may or may not have happened" in read(http, link("audit")).text


@on_postgres
def test_a_long_run_is_drawn_a_stretch_at_a_time(acme, http):
    with acme.run("long") as run:
        for number in range(320):
            run.step(f"part-{number}", lambda: None)

    pages = list(through(http, link("run", **ACME, key="long"), "Earlier events"))

    assert "173 earlier events not shown" in pages[0].text
    assert all("Held by a worker" in page.text for page in pages)
    steps = [int(number) for page in reversed(pages) for number in re.findall(r"Step done part-(\d+)", page.text)]
    assert steps == list(range(320))


@on_sqlite
def test_a_hit_is_read_with_what_was_said_round_it(acme, http):
    texts = [f"turn-{number}" for number in range(60)]
    texts[30] += " the pump leaks"
    acme.history.append("call", [{"speaker": "dana", "text": text} for text in texts])

    def turns(sheet):
        return [int(number) for number in re.findall(r"turn-(\d+)", sheet.text)]

    around = read(http, read(http, link("search", **ACME, q="pump")).link(texts[30]))
    assert turns(around) == list(range(20, 41))
    assert turns(read(http, around.link("Earlier messages"))) == list(range(10, 31))
    assert turns(read(http, around.link("Later messages"))) == list(range(30, 51))


@on_sqlite
@pytest.mark.parametrize(
    ("filler", "said", "query", "marked"),
    [
        ("Nothing is new here. ", "The pump leaks. ", "pump", "The <mark>pump</mark> leaks."),
        ("今天天气很好。", "我吃花生酱会过敏。", "花生酱", "我吃<mark>花生酱</mark>会过敏。"),
    ],
)
def test_a_hit_in_a_long_message_shows_and_marks_the_match(acme, http, filler, said, query, marked):
    acme.history.append("call", [{"speaker": "dana", "text": filler * 300 + said + filler * 300}])

    page = http.get(link("search", **ACME, q=query)).text

    assert marked in page
    assert page.count(filler.strip()) < 100


@on_sqlite
@pytest.mark.parametrize(
    "how",
    [{}, {"key": "k", "about": "dana"}, {"key": "k", "trusted": False}, {"key": "k", "kind": "belief", "source": "bo"}],
)
def test_a_correction_takes_the_place_of_any_memory_and_a_stale_page_changes_nothing(how, acme, http):
    page = read(http, link("memory", **ACME, id=acme.memory.remember("Wrong", **how).id))

    press(http, page, "Save the correction", text="Right")

    assert [press(http, page, label, text="Stale").status for label in ("Save the correction", "Retire")] == [409, 409]
    assert [(memory.text, memory.locked) for memory in acme.memory.all()] == [("Right", True)]
    assert "Wrong" in read(http, link("subject", **ACME, past=1)).text


@on_postgres  # It refuses more kinds of text than SQLite does.
def test_bad_input_gets_a_page_that_says_so_and_changes_nothing(store, acme, http):
    memory = acme.memory.remember("Keep me")
    depot.time_out(acme, "refund:1", {})
    before = trail(store)
    kept, effect = read(http, link("memory", **ACME, id=memory.id)), read(http, link("effect", **ACME, key="refund:1"))

    answers = [
        Sheet(http.post(link("memory/erase", **ACME, id=memory.id))),
        press(http, kept, "Save the correction", text=" "),
        press(http, effect, "It happened", result="{"),
        press(http, effect, "It happened", result="NaN"),
        press(http, effect, "It happened", reason="x" * 20_000),
        Sheet(http.post(link("run/cancel", **ACME))),
    ]
    answers += [
        Sheet(http.get(url))
        for url in (
            link(only="all"),
            link(agent="\0"),
            link("runs", start=2**70),
            link("runs", status="late"),
            link("runs", prefix="\0"),
            link("run", **ACME, key="\0"),
            link("memory", **ACME, id="\0"),
            link("subject"),
        )
    ]
    assert [(each.status, "That cannot be used" in each.text) for each in answers] == [(400, True)] * len(answers)
    assert trail(store) == before
