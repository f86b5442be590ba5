import pytest

import decklog


@pytest.fixture(autouse=True)
def _no_tracing_and_no_real_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))


@pytest.fixture
def desk(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("desk")
