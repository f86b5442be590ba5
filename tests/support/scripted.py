"""Scripted stand-ins for the model that consolidates."""

import json


def records(prompt):
    """The memories and messages that a prompt shows."""
    return [json.loads(line) for line in prompt.partition("\n# Memories\n")[2].splitlines() if line.startswith("{")]


def messages(prompt):
    return [record["text"] for record in records(prompt) if "speaker" in record]


def answer(*changes):
    return json.dumps({"changes": changes})


def note_everything(prompt):
    return answer(*({"text": f"Noted: {text}", "quote": text} for text in messages(prompt)))


class Scripted:
    """Answers every prompt with these changes, or as `reply` does, and keeps the prompts."""

    def __init__(self, *changes, reply=None):
        self.prompts = []
        self._reply = reply or (lambda prompt: answer(*changes))

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return self._reply(prompt)


def say(scope, *texts, speaker="user", conversation="chat", at=None):
    scope.history.append(conversation, [{"speaker": speaker, "text": text, "at": at} for text in texts])


def texts(scope):
    return sorted(memory.text for memory in scope.memory.all())
