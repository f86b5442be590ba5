"""The monthly review of memory, and the commands that settle what it lists."""

import os
import pty
import shlex

import pytest

import decklog
from decklog import testing
from decklog._audit import auditor
from decklog._memory import decisions, review
from support.desks import DAY
from support.models import Model, open_requests
from support.store_contents import exported, orphans, restore, tables

ACME = ("--agent", "desk", "--subject", "acme")
OPPOSITES = [
    ("Escalate billing disputes to Ana", "Never escalate billing disputes, close them"),
    ("Sign replies with your first name", "Leave replies unsigned, with no name"),
]


@pytest.fixture
def acme(store):
    return store.agent("desk").subject("acme")


@pytest.fixture
def past(timed, clock):
    """The same subject, 130 days ago."""
    clock.now -= 130 * DAY
    return timed.agent("desk").subject("acme")


@pytest.fixture
def items(command):
    return lambda: command("review", "--agent", "desk", "--json")["items"]


@pytest.fixture
def answer(command):
    """Runs the command that an item offers."""

    def answer(item, name, *more, code=0):
        return command(*shlex.split(item["actions"][name])[1:], *more, code=code)

    return answer


def texts(scope):
    return [memory.text for memory in scope.memory.all() if memory.trusted]


def kinds_due(scope):
    return [item.kind for item in review.list_items(scope._core, scope._address, None)]


def live_a_month(scope, clock):
    scope.memory.remember("Hold refunds until Friday", kind="correction", locked=True)
    for day in range(30):
        with scope.run(f"day {day}") as run:
            run.note(f"There are {40 + day} open tickets in the queue", keep=True)
            if day % 2:
                run.note(f"Check the order number before answering (ticket {day})", kind="correction")
            if day in (3, 20):
                for pair in OPPOSITES:
                    run.note(pair[day == 20], kind="rule")
        clock.advance(DAY)
    scope.memory.remember("Call Bo back", kind="todo", due="2020-01-02")
    scope.memory.remember("Renew the licence", kind="todo", due="2999-01-02")


def test_a_month_of_notes_is_settled_by_six_commands(past, clock, acme, items, answer):
    live_a_month(past, clock)

    found = items()
    assert [(item["kind"], len(item["memories"])) for item in found] == [
        *[("contradiction", 2)] * 2,
        *[("pile", 15), ("pile", 30), ("old_correction", 1), ("overdue_todo", 1)],
    ]
    for item, name in zip(found, ["newer-stays", "newer-stays", "merge", "merge", "retire", "retire"], strict=True):
        answer(item, name)

    assert items() == []
    assert {memory.text for memory in acme.memory.all() if memory.kind != "summary"} == {
        *(newer for _, newer in OPPOSITES),
        "There are 69 open tickets in the queue",
        "Check the order number before answering (ticket 29)",
        "Renew the licence",
    }


def test_what_was_kept_stays_away_until_it_is_old_again_or_has_grown(past, clock):
    live_a_month(past, clock)
    clock.advance(70 * DAY)
    for item in review.list_items(past._core, past._address, None):
        decisions.keep(past._core, past._address, [memory.id for memory in item.memories], None)
    clock.advance(31 * DAY)
    assert kinds_due(past) == []

    past.memory.remember("There are 3 open tickets in the queue")
    assert kinds_due(past) == []
    past.memory.remember("Never check the order number before answering", kind="correction")
    assert kinds_due(past) == ["pile"]
    clock.advance(60 * DAY)
    assert kinds_due(past) == ["pile", "pile", "old_correction", "overdue_todo"]


def test_the_audit_tells_of_a_month_of_notes_without_an_alarm_or_a_write(past, clock, url, command):
    live_a_month(past, clock)
    Model(past).forget(past.memory.remember("Tea at four", key="tea").id)
    before = tables(url)

    report = command("audit", "--json")

    assert (report["healthy"], tables(url)) == (True, before)
    assert [finding["kind"] for finding in report["findings"] if finding["kind"] != "review_due"] == [
        *["request_waiting", "contradiction", "contradiction", "piled_up", "piled_up"],
        *["overdue_todo", "old_correction"],
    ]
    assert "Hold refunds until Friday" in command("audit").stdout


