import asyncio
import json
import os
import sys

import mcp
import pytest

from decklog._server.mcp_tools import create_toolbox
from support import served

FILLER = "The weather was mild. "
LONG = f"{FILLER * 700}The zeppelin is late. {FILLER * 300}"
MORNING_IN_TOKYO = "2026-02-10T08:15+09:00"
THAT_DAY = {"query": "zeppelin", "since": "2026-02-10", "until": "2026-02-10"}


@pytest.fixture
def call(lone_store, policy):
    desk = lone_store.agent("desk")
    desk.history.append("chat", [{"id": "1", "speaker": "user", "text": LONG, "at": MORNING_IN_TOKYO}])
    toolbox = create_toolbox(policy)
    return lambda tool, **arguments: toolbox.call(desk, tool, arguments)


def test_a_model_is_shown_the_passage_and_can_read_on_from_it(call):
    (hit,) = json.loads(call("search_history", query="zeppelin").text)["hits"]
    (rest,) = json.loads(call("read_history", conversation="chat", around="1", offset=hit["offset"]).text)["messages"]

    assert "The zeppelin is late." in hit["text"]
    assert len(hit["text"]) == len(LONG) - hit["characters_cut"] <= 600
    assert rest["text"].startswith(hit["text"])
    assert LONG.endswith(rest["text"])


def test_a_model_can_read_the_whole_of_a_long_message(call):
    (part,) = json.loads(call("read_history", conversation="chat", around="1").text)["messages"]
    text = part["text"]
    while "next_offset" in part:
        answer = call("read_history", conversation="chat", around="1", offset=part["next_offset"])
        (part,) = json.loads(answer.text)["messages"]
        text += part["text"]

    assert text == LONG
    for bad in ({"offset": 5}, {"around": "1", "offset": -1}, {"around": "1", "offset": len(LONG) + 1}):
        assert call("read_history", conversation="chat", **bad).error == "invalid_input"


def test_a_model_names_the_zone_and_is_told_times_in_it(call):
    (hit,) = json.loads(call("search_history", **THAT_DAY, zone="Asia/Tokyo").text)["hits"]

    assert hit["at"] == MORNING_IN_TOKYO
    assert json.loads(call("search_history", **THAT_DAY).text)["hits"] == []
    assert "Asia/Tokyo" in call("search_history", **THAT_DAY, zone="Tokio").text


def test_rest_takes_a_zone_and_gives_the_passage_beside_the_text(call, lone_store, lone_server, connect):
    http = connect(lone_server, served.token(lone_store, "bot", "agent", "desk"))

    (hit,) = http.post("/v1/history/search", json={**THAT_DAY, "zone": "Asia/Tokyo"}).json()["items"]
    refused = http.post("/v1/history/search", json={**THAT_DAY, "zone": "Mars"}).json()["error"]

    assert hit["text"] == LONG
    assert "The zeppelin is late." in hit["passage"] != LONG
    assert refused["code"] == "invalid_input"


def test_the_commands_take_a_zone(call, sqlite_url, children):
    options = ["--store", sqlite_url, "--agent", "desk", "--zone", "Asia/Tokyo"]

    async def over_mcp():
        arguments = ["-m", "decklog", "mcp", *options]
        server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with mcp.Client(server) as client:
            return json.loads((await client.call_tool("search_history", THAT_DAY)).content[0].text)["hits"]

    search = children.start("decklog", "search", "zeppelin", "--since", "2026-02-10", "--until", "2026-02-10", *options)

    assert search.read_line().startswith("2026-02-10 08:15:00+09:00")
    shown = search.read_line()
    assert shown.startswith("  user: … The weather")
    assert "The zeppelin is late." in shown
    assert [hit["at"] for hit in asyncio.run(over_mcp())] == [MORNING_IN_TOKYO]
