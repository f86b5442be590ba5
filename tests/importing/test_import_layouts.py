"""Exports as they arrive: in several zips, in a zip of zips, in pages, and with files that hold no conversation."""

import json
import os
from datetime import UTC, datetime

import pytest
from import_samples import chat, line, lines, zipped

import decklog
from decklog._export import exporter
from decklog._importing.sources import archives

CLAUDE_ZIPS = {
    "conversations-000.zip": {
        "conversations.json": [{"uuid": "a", "chat_messages": [{"sender": "human", "text": "A"}]}]
    },
    "conversations-001.zip": {
        "conversations.json": [{"uuid": "b", "chat_messages": [{"sender": "human", "text": "B"}]}]
    },
    "memories-000.zip": {"memories/u.json": {"memory_files": [{"content": "---\nname: me\n---\n- Bakes rye"}]}},
    "projects-000.zip": {"projects/p.json": {"uuid": "p", "name": "Bakery", "docs": []}},
    "light_metadata-000.zip": {"users.json": [{"uuid": "u"}], "login_history.json": {"login_events": []}},
}
CHATGPT = {"conversations-000.json": [chat("c", "Hi", "Hello")], "user.json": {"id": "u"}, "group_chats.json": []}


@pytest.fixture
def downloads(tmp_path):
    (folder := tmp_path / "downloads").mkdir()
    for name, members in CLAUDE_ZIPS.items():
        (folder / name).write_bytes(zipped(members))
    parts = [{"filename": name, "export_url": "https://claude.example/secret"} for name in CLAUDE_ZIPS]
    (folder / "manifest-1.json").write_text(json.dumps({"data_files": parts}, indent=1))
    return folder


@pytest.mark.parametrize("pattern", ["", "*", "*.zip", "manifest*"])
def test_claude_ai_comes_in_whole_and_quietly_however_it_is_named(bring, downloads, pattern):
    report = bring.report(*(sorted(downloads.glob(pattern)) if pattern else [downloads]))

    assert (report["conversations"], report["warnings"]) == (2, [])
    assert [memory.text for memory in bring.memories()] == ["Bakes rye"]


def test_a_zip_that_was_not_downloaded_is_named_but_its_link_is_not(bring, downloads):
    (downloads / "conversations-000.zip").rename(downloads / "conversations-000 (1).zip")
    (downloads / "conversations-001.zip").unlink()

    (warning,) = bring.report(downloads)["warnings"]

    assert "missing: conversations-001.zip." in warning
    for path in downloads.glob("*.zip"):
        path.unlink()
    assert "Download them" in (refusal := bring.refusal(downloads / "manifest-1.json"))
    assert "secret" not in warning + refusal


def test_the_privacy_portals_zip_of_zips_is_read(bring):
    inner = {
        "Activity/Conversations_1-chatgpt-0001.zip": zipped(CHATGPT),
        "Activity/Files.zip": zipped({"a.json": "{"}),
    }

    report = bring.report(
        zipped({**inner, "report.html": "<html>", "Activity/a.docx": zipped({"x": [chat("d", "No")]})})
    )

    assert (report["conversations"], report["messages"], report["warnings"]) == (1, 2, [])


def test_nesting_is_limited_in_depth_and_number(bring):
    three_deep = zipped({"2.zip": zipped({"3.zip": zipped(CHATGPT)})})

    assert "The limit is 3 zips deep" in bring.refusal(zipped({"1.zip": three_deep}))
    assert "more than 200 zips" in bring.refusal(zipped({f"{number}.zip": zipped({}) for number in range(201)}))
    assert bring(three_deep) == (1, 2, 0)


def test_inner_zips_share_one_allowance(bring, monkeypatch):
    monkeypatch.setattr(archives, "_HARMLESS_BYTES", 10**6)
    filler = zipped({"filler": " " * 600_000})

    assert "known shape" in bring.refusal(zipped({"a.zip": filler}))
    assert "would unpack" in bring.refusal(zipped({"a.zip": filler, "b.zip": filler, "c.zip": filler}))


def test_a_damaged_zip_stops_the_import_only_if_it_was_named(bring, downloads):
    (downloads / "other.zip").write_bytes(b"PK\3\4 and no more")

    assert "cut off or damaged" in bring.refusal(*sorted(downloads.glob("*.zip")))
    assert not os.path.exists(bring.url)
    assert "other.zip is a zip whose directory is cut off" in bring.report(downloads)["warnings"][0]


def test_side_files_may_be_named_but_an_unknown_file_may_not(bring, tmp_path):
    (folder := tmp_path / "export").mkdir()
    for name, content in {**CHATGPT, "typo.json": {"name": "package"}}.items():
        (folder / name).write_text(json.dumps(content))

    assert "typo.json: no record" in bring.refusal(*sorted(folder.iterdir()))
    assert bring.report(*(folder / name for name in CHATGPT))["warnings"] == []


def test_several_of_decklogs_own_exports_are_all_checked_first(bring, tmp_path):
    for name in "ab":
        with decklog.open(tmp_path / f"{name}.db") as store, open(tmp_path / name, "wb") as out:
            store.agent("default").memory.remember(f"From {name}")
            exporter.export(store._core, out)
    (tmp_path / "cut").write_bytes((tmp_path / "b").read_bytes()[:-9])

    assert "damaged" in bring.refusal(tmp_path / "a", tmp_path / "cut")
    assert bring(tmp_path / "a", tmp_path / "b") == (0, 0, 2)