def test_a_model_finds_rules_that_share_no_word_and_the_audit_embeds_nothing(real_model, sqlite_url):
    with decklog.open(sqlite_url) as store:
        desk = store.agent("desk")
        for text in ("Keep answers short", "Never book flights before nine", "Write long, detailed replies"):
            desk.memory.remember(text, kind="rule")
        before = tables(sqlite_url)
        auditor.audit(store._core, [desk._address])
        assert tables(sqlite_url) == before

        assert kinds_due(desk) == ["contradiction"]
        assert [finding.kind for finding in auditor.audit(store._core, [desk._address])] == ["contradiction"]


def test_a_subjects_review_never_retires_an_agent_wide_rule(store, acme, items, answer):
    store.agent("desk").memory.remember(OPPOSITES[0][0], kind="rule")
    for subject in (acme, store.agent("desk").subject("globex")):
        subject.memory.remember(OPPOSITES[0][1], kind="rule")

    ours, theirs = items()
    assert (ours["subject"], list(ours["actions"])) == ("acme", ["older-stays", "keep"])
    answer(ours, "keep")

    assert items() == [theirs]


def test_requests_are_granted_or_declined_and_an_erasure_asks_first(acme, items, answer, url):
    model = Model(acme)
    berlin, tea, asthma = (acme.memory.remember(text) for text in ("Lives in Berlin", "Likes tea", "Has asthma"))
    model.remember("Lives in Lisbon", replaces=berlin.id)
    model.forget(tea.id)
    model.forget(asthma.id, erase=True)
    replacing, retiring, _, erasing = items()

    answer(replacing, "grant", "--versions", code=1)
    answer(replacing, "grant")
    answer(retiring, "decline")
    assert "has been settled" in answer(retiring, "grant", code=1).stderr
    assert "cannot be undone" in answer(erasing, "grant", code=1).stderr
    assert "Has asthma" in texts(acme)
    answer(erasing, "grant", "--yes")

    assert (texts(acme), items()) == (["Likes tea", "Lives in Lisbon"], [])
    assert "asthma" not in repr(tables(url))


def test_a_fact_takes_a_rules_place_only_when_told_to(acme, items, answer, command):
    rule = acme.memory.remember("Refunds need approval", kind="rule", key="refunds")
    claim = acme.memory.remember("Refunds are quick", key="refunds", trusted=False)

    assert "--replaces" in command("accept", claim.id, *ACME, code=1).stderr
    assert "takes that rule out of every brief" in command("review", *ACME).stdout
    [item] = items()
    assert (list(item["actions"]), texts(acme)) == (["displace-rule", "retire"], [rule.text])
    answer(item, "displace-rule")
    assert texts(acme) == [claim.text]

    command("restore", rule.id, *ACME)
    assert texts(acme) == [rule.text]


def test_on_a_terminal_each_answer_is_one_letter_and_what_is_settled_is_skipped(past, acme, url, children):
    for text in OPPOSITES[0]:
        past.memory.remember(text, kind="correction")  # Both are old too.
    for count in range(8):
        acme.memory.remember(f"There are {count} open tickets")
    Model(acme).forget(Model(acme).remember("Has asthma").memory.id, erase=True)

    ours, theirs = pty.openpty()
    os.write(ours, b"g\ny\nk\nl\nm\n")
    words = ("decklog", "review", "--store", url, *ACME)
    ended = children.start("sh", "-c", '"$@" <"$0" >"$0"', os.ttyname(theirs), *words).wait()
    os.close(ours)
    os.close(theirs)

    assert (ended.returncode, kinds_due(acme)) == (0, [])
    assert texts(acme) == [*OPPOSITES[0], "There are 7 open tickets"]


