"""`decklog hook install --mcp` gives the hook and the MCP server one memory."""

import asyncio
import json
import os

import mcp
import pytest
from hooked import in_process

THEIR_SERVERS = {"mcpServers": {"tickets": {"command": "tickets"}}}
THEIR_SETTINGS = {"enabledMcpjsonServers": ["tickets"], "model": "opus"}


@pytest.fixture
def paths(shop, monkeypatch):
    monkeypatch.chdir(shop.root / "src")
    shop.write({".mcp.json": json.dumps(THEIR_SERVERS), ".claude/settings.local.json": json.dumps(THEIR_SETTINGS)})
    return shop.root / ".mcp.json", shop.root / ".claude/settings.local.json"


def test_what_the_model_remembers_over_mcp_reaches_the_hook_and_knows_its_file(claude, shop, paths):
    assert in_process("hook", "install", "--mcp", "--store", claude.url).exit_code == 0
    server = json.loads(paths[0].read_text())["mcpServers"]["decklog"]

    async def converse():
        async with mcp.Client(mcp.StdioServerParameters(**server, env=dict(os.environ))) as client:
            await client.call_tool("remember", {"text": "Never edit src/pay.py by hand", "kind": "rule"})
            shop.write({"src/pay.py": "edited"})
            return [tool.name for tool in (await client.list_tools()).tools], await client.call_tool("recall", {})

    tools, recalled = asyncio.run(converse())

    assert "log_conversation" not in tools
    assert json.loads(recalled.content[0].text)["memories"][0]["files_changed_since"] == ["src/pay.py"]
    assert '[since it was said: "src/pay.py" has changed]: "Never edit' in claude.send("SessionStart", source="startup")


def test_the_server_keeps_step_with_the_hooks_and_leaves_with_them(claude, paths):
    in_process("hook", "install", "--mcp", "--store", claude.url)
    servers = json.loads(paths[0].read_text())
    servers["mcpServers"]["decklog"]["args"].append("--hold-rules")
    paths[0].write_text(json.dumps(servers))

    in_process("hook", "install", "--subject", "shop")

    words = json.loads(paths[0].read_text())["mcpServers"]["decklog"]["args"]
    assert words[words.index("--no-log") + 1 :] == ["--subject", "shop", "--hold-rules"]
    assert json.loads(paths[1].read_text())["enabledMcpjsonServers"] == ["tickets", "decklog"]
    in_process("hook", "uninstall")
    assert [json.loads(path.read_text()) for path in paths] == [THEIR_SERVERS, THEIR_SETTINGS]


@pytest.mark.parametrize(
    ("which", "content"),
    [
        (0, '{"mcpServers": {},}'),
        (0, '{"mcpServers": []}'),
        (0, '{"mcpServers": {"decklog": {"command": "decklog", "args": ["mcp", "--agent", "me"]}}}'),
        (1, '{"enabledMcpjsonServers": true}'),
    ],
)
def test_if_either_file_cannot_take_it_both_are_left_as_they_are(which, content, paths):
    paths[which].write_text(content)
    before = [path.read_text() for path in paths]

    ended = in_process("hook", "install", "--mcp")

    assert (ended.exit_code, str(paths[which]) in ended.stderr) == (1, True)
    assert [path.read_text() for path in paths] == before
