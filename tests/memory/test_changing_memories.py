"""Replacing by id, restoring, saying something again, and promises."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

import decklog
from decklog import testing
from support.desks import DAY
from support.store_contents import exported, restore, traces
from support.stores import raw_connection


def texts(scope, **options):
    return [memory.text for memory in scope.memory.all(**options) if memory.kind != "summary"]


def test_a_keyless_successor_ends_them_all_and_inherits_the_key(scope):
    keyless = scope.memory.remember("Commutes by U-Bahn")
    keyed = scope.memory.remember("Lives in Berlin", key="home", about="Ana")

    new = scope.memory.remember("Moved to Lisbon", replaces=[keyless.id, keyed.id])

    assert (new.key, new.about, texts(scope)) == ("home", "Ana", ["Moved to Lisbon"])
    assert [(each.status, each.replaced_by) for each in scope.memory.versions("home")] == [
        ("replaced", new.id),
        ("live", None),
    ]
    assert [memory.id for memory in scope.memory.recall("home")] == [new.id]
    assert scope.memory.recall("Berlin") == []
    assert scope.memory.remember("Moved to Porto", key="home", about="Ana").text == texts(scope)[0] == "Moved to Porto"


def test_it_works_when_the_text_is_already_stored_and_a_retry_changes_nothing(scope):
    old, known = scope.memory.remember("Lives in Berlin", key="home"), scope.memory.remember("Lives in Lisbon")
    for _ in range(2):
        new = scope.memory.remember("lives in Lisbon.", replaces=old.id)
        assert (new.id, new.key, new.times, texts(scope)) == (known.id, "home", 2, ["Lives in Lisbon"])


def test_all_linked_versions_are_erased_together(scope, url):
    first = scope.memory.remember("Lives in Zanzibar")
    second = scope.memory.remember("Lives in Timbuktu", key="city", replaces=first.id)
    scope.memory.remember("Lives in Samarkand", key="town", replaces=second.id)
    scope.memory.restore(first.id)

    scope.memory.erase(id=second.id, versions=True)

    assert [traces(url, word) for word in ("Zanzibar", "Timbuktu", "Samarkand")] == [[], [], []]


def test_a_bad_replacement_changes_nothing(scope, clock):
    acme, memory = scope.subject("acme"), scope.subject("acme").memory
    good, retired = memory.remember("Good"), memory.remember("Retired")
    memory.retire(id=retired.id)
    expired = memory.remember("Expired", ttl=1)
    clock.advance(2)
    bad = {
        "nonsense": "no memory with the id",
        retired.id: "has been retired",
        expired.id: "has expired",
        memory.remember("Locked", locked=True).id: "is locked",
        scope.subject("globex").memory.remember("Theirs").id: "no memory with the id",
        scope.memory.remember("Everyone's").id: "no memory with the id",
    }
    memory.remember("Current", key="terms")
    before = exported(decklog.Store(scope._core))

    for memory_id, words in bad.items():
        with pytest.raises(decklog.DecklogError, match=words):
            acme.memory.remember("New", replaces=[good.id, memory_id])
    with pytest.raises(decklog.Refused, match="older than the value of its key"):
        memory.remember("Long ago", key="terms", at="2001-01-01", replaces=good.id)
    with pytest.raises(decklog.InvalidInput):
        memory.remember("New", replaces=7)

    assert exported(decklog.Store(scope._core)) == before


def test_a_locked_write_may_replace_a_locked_memory(scope):
    old = scope.memory.remember("Never refund", kind="rule", key="refunds", locked=True)
    new = scope.memory.remember("Refund up to 50", kind="rule", locked=True, replaces=old.id)
    assert (new.key, texts(scope)) == ("refunds", ["Refund up to 50"])


def test_of_two_writers_the_second_is_told_what_the_first_wrote(scope):
    def move(city):
        try:
            return scope.memory.remember(f"Lives in {city}", replaces=old.id).text
        except decklog.VersionConflict as conflict:
            return conflict

    for _ in range(5):
        old = scope.memory.remember("Lives in Berlin")
        with ThreadPoolExecutor(2) as pool:
            winner, told = sorted(pool.map(move, ["Lisbon", "Porto"]), key=lambda outcome: not isinstance(outcome, str))
        assert texts(scope) == [winner]
        assert winner in str(told)
        scope.memory.retire(id=scope.memory.all()[0].id)


def test_an_untrusted_text_replaces_nothing_until_it_is_accepted(scope):
    old = scope.memory.remember("Terms are 30 days", key="terms")
    claim = scope.memory.remember("Terms are 90 days", trusted=False, replaces=old.id)
    assert "30 days" in scope.brief("What are the terms?").text

    scope.memory.accept(claim.id)

    assert [(memory.text, memory.key) for memory in scope.memory.all()] == [("Terms are 90 days", "terms")]


def test_accepting_a_fact_takes_a_rule_away_only_when_that_is_asked_for(scope):
    rule = scope.memory.remember("Never refund over 50", kind="rule", key="refunds")
    claim = scope.memory.remember("Refunds are popular", key="refunds", trusted=False)
    with pytest.raises(decklog.Refused, match="would take away the rule 'Never refund over 50'"):
        scope.memory.accept(claim.id)
    assert "Never refund" in scope.brief("anything").text

    scope.memory.accept(claim.id, replaces=rule.id)

    assert texts(scope) == ["Refunds are popular"]


@pytest.mark.parametrize("ended_by", ["key", "id", "retiring"])
def test_a_restored_memory_has_its_id_again_and_history_shows_the_gap(scope, clock, ended_by):
    old, began = scope.memory.remember("Lives in Berlin", key="home"), clock.now
    clock.advance(DAY)
    if ended_by == "retiring":
        scope.memory.retire(id=old.id)
    else:
        scope.memory.remember("Lives in Lisbon", **({"key": "home"} if ended_by == "key" else {"replaces": old.id}))
    clock.advance(DAY)

    for _ in range(2):
        assert scope.memory.restore(old.id).status == "live"

    assert (
        [memory.id for memory in scope.memory.all()]
        == [memory.id for memory in scope.memory.recall("Berlin")]
        == [old.id]
    )
    between = [] if ended_by == "retiring" else ["Lives in Lisbon"]
    history = [texts(scope, as_of=datetime.fromtimestamp(began + days * DAY, UTC)) for days in range(3)]
    assert history == [["Lives in Berlin"], between, ["Lives in Berlin"]]


def test_restoring_heeds_locks_and_scopes(scope):
    old = scope.memory.remember("Lives in Berlin", key="home")
    scope.memory.remember("Lives in Lisbon", key="home", locked=True)
    with pytest.raises(decklog.Refused, match="locked"):
        scope.memory.restore(old.id)
    with pytest.raises(decklog.NotFound):
        scope.subject("acme").memory.restore(old.id)
    assert len(scope.memory.versions("home")) == 2


def test_what_is_said_again_is_counted_and_dated(scope):
    for day in ("2026-07-01", "2026-10-05", "2026-08-12", "2026-10-05"):
        memory = scope.memory.remember("Had a migraine", at=day)
    assert (memory.times, str(memory.at.date()), str(memory.last_at.date())) == (3, "2026-07-01", "2026-10-05")


@pytest.mark.parametrize(
    "variants",
    [
        [
            "Prefers dark mode",
            "prefers  DARK mode.",
            " Prefers\u00a0dark mode\n",
            '"Prefers dark mode."',
            "Prefers ‘dark’ mode",
        ],
        [
            "Doesn't like cafés, ever",
            "Doesn’t like cafés,ever",
            unicodedata.normalize("NFD", "doesn't like CAFÉS , ever."),
        ],
        ["ＡＢＣ社が好き", "ABC社が好き。", "「ABC社」が好き"],
    ],
)
def test_spellings_of_one_text_are_one_memory(scope, variants):
    written = [scope.memory.remember(text, kind="preference") for text in variants]
    assert ({memory.id for memory in written}, written[-1].times) == ({written[0].id}, len(variants))
    assert texts(scope) == [variants[0]]


@pytest.mark.parametrize(
    "pair",
    [
        ("We'll go", "Well go"),
        ("Pay 10²", "Pay 102"),
        ("Cut at 5'", 'Cut at 5"'),
        ("Rooms 1, 200", "Rooms 1,200"),
        ("Is it on", "Is it on?"),
        ("Set 5 -3", "Set 5-3"),
    ],
)
def test_texts_that_mean_different_things_stay_apart(scope, pair):
    assert [scope.memory.remember(text).text for text in pair] == texts(scope) == list(pair)


def test_a_text_may_end_in_a_quotation_mark_that_nothing_opened(scope):
    assert scope.memory.remember('The screen is 27 "').text == 'The screen is 27 "'


def test_a_spelling_finds_a_memory_of_the_first_release_and_a_lock_of_the_agent(scope, url):
    acme = scope.subject("acme")
    known, lock = acme.memory.remember("Likes tea"), scope.memory.remember("Be brief", kind="rule", locked=True)
    with raw_connection(url) as connection:
        connection.execute("UPDATE decklog_memories SET wording = NULL, by_model = NULL")
    assert acme.memory.remember("likes tea.").id == known.id
    assert acme.memory.remember("be brief.", kind="rule").id == lock.id


def test_erasing_a_text_takes_its_other_spellings(scope, url):
    scope.memory.retire(id=scope.memory.remember("lives in zanzibar.").id)
    memory = scope.memory.remember("Lives in Zanzibar")
    with scope.run("open") as run:
        run.note("LIVES IN ZANZIBAR", keep=True)
        scope.memory.erase(id=memory.id)
    assert [traces(url, word) for word in ("zanzibar", "Zanzibar", "ZANZIBAR")] == [[], [], []]


def test_a_todo_is_due_on_a_day_of_the_stores_zone_and_can_be_moved():
    with testing.store(zone="Asia/Tokyo") as store:
        memory = store.agent("a").memory
        assert memory.remember("Call Ana", kind="todo", due="2027-03-02").due == datetime(2027, 3, 1, 15, tzinfo=UTC)
        assert memory.remember("Call Ana", kind="todo").due.day == 1
        assert memory.remember("call Ana.", kind="todo", due="2027-03-09T10:00Z").due.day == 9
        for options in ({"due": "2027-03-02"}, {"kind": "todo", "due": "next Friday"}):
            with pytest.raises(decklog.InvalidInput, match="`due`"):
                memory.remember("Call Bo", **options)


def test_a_note_keeps_its_expiry_and_its_due_date(scope, clock, tmp_path):
    with scope.run("monday") as run:
        run.note("The portal is down", keep=True, ttl=60)
        run.note("Hold refunds until Friday", kind="rule", ttl=4 * DAY)
        run.note("Call Ana back", kind="todo", due="2031-01-05")
        clock.advance(DAY)
        assert "portal" not in run.brief("the portal").text
        with testing.store(clock=clock) as copy:
            restore(copy, exported(decklog.Store(scope._core)), tmp_path)
            assert exported(copy).count(b'"ttl":345600000000') == 1
    assert texts(scope) == ["Hold refunds until Friday", "Call Ana back"]

    clock.advance(3 * DAY)

    assert [(memory.text, str(memory.due.date())) for memory in scope.memory.all(kind="todo")] == [
        ("Call Ana back", "2031-01-05")
    ]
    assert texts(scope) == ["Call Ana back"]


WRITES = st.tuples(
    st.sampled_from(["remember", "replace", "retire", "restore"]),
    st.sampled_from(["tea", "Tea.", "coffee", "cocoa"]),
    st.sampled_from([None, None, "drink", "other"]),
    st.integers(0, 20),
)


@given(st.lists(WRITES, max_size=25))
def test_whatever_is_done_each_key_and_text_has_one_value_which_search_finds(steps):
    with testing.store(clock=testing.Clock()) as store:
        memory, ids = store.agent("a").memory, []
        for action, text, key, pick in steps:
            target = ids[pick % len(ids)] if ids else "none"
            try:
                if action in ("remember", "replace"):
                    ids.append(memory.remember(text, key=key, replaces=[target] * (action == "replace")).id)
                elif action == "retire":
                    memory.retire(id=target)
                else:
                    assert memory.restore(target).id in [each.id for each in memory.all()]
            except (decklog.NotFound, decklog.Refused, decklog.VersionConflict):
                continue
            live = memory.all()
            assert len({each.key or each.text.lower().rstrip(".") for each in live}) == len(live)
            found = {each.id for word in ("tea", "coffee", "cocoa") for each in memory.recall(word)}
            assert found == {each.id for each in live}
