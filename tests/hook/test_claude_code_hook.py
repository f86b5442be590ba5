"""The hook and its installer, as real processes, with events shaped as Claude Code documents them."""

import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from hooked import SESSION, Claude, command, in_process


def test_the_brief_is_the_repositorys_and_after_compaction_follows_the_request(claude, agent):
    agent.memory.remember("Write British English", kind="preference")
    shop = agent.subject(str(claude.repository))
    shop.memory.remember("Never push to main", kind="rule")
    shop.memory.remember("Invoices are rendered by the Typst worker")
    agent.subject("/another/shop").memory.remember("Always push to main", kind="rule")
    shop.effects.finish(shop.effects.begin("deploy").ticket, outcome="unknown")

    at_start = claude.send("SessionStart", source="startup")
    claude.logs("user", "Why are invoices rendered so slowly?")
    claude.send("PreCompact", trigger="auto")
    compacted = claude.send("SessionStart", source="compact")

    assert [part in at_start for part in ("British", "Never push", "Always push", "Typst")] == [
        True,
        True,
        False,
        False,
    ]
    assert all(part in compacted for part in ("Never push", "Typst", 'unknown_effect "deploy"'))
    assert "decklog resolve" not in compacted


def test_a_long_brief_fits_what_claude_code_takes(claude, agent):
    for number in range(80):
        agent.memory.remember(f"Rule {number}: " + "something considerable " * 12, kind="rule")

    assert 3000 < len(claude.send("SessionStart", source="startup")) <= 10_000


def test_a_worktree_shares_its_repositorys_subject_and_any_other_folder_is_its_own(claude, agent, tmp_path):
    own, worktree, folder = claude.repository / ".git/worktrees/fix", tmp_path / "fix", tmp_path.resolve() / "notes"
    for each in (own, worktree, folder):
        each.mkdir(parents=True)
    (own / "commondir").write_text("../..\n")
    (worktree / ".git").write_text(f"gitdir: {own}\n")

    for cwd in (worktree, folder):
        claude.send("UserPromptSubmit", prompt="Hello", cwd=str(cwd))

    assert list(agent.subjects()) == [str(folder), str(claude.repository)]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)  # All the other events go to SQLite.
def test_the_conversation_is_recorded_once_though_the_transcript_lags(url, store, tmp_path):
    claude = Claude(tmp_path, url)
    shop = store.agent("default").subject(str(claude.repository))
    said = [("user", "Rename the ledger"), ("assistant", "It is now the journal."), ("user", "Thanks")]

    def recorded():
        return [(message.speaker, message.text) for message in shop.history.read(SESSION)]

    claude.send("UserPromptSubmit", prompt=said[0][1])
    claude.logs(*said[0])
    claude.send("Stop", last_assistant_message=said[1][1], stop_hook_active=False)
    assert recorded() == said[:2]

    claude.logs(*said[1])
    claude.logs(*said[2])
    whole = claude.transcript.read_text()
    claude.transcript.write_text(whole + '{"type": "assistant", "mess')
    claude.send("UserPromptSubmit", prompt=said[2][1])
    assert recorded() == said
    assert shop.history.search("journal")[0].id == "line-2"

    claude.transcript.write_text(whole)
    imported = in_process("import", claude.transcript, "--store", url, "--subject", claude.repository, "--json")
    assert json.loads(imported.stdout)["messages"] == 0

    shop.history.erase(SESSION, "line-1")
    claude.send("SessionEnd", reason="other")
    assert recorded() == said[1:]


def test_a_fork_is_recorded_without_what_it_copied(claude, agent):
    claude.logs("user", "Rename the ledger")
    claude.transcript.write_text(claude.transcript.read_text().replace("line-1", SESSION))
    claude.send("SessionEnd", reason="other")
    claude.logs("user", "Try another name")
    claude.transcript.write_text(claude.transcript.read_text().replace(f'Id": "{SESSION}', 'Id": "fork'))

    claude.send("SessionEnd", reason="other", session_id="fork")

    assert [each.text for each in agent.subject(str(claude.repository)).history.read("fork")] == ["Try another name"]


