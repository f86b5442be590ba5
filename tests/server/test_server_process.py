"""`decklog serve` as a process: killed, stopped, sharing its file, and losing its database."""

import json
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

import decklog
from decklog._cli.group import cli
from support import served, wait_until


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_killing_the_server_between_begin_and_finish_repeats_nothing(url, store, server, children):
    secret = served.token(store, "script", "agent", "desk")

    def curl(address, path, **body):
        words = ["-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {secret}", "-d", json.dumps(body)]
        return json.loads(children.start("curl", *words, f"{address}/v1/effects/{path}").output())

    doomed, printed = served.in_child(children, url)
    begun = curl(printed["url"], "begin", key="refund:1")
    doomed.kill()

    assert begun["go"]
    assert curl(server, "begin", key="refund:1")["error"]["code"] == "busy"
    assert curl(server, "finish", ticket=begun["ticket"], result="r-1")["status"] == "done"
    assert curl(server, "begin", key="refund:1") == {"go": False, "ticket": None, "args": None, "result": "r-1"}


def test_sigterm_lets_a_request_finish_and_ends_with_0(lone_store, sqlite_url, children, connect):
    secret, body = served.token(lone_store, "t", "agent", "desk"), b'{"key": "k", "value": 1}'
    child, server = served.in_child(children, sqlite_url)
    address = ("127.0.0.1", urlsplit(server["url"]).port)
    assert connect(server["url"]).post(server["sign_in"], follow_redirects=True).status_code == 200
    second = CliRunner().invoke(cli, ["serve", "--store", sqlite_url, "--port", str(address[1])])
    assert (second.exit_code, "Choose another" in second.stderr) == (1, True)

    def has_stopped_listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) != 0

    with socket.create_connection(address, timeout=60) as connection, connection.makefile("rb") as answer:
        head = f"POST /v1/state/set HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n"
        connection.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100" in answer.readline()
        child.process.send_signal(signal.SIGTERM)
        wait_until(has_stopped_listening)
        connection.sendall(body)
        assert b"200 OK" in answer.read()

    ended = child.wait()
    assert (ended.returncode, ended.stderr) == (0, "")
    assert lone_store.agent("desk").state.get("k").value == 1


def test_cli_server_and_cron_write_to_one_file_beside_an_open_reader(
    lone_store, lone_server, sqlite_url, children, connect
):
    http = connect(lone_server, served.token(lone_store, "t", "agent", "default"))
    cron = """
        import decklog, sys
        with decklog.open(sys.argv[1]) as store:
            for number in range(50):
                with store.agent("default").run(f"job:{number}") as run:
                    run.effect(f"cron:{number}", dict)
    """
    with closing(sqlite3.connect(sqlite_url)) as reader:
        reader.execute("BEGIN")
        before = reader.execute("SELECT COUNT(*) FROM decklog_events").fetchone()
        writers = [children.python(cron, sqlite_url)]
        writers += [children.start("decklog", "state", "set", f"cli:{n}", n, "--store", sqlite_url) for n in range(4)]
        written = 0
        while written < 20 or any(writer.process.poll() is None for writer in writers):
            written += 1
            http.post("/v1/state/set", json={"key": "server", "value": written}).raise_for_status()
        assert reader.execute("SELECT COUNT(*) FROM decklog_events").fetchone() == before

    assert [(ended.returncode, ended.stderr) for ended in (writer.wait() for writer in writers)] == [(0, "")] * 5
    scope = lone_store.agent("default")
    assert (len(scope.effects.all()), len(scope.state.all()), scope.state.get("server").version) == (50, 5, written)


def test_a_database_that_is_down_gives_503_and_the_server_recovers(own_postgres_server, connect):
    with own_postgres_server.schema() as url, decklog.open(url) as store, served.in_thread(store) as server:
        http = connect(server, served.token(store, "t", "agent", "desk"))
        http.post("/v1/state/set", json={"key": "k", "value": 1}).raise_for_status()

        own_postgres_server.stop()
        with ThreadPoolExecutor(4) as threads:
            answers = list(threads.map(http.get, ["/health", "/v1/state", "/mcp", "/console"]))
        own_postgres_server.start()

        assert [answer.status_code for answer in answers] == [503] * 4
        assert answers[1].json()["error"]["code"] == "store_unavailable"
        assert not any("postgresql:" in answer.text for answer in answers)
        assert http.get("/v1/state/get?key=k").json()["value"] == 1
        assert http.get("/health").status_code == 200
