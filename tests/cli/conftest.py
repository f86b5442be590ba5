import contextlib
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from decklog._cli.group import cli as group
from support.waiting import PATIENCE

# What these promise is about processes, signals or streams.
_NEEDS_A_PROCESS = ("demo", "exec", "hook", "mcp", "serve", "work")


class Cli:
    """Runs the `decklog` command in a folder of its own.

    A command that only uses the store and prints runs in this process, since a start costs far more than its work.
    `process` and `shell` always start the installed command.
    """

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, **options):
        if options or words[0] in _NEEDS_A_PROCESS:
            return self.process(*words, **options)
        argv = [str(word) for word in words]
        with contextlib.chdir(self.folder):
            ended = CliRunner().invoke(group, argv, catch_exceptions=False)
        return subprocess.CompletedProcess(argv, ended.exit_code, ended.stdout, ended.stderr)

    def process(self, *words, **options):
        return self._run(["decklog", *map(str, words)], **options)

    def json(self, verb, *words):
        ended = self(verb, "--json", *words)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout)

    def shell(self, line, **options):
        return self._run(["bash", "-c", line], **options)

    def _run(self, argv, **options):
        defaults = {"text": True, "cwd": self.folder, "input": "" if options.get("text", True) else b""}
        return subprocess.run(argv, capture_output=True, timeout=PATIENCE, start_new_session=True, **defaults | options)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command, with a SQLite store in $DECKLOG_URL. For what does not depend on the database."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("DECKLOG_URL", str(tmp_path / "store.db"))
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path)


@pytest.fixture
def command(url):
    """Runs a command in this process, on each database in turn."""

    def run(verb, *words, code=0):
        ended = CliRunner().invoke(group, [verb, "--store", url, *map(str, words)], catch_exceptions=False)
        assert ended.exit_code == code, ended.output
        return json.loads(ended.stdout) if "--json" in words else ended

    return run


@pytest.fixture
def on_both(cli, url, monkeypatch):
    """Points `cli` at each database in turn."""
    monkeypatch.setenv("DECKLOG_URL", url)


@pytest.fixture
def acme(on_both, store):
    return store.agent("billing").subject("Acme Corp")
