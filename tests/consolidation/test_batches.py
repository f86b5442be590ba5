"""Everything new is asked about once, whatever happens while the model thinks."""

import asyncio
import json
import sys

import pytest
from click.testing import CliRunner

import decklog
from decklog._cli.group import cli
from support import scripted
from support.scripted import Scripted, answer, messages, note_everything, say, texts
from support.store_contents import exported, restore
from support.stores import raw_connection

FACTS = [f"My locker number {number} is blue" for number in range(90)]

PAUSING = """
    import sys, decklog
    from support.scripted import note_everything

    def llm(prompt):
        print("asked")
        input()
        return note_everything(prompt)

    print(len(decklog.open(sys.argv[1]).agent("agent").memory.consolidate(llm).made))
"""


def asked(llm):
    return [text for prompt in llm.prompts for text in messages(prompt)]


def test_after_a_kill_nothing_settled_is_asked_again(store, url, children):
    say(scope := store.agent("agent"), *FACTS)
    child = children.python(PAUSING, url)
    child.read_line()
    child.send_line()
    child.read_line()
    child.kill()

    scope.memory.consolidate(llm := Scripted(reply=note_everything))

    assert asked(llm) == FACTS[40:]
    assert texts(scope) == sorted(f"Noted: {fact}" for fact in FACTS)


def test_of_two_at_once_only_one_answer_counts(store, url, children):
    say(scope := store.agent("agent"), *FACTS[:3])
    both = [children.python(PAUSING, url) for _ in range(2)]
    for child in both:
        child.read_line()
    for child in both:
        child.send_line()

    assert sorted(child.output() for child in both) == ["0", "3"]
    assert [memory.times for memory in scope.memory.all()] == [1, 1, 1]


def test_a_row_that_shows_late_is_still_new(scope, url):
    say(scope, FACTS[0])
    scope.memory.consolidate(Scripted())
    with raw_connection(url) as connection:  # This is also all that a process of format 1 writes.
        connection.execute(
            "INSERT INTO decklog_messages (seq, scope, conversation, id, speaker, at, text) "
            "SELECT -1, scope, conversation, 'late', speaker, at, 'I came late' FROM decklog_messages"
        )
        connection.commit()

    scope.memory.consolidate(llm := Scripted())

    assert asked(llm) == ["I came late"]


def test_an_export_carries_the_origin_and_what_is_settled(timed, scope, tmp_path):
    say(scope, FACTS[0])
    scope.memory.consolidate(note_everything)
    say(scope, FACTS[1])

    with decklog.open(tmp_path / "other.db") as other:
        with pytest.raises(decklog.InvalidInput, match="`origin`"):
            restore(other, exported(timed).replace(b"quote", b"quota"), tmp_path)
        restore(other, exported(timed), tmp_path)
        copy = other.agent("agent")
        assert copy.memory.all() == scope.memory.all()
        copy.memory.consolidate(llm := Scripted())
        assert asked(llm) == [FACTS[1]]
        copy.history.erase("chat")
        assert texts(copy) == []


def test_a_long_message_is_read_in_parts_and_goes_on_where_it_stopped(scope):
    say(scope, long := " ".join(f"Sentence {number} is hère." for number in range(2000)))
    assert scope.memory.consolidate(Scripted({"text": "The last", "quote": "Sentence 1999"}), dry_run=True).made
    first = Scripted(reply=lambda prompt: "Sorry." if len(first.prompts) == 2 else answer())

    scope.memory.consolidate(first)
    scope.memory.consolidate(second := Scripted())

    parts = asked(first)[:1] + asked(second)
    assert "".join(parts) == long
    assert all(len(part) <= 12_000 and part.rstrip().endswith(".") for part in parts)


def test_unreadable_batches_are_asked_again_and_block_no_others_for_ever(agent):
    say(agent, *(f"Poison {number}" for number in range(120)), *FACTS[:2])
    llm = Scripted(reply=lambda prompt: "I would rather not." if "Poison" in prompt else note_everything(prompt))

    assert len(agent.memory.consolidate(llm).unreadable) == len(llm.prompts) == 3
    agent.memory.consolidate(llm)
    assert len(agent.memory.consolidate(llm).made) == 2
    agent.memory.consolidate(willing := Scripted())
    assert len(asked(willing)) == 120


