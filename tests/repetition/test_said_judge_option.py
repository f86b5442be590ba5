"""`--judge` and $DECKLOG_JUDGE. A small module takes the place of the model's library, which would bring PyTorch."""

import asyncio
import json
import os
import sys

import mcp
import pytest

import decklog
from support import served

POINT = "Retries without jitter cause a thundering herd."
LOOSELY = "Retries need jitter, or a herd."
DECKLOG = [sys.executable, "-m", "decklog"]

AGREES = """
from types import SimpleNamespace

class CrossEncoder:
    config = SimpleNamespace(label2id={"entailment": 0, "neutral": 1, "contradiction": 2})

    def __init__(self, name, **options):
        pass

    def predict(self, pairs, **options):
        return [[6.0, -3.0, -3.0] for pair in pairs]
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (folder := tmp_path / "library").mkdir()
    monkeypatch.chdir(folder)  # `python -m` imports from there.
    return (folder / "sentence_transformers.py").write_text


@pytest.fixture
def said_once(sqlite_url, library, _opened_at_once):
    library(AGREES)
    with decklog.open(sqlite_url) as store:
        store.agent("default").said.record(POINT)
        yield store


@pytest.mark.parametrize(
    ("options", "setting", "level"), [(["--judge"], "", "repeat"), ([], "1", "repeat"), ([], "off", "similar")]
)
def test_check_asks_the_judge_when_told_to(said_once, sqlite_url, children, options, setting, level):
    command = [*DECKLOG, "check", LOOSELY, "--store", sqlite_url, "--json", *options]
    assert json.loads(children.start(*command, env={"DECKLOG_JUDGE": setting}).output())["level"] == level


def test_serve_asks_the_judge(said_once, sqlite_url, children):
    printed = json.loads(
        children.start(*DECKLOG, "serve", "--store", sqlite_url, "--port", 0, "--json", "--judge").read_line()
    )
    with served.client(printed["url"], served.token(said_once, "reader", "read", "default")) as client:
        assert client.post("/v1/said/check", json={"text": LOOSELY}).json()["level"] == "repeat"


def test_mcp_asks_the_judge(said_once, sqlite_url):
    async def ask():
        arguments = ["-m", "decklog", "mcp", "--store", sqlite_url, "--judge"]
        server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with mcp.Client(server) as client:
            return await client.call_tool("check_repeat", {"text": LOOSELY})

    assert json.loads(asyncio.run(ask()).content[0].text)["level"] == "repeat"


@pytest.mark.parametrize(
    "command", [["check", POINT, "--reserve"], ["mcp"], ["serve", "--port", 0]], ids=lambda c: c[0]
)
def test_without_the_extra_the_command_names_it_and_makes_no_store(library, tmp_path, children, command):
    library("raise ModuleNotFoundError('No module named sentence_transformers')")
    ended = children.start(*DECKLOG, *command, "--judge", "--store", tmp_path / "new.db").wait()
    assert (ended.returncode, ended.stdout, (tmp_path / "new.db").exists()) == (1, "", False)
    assert "pip install '.[judge]'" in ended.stderr
    assert "Traceback" not in ended.stderr
