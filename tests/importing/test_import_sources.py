"""Each source gives what its user saw, and no more."""

import json
import zipfile
from datetime import UTC, datetime

import pytest
from import_samples import NOON, chat, line, lines, node

from decklog._importing.sources import claude_code

TOOL_USE = {"type": "tool_use", "name": "Bash", "input": {}}


def said(text):
    return {"type": "text", "text": text}


def test_chatgpt_gives_the_visible_messages_of_the_active_branch(bring):
    parts = ["Look", {"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "here"}]
    mapping = {
        "final": node("result", "assistant", "A heron.\ue200cite\ue202turn0search1\ue201", at=None, metadata=None),
        "root": {"message": None},
        "hidden": node("root", "user", "profile", metadata={"is_visually_hidden_from_conversation": True}),
        "ask": node("hidden", "user", "", content={"content_type": "multimodal_text", "parts": parts}),
        "retried": node("ask", "assistant", "A duck.", at=NOON + 99),
        "think": node("ask", "assistant", "", content={"content_type": "thoughts", "parts": ["Hm"]}),
        "call": node("think", "assistant", "{}", recipient="web"),
        "result": node("call", "tool", "birds"),
    }

    report = bring.report({"id": "c", "mapping": mapping, "current_node": "final"})

    noon = datetime.fromtimestamp(NOON, UTC)
    assert [(each.id, each.speaker, each.text, each.at) for each in bring.messages("c")] == [
        ("ask", "user", "Look\nhere", noon),
        ("final", "assistant", "A heron.", noon),
    ]
    assert report["skipped"] == {
        "message on an abandoned branch": 1,
        "hidden or system message": 1,
        "reasoning": 1,
        "tool call or result": 2,
    }


def test_chatgpt_without_a_current_node_follows_the_latest_leaf(bring):
    mapping = {"q": node(None, "user", "Q"), "b": node("q", "assistant", "new", at=NOON + 9)}
    bring([{"id": "c", "mapping": {**mapping, "a": node("q", "assistant", "old")}}])

    assert bring.texts("c") == ["Q", "new"]


def test_empty_and_private_conversations_do_not_count(bring):
    export = [{"title": "Lost", "create_time": NOON}, chat("blank", " "), chat("private", "x", is_do_not_remember=True)]

    report = bring.report([*export, chat("kept", "Hello")])

    assert (report["conversations"], report["messages"]) == (1, 1)
    assert report["skipped"]["empty conversation"] == 2
    assert bring.texts("private") == []


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one], lambda one: {"v": 1, "conversations": [one]}])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_conversation_may_stand_alone_in_a_list_or_under_a_key(bring, wrap, indent):
    assert bring(json.dumps(wrap(chat("c", "Hi", "Hello")), indent=indent)) == (1, 2, 0)


