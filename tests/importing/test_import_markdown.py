"""Notes in Markdown come in item by item, and the store follows them without overruling a person."""

import itertools
import json
import os
import shutil
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from hypothesis import given, settings, strategies as st
from import_samples import chat
from markdown_it import MarkdownIt

import decklog
from decklog._cli.export import export
from decklog._importing import note_sync
from decklog._importing.note_links import Changes


@pytest.fixture
def write(tmp_path):
    def write(name, content, folder="notes"):
        (path := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / folder

    return write


def texts(bring, *scope):
    return sorted(memory.text for memory in bring.memories(*scope))


def changes(bring, folder):
    report = bring.report(folder)
    return report["memories"], report["replaced"], report["retired"]


PAGE = """---
title: Notes
---
# CLAUDE.md
@AGENTS.md

The shop sells
bread. <!-- private -->

## Build
- Use `<!-- x -->`
  - Also on Macs
1. Run:
   ```sh
   make # all
   ```

Never do these:
* Push to main

### Ports
| Service | Port |
|---|---|
| web | 80 |

<!-- not
this -->
## People
> Zoë owns billing

<important>
- Ask first
</important>

[todo]: ring
"""
FACTS = [
    "The shop sells bread.",
    "Build: Use `<!-- x -->`",
    "Build > Use `<!-- x -->`: Also on Macs",
    "Build: Run:\n```\nmake # all\n```",
    "Build > Never do these: Push to main",
    "Build > Ports: Service: web; Port: 80",
    "People: Zoë owns billing",
    "People: Ask first",
    "People: [todo]: ring",
]


@pytest.mark.parametrize(
    "saved",
    [PAGE, PAGE.replace("\n", "\r\n").encode("utf-8-sig"), PAGE.replace(" ", "\xa0").encode("utf-16")],
    ids=range(3),
)
def test_each_item_is_a_trusted_fact_under_its_headings(bring, write, saved):
    bring(write("Claude.MD", saved))

    assert [memory.text for memory in bring.memories()] == FACTS
    assert {(each.kind, each.trusted, each.source) for each in bring.memories()} == {("fact", True, "Claude.MD")}


def test_a_daily_notes_facts_carry_its_date(bring, write, monkeypatch):
    monkeypatch.setenv("DECKLOG_ZONE", "Asia/Tokyo")
    for name in ("memory/2026-03-02-standup", "2026_03_03", "March 4, 2026", "01-02-2026"):
        write(f"{name}.md", "- Ran the backup")

    report = bring.report(write("2026-03-05.md", "# 2026-03-05\n- Ran the backup"))

    assert [(each.text, each.at) for each in sorted(bring.memories(), key=lambda each: each.at)] == [
        (f"2026-03-0{day}: Ran the backup", datetime(2026, 3, day - 1, 15, tzinfo=UTC)) for day in range(2, 6)
    ]
    assert "2026-01-02 or 2026-02-01" in report["warnings"][0]


def test_other_peoples_markdown_is_not_trusted(bring, write):
    others = (
        "README.md node_modules/x/AGENTS.md .venv/CLAUDE.md clone/AGENTS.md clone/.git/HEAD _posts/2026-03-01-hi.md key"
    )
    for name in others.split():
        folder = write(name, "Not mine")
    (folder / "MEMORY.md").symlink_to("key")
    write("package.json", "{}")
    write("api/AGENTS.md", "Of the API")

    assert bring.report(write(".claude/CLAUDE.md", "Mine"))["warnings"] == []
    assert texts(bring) == ["Mine", "Of the API"]


def test_a_folder_of_exports_still_imports_as_it_did(bring, write):
    write("shop/memory/MEMORY.md", "Of one project among many")
    assert bring(folder := write("conversations.json", json.dumps([chat("c", "Hi")]))) == (1, 1, 0)

    write("CLAUDE.md", "Café".encode("latin-1"))
    assert "not text in UTF-8" in bring.report(folder)["warnings"][0]


def test_edits_replace_and_removals_retire_and_the_rest_is_untouched(bring_to_both, write):
    bring = bring_to_both
    bring(write("MEMORY.md", "# A\n- Deploys are on Tuesdays\n- Ana owns billing\n- Keep this one\n# B\n- Port 80"))
    before = {memory.text: memory for memory in bring.memories()}
    folder = write("MEMORY.md", "# A\n* keep this\n  one.\n* Deploys are on Fridays\n* Lunch is free\n# C\n- Port 80")

    assert [changes(bring, folder) for _ in range(2)] == [(3, 2, 1), (0, 0, 0)]

    after = {memory.text: memory for memory in bring.memories()}
    assert sorted(after) == ["A: Deploys are on Fridays", "A: Keep this one", "A: Lunch is free", "C: Port 80"]
    assert after["A: Keep this one"] == before["A: Keep this one"]
    with decklog.open(bring.url) as store:
        assert store.agent("default").memory.erase(id=after["A: Deploys are on Fridays"].id, versions=True) == 2
    assert changes(bring, folder) == (0, 0, 0)


def test_what_a_person_decided_stands(bring_to_both, write):
    bring = bring_to_both
    with decklog.open(bring.url) as store:
        memory = store.agent("default").memory
        memory.remember("A: Said before")
        memory.retire(id=memory.remember("A: Retired before").id)
        bring(write("MEMORY.md", "# A\n- Said before\n- Retired before\n- Wrong\n- Port 80\n- Locked"))
        ids = {each.text: each.id for each in memory.all()}
        memory.retire(id=ids["A: Wrong"])
        memory.remember("The port is 81", replaces=ids["A: Port 80"])
        memory.remember("A: Locked", locked=True)

    for page in ("# A\n- Wrong\n- Port 80", "# Renamed\n- Wrong\n- Port 80", "# A", "# A\n- Port 80\n- Wrong"):
        assert changes(bring, write("MEMORY.md", page)) == (0, 0, 0)
        assert texts(bring) == ["A: Locked", "A: Said before", "The port is 81"]


@pytest.mark.parametrize(
    "damage", [b"", b" \n", b"\xff- x", b"\0" * 64, b"x" * 2_000_001, b"- " * 40 + b"x", b"x\n" * 20_001], ids=range(7)
)
def test_a_blank_or_unreadable_note_retires_nothing(bring, write, damage):
    write("AGENTS.md", "Other")
    bring(write("MEMORY.md", "Kept"))

    report = bring.report(write("MEMORY.md", damage))

    assert "MEMORY.md" in report["warnings"][0]
    assert texts(bring) == ["Kept", "Other"]


def test_a_deleted_note_is_retired_unless_the_folder_is_empty(bring, write):
    write("AGENTS.md", "Other")
    bring(folder := write("MEMORY.md", "Deleted"))
    for path in folder.iterdir():
        path.unlink()

    assert "no file in it" in bring.refusal(folder)
    assert changes(bring, write("AGENTS.md", "")) == (0, 0, 0)
    assert changes(bring, write("AGENTS.md", "Other") / "AGENTS.md") == (0, 0, 0)
    assert changes(bring, folder) == (0, 0, 1)


def test_a_fact_is_marked_once_the_file_that_it_names_has_gone(bring, write):
    for name in (".git/HEAD", "api/pay.py", "api/AGENTS.md", "api/2026-03-01.md"):
        folder = write(name, "The code is in pay.py")
    bring(folder)

    (folder / "api/pay.py").unlink()

    assert {each.source: each.gone for each in bring.memories()} == {
        "api/AGENTS.md": ("api/pay.py",),
        "api/2026-03-01.md": (),
    }


def test_a_moved_folder_is_followed(bring, write, tmp_path):
    bring(write("MEMORY.md", "- One\n- Two", "old"))
    (tmp_path / "old").rename(tmp_path / "notes")

    assert changes(bring, tmp_path / "notes") == (0, 0, 0)
    assert changes(bring, write("MEMORY.md", "- One")) == (0, 0, 1)


def test_an_interrupted_import_is_finished_by_the_next(bring, write, monkeypatch):
    bring(write("MEMORY.md", "- Port 80\n- Gone"))
    folder = write("MEMORY.md", "- Port 8080\n- New")
    with monkeypatch.context() as patch:
        patch.setattr(note_sync, "_BATCH_ITEMS", 1)
        patch.setattr(Changes, "remove", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            bring(folder)

    assert changes(bring, folder) == (1, 1, 1)
    assert texts(bring) == ["New", "Port 8080"]


ITEMS = st.lists(st.sampled_from(["Port 80", "Port 81", "Port 82", "Ana owns billing"]), min_size=1, max_size=3)
EDITS = st.tuples(
    st.sampled_from("ab"), st.dictionaries(st.sampled_from(["MEMORY.md", "AGENTS.md"]), ITEMS, min_size=1)
)
SUBJECTS = map(str, itertools.count())


@settings(max_examples=20)
@given(st.lists(EDITS, min_size=2, max_size=6))
def test_the_store_holds_just_what_the_folders_held_when_last_imported(bring, write, tmp_path, edits):
    subject, held = next(SUBJECTS), {}
    for folder, notes in edits:
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
        for name, items in notes.items():
            write(name, "".join(f"- {item}\n" for item in items), folder)
        held[folder] = {item for items in notes.values() for item in items}

        bring(tmp_path / folder, "--subject", subject)

        assert texts(bring, "default", subject) == sorted(set().union(*held.values()))


def page_of(url, *options):
    ended = CliRunner().invoke(export, ["-", "--format", "markdown", "--store", url, *options], catch_exceptions=False)
    assert ended.exit_code == 0, ended.stderr
    return ended.stdout


def test_the_page_lists_what_is_in_force_and_importing_it_changes_nothing(bring_to_both, write):
    bring = bring_to_both
    bring(write("MEMORY.md", "From a note"), "--agent", "other")
    with decklog.open(bring.url) as store:
        shop = store.agent("shop")
        shop.subject("ana").memory.remember("Likes\n\nrye", about="Ana", at="2026-03-02")
        shop.memory.remember("Later", at="2026-03-03")
        shop.memory.remember("Replaced", key="k", at="2026-03-01")
        shop.memory.remember("snake_case first", key="k", at="2026-03-02")
        shop.memory.remember("Be kind", kind="rule", locked=True, at="2026-03-04")
        shop.memory.remember("Planted", trusted=False)

    page = page_of(bring.url, "--agent", "shop")

    assert [line for line in page.splitlines()[1:] if line] == [
        *("# Memory", "## Agent shop", "Untrusted memories left out: 1."),
        *("### Rules", "- Be kind *(2026-03-04, locked)*"),
        *("### Facts", "- snake_case first *(2026-03-02, key k)*", "- Later *(2026-03-03)*"),
        *("## Agent shop, subject ana", "### Facts", "- Likes\\", "  \\", "  rye *(2026-03-02, about Ana)*"),
    ]
    whole = page_of(bring.url)
    report = bring.report(write("MEMORY.md", whole), "--agent", "other")
    assert "is a page from `decklog export`" in report["warnings"][0]
    assert page_of(bring.url) == whole


MARKUP = st.sampled_from([*"\n\n *_`\\[]()<>#-+=|~!a1.", "    ", "```", "&amp;", "<b>", "1. ", "---", "[a](b)", "<!--"])


@given(st.lists(MARKUP, max_size=12).map("".join).filter(str.strip))
def test_any_text_stays_text_on_the_page(sqlite_url, text):
    with decklog.open(sqlite_url) as store:
        store.agent(agent := next(SUBJECTS)).memory.remember(text, about=text, at="2026-03-01")

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(page_of(sqlite_url, "--agent", agent))

    blocks = [token.type for token in tokens if token.nesting == 1]
    assert blocks == [*["heading_open"] * 3, "bullet_list_open", "list_item_open", "paragraph_open"]
    inline = tokens[-4].children
    assert [each.type for each in inline if each.type not in ("text", "hardbreak")] == ["em_open", "em_close"]
    shown = itertools.takewhile(lambda each: each.type != "em_open", inline)
    assert "".join(each.content or "\n" for each in shown).split() == text.split()


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname == "Darwin", reason="The name must be any bytes.")
def test_a_folder_whose_name_is_not_text_is_followed(bring, write):
    bring(write(name := os.fsdecode(b"caf\xe9/MEMORY.md"), "One"))

    assert changes(bring, write(name, "Quite different")) == (1, 0, 1)
