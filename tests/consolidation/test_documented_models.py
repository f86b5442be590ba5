"""The examples of a hosted and a local model run as written, against stand-ins."""

import sys
from pathlib import Path
from types import SimpleNamespace

import decklog
from support import pages
from support.scripted import answer, note_everything, say, texts

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "consolidation.md"
EXAMPLES = {block.language: block.code for block in pages.blocks(PAGE) if block.run_by}


def test_the_hosted_model(store, monkeypatch):
    def create(*, model, messages):
        message = SimpleNamespace(content=note_everything(messages[0]["content"]))
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
    monkeypatch.setitem(sys.modules, "openai", SimpleNamespace(OpenAI=lambda timeout: client))
    monkeypatch.setattr(decklog, "open", lambda: store)

    exec(EXAMPLES["python"], {})

    assert texts(store.agent("assistant").subject("mira")) == ["Noted: We got the keys to the flat in Lisbon!"]


def test_the_local_model(agent, sqlite_url, children, tmp_path):
    say(agent, "I keep two bees")
    (stand_in := tmp_path / "ollama").write_text(f"#!/bin/sh\necho '{answer({'text': 'B', 'quote': 'keep two bees'})}'")
    stand_in.chmod(0o755)
    script = f'PATH="{tmp_path}:$PATH"\n' + EXAMPLES["sh"].replace("--agent assistant", "--agent helper")

    assert "1 made" in children.start("bash", "-ec", script, env={"DECKLOG_URL": sqlite_url}).output()
