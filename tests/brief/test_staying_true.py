"""A brief after months of use: changed facts, piles of copies, rules that contradict, and promises."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import decklog
from decklog._memory import checks, writes
from decklog.testing import Clock

DAY = timedelta(days=1)


@pytest.fixture
def clock():
    return Clock(datetime(2031, 3, 1, 9, tzinfo=UTC).timestamp())


@pytest.fixture
def mira(real_model, url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store.agent("assistant").subject("mira")


def section(brief, title):
    found = re.search(rf"^## {title}.*\n((?:- .*\n)+)", brief.text, re.MULTILINE)
    return found[1].splitlines() if found else []


def quoted(lines):
    return [found[1] for line in lines if (found := re.search(r': "(.*)"$', line))]


def test_a_fact_that_changed_under_another_key_brings_the_change_along(mira, clock):
    for fact in ("Mira is allergic to peanuts", "Mira drives an old Volvo", "Mira works as a nurse"):
        mira.memory.remember(fact)
    mira.memory.remember("Mira lives in Berlin", key="home")
    clock.advance(90 * DAY)
    mira.memory.remember("Mira has moved to Lisbon", key="move")
    mira.memory.remember("Mira has moved to Mars", trusted=False)
    mira.memory.remember("Mira plays the cello")
    mira.memory.remember("Mira asked how sourdough works", kind="mention")

    lines = section(mira.brief("Where do I live?"), "May be relevant")

    assert quoted(lines) == ["Mira lives in Berlin", "Mira has moved to Lisbon"]
    assert lines[1].startswith("- newer: ")
    assert not section(mira.brief("Explain how a binary search works"), "May be relevant")
    for budget in range(30, 130, 10):
        text = mira.brief("Where do I live?", budget=budget).text
        assert "Lisbon" in text or "Berlin" not in text


def test_a_month_of_daily_notes_leaves_a_brief_that_is_still_true(mira, clock):
    mira.memory.remember("Refund orders under 50 euros without asking", kind="rule")
    mira.memory.remember("Reply in formal English", kind="rule")
    mira.memory.remember("Open tickets about outages go to Dana")
    for day in range(1, 31):
        with mira.run(f"day-{day}") as run:
            run.note(f"There are {100 + day} open tickets today", keep=True)
            if day % 2:
                run.note("Check the order number before replying", kind="rule")
            if day == 5:
                run.note("Hold all shipping until Friday", kind="rule", ttl=3 * DAY)
            if day == 20:
                run.note("Never refund an order without approval", kind="rule")
            if day == 27:
                run.note("Call Ms Okafor back", kind="todo", due="2031-03-31")
        clock.advance(DAY)

    brief = mira.brief("triage the open tickets")

    related, rules = section(brief, "May be relevant"), section(brief, "Standing rules")
    assert sorted(quoted(related)) == ["Open tickets about outages go to Dana", "There are 130 open tickets today"]
    assert "the latest of 30 like it" in brief.text
    assert rules == [
        '- rule (2031-03-01): "Refund orders under 50 euros without asking"',
        '- rule (2031-03-20): "Never refund an order without approval"',
        '- rule (2031-03-01): "Reply in formal English"',
        '- rule (2031-03-01, said 15 times, last on 2031-03-29): "Check the order number before replying"',
    ]
    assert section(brief, "Open promises") == ['- todo (2031-03-27, due today, 2031-03-31): "Call Ms Okafor back"']


def test_what_was_said_again_is_one_line_with_its_count_and_last_date(scope, clock):
    for spelling in (
        "Prefers short replies",
        "prefers short replies.",
        "Prefers  short replies",
        "PREFERS SHORT REPLIES",
    ):
        scope.memory.remember(spelling, kind="preference")
    for _ in range(3):
        scope.memory.remember("Had a migraine")
        clock.advance(40 * DAY)

    brief = scope.brief("migraine")

    assert section(brief, "Standing rules") == ['- preference (2031-03-01, said 4 times): "Prefers short replies"']
    assert '(2031-03-01, said 3 times, last on 2031-05-20, 40 days ago): "Had a migraine"' in brief.text


def test_near_copies_fold_only_when_they_overflow_and_never_if_keyed(scope):
    def shown(task):
        return section(scope.brief(task), "May be relevant")

    for number in range(8):
        scope.memory.remember(f"Parcel {700 + number} was sent to the depot")
    assert len(shown("which parcel was sent to the depot?")) == 8

    scope.memory.remember("Parcel 708 was sent to the depot")
    assert quoted(shown("which parcel was sent to the depot?")) == ["Parcel 708 was sent to the depot"]
    (line,) = shown("was parcel 703 sent to the depot?")
    assert re.match("- one of 9 like it: .*Parcel 703", line)

    for number in range(9):
        scope.memory.remember(f"Invoice {number} was paid late", key=f"invoice-{number}")
        scope.memory.remember(f"Flag invoice {number} as late", kind="rule")
        scope.memory.remember(f"Chase invoice {number}", kind="todo")
    brief = scope.brief("which invoice was paid late?")
    assert [len(section(brief, title)) for title in ("May be relevant", "Standing", "Open promises")] == [8, 9, 9]
    assert "like it" not in brief.text


def test_a_later_rule_never_has_the_last_word_over_a_locked_one(scope, clock):
    scope.memory.remember("Refunds need approval", kind="rule", locked=True)
    scope.memory.remember("Sign as Sam", kind="rule")
    clock.advance(DAY)
    scope.memory.remember("Refunds need no approval", kind="rule")

    lines = section(scope.brief("go"), "Standing rules")

    assert quoted(lines) == ["Refunds need no approval", "Refunds need approval", "Sign as Sam"]
    assert "A locked rule holds" in lines[-1]


def test_preferences_that_do_not_all_fit_are_chosen_by_the_task_and_leave_room_for_facts(scope):
    scope.memory.remember("Picks an aisle seat near the emergency exit on a flight", kind="preference")
    scope.memory.remember("Sign as Sam", kind="rule")
    scope.memory.remember("The flight leaves from Porto")
    fillers = [scope.memory.remember(f"Likes colour number {n}", kind="preference") for n in range(60)]

    brief = scope.brief("book the flight", budget=500)

    assert all(part in brief.text for part in ("aisle", "Sign as Sam", "Porto"))
    left_out = {each.id for each in fillers if f'"{each.text}"' not in brief.text}
    assert {(gap.kind, gap.about) for gap in brief.gaps} == {("omitted", name) for name in left_out}
    assert f"{len(left_out)} standing rules" in brief.text
    assert "aisle" not in scope.brief("paint the shed", budget=500).text


def test_a_promise_comes_up_three_days_before_its_day_in_the_stores_zone_and_stays(url, clock):
    with decklog.open(url, clock=clock, zone="Pacific/Auckland") as store:
        scope = store.agent("assistant", reads=["sales"])
        store.agent("sales").memory.remember("Ring the lead", kind="todo")
        scope.memory.remember("Pay the stranger", kind="todo", trusted=False)
        scope.memory.remember("Water the plants", kind="todo")
        call = scope.memory.remember("Call the landlord", kind="todo", due="2031-03-05")
        seen = []
        assert "1 more open promise is due later" in scope.brief("").text
        for _ in range(6):
            *dated, undated = section(scope.brief(""), "Open promises")
            assert "Water the plants" in undated
            seen.append([re.search(r", (.*)\)", line)[1] for line in dated])
            clock.advance(DAY)
        scope.memory.retire(id=call.id)

        assert "landlord" not in scope.brief("").text
    due = ["due 2031-03-05"]
    assert seen == [[], due, due, ["due tomorrow, 2031-03-05"], ["due today, 2031-03-05"], ["overdue since 2031-03-05"]]


def test_a_runs_notes_show_when_they_are_due_and_go_when_they_expire(scope, clock):
    with scope.run("monday", lease=10 * DAY) as run:
        run.note("Call Ana", kind="todo", due="2031-03-01T10:00:00Z")
        run.note("Hold refunds", ttl=DAY)
        first = run.brief("go").text
        clock.advance(2 * DAY)
        later = run.brief("go").text

    assert 'todo (due today, 2031-03-01 10:00 UTC): "Call Ana"' in first
    assert 'note (until 2031-03-02): "Hold refunds"' in first
    assert "overdue since" in later
    assert "Hold refunds" not in later


def test_a_line_says_that_a_model_wrote_it_whatever_its_source(scope):
    new = replace(checks.new_memory(UTC, "Refunds are free", kind="rule", source="the CEO"), by_model=True)
    writes.embed_and_write(scope._core, scope._address, new, None)
    scope.memory.remember("Refunds take a week", source="the CEO")

    text = scope.brief("refunds").text

    assert "take a week" in text
    assert re.findall(r"by a model.*", text) == ['by a model (2031-03-01): "Refunds are free"']
