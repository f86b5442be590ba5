import json
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "announce_commits.py"
COMMITS = 24


@pytest.fixture
def url(sqlite_url):
    """These start many processes, and call only what the library's tests cover on both databases."""
    return sqlite_url


class Receiver(TCPServer):
    """Kills the sender at seeded moments: before taking a request, before replying, or soon after."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/hook"
        self.honours_key = False
        self.kill_rate = 0.0
        self.status = 200
        self.random = random.Random(7)
        self.sender = None
        self.keys = []
        self.arrived = Counter()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, key = self.server, self.headers["Idempotency-Key"]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not body:  # The sender died between the headers and the body.
            return
        doomed = server.random.random() < server.kill_rate
        moment = server.random.choice(["lost", "unanswered", "answered"]) if doomed else None
        if moment != "lost" and server.status == 200 and not (server.honours_key and key in server.keys):
            server.keys.append(key)
            server.arrived[json.loads(body)["commit"]] += 1
        if moment in (None, "answered"):
            self.send_response(server.status)
            self.end_headers()
        if doomed:
            time.sleep(server.random.uniform(0, 0.005))
            server.sender.process.kill()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def commits(tmp_path):
    """The ids of the commits of a repository in `tmp_path`. Their messages are not all UTF-8."""
    header = b"commit refs/heads/main\ncommitter Ada <ada@example.com> %d +0000\ndata <<END\nCaf\xe9 %d\nEND\n"
    history = b"".join(header % (1_700_000_000 + number, number) for number in range(COMMITS))
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "fast-import", "--quiet"], input=history, check=True)
    return subprocess.check_output(["git", "-C", tmp_path, "rev-list", "--reverse", "HEAD"], text=True).split()


@pytest.fixture
def announce(children, receiver, tmp_path, url):
    """Starts the example again and again until it ends by itself."""

    def until_it_finishes(*options):
        for kills in range(10 * COMMITS):
            command = (sys.executable, SCRIPT, tmp_path, "--webhook", receiver.url, "--store", url, *options)
            receiver.sender = children.start(*command)
            if (ended := receiver.sender.wait()).returncode != -signal.SIGKILL:
                return ended, kills
        pytest.fail("The example never finished.")

    return until_it_finishes


@pytest.fixture
def doubtful(children, url):
    def listed():
        status = json.loads(children.start("decklog", "status", "--json", "--store", url).output())
        return {item["key"].removeprefix("announce:") for item in status["needs_person"]}

    return listed


def test_each_commit_arrives_once_if_the_receiver_honours_the_key(announce, receiver, commits, doubtful):
    receiver.honours_key, receiver.kill_rate = True, 0.3
    ended, kills = announce("--receiver-deduplicates")
    assert (ended.returncode, kills >= 3) == (0, True), ended.stderr
    assert list(receiver.arrived.items()) == [(commit, 1) for commit in commits]
    assert doubtful() == set()


def test_by_default_none_arrives_twice_and_status_lists_the_doubtful(announce, receiver, commits, doubtful):
    receiver.kill_rate = 0.3
    ended, kills = announce()
    assert (ended.returncode, kills >= 3) == (0, True), ended.stderr
    assert set(receiver.arrived.values()) == {1}
    assert all(receiver.keys)
    missing, listed = set(commits) - set(receiver.arrived), doubtful()
    assert set() < missing <= listed
    assert f"{len(listed)} may or may not have arrived" in ended.stdout


@pytest.mark.parametrize(("status", "in_doubt"), [(403, 0), (502, 1)])
def test_only_a_refusal_is_sent_again(announce, receiver, commits, doubtful, status, in_doubt):
    receiver.status = status
    assert announce()[0].returncode == 1
    receiver.status = 200
    assert announce()[0].returncode == 0
    assert (list(receiver.arrived), doubtful()) == (commits[in_doubt:], set(commits[:in_doubt]))


def test_a_receiver_that_is_down_leaves_nothing_in_doubt(announce, receiver, commits, doubtful):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        receiver.url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/hook"
        assert "cannot connect" in announce()[0].stderr
    assert doubtful() == set()


def test_a_bad_webhook_or_repository_is_refused_before_any_store_is_made(children, receiver, tmp_path):
    for webhook, complaint in [(receiver.url + " x", "--webhook must be"), (receiver.url, "Cannot read the commits")]:
        options = ("--webhook", webhook, "--store", tmp_path / "store.db")
        assert complaint in children.start(sys.executable, SCRIPT, tmp_path / "absent", *options).wait().stderr
    assert list(tmp_path.iterdir()) == []