@pytest.mark.parametrize(
    ("mark", "shown"),
    [
        ('\ue200entity\ue202["people","Zo\\u00eb \\"Z\\" Adler",0]\ue201', 'Zoë "Z" Adler'),
        ('\ue200product_entity\ue202["turn0product1","Kettle"]\ue201', "Kettle"),
        ("\ue200url\ue202Docs\ue202https://a.example\ue201", "Docs (https://a.example)"),
        ("\ue200video\ue202A talk\ue202turn0search1\ue201", "A talk"),
        ('\ue200genui\ue202{"math_block_widget":{"content":"x^2"}}\ue201', "x^2"),
        ('\ue200image_group\ue202{"query":["herons"]}\ue201\ue200entity\ue202[oops\ue201', ""),
        ("\ue203Cited\ue204\ue206【4:0†source】\ue200cite\ue202turn0", "Cited"),
    ],
)
def test_chatgpts_marks_become_what_they_showed(bring, mark, shown):
    bring([chat("c", "My prompt has \ue203", f"See:{mark}")])

    assert bring.texts("c") == ["My prompt has \ue203", f"See:{shown}"]


def test_a_mem0_memory_holds_through_its_last_day(bring_to_both):
    def memory(name, last_day, updated="2024-01-01"):
        return {"id": name, "memory": name, "updated_at": updated, "expiration_date": last_day}

    def expiries(*export):
        bring_to_both(list(export))
        return {each.text: each.expires_at for each in bring_to_both.memories()}

    end = datetime(2999, 1, 31, 23, 59, 59, 999999, UTC)
    first = [memory("a", "2999-01-31"), memory("b", None), memory("c", "soon"), memory("old", "2025-01-01")]
    assert expiries(*first) == expiries(*first) == {"a": end, "b": None, "c": None}
    later = [memory("a", None, "2024-02-01"), memory("b", "2999-01-31"), memory("c", "2025-01-01", "2024-02-01")]
    assert expiries(*later) == {"a": None, "b": end}


@pytest.mark.parametrize("indent", [None, 1])
def test_missing_pages_of_mem0_are_told_of(bring, tmp_path, indent):
    for page in range(2):
        results = [{"id": f"{page}-{number}", "memory": f"Fact {page}-{number}"} for number in range(20)]
        (tmp_path / f"p{page}").write_text(json.dumps({"count": 40, "results": results}, indent=indent))

    assert "mem0 has 40 memories, and only 20" in bring.report(tmp_path / "p0")["warnings"][0]
    assert bring.report(tmp_path / "p0", tmp_path / "p1")["warnings"] == []


def queued(uuid, parent, prompt, **more):
    attachment = {"type": "queued_command", "prompt": prompt, **more}
    return {"type": "attachment", "uuid": uuid, "parentUuid": parent, "sessionId": "s", "attachment": attachment}


def test_what_was_typed_while_claude_worked_or_after_a_command_is_kept(bring):
    command = (
        "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>{}</command-args>"
    )
    log = lines(
        line("u1", None, "user", command.format("the <b> tag")),
        queued("q1", "u1", "In the chain", commandMode="prompt", origin={"kind": "human"}),
        queued("n1", "q1", "A task ended", commandMode="task-notification"),
        queued("n2", "n1", "From another agent", origin={"kind": "peer"}),
        line("a1", "n2", "assistant", "Working"),
        queued("x1", "a1", "Rewound"),
        line("x2", "x1", "assistant", "Rewound too"),
        line("u2", "a1", "user", command.format(" ")),
        queued(None, None, [{"type": "text", "text": "Beside the chain"}]),
        line("a2", "u2", "assistant", "Done"),
        queued("q3", "a2", "The newest line"),
    )

    bring(log)

    assert bring.texts("s") == [
        "/fix the <b> tag",
        "In the chain",
        "Working",
        "Beside the chain",
        "Done",
        "The newest line",
    ]


@pytest.mark.parametrize("copy", ["plain", "marked", "renamed"])
def test_a_forked_session_is_stored_once(bring_to_both, tmp_path, copy):
    def turn(number, session, text, *, copied=False):
        def uuid(place):
            return f"{place + 50 * (session == 'fork' and copy == 'renamed'):08}-0000-4000-8000-000000000000"

        origin = {"sessionId": "main", "messageUuid": f"{number:08}-0000-4000-8000-000000000000"}
        more = {"forkedFrom": origin} if copied and copy != "plain" else {}
        return line(uuid(number), uuid(1), "user", text, session=session, timestamp=1772366400 + number, **more)

    (folder := tmp_path / "logs").mkdir()
    (folder / "main.jsonl").write_text(lines(turn(1, "main", "Shared"), turn(2, "main", "Left")))
    os.utime(folder / "main.jsonl", (1, 1 if copy == "plain" else 4 * 10**9))
    (folder / "fork.jsonl").write_text(lines(turn(1, "fork", "Shared", copied=True), turn(3, "fork", "Right")))

    assert [bring_to_both(folder) for _ in range(2)] == [(2, 3, 0), (0, 0, 0)]
    assert (bring_to_both.texts("main"), bring_to_both.texts("fork")) == (["Shared", "Left"], ["Right"])