def test_lines_that_name_no_session_belong_to_the_events(claude, agent):
    claude.transcript.write_text(json.dumps({"type": "user", "message": {"content": "Rename the ledger"}}))

    claude.send("UserPromptSubmit", prompt="Rename the ledger")

    (conversation,) = agent.subject(str(claude.repository)).history.conversations()
    assert (conversation.id, conversation.messages) == (SESSION, 1)


def test_files_changed_behind_the_agents_back_are_reported_once(claude, tmp_path):
    edited, removed, its_own = (claude.repository / "src" / name for name in ("edited.py", "removed.py", "own.py"))
    for path in (edited, removed, its_own, outside := tmp_path / "outside.py"):
        path.write_text("one")
        claude.uses("Read", path)
    for path in (edited, its_own, outside):
        path.write_text("two")
    claude.uses("Edit", its_own)
    removed.unlink()

    told = claude.send("UserPromptSubmit", prompt="Go on")

    assert told.splitlines()[1:] == [f'- "{edited}"', f'- "{removed}" (removed)']
    assert claude.send("UserPromptSubmit", prompt="And on") == ""
    edited.write_text("three")
    assert "edited.py" in claude.send("SessionStart", source="resume")
    assert claude.send("UserPromptSubmit", prompt="Again") == ""


def test_no_event_loads_a_model_and_an_idle_one_loads_next_to_nothing(claude, agent, monkeypatch):
    agent.memory.remember("The shop opens at nine")
    monkeypatch.delenv("DECKLOG_MODEL")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def loaded(name, **fields):
        ended = command("hook", f"--store={claude.url}", text=claude.event(name, **fields))
        assert ended.returncode == 0
        return {line.split()[-1] for line in ended.stderr.splitlines()}

    start, prompt = loaded("SessionStart", source="startup"), loaded("UserPromptSubmit", prompt="When do we open?")
    idle = loaded("PreToolUse", tool_name="Bash", tool_input={"command": "ls"}) | loaded("SomeLaterEvent")

    assert "sqlite3" in prompt
    assert not (start | prompt) & {"huggingface_hub", "onnxruntime"}
    assert "numpy" not in prompt
    assert not idle & {"sqlite3", "click"}