def test_a_zip_and_its_folder_are_read_by_shape_not_by_name(bring, tmp_path):
    members = {
        "conversations-000.json": json.dumps([chat("a", "One")]).encode(),
        "deep/renamed.dat": json.dumps([chat("b", "Two")]).encode(),
        "conversations.json": b'[{"id": "f", "conversation_id": "a", "create_time": 1, "rating": "up"}]',
        "upload.json": b"{ // settings\n}",
        "picture.webp": b"\0\0\0\x1c" + bytes(range(256)),
    }
    with zipfile.ZipFile(tmp_path / "export", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.extractall(tmp_path / "folder")

    report = bring.report(tmp_path / "export")

    assert (report["conversations"], report["skipped"]) == (2, {"file of another kind": 3})
    assert ["conversations.json: no record" in warning for warning in report["warnings"]] == [True]
    assert bring.report(tmp_path / "folder")["skipped"] == {"file of another kind": 3, "already in the store": 2}


def test_claude_ai_prefers_blocks_and_leaves_out_a_retry(bring):
    def message(uuid, parent, sender, text, *content):
        return {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "text": text, "content": content}

    placeholder = "```\nThis block is not supported on your current device yet.\n```"
    messages = [
        message("q", "00000000-0000-4000-8000-000000000000", "human", "Flat only"),
        message("old", "q", "assistant", "Retried"),
        message("new", "q", "assistant", placeholder, {"type": "thinking"}, said("Blocks"), {"type": "hologram"}),
        message("tool", "new", "assistant", placeholder, TOOL_USE),
    ]

    assert bring([{"uuid": "c", "chat_messages": messages}]) == (1, 2, 0)
    assert bring.texts("c") == ["Flat only", "Blocks"]


def test_claude_ai_memories_become_a_fact_for_each_paragraph(bring):
    page = "**Work**\n\nAna runs a bakery.\n\n**Habits**\n- Rises at four\n- Cycles\n\n---"

    assert bring([{"conversations_memory": page, "project_memories": {"p1": "Rye is next."}}]) == (0, 0, 4)
    assert [(memory.text, memory.source) for memory in bring.memories()] == [
        ("Work: Ana runs a bakery.", "claude.ai"),
        ("Habits: Rises at four", "claude.ai"),
        ("Habits: Cycles", "claude.ai"),
        ("Rye is next.", "claude.ai project p1"),
    ]


LOG = lines(
    {"type": "file-history-snapshot", "snapshot": {}},
    line("u1", None, "user", "<system-reminder>Be brief.</system-reminder>Fix the build"),
    line("a1", "u1", "assistant", [said("Looking.")], reply="r1"),
    line("a2", "a1", "assistant", [TOOL_USE], reply="r1"),
    line("a3", "a2", "assistant", [said("And the tests.")], reply="r1"),
    line("t1", "a2", "user", [{"type": "tool_result", "content": "ok"}]),
    line("x1", "t1", "user", "Rewound"),
    line("o1", None, "user", "Elsewhere", session="other"),
    line("u2", "t1", "user", "Go on"),
    line("u1", None, "user", "Repeated"),
    line("c1", "u2", "user", "<command-name>/compact</command-name>"),
    {"type": "system", "uuid": "cut", "parentUuid": None, "logicalParentUuid": "c1", "sessionId": "s"},
    line("s1", "cut", "user", "Summary", isCompactSummary=True),
    line("m1", "s1", "user", "Context", isMeta=True),
    line(None, "m1", "user", "[Request interrupted by user]"),
    line(None, None, "assistant", "Done"),
    line("z1", "u1", "assistant", "Of a subagent", isSidechain=True),
)


def test_claude_code_gives_what_was_said_across_a_rewind_and_a_compaction(bring):
    assert bring(LOG) == (2, 5, 0)
    assert bring.texts("s") == ["Fix the build", "Looking.\n\nAnd the tests.", "Go on", "Done"]


def test_a_transcript_read_for_a_hook_has_the_ids_of_an_import(bring):
    bring(LOG)
    broken = ["[]", json.dumps(line("bad", None, "user", 7)), '{"type": "us']

    read = claude_code.read_messages([*LOG.splitlines(), *broken])

    assert [each.id for each in read if each.conversation == "s"] == [each.id for each in bring.messages("s")]


def test_a_folder_of_logs_gives_a_conversation_for_each_session(bring, tmp_path):
    (project := tmp_path / "projects" / "shop").mkdir(parents=True)
    for name in "ab":
        (project / f"{name}.jsonl").write_text(lines(line("u", None, "user", "Hi", session=name)))
    (project / "empty.jsonl").touch()
    (project / "loop").symlink_to(project)

    assert bring(tmp_path / "projects") == (2, 2, 0)


def test_mem0_keeps_its_own_scopes_and_the_options_fill_the_gaps(bring_to_both):
    results = [
        {
            "id": "1",
            "memory": "Likes tea",
            "user_id": "ana",
            "agent_id": "shop",
            "created_at": "2025-05-01T09:00+02:00",
        },
        {"id": "2", "memory": "Likes rum", "user_id": "bo"},
        {"id": "3", "memory": "Opens at nine", "agent_id": "shop"},
    ]

    assert bring_to_both({"results": results}, "--agent", "mine", "--subject", "me") == (0, 0, 3)

    (tea,) = bring_to_both.memories("shop", "ana")
    assert (tea.text, tea.kind, tea.source, tea.at) == (
        "Likes tea",
        "fact",
        "mem0:1",
        datetime(2025, 5, 1, 7, tzinfo=UTC),
    )
    assert [memory.text for memory in bring_to_both.memories("mine", "bo")] == ["Likes rum"]
    assert [memory.text for memory in bring_to_both.memories("shop", "me")] == ["Opens at nine"]


def test_a_full_page_of_mem0_warns_that_there_may_be_more(bring):
    report = bring.report({"results": [{"id": number, "memory": f"Fact {number}"} for number in range(20)]})

    assert "stops at 20" in report["warnings"][0]


def test_each_observation_and_relation_is_one_memory(bring):
    graph = lines(
        {"type": "entity", "name": "Zoë", "entityType": "person", "observations": ["Sails", "Sings"]},
        {"type": "entity", "name": "Idle", "entityType": "person", "observations": []},
        {"type": "relation", "from": "Zoë", "to": "Nowhere", "relationType": "works_at"},
    )

    assert bring(graph.rstrip()) == (0, 0, 3)
    assert [memory.text for memory in bring.memories()] == [
        "Zoë (person): Sails",
        "Zoë (person): Sings",
        "Zoë works_at Nowhere",
    ]
    assert {(memory.about, memory.source) for memory in bring.memories()} == {("Zoë", "mcp-memory")}
