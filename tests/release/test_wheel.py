"""The wheel, installed in a clean environment outside the checkout, is the whole product."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import mcp
import pytest
from anyio import run

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "env"], check=True)
    (wheel,) = folder.glob("*.whl")
    pins = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([*uv, "pip", "install", "--python", folder / "env", *pins, f"{wheel}[server]"], check=True)
    return str(folder / "env" / "bin" / "decklog")


def test_the_wheel_runs_the_demo_exec_search_mcp_and_the_console(
    installed, real_model, tmp_path, monkeypatch, children
):
    monkeypatch.setenv("DECKLOG_URL", str(tmp_path / "store.db"))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def decklog(*words):
        return subprocess.run([installed, *words], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    async def recall_over_mcp():
        async with mcp.Client(
            mcp.StdioServerParameters(command=installed, args=["mcp"], env=dict(os.environ))
        ) as client:
            return (await client.call_tool("recall", {"query": "doctor"})).content[0].text

    assert "refund" in decklog("demo")
    assert [decklog("exec", "--key", "once", "--", "echo", "sent") for _ in range(2)] == ["sent\n", ""]
    message = {"uuid": "1", "sender": "human", "text": "I saw my physician"}
    (tmp_path / "chats.json").write_text(json.dumps([{"uuid": "chat", "chat_messages": [message]}]))
    decklog("import", "chats.json")
    assert "I saw my physician" in decklog("search", "doctor")
    decklog("remember", "The physician is away")
    assert "The physician is away" in run(recall_over_mcp)

    server = children.start(installed, "serve", "--port", "0", "--json", cwd=tmp_path)
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        inbox = browser.get(json.loads(server.read_line())["sign_in"])
    assert inbox.status_code == 200
    assert "prefers-color-scheme" in inbox.text
