import json

import pytest
from click.testing import CliRunner

import decklog
from decklog._cli.importing import import_


class Importer:
    """Runs `decklog import` on a path, or on a file that it writes from bytes, text or a JSON value."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def run(self, given, *options):
        if not hasattr(given, "exists"):
            content = given if isinstance(given, str | bytes) else json.dumps(given)
            given = self.folder / "input"
            given.write_bytes(content.encode() if isinstance(content, str) else content)
        words = [str(given), "--store", self.url, *map(str, options)]
        return CliRunner().invoke(import_, words, catch_exceptions=False)

    def report(self, given, *options):
        ended = self.run(given, "--json", *options)
        assert ended.exit_code == 0, ended.stderr
        return json.loads(ended.stdout)

    def __call__(self, given, *options):
        report = self.report(given, *options)
        return report["conversations"], report["messages"], report["memories"]

    def refusal(self, given, *options):
        ended = self.run(given, *options)
        assert ended.exit_code == 1, ended.stdout
        return ended.stderr

    def messages(self, conversation):
        with decklog.open(self.url) as store:
            return store.agent("default").history.read(conversation, limit=None)

    def texts(self, conversation):
        return [message.text for message in self.messages(conversation)]

    def memories(self, agent="default", subject=None):
        with decklog.open(self.url) as store:
            scope = store.agent(agent)
            return (scope.subject(subject) if subject else scope).memory.all(limit=None)


@pytest.fixture
def bring(tmp_path, sqlite_url):
    return Importer(tmp_path, sqlite_url)


@pytest.fixture
def bring_to_both(tmp_path, url):
    return Importer(tmp_path, url)
