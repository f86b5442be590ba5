"""The SDK's own client, against `decklog mcp` and `decklog serve`."""

import asyncio
import json
import os
import sys

import mcp
import pytest

from support import served

OPTIONS = [
    "--agent",
    "desk",
    "--subject",
    "acme",
    "--effect",
    "refund:{order}",
    "--effect-with-approval",
    "transfer:{id}",
]
READERS = {"brief", "recall", "search_history", "read_history"}
REFUND = {"effect": "refund:{order}", "args": {"order": 4711, "amount": 30}}
TRANSFER = {"effect": "transfer:{id}", "args": {"id": "t1", "amount": 9000}}


def over_stdio(url, mode):
    arguments = ["-m", "decklog", "mcp", "--store", url, *OPTIONS]
    return mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), mode=mode
    )


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    return json.loads(result.content[0].text)


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content[0].text
    return result.content[0].text


async def play(client, acme):
    acme.history.append("call", [{"id": "m1", "speaker": "ann", "text": "Our invoices go to Lisbon"}])
    await ask(client, "remember", text="Billing goes to the priority queue", kind="rule", key="route")
    ticket = (await ask(client, "run", action="begin", key="monday"))["ticket"]
    assert "[busy]" in await refusal(client, "run", action="begin", key="monday")
    await ask(client, "run", action="note", ticket=ticket, text="Ticket 12 is a duplicate")
    brief = await ask(client, "brief", task="triage", run=ticket, needs=["balance"])
    assert all(part in brief["text"] for part in ("priority queue", "Ticket 12"))
    assert {"kind": "missing", "about": "balance"} in brief["gaps"]

    (hit,) = (await ask(client, "search_history", query="invoices"))["hits"]
    read = await ask(client, "read_history", conversation=hit["conversation"], around=hit["id"])
    assert read["messages"][0]["text"] == "Our invoices go to Lisbon"
    assert (await ask(client, "check_repeat", text="The build is broken", record=True))["recorded"]
    assert (await ask(client, "check_repeat", text="The build is broken", record=True))["level"] == "repeat"
    await ask(client, "state", key="balance", value={"eur": 5})
    assert (await ask(client, "state", key="balance"))["value"] == {"eur": 5}

    claim = (await ask(client, "claim", action="take", name="ledger"))["ticket"]
    begun = await ask(client, "begin_effect", **REFUND, run=ticket, claim=claim)
    assert (begun["go"], begun["key"]) == (True, "refund:4711")
    assert "[busy]" in await refusal(client, "begin_effect", **REFUND)
    await ask(client, "finish_effect", ticket=begun["ticket"], outcome="done", result="r-1")
    again = await ask(client, "begin_effect", effect="refund:{order}", args={"order": "4711", "amount": 30})
    assert (again["go"], again["result"]) == (False, "r-1")
    await ask(client, "claim", action="release", ticket=claim)

    assert "[approval_pending]" in await refusal(client, "begin_effect", **TRANSFER, run=ticket)
    acme.effects.approve("transfer:t1", version=1)
    begun = await ask(client, "begin_effect", **TRANSFER, run=ticket)
    await ask(client, "finish_effect", ticket=begun["ticket"], outcome="unknown", error="timed out")
    assert "[needs_review]" in await refusal(client, "begin_effect", **TRANSFER, run=ticket)
    acme.effects.resolve("transfer:t1", happened=True, version=acme.effects.get("transfer:t1").version)

    assert await ask(client, "run", action="finish", ticket=ticket, text="Paid both") == {"status": "success"}
    assert "Paid both" in await refusal(client, "run", action="begin", key="monday")
    assert "Unknown argument `subject`" in await refusal(client, "recall", query="queue", subject="globex")

    await asyncio.gather(*(ask(client, "remember", text=f"Fact number {n}") for n in range(50)))
    assert len(acme.memory.all(kind="fact")) == 50


@pytest.mark.parametrize(
    ("transport", "mode", "url"),
    [
        ("stdio", "auto", "sqlite"),
        ("stdio", "legacy", "postgres"),
        ("http", "auto", "postgres"),
        ("http", "legacy", "sqlite"),
    ],
    indirect=["url"],
)
def test_a_client_plays_the_whole_story(transport, mode, url, store, server):
    acme, secret = store.agent("desk").subject("acme"), served.token(store, "editor", "agent", "desk")
    address = f"{server}/mcp?subject=acme"

    async def main():
        async with (
            over_stdio(url, mode) if transport == "stdio" else served.mcp_client(address, secret, mode) as client
        ):
            assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
            await play(client, acme)
        async with served.mcp_client(address, secret) as second:
            return await ask(second, "recall", query="billing queue")

    (seen,) = asyncio.run(main())["memories"]

    assert (seen["text"], seen["source"]) == ("Billing goes to the priority queue", "model")
    assert {event.actor for event in acme.events(key="refund:4711")} == {"model" if transport == "stdio" else "editor"}


