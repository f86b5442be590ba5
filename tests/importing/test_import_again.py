"""An import can be repeated, interrupted, and run beside other work."""

import json
import os
import pty
from contextlib import suppress

import pytest
from import_samples import chat, line, lines

import decklog
from support import wait_until

WITHOUT_IDS = {
    "chatgpt": [chat(None, "Hi", "Hello")],
    "claude.ai": [{"chat_messages": [{"sender": "human", "text": "Yes"}] * 2}],
    "claude code": lines(*(line(None, None, "user", text, session=None) for text in "ab")),
    "memories": [{"conversations_memory": "One.\n\nTwo."}],
    "mem0": [{"memory": "One"}, {"memory": "Two"}],
    "mcp": lines({"type": "entity", "name": "A", "observations": ["One", "Two"]}),
}


@pytest.mark.parametrize("source", WITHOUT_IDS)
def test_a_repeat_adds_nothing_even_without_ids(bring_to_both, source):
    assert sum(bring_to_both(WITHOUT_IDS[source])[1:]) == 2
    assert bring_to_both(WITHOUT_IDS[source]) == (0, 0, 0)


def test_a_later_export_adds_only_what_is_new(bring_to_both):
    bring_to_both([chat("a", "One")])

    assert bring_to_both([chat("a", "One", "Two"), chat("b", *"x" * 600)]) == (1, 601, 0)
    assert bring_to_both.texts("a") == ["One", "Two"]


def test_a_retired_memory_does_not_come_back(bring_to_both):
    export = [{"id": "1", "memory": "Lives in Oslo"}]
    bring_to_both(export)
    with decklog.open(bring_to_both.url) as store:
        store.agent("default").memory.retire(id=bring_to_both.memories()[0].id)

    assert bring_to_both(export) == (0, 0, 0)
    assert not bring_to_both.memories()


def test_only_a_later_version_replaces_a_mem0_memory(bring_to_both):
    def after(city, year):
        bring_to_both([{"id": "1", "memory": city, "updated_at": f"{year}-01-01"}])
        return [memory.text for memory in bring_to_both.memories()]

    moves = [("Oslo", 2020), ("Rome", 2022), ("Bern", 2021), ("Oslo", 2020), ("Oslo", 2023)]
    assert [after(*move) for move in moves] == [["Oslo"], ["Rome"], ["Rome"], ["Rome"], ["Oslo"]]


def test_a_killed_import_is_finished_by_running_it_again(bring_to_both, children, tmp_path):
    path = tmp_path / "large.json"
    path.write_text(json.dumps([chat(f"c{number}", *map(str, range(30))) for number in range(200)]))
    with decklog.open(bring_to_both.url) as store:
        history = store.agent("default").history
        child = children.start("decklog", "import", path, "--store", bring_to_both.url)
        wait_until(history.conversations)
        child.kill()

        bring_to_both(path)

        assert [each.messages for each in history.conversations(limit=None)] == [30] * 200
    assert bring_to_both.texts("c16") == list(map(str, range(30)))


def test_an_import_is_found_by_its_words_when_the_model_fails(bring, monkeypatch, tmp_path):
    (tmp_path / "no-model").mkdir()
    monkeypatch.setenv("DECKLOG_MODEL", str(tmp_path / "no-model"))

    report = bring.report([chat("c", "The heron left")])

    assert (report["messages"], report["embedded"]) == (1, 0)
    assert "The import succeeded" in report["warnings"][0]
    with decklog.open(bring.url, embedder=None) as store:
        assert store.agent("default").history.search("heron")[0].text == "The heron left"


def test_a_repeat_embeds_what_was_left_without_vectors(bring, real_model):
    export = [chat("c", "The heron left"), {"memory": "Likes tea"}]

    assert [bring.report(export, *options)["embedded"] for options in (["--no-embed"], [], [])] == [0, 2, 0]


def test_decklogs_own_export_is_restored(bring, children, tmp_path):
    with decklog.open(tmp_path / "old.db") as store:
        store.agent("shop").memory.remember("Be kind", kind="rule")
    children.start("decklog", "export", tmp_path / "all", "--store", tmp_path / "old.db").output()

    assert "Drop --agent" in bring.refusal(tmp_path / "all", "--agent", "other")
    assert [bring(tmp_path / "all") for _ in range(2)] == [(0, 0, 1), (0, 0, 0)]
    assert bring.memories("shop")[0].kind == "rule"


def test_a_person_is_told_what_was_added_and_skipped(bring):
    told = bring.run([chat("c", "Hi", ""), {"memory": "x", "user_id": "\x1b[2J"}])

    assert told.stdout.splitlines() == [
        "Added 1 conversation, 1 message and 1 memory to default, default/\\x1b[2J.",
        "SKIPPED  WHY",
        "1        message without text",
    ]
    assert told.stderr == ""


def test_a_terminal_shows_progress(children, sqlite_url, tmp_path):
    (tmp_path / "export").write_text(json.dumps([chat("c", "Hi")]))
    screen, terminal = pty.openpty()
    script = f'exec decklog import "$0" --store "$1" 2>&{terminal}'
    child = children.start(
        "bash", "-c", script, tmp_path / "export", sqlite_url, pass_fds=[terminal], env={"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while piece := reader.read(4096):
            shown += piece

    assert b"Storing" in shown
    assert child.output().startswith("Added 1 conversation")
