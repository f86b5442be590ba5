"""The server under 64 clients on each database, and an MCP call beside an empty tool on the same SDK.

Run, on Linux: python -m benchmarks.serving [load] [calls]
"""

import asyncio
import http.client
import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlsplit

import mcp
from benchmarks import peers

import decklog

sys.path.append(str(peers.ROOT / "tests"))
from support import Children, PostgresServer, served

CLIENTS, SECONDS, MEMORY_SAMPLES = 64, 60, 6
ROUNDS, WARM_UP = 200, 20
EFFECT = ("--effect", "refund:{order}")

EMPTY_SERVER = """
import socket, sys
from mcp.server import MCPServer

server = MCPServer("empty", log_level="WARNING")

@server.tool()
def empty(text: str) -> str:
    return ""

if sys.argv[1] == "stdio":
    server.run()
else:
    import uvicorn
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1])
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


class Client:
    """One connection, kept light so that the server gets most of the machine."""

    def __init__(self, url: str, secret: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._headers = {**served.bearer(secret), "Content-Type": "application/json", "Accept": "application/json, */*"}
        self.seconds: list[float] = []

    def post(self, path: str, **body: Any) -> Any:
        began = time.perf_counter()
        self._connection.request("POST", path, json.dumps(body), self._headers)
        response = self._connection.getresponse()
        answer = json.load(response)
        self.seconds.append(time.perf_counter() - began)
        if response.status != 200:
            raise RuntimeError(f"{path} gave {response.status} {answer}")
        return answer

    def tool(self, name: str, **arguments: Any) -> None:
        params = {"name": name, "arguments": arguments}
        if (result := self.post("/mcp", jsonrpc="2.0", id=1, method="tools/call", params=params)["result"])["isError"]:
            raise RuntimeError(f"{name} gave {result}")


def work(client: Client, until: float) -> int:
    """Take turns of five requests, and return how many."""
    for turn in itertools.count():
        if time.monotonic() > until:
            break
        ticket = client.post("/v1/effects/begin", key=f"refund:{turn}", args={"order": turn})["ticket"]
        client.post("/v1/effects/finish", ticket=ticket, result=turn)
        client.post("/v1/state/set", key="turns", value=turn + 1, if_version=turn)
        client.tool("remember", text=f"Order {turn} was refunded because the parcel was late")
        client.tool("recall", query="late parcels")
    return turn


def lost_writes(scope: decklog.Scope, turns: int) -> int:
    counter = scope.state.get("turns")
    stored = len(scope.effects.all(status="done", limit=None)), len(scope.memory.all(limit=None)), counter.value
    return sum(abs(turns - count) for count in stored)


def load(name: str, store_url: str) -> None:
    with decklog.open(store_url) as store, Children() as children, ThreadPoolExecutor(CLIENTS) as threads:
        secrets = [served.token(store, f"client-{n}", "agent", "load", str(n)) for n in range(CLIENTS)]
        metrics = served.token(store, "metrics", "read")
        child, printed = served.in_child(children, store_url)

        def gauge(name: str) -> float:
            with served.client(printed["url"], metrics) as scraper:
                return float(re.search(rf"^{name} (.+)", scraper.get("/metrics").text, re.MULTILINE)[1])

        Client(printed["url"], secrets[0]).tool("recall", query="loads the model")
        clients = [Client(printed["url"], secret) for secret in secrets]
        cpu_before, began = gauge("process_cpu_seconds_total"), time.monotonic()
        jobs = [threads.submit(work, client, began + SECONDS) for client in clients]
        megabytes = []
        for sample in range(1, MEMORY_SAMPLES + 1):
            time.sleep(max(0, began + SECONDS * sample / MEMORY_SAMPLES - time.monotonic()))
            megabytes.append(f"{gauge('process_resident_memory_bytes') / 1e6:.0f}")
        errors = Counter(repr(job.exception()) for job in jobs if job.exception())
        elapsed, cpu = time.monotonic() - began, gauge("process_cpu_seconds_total") - cpu_before
        ended = {n: job.result() for n, job in enumerate(jobs) if not job.exception()}
        lost = sum(lost_writes(store.agent("load").subject(str(n)), turns) for n, turns in ended.items())
        seconds = [each for client in clients for each in client.seconds]
        print(
            f"{name}: {len(seconds):,} requests, {len(seconds) / elapsed:.0f} a second, "
            f"{1000 * cpu / len(seconds):.1f} ms of the server's CPU each; median {1000 * median(seconds):.0f} ms, "
            f"99th percentile {1000 * quantiles(seconds, n=100)[-1]:.0f} ms; {errors.total()} errors, {lost} lost "
            f"writes; MB over time: {' '.join(megabytes)}"
        )
        for error in (*errors, *child.stderr.splitlines()[:5]):
            print(f"  {error}")


def processes(postgres: PostgresServer) -> list[int]:
    """This process, its children, and PostgreSQL's, apart from the session that asks."""
    children = subprocess.check_output(["pgrep", "-P", str(os.getpid())]).split()
    sessions = postgres.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
    return [os.getpid(), *map(int, children), *(pid for (pid,) in sessions)]