def test_a_model_keeps_its_own_memory_true_over_a_real_connection(sqlite_url):
    async def main():
        async with over_stdio(sqlite_url, "auto") as client:
            hints = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
            assert {name for name, only_reads in hints.items() if only_reads} == READERS

            for source, text in (("Lena", "The plan is risky"), ("Tom", "The plan is sound")):
                answer = await ask(client, "remember", text=text, kind="belief", key="plan", source=source, about="")
            assert ("replaced" in answer, answer["related"][0]["source"]) == (False, "Lena")
            terse = await ask(client, "remember", text="Keep answers terse", kind="preference")
            await ask(client, "remember", text="Lena is on leave", until="2099-03-04", replaces="[]")
            assert (await ask(client, "forget", id=terse["id"]))["status"] == "retired"
            assert [(each["text"], each.get("until")) for each in (await ask(client, "recall"))["memories"]] == [
                ("Lena is on leave", "2099-03-04"),
                ("The plan is sound", None),
                ("The plan is risky", None),
            ]

            messages = json.dumps([{"speaker": "Lena", "text": "The offsite is in Porto"}])
            for _ in range(2):
                await ask(client, "log_conversation", conversation="monday", messages=messages)
            assert [hit["speaker"] for hit in (await ask(client, "search_history", query="offsite"))["hits"]] == [
                "Lena"
            ]

    asyncio.run(main())


def test_on_a_read_only_connection_every_tool_is_marked_as_one_that_only_reads(lone_store, lone_server):
    async def main():
        async with served.mcp_client(
            f"{lone_server}/mcp", served.token(lone_store, "viewer", "read", "desk")
        ) as client:
            assert not (await ask(client, "check_repeat", text="Hello", record=False))["recorded"]
            assert "[forbidden]" in await refusal(client, "check_repeat", text="Hello", record="true")
            assert "[forbidden]" in await refusal(client, "state", key="k", value=False)
            return {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}

    assert asyncio.run(main()) == dict.fromkeys([*READERS, "state", "check_repeat"], True)


def test_stdout_carries_only_protocol_and_the_cli_sees_what_was_remembered(children, sqlite_url):
    child = children.start("decklog", "mcp", "--json", "--store", sqlite_url, *OPTIONS)

    def exchange(method, **params):
        child.send_line(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
        while (answer := json.loads(child.read_line()))["id"] != method:
            assert answer["error"]
        return answer["result"]

    exchange("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
    child.send_line('{"jsonrpc": "2.0", "method": "notifications/initialized"}')
    for rubbish in ("{not json", "[" * 100_000, ""):
        child.send_line(rubbish)
    assert exchange("tools/call", name="begin_effect", arguments=TRANSFER)["isError"]  # This one is also logged.
    assert not exchange("tools/call", name="remember", arguments={"text": "Ann likes tea"})["isError"]
    ended = child.wait()

    assert (ended.returncode, ended.stdout) == (0, "")
    assert "waits for approval" in ended.stderr
    assert "Ann likes tea" in children.start("decklog", "recall", "tea", "--store", sqlite_url, *OPTIONS[:4]).output()


def test_without_the_extra_the_tools_work_and_the_commands_say_what_to_install(children, sqlite_url):
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["mcp", "fastapi", "starlette", "pydantic", "uvicorn", "anyio"]))
        import decklog
        from click.testing import CliRunner
        from decklog._cli.group import cli
        from decklog._service import memory_tools, toolbox, work_tools

        tools = toolbox.Toolbox(memory_tools.memory_tools())
        print(tools.call(decklog.open(sys.argv[1]).agent("a"), "remember", {"text": "tea"}).error)
        for command in ("mcp", "serve"):
            ended = CliRunner().invoke(cli, [command, "--store", sys.argv[1]])
            print(ended.exit_code, ended.stdout == "", "[server]" in ended.stderr)
    """
    assert children.python(code, sqlite_url).output().splitlines() == ["None", "1 True True", "1 True True"]