def test_a_decision_about_several_memories_applies_to_all_or_none(store, acme, command):
    one, two = (acme.memory.remember(text).id for text in ("one", "two"))
    locked = acme.memory.remember("locked", locked=True).id
    claim = acme.memory.remember("claim", trusted=False).id
    others = store.agent("desk").subject("globex").memory.remember("theirs").id
    shared = store.agent("desk").memory.remember("shared").id
    ended = acme.memory.retire(id=acme.memory.remember("ended").id)[0].id
    before = exported(store)

    for words, cause in [
        *((("merge", one, two, bad), "no memory") for bad in ("unknown", others, shared)),
        (("merge", one, two, ended), "no longer in use"),
        (("merge", one, two, locked), "is locked"),
        (("merge", claim, one), "is untrusted"),
        (("merge", one, one), "with itself"),
        (("keep", one, claim), "is untrusted"),
        (("keep", one, others), "no memory"),
        (("keep", shared), "no memory"),
        (("keep", *range(2001)), "from 1 to 2,000"),
        (("retire", "--id", one, "--id", others), "no memory"),
        (("restore", others), "no memory"),
        (("decline", "unknown"), "no request"),
        *((("remember", "new", "--replaces", one, "--replaces", bad), "no memory") for bad in ("unknown", others)),
        (("remember", "new", "--replaces", ended), "has been retired"),
        (("remember", "new", "--replaces", locked), "is locked"),
        (("remember", "new", "--until", "2020-01-01"), "in the past"),
        (("remember", "new", "--until", "soon"), "until"),
        (("remember", "new", "--until", "2999-01-01", "--ttl", 5), "not both"),
        (("remember", "new", "--due", "2999-01-01"), "--kind todo"),
        (("remember", "new", "--kind", "todo", "--due", "2999-02-30"), "due"),
    ]:
        assert cause in command(*words, *ACME, code=1).stderr, words
    assert exported(store) == before


def test_a_model_cannot_end_what_a_persons_memory_was_merged_into(acme, command):
    theirs, models = acme.memory.remember("Check the order"), Model(acme).remember("Check the order first").memory
    command("merge", models.id, theirs.id, *ACME)
    Model(acme).forget(models.id)
    assert (texts(acme), len(open_requests(acme))) == ([models.text], 1)


def test_remember_replaces_and_dates_and_lists_show_it(acme, command):
    berlin = command("remember", "Lives in Berlin", "--key", "home", "--json", *ACME)
    assert "Lives in Berlin" in command("remember", "Lives in Lisbon", "--replaces", berlin["id"], *ACME).stderr
    dates = ("--due", "2999-03-04", "--until", "2999-03-05", "--zone", "Asia/Tokyo")
    todo = command("remember", "Call the landlord", "--kind", "todo", *dates, "--json", *ACME)
    assert (todo["due"], todo["expires_at"][:19]) == ("2999-03-03T15:00:00+00:00", "2999-03-05T14:59:59")
    for _ in range(2):
        migraine = Model(acme).remember("Had a migraine").memory

    [nearest] = command("related", "Lives in Porto", "--limit", 1, "--json", *ACME)["memories"]
    assert (nearest["text"], nearest["key"]) == ("Lives in Lisbon", "home")
    assert f"{migraine.id} fact - 2 - model Had" in " ".join(command("recall", "migraine", *ACME).stdout.split())
    assert "2999-03-03 15:00:00Z" in command("recall", "landlord", *ACME).stdout


def test_an_export_carries_all_that_a_review_rests_on_and_an_erasure_removes_it(past, clock, url, tmp_path):
    live_a_month(past, clock)
    core, address = past._core, past._address
    pair, _, lessons, counts, _ = (
        [each.id for each in item.memories] for item in review.list_items(core, address, None)
    )
    for group_ids in (pair, lessons, counts):
        decisions.keep(core, address, group_ids, None)
    decisions.merge(core, address, counts[-1], counts[:-1], None)
    past.memory.remember("Call Bo back", kind="todo")
    Model(past).forget(counts[-1], erase=True)
    Model(past).forget(lessons[0])

    with testing.store(clock=clock) as copy:
        for _ in range(2):
            restore(copy, exported(decklog.Store(core)), tmp_path)
        theirs = copy.agent("desk").subject("acme")
        assert theirs.memory.all() == past.memory.all()
        assert [(todo.times, todo.due.year) for todo in theirs.memory.all(kind="todo")] == [(2, 2020), (1, 2999)]
        assert review.list_items(theirs._core, address, None) == review.list_items(core, address, None)
        assert kinds_due(theirs) == ["request"] * 3 + ["contradiction", "overdue_todo"]
        assert theirs.memory.erase(id=counts[0], versions=True) == 30

    past.memory.erase(id=counts[0], versions=True)
    past.memory.erase(id=pair[0])
    stored = tables(url)
    assert {row["memory"] for row in stored["decklog_reviews"]} == {pair[1], *lessons}
    assert [row["memory"] for row in stored["decklog_requests"]] == [lessons[0]]
    past.erase()
    stored = tables(url)
    assert (stored["decklog_reviews"], stored["decklog_requests"], orphans(url)) == ([], [], [])