def test_a_models_error_is_raised_and_its_batch_stays_new(agent):
    say(agent, FACTS[0])
    with pytest.raises(ZeroDivisionError):
        agent.memory.consolidate(lambda prompt: 1 / 0)

    assert agent.memory.consolidate(note_everything).made


def test_what_changes_while_the_model_thinks_is_left_alone(scope):
    old = scope.memory.remember("The locker is red", key="locker")
    say(scope, FACTS[0])
    say(scope, FACTS[1], conversation="secret")

    def llm(prompt):  # These writes would be refused if a transaction were open.
        scope.memory.remember("The locker is green", key="locker")
        scope.history.erase("secret")
        return answer({"text": "Blue", "quote": FACTS[0], "replaces": [old.id]}, {"text": "Secret", "quote": FACTS[1]})

    assert len(scope.memory.consolidate(llm).refused) == 2
    assert texts(scope) == ["The locker is green"]
    scope.memory.consolidate(again := Scripted())
    assert asked(again) == [FACTS[0]]


def test_a_dry_run_stores_nothing(timed, scope):
    say(scope, *FACTS[:2])
    before = exported(timed)

    assert len(scope.memory.consolidate(note_everything, dry_run=True).made) == 2
    assert scope.memory.consolidate(lambda prompt: None, dry_run=True).unreadable
    assert exported(timed) == before
    assert scope.memory.recall("locker") == []


def test_only_the_async_api_takes_an_async_model(agent, sqlite_url):
    async def llm(prompt):
        return note_everything(prompt)

    async def consolidate():
        async with await decklog.aio.open(sqlite_url) as store:
            return await store.agent("helper").memory.consolidate(llm)

    say(agent, FACTS[0])
    with pytest.raises(decklog.InvalidInput, match="aio"):
        agent.memory.consolidate(llm)
    assert asyncio.run(consolidate()).made


@pytest.fixture
def command(sqlite_url):
    return lambda *words: CliRunner().invoke(cli, [*words, "--store", sqlite_url, "--agent", "helper"])


def test_the_command_goes_through_an_agent_and_its_subjects(agent, command):
    say(agent, FACTS[0])
    say(agent.subject("mira"), FACTS[1])
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['note_everything'](sys.stdin.read()))"
    words = ["consolidate", "--llm-command", f'"{sys.executable}" -c "{code}" "{scripted.__file__}"']

    assert len(json.loads(command(*words, "--dry-run", "--subject", "mira", "--json").stdout)["made"]) == 1
    assert "2 made, 0 waiting, 0 refused" in command(*words).stdout
    assert f"of conversation 'chat': '{FACTS[0]}'" in command("recall", "locker").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("./no-such-model", "was not found"),
        ("echo out of credit >&2; exit 3", "code 3 (out of credit)"),
        ("sleep 60; true", "no answer in 1 seconds"),
        ("yes", "printed more than"),
        ("echo Certainly", "not one JSON object"),
    ],
)
def test_a_command_that_fails_gets_a_clear_message_and_loses_nothing(agent, command, line, message):
    say(agent, FACTS[0])

    ended = command("consolidate", "--llm-command", line, "--timeout", "1" if "sleep" in line else "60")

    assert (ended.exit_code, message in ended.stderr) == (1, True)
    assert agent.memory.consolidate(note_everything).made


def test_a_command_that_fails_for_one_subject_goes_on_to_the_others(agent, command):
    say(agent.subject("ana"), "Something that the filter objects to")
    say(agent.subject("bo"), FACTS[0])

    ended = command("consolidate", "--llm-command", """grep -q "filter objects" && exit 3; echo '{"changes": []}'""")

    assert (ended.exit_code, "helper/ana was not finished" in ended.stderr) == (1, True)
    assert agent.subject("bo").memory.consolidate(note_everything).made == []