def cpu_seconds(pid: int) -> float:
    try:
        return time.clock_gettime(~pid << 3 | 2)  # Linux's id for the CPU clock of a process.
    except OSError:
        return math.nan


async def time_calls(label: str, ours: mcp.Client, theirs: mcp.Client, postgres: PostgresServer) -> None:
    costs: dict[str, dict[str, list[float]]] = {"time": {}, "CPU": {}}
    pids: list[int] = []

    async def timed(name: str, client: mcp.Client, tool: str, **arguments: Any) -> str:
        before, began = [cpu_seconds(pid) for pid in pids], time.perf_counter()
        result = await client.call_tool(tool, arguments)
        costs["time"].setdefault(name, []).append(time.perf_counter() - began)
        spent = (cpu_seconds(pid) - then for pid, then in zip(pids, before, strict=True))
        costs["CPU"].setdefault(name, []).append(sum(each for each in spent if not math.isnan(each)))
        assert not result.is_error, result
        return result.content[0].text

    for number in range(WARM_UP + ROUNDS):  # The calls take turns, so that a busy spell slows them all alike.
        if number == WARM_UP:
            pids += processes(postgres)
        await timed("empty", theirs, "empty", text="x")
        await timed("set state", ours, "state", key="k", value=number)
        await timed("read state", ours, "state", key="k")
        await timed("remember a rule", ours, "remember", text=f"Rule {number}", kind="rule", key="rule")
        begun = await timed("begin", ours, "begin_effect", effect=EFFECT[1], args={"order": f"{label}{number}"})
        await timed("finish", ours, "finish_effect", ticket=json.loads(begun)["ticket"], outcome="done")
    for measure, by_call in costs.items():
        medians = {name: median(each[WARM_UP:]) for name, each in by_call.items()}
        empty = medians.pop("empty")
        ratios = ", ".join(f"{name} {each / empty:.2f}" for name, each in medians.items())
        print(f"{label}, {measure}: empty tool {1000 * empty:.2f} ms; {ratios}")


async def calls(name: str, store_url: str, postgres: PostgresServer) -> None:
    def python(*arguments: str) -> mcp.Client:
        return mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=list(arguments), env=dict(os.environ)))

    async def compare(transport: str, *clients: Any) -> None:
        async with AsyncExitStack() as stack:
            ours, theirs = [await stack.enter_async_context(each) for each in clients]
            await time_calls(f"{name}, {transport}", ours, theirs, postgres)

    await compare(
        "stdio", python("-m", "decklog", "mcp", "--store", store_url, *EFFECT), python("-c", EMPTY_SERVER, "stdio")
    )
    with decklog.open(store_url) as store, Children() as children:
        secret = served.token(store, "caller", "agent", "default")
        ours = served.in_child(children, store_url, *EFFECT)[1]["url"]
        theirs = f"http://127.0.0.1:{children.python(EMPTY_SERVER, 'http').read_line()}"
        await compare("HTTP", *(served.mcp_client(f"{url}/mcp", secret) for url in (ours, theirs)))


def main(chosen: list[str]) -> None:
    for part in chosen or ["load", "calls"]:
        with tempfile.TemporaryDirectory() as folder, PostgresServer() as server, server.schema() as postgres:
            os.environ["DECKLOG_LOCK_DIR"] = os.path.join(folder, "locks")
            for name, url in (("SQLite", os.path.join(folder, "bench.db")), ("PostgreSQL", postgres)):
                if part == "load":
                    load(name, url)
                else:
                    asyncio.run(calls(name, url, server))


if __name__ == "__main__":
    main(sys.argv[1:])
