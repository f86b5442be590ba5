"""Lessons to learn, the command line in this process, and a student that needs no PyTorch."""

import json
import logging
from types import SimpleNamespace

from click.testing import CliRunner

from decklog._cli.group import cli
from decklog._learning.scores import Scores

BASE, GOOD, BETTER = Scores(0, 5.0, 2.0), Scores(1, 1.0, 2.1), Scores(2, 0.5, 2.1)


def talk(scope, conversation, *said):
    """Append pairs of speaker and text, with the ids 0, 1 and so on."""
    turns = [{"id": str(number), "speaker": who, "text": text} for number, (who, text) in enumerate(said)]
    scope.history.append(conversation, turns)


def correct(scope, conversation, asked, better):
    talk(scope, conversation, ("user", asked), ("assistant", "I do not know."))
    scope.history.rate(conversation, "1", good=False, better=better)


def teach(scope, numbers, word="parcel"):
    for number in numbers:
        correct(scope, f"t{number}", f"Where is {word} {number}?", "Depot")


def run(url, verb, *words, code=0):
    """Run a command for the agent `desk`, and return what it printed."""
    logger = logging.getLogger("decklog")
    handlers = logger.handlers
    try:
        arguments = [verb, "--store", url, "--agent", "desk", *map(str, words)]
        ended = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    finally:
        logger.handlers = handlers
    assert ended.exit_code == code, ended.output
    return json.loads(ended.stdout) if "--json" in words else ended.output


def exported_lessons(url, *words):
    return [json.loads(line)["messages"] for line in run(url, "lessons", "-", *words).splitlines() if line[0] == "{"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class ScriptedStudent:
    """It scores as the class says, and notes there what it was given. Its weights are a real safetensors file."""

    device = "cpu"
    encoder = SimpleNamespace(lesson=lambda messages: messages[-2]["content"], max_tokens=1024)
    last = after = GOOD
    size = 4
    trained = tested = ()

    def __init__(self, base):
        self._is_trained = False

    def score(self, lessons):
        type(self).tested = lessons
        return self.after if self._is_trained else BASE

    def score_saved(self, weights, lessons):
        return self.last

    def train(self, lessons, epochs, progress):
        type(self).trained, self._is_trained = lessons, True
        self.meanwhile()

    def meanwhile(self):
        pass

    def save(self, metadata):
        import numpy as np
        from safetensors.numpy import save

        return b"{}", save({"weights": np.zeros(self.size, np.uint8)}, metadata)