@pytest.mark.parametrize(
    ("words", "text", "complaint"),
    [
        ((), "", "not an event"),
        ((), "[1]", "JSON object"),
        ((), "[" * 100_000, "not an event"),
        ((), '{"hook_event_name": "Stop", "cwd": 5}', "`cwd` is not text"),
        ((), '{"hook_event_name": "Stop"}', "`session_id`"),
        ((), '{"hook_event_name": "Stop", "cwd": "a\\u0000b"}', "hook failed"),
        ((), '{"hook_event_name": "PostToolUse", "tool_name": "Read", "tool_input": 1}', "names no file"),
        (("--no-such-option",), "{}", "No such option"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_event_never_blocks_and_says_what_is_wrong(words, text, complaint):
    ended = command("hook", *words, text=text)

    assert (ended.returncode, ended.stdout) == (1, "")
    assert complaint in ended.stderr
    assert "Traceback" not in ended.stderr


def test_a_broken_store_never_blocks_and_both_the_user_and_the_model_are_told(claude):
    Path(claude.url).write_text(junk := "This is not a database. " * 100)

    prompt = command("hook", "--store", claude.url, text=claude.event("UserPromptSubmit", prompt="Hello"))
    start = command("hook", "--store", claude.url, text=claude.event("SessionStart", source="startup"))

    assert (prompt.returncode, prompt.stdout, start.returncode) == (1, "", 0)
    assert claude.url in prompt.stderr
    assert claude.url in json.loads(start.stdout)["systemMessage"]
    assert "rules and memories are missing" in json.loads(start.stdout)["hookSpecificOutput"]["additionalContext"]
    assert Path(claude.url).read_text() == junk


def test_a_locked_store_is_given_up_on_before_claude_code_would(claude, agent):
    import sqlite3

    writer = sqlite3.connect(claude.url, isolation_level=None)
    writer.execute("BEGIN IMMEDIATE")
    ended = command("hook", "--store", claude.url, text=claude.event("UserPromptSubmit", prompt="Hello"))
    writer.close()

    assert ended.returncode == 1
    assert "gave up" in ended.stderr


def test_the_installer_merges_into_settings_and_can_be_undone(claude, agent, tmp_path):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "decklog hook && ./lint"}]}
    before = json.dumps({"env": {"NAME": "Zoë"}, "hooks": {"PostToolUse": [theirs]}}, indent=4, ensure_ascii=False)
    (real := tmp_path / "dotfiles.json").write_text(before)
    real.chmod(0o640)
    (path := tmp_path / "settings.json").symlink_to(real)

    def changes(*words):
        return json.loads(in_process("hook", *words, "--settings", path, "--json").stdout)["changed"]

    options = ("--store", claude.url, "--subject", "it's $mine")
    assert [changes("install"), changes("install", *options), changes("install", *options)] == [True, True, False]
    hooks = json.loads(path.read_text())["hooks"]
    assert (hooks["PostToolUse"][0], len(hooks["PostToolUse"])) == (theirs, 2)

    agent.subject("it's $mine").memory.remember("Never push to main", kind="rule")
    (claude.repository / "json.py").write_text("raise SystemExit(2)")
    installed = hooks["SessionStart"][0]["hooks"][0]["command"]
    event = claude.event("SessionStart", source="startup").encode()
    assert b"Never push" in subprocess.check_output(installed, shell=True, input=event, cwd=claude.repository)

    assert [changes("uninstall"), changes("uninstall")] == [True, False]
    assert (real.read_text(), path.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (before, True, 0o640)


def test_by_default_it_installs_for_this_repository_and_writes_no_password(claude):
    path = claude.repository / ".claude" / "settings.local.json"

    refused = command("hook", "install", "--store", "postgresql://ana:secret@/db", cwd=claude.repository)
    assert (refused.returncode, path.exists(), "DECKLOG_URL" in refused.stderr) == (1, False, True)
    command("hook", "install", cwd=claude.repository / "src")
    assert "SessionStart" in json.loads(path.read_text())["hooks"]


@pytest.mark.parametrize("content", [b'{"a": 1,}', b"[]", b'{"hooks": {"Stop": {}}}', b'{"a": 1, "a": 2}', b"\xff{}"])
def test_settings_that_cannot_be_parsed_are_left_alone(content, tmp_path):
    (path := tmp_path / "settings.json").write_bytes(content)

    ended = in_process("hook", "install", "--settings", path)

    assert (ended.exit_code, path.read_bytes()) == (1, content)
    assert "left alone" in ended.stderr


def test_the_example_tells_its_story(children):
    printed = children.start(sys.executable, Path(__file__).parents[2] / "examples" / "claude_code_session.py").output()

    assert all(part in printed for part in ("Never edit", "prices.py", "CLAUDE.md", "rounds half up"))


def test_a_fork_records_only_what_it_adds(claude, agent):
    def log(session, *texts):
        ids = [None, *(f"{number:08}-0000-4000-8000-000000000000" for number in range(len(texts)))]
        lines = (
            {"type": "user", "sessionId": session, "parentUuid": parent, "uuid": name, "message": {"content": text}}
            for parent, name, text in zip(ids, ids[1:], texts, strict=False)
        )
        claude.transcript.write_text("".join(json.dumps(line) + "\n" for line in lines))
        claude.send("SessionEnd", session_id=session, reason="other")
        return [message.text for message in agent.subject(str(claude.repository)).history.read(session)]

    assert [log("main", "Shared"), log("fork", "Shared", "Own")] == [["Shared"], ["Own"]]
