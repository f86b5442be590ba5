"""A person's word on a reply, and the lessons that come of it."""

import asyncio
import json

import pytest
from hypothesis import given, settings, strategies as st

import decklog
import decklog.aio
from support import served
from support.lessons import correct, exported_lessons, run, talk
from support.store_contents import exported, orphans, restore, traces


@pytest.fixture
def lone(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("desk")


def texts(lessons):
    return [[turn["content"] for turn in lesson] for lesson in lessons]


def test_good_and_better_replies_are_lessons_and_the_last_rating_stands(desk, url):
    for name in ("good", "bad", "corrected", "unrated", "withdrawn"):
        talk(desk, name, ("system", "Be brief."), ("Ana", name), ("Desk", "Oak"), ("Ana", "Thanks"))
    correct(desk.subject("acme"), "theirs", "Only acme's", "Elm")
    for name in ("good", "withdrawn", "corrected"):
        desk.history.rate(name, "2", good=True)
    desk.history.rate("bad", "2", good=False)
    desk.history.rate("withdrawn", "2", good=False)
    for _ in range(2):
        desk.history.rate("corrected", "2", good=False, better="Pine 东京\u2028")

    lessons = exported_lessons(url)

    assert lessons[0] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "good"},
        {"role": "assistant", "content": "Oak"},
    ]
    assert texts(lessons[1:]) == [["Be brief.", "corrected", "Pine 东京\u2028"]]
    assert texts(exported_lessons(url, "--subject", "acme")) == [["Only acme's", "Elm"]]
    assert [event.kind for event in desk.events()].count("history.rated") == 6


def test_only_a_reply_of_the_scopes_own_agent_can_be_rated(lone):
    talk(lone, "chat", ("system", "Be brief."), ("user", "Hi"), ("tool", "42"), ("assistant", "Hello"))
    before = exported(decklog.Store(lone._core))

    for message in "012":
        with pytest.raises(decklog.InvalidInput, match="only the agent's replies"):
            lone.history.rate("chat", message, good=True)
    for scope, conversation, message in ((lone, "chat", "9"), (lone, "other", "3"), (lone.subject("a"), "chat", "3")):
        with pytest.raises(decklog.NotFound, match="nothing was rated"):
            scope.history.rate(conversation, message, good=True)
    for wrong in ({"good": "no"}, {"good": None}, *({"good": False, "better": each} for each in (" ", 7, "\0"))):
        with pytest.raises(decklog.InvalidInput):
            lone.history.rate("chat", "3", **wrong)

    assert exported(decklog.Store(lone._core)) == before


def test_a_lesson_has_the_instructions_and_the_latest_messages_and_marks_a_bad_reply(lone, sqlite_url):
    said = [("user" if number % 2 else "assistant", f"m{number}") for number in range(1, 41)]
    talk(lone, "long", ("system", "Be brief."), *said)
    lone.history.rate("long", "38", good=False)
    lone.history.rate("long", "40", good=True)

    [lesson] = exported_lessons(sqlite_url)

    assert texts([lesson]) == [["Be brief.", *(f"m{number}" for number in range(21, 41))]]
    assert [(turn["content"], turn["weight"]) for turn in lesson if "weight" in turn] == [("m38", 0)]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["user", "Bo", "tool", "system", "AI"]), st.sampled_from(["a", " "]))))
def test_any_conversation_gives_turns_that_alternate(lone, sqlite_url, said):
    scope = lone.subject(str(len(lone.subjects())))
    talk(scope, "chat", ("user", "Hi"), *said[:19], ("assistant", "The reply"))
    scope.history.rate("chat", str(len(said[:19]) + 1), good=True)

    [lesson] = exported_lessons(sqlite_url, "--subject", scope.subject_name)

    roles = [turn["role"] for turn in lesson[lesson[0]["role"] == "system" :]]
    assert roles == ["user", "assistant"] * (len(roles) // 2)
    assert lesson[-1]["content"] == "The reply"
    assert all(turn["content"].strip() for turn in lesson)


@pytest.mark.parametrize("message", ["0", "1", None])
def test_erasing_the_question_or_the_reply_takes_the_rating_and_its_better_reply(desk, url, message):
    correct(desk, "gone", "Where do I live?", "In Zanzibar")
    correct(desk, "kept", "Which desk?", "Oak")

    desk.history.erase("gone", message)

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert texts(exported_lessons(url)) == [["Which desk?", "Oak"]]


def test_pruning_spares_a_lesson_until_its_rating_is_pruned(desk, url):
    talk(desk, "rated", ("user", "Which desk?"), ("assistant", "Oak"), ("user", "Thanks"))
    talk(desk, "unrated", ("user", "Hi"))
    desk.history.rate("rated", "1", good=True)

    assert run(url, "prune", "--history", 0, "--json")["history"] == 2
    assert texts(exported_lessons(url)) == [["Which desk?", "Oak"]]

    assert run(url, "prune", "--history", 0, "--ratings", 0, "--json") == {"dry_run": False, "ratings": 1, "history": 2}
    assert "no lessons" in run(url, "lessons", "-", code=1)
    assert orphans(url) == []


def test_an_import_adds_ratings_and_keeps_the_stores_own(desk, url, tmp_path):
    with decklog.open(tmp_path / "other.db") as other:
        correct(other.agent("desk"), "both", "Which desk?", "Elm")
        correct(other.agent("desk"), "theirs", "And this?", "Ash")
        correct(desk, "both", "Which desk?", "Oak")
        restore(decklog.Store(desk._core), exported(other), tmp_path)

    assert texts(exported_lessons(url)) == [["Which desk?", "Oak"], ["And this?", "Ash"]]
    assert orphans(url) == []


def test_the_commands_rate_and_write_a_private_file(lone, sqlite_url, tmp_path):
    talk(lone, "chat", ("assistant", "Welcome"), ("user", "Hi"), ("assistant", "Go away"))
    file = tmp_path / "lessons.jsonl"
    assert "--good, --bad or --better" in run(sqlite_url, "rate", "chat", "2", code=1)
    assert "teaches nothing" in run(sqlite_url, "rate", "chat", "2", "--bad")
    assert "no lessons" in run(sqlite_url, "lessons", file, code=1)
    assert not file.exists()

    run(sqlite_url, "rate", "chat", "0", "--good")
    run(sqlite_url, "rate", "chat", "2", "--better", "Hello")

    assert "Ratings that teach nothing" in run(sqlite_url, "lessons", file)
    assert texts([json.loads(file.read_text())["messages"]]) == [["Hi", "Hello"]]
    assert file.stat().st_mode & 0o077 == 0
    assert "the store itself" in run(sqlite_url, "lessons", sqlite_url, code=1)
    assert "No space left" in run(sqlite_url, "lessons", "/dev/full", code=1)


def test_async_code_and_an_operators_token_can_rate_but_an_agents_cannot(lone, sqlite_url):
    talk(lone, "chat", ("user", "Hi"), ("assistant", "Go away"))
    store, body = decklog.Store(lone._core), {"conversation": "chat", "id": "1", "good": False}

    async def rate():
        async with await decklog.aio.open(sqlite_url) as opened:
            await opened.agent("desk").history.rate("chat", "1", good=True)

    asyncio.run(rate())
    with served.in_thread(store) as server:
        for role, status, reply in (("agent", 403, "Go away"), ("operator", 200, "operator")):
            with served.client(server, served.token(store, role, role, "desk")) as http:
                assert http.post("/v1/history/rate", json={**body, "better": role}).status_code == status
            assert texts(exported_lessons(sqlite_url)) == [["Hi", reply]]
