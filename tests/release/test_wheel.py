"""Installed from a wheel or a git URL, in a clean environment outside the checkout, it is the whole product."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import mcp
import pytest
from anyio import run

from support import pages

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def install(requirement, folder):
    """Return the folder of the new environment's commands."""
    subprocess.run([*UV, "venv", "--python", sys.executable, folder], check=True)
    pins = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", "--python", folder, *pins, requirement], check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def from_a_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    return install(f"{wheel}[server]", folder / "env")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The repository is a new one, so that it has the changes that are not yet committed."""
    folder = tmp_path_factory.mktemp("git")
    git = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com", "--git-dir", folder / "decklog.git"]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    for words in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message", "Release"]):
        subprocess.run([*git, "--work-tree", ROOT, *words], cwd=ROOT, check=True)
    return install(f"decklog[server] @ git+{(folder / 'decklog.git').as_uri()}", folder / "env")


@pytest.mark.parametrize("source", ["from_a_wheel", "from_git"])
def test_an_installation_runs_the_demo_and_the_tutorials(source, request, real_model, tmp_path, children):
    commands = request.getfixturevalue(source)
    tutorials = sorted(ROOT.glob("docs/tutorials/*.md"))
    programs = [
        [commands / "decklog", "demo"],
        *([commands / "python", "-P", pages.__file__, each] for each in tutorials),
    ]

    ended = [children.start(*each, cwd=tmp_path, env={"PYTHONPATH": ""}).wait(timeout=180) for each in programs]

    assert [each.returncode for each in ended] == [0, 0, 0], [each.stdout + each.stderr for each in ended]
    assert "refund" in ended[0].stdout


def test_the_wheel_runs_exec_search_mcp_and_the_console(from_a_wheel, real_model, tmp_path, monkeypatch, children):
    installed = str(from_a_wheel / "decklog")
    monkeypatch.setenv("DECKLOG_URL", str(tmp_path / "store.db"))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def decklog(*words):
        return subprocess.run([installed, *words], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    async def recall_over_mcp():
        async with mcp.Client(
            mcp.StdioServerParameters(command=installed, args=["mcp"], env=dict(os.environ))
        ) as client:
            return (await client.call_tool("recall", {"query": "doctor"})).content[0].text

    assert [decklog("exec", "--key", "once", "--", "echo", "sent") for _ in range(2)] == ["sent\n", ""]
    message = {"uuid": "1", "sender": "human", "text": "I saw my physician"}
    (tmp_path / "chats.json").write_text(json.dumps([{"uuid": "chat", "chat_messages": [message]}]))
    decklog("import", "chats.json")
    assert "I saw my physician" in decklog("search", "doctor")
    decklog("remember", "The physician is away")
    assert "The physician is away" in run(recall_over_mcp)

    server = children.start(installed, "serve", "--port", "0", "--json", cwd=tmp_path)
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        inbox = browser.post(json.loads(server.read_line())["sign_in"])
    assert inbox.status_code == 200
    assert "prefers-color-scheme" in inbox.text
